"""What a link costs with MTU 9001, on an interface's counters; and how soon a black hole shows.

Six probes run for four minutes with no bandwidth tests. `netcost_own_bytes_total` is shown beside
the counters, and has no Ethernet headers. Each black hole has one trial.
"""

import json
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from benchmarks.rig import Result, new_mesh, seconds_until
from lab.mesh import Mesh
from lab.racks import RACKS
from netcost_cli.demo.network import Host

SECONDS = 240
"""Each link between zones has one full-size packet in this time."""
_MTU = 9001
_NEAR, _FAR = RACKS
HOLES = {
    "1,500, one link, one way": (1500, ["a1"], ["b1"], 30),
    "1,500, between zones": (1500, _NEAR, _FAR, 30),
    "8,951, a node": (8951, [*_NEAR, "b2", "b3"], ["b1"], 30),
    "8,951, between zones": (8951, _NEAR, _FAR, 120),
    "8,951, one link, one way": (8951, ["a1"], ["b1"], 250),
}
"""The largest packet that passes, from whom, to whom, and the stated time in seconds."""


def run() -> Iterator[Result]:
    with ThreadPoolExecutor(1 + len(HOLES)) as pool:
        costs, times = pool.submit(_costs), pool.map(_seconds_to_name, HOLES)
        yield from costs.result()
        for (hole, (*_, limit)), seconds in zip(HOLES.items(), times, strict=True):
            yield _row(f"Black hole above {hole}", f"{seconds:.0f} s", met=seconds <= limit)


def _row(what: str, value: str, *, met: bool | None = None) -> Result:
    return Result({"Figure": what, "Value": value}, met)


def _start(mesh: Mesh) -> dict[str, Host]:
    hosts = {x: mesh.add(x, x[0], f"--zone={x[0]}", mtu=_MTU) for x in _NEAR + _FAR}
    mesh.wait_for_all("latency", timeout=180)
    time.sleep(15 + random.uniform(0, 20))  # A new link's first check would flatter.
    return hosts


def _costs() -> list[Result]:
    with new_mesh("--no-bandwidth") as mesh:
        _start(mesh)
        before, began = _counters(mesh), time.monotonic()
        time.sleep(SECONDS)
        seconds = time.monotonic() - began
        wire, across, within, reports_wire, reports = (
            (now - then) / seconds for now, then in zip(_counters(mesh), before, strict=True)
        )
    return [
        _row("A link between zones, on the wire", f"{wire / 18:.0f} B/s", met=wire / 18 < 250),
        _row("The same in the metric, with no Ethernet headers", f"{across / 18:.0f} B/s"),
        _row("A link within a zone, in the metric", f"{within / 12:.0f} B/s"),
        _row("A probe's reports on 5 links, on the wire", f"{reports_wire / 6:.0f} B/s"),
        _row("The same in the metric", f"{reports / 6:.0f} B/s"),
    ]


def _counters(mesh: Mesh) -> list[float]:
    def carried(zone: str, other: str) -> int:
        link = mesh.network.link(zone, other)
        [device] = json.loads(link._switch.run("ip", "-j", "-s", "link", "show", link._ports[zone]))
        return sum(int(device["stats64"][way]["bytes"]) for way in ("rx", "tx"))

    def counted(purpose: str, scope: str) -> float:
        return mesh.total("netcost_own_bytes_total", f'purpose="{purpose}",scope="{scope}"')

    return [
        carried("a", "b"),
        counted("echoes", "cross_site"),
        counted("echoes", "same_site"),
        carried("near", "a") + carried("near", "b"),
        counted("reports", "exporter"),
    ]


def _seconds_to_name(hole: str) -> float:
    """Until it is the only finding."""
    size, sources, targets, limit = HOLES[hole]
    nodes = targets if len(sources) > len(targets) else sources + targets
    with new_mesh("--no-bandwidth") as mesh:
        hosts = _start(mesh)
        began = time.monotonic()
        for source, target in product(sources, targets):
            hosts[target].drop_larger_than(size, source=hosts[source])

        def is_named() -> bool:
            time.sleep(0.5)
            found = [x for x in mesh.get("/api/v1/findings")["findings"] if not x["until"]]
            return [(x["kind"], x["nodes"]) for x in found] == [("mtu_black_hole", nodes)]

        return seconds_until(is_named, since=began, limit=limit + 30)
