"""The CPU time and memory of `netcost plan` on a large cluster's dump, as YAML and as JSON.

The dump is generated, with 30 pods a node.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import textwrap
import uuid
from collections.abc import Iterator
from pathlib import Path
from string import Template
from typing import NamedTuple

import yaml

from benchmarks.rig import Result
from netcost.model.units import MIB

NODES, PODS_A_NODE, REPLICAS = 1000, 30, 10
SCALES = (1, 10)
MOST_CPU, MOST_MEMORY, MOST_BYTES = 3, 2, 512 * MIB

_LISTS = {
    "json": ('{\n    "apiVersion": "v1",\n    "items": [\n', ",\n", '],\n    "kind": "List"\n}\n'),
    "yaml": ("apiVersion: v1\nitems:\n", "", "kind: List\n"),
}
_OBJECTS = Path(__file__).with_name("dump_objects.yaml")
_APPLICATION = Path(__file__).parents[1] / "examples" / "shop.yaml"


class Usage(NamedTuple):
    file_bytes: int
    seconds: float
    peak_bytes: int
    printed: bytes

    def __str__(self) -> str:
        size, peak = f"{self.file_bytes / 1e6:,.0f} MB", f"{self.peak_bytes / MIB:,.0f} MiB"
        return f"{size}, {self.seconds:.1f} s, {peak}"


def run() -> Iterator[Result]:
    _plan("json", 10)  # The first run compiles the solver.
    for scale in SCALES:
        nodes = NODES * scale
        as_json, as_yaml = (_plan(form, nodes) for form in ("json", "yaml"))
        if as_json.printed != as_yaml.printed:
            raise RuntimeError("the two dumps gave different plans")
        cpu, memory = as_yaml.seconds / as_json.seconds, as_yaml.peak_bytes / as_json.peak_bytes
        cells = {
            "Nodes": f"{nodes:,}",
            "Pods": f"{nodes * PODS_A_NODE:,}",
            "JSON: size, CPU, memory": str(as_json),
            "YAML: size, CPU, memory": str(as_yaml),
            "CPU ratio": f"{cpu:.2f}",
            "Memory ratio": f"{memory:.2f}",
        }
        is_small = scale > 1 or max(as_json.peak_bytes, as_yaml.peak_bytes) <= MOST_BYTES
        yield Result(cells, cpu <= MOST_CPU and memory <= MOST_MEMORY and is_small)


def _plan(form: str, nodes: int) -> Usage:
    with tempfile.NamedTemporaryFile("w") as dump:
        dump.writelines(dump_text(form, nodes))
        dump.flush()
        command = sys.executable, "-m", "netcost_cli", "plan", f"--filename={_APPLICATION}"
        with subprocess.Popen(
            [*command, f"--cluster={dump.name}", "--output=json"], stdout=subprocess.PIPE
        ) as process:
            printed = process.stdout.read() if process.stdout else b""
            _, status, used = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"netcost plan ended with {os.waitstatus_to_exitcode(status)}")
        return Usage(dump.tell(), used.ru_utime + used.ru_stime, 1024 * used.ru_maxrss, printed)


def dump_text(form: str, nodes: int) -> Iterator[str]:
    """Laid out as by `kubectl get nodes,pods -A -o FORM`."""
    node, pod = (
        Template(
            textwrap.indent(json.dumps(found, indent=4, sort_keys=True), 8 * " ")
            if form == "json"
            else yaml.safe_dump([found])
        )
        for found in yaml.safe_load_all(_OBJECTS.read_text())
    )
    start, comma, end = _LISTS[form]
    yield start
    draw = random.Random(0)
    for number in range(-nodes, nodes * PODS_A_NODE):
        host = draw.randrange(nodes) if number >= 0 else nodes + number
        yield comma if number > -nodes else ""
        yield (pod if number >= 0 else node).substitute(
            node=f"node-{host}",
            zone=f"zone-{host % 3}",
            host_ip=f"10.0.{host // 256}.{host % 256}",
            pod_ip=f"10.{64 + number // 65536}.{number // 256 % 256}.{number % 256}",
            app=f"service-{number // REPLICAS}",
            namespace=f"team-{number // 300}",
            suffix=f"x{number:x}",
            uid=uuid.UUID(int=draw.getrandbits(128)),
            owner=uuid.uuid5(uuid.NAMESPACE_OID, str(number // REPLICAS)),
            digest=f"{draw.getrandbits(256):064x}",
        )
    yield end
