"""The exporter's processor time, memory and delays with 500 and with 5,000 simulated probes.

It follows a real API server, which also reviews each probe's own token.

The probes send the real probe's requests, and bandwidth tests run throughout. Each has a Node, a
Pod and a token bound to that pod. The exporter is the API server's administrator, and all share the
machine's cores. `--baseline` runs another checkout's exporter under its own probes' load.
`--tls` has this checkout's probes use TLS, as with the chart's defaults.

From 5 s after every node has links, a snapshot is asked for every 3 s, `/metrics` every 15 s and
`/healthz` 20 times a second. CPU is over the next 30 to 70 s. At 5,000 there follow 20 s with 10
matrices a second, and 20 s more that begin with a rotation of peers. Reports are not counted during
the start, when some probes time out and try again.

A probe leaves out reports by the real probe's rule. Its load has 3 points of noise and a new level
every 5 minutes, and its links lose one packet in 10,000. Snapshots, fits and diagnoses take two
fifths of the CPU, and the probes' 10,000 connections about 190 MiB.
"""

import asyncio
import gc
import multiprocessing
import pickle
import random
import resource
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from benchmarks.readers import read_for
from benchmarks.rig import Result, peak_bytes, processor_seconds
from benchmarks.simulated_probes import SimulatedProbe, hello_of, probes_of, running_exporter
from lab.control_plane import ControlPlane
from netcost.client import ExporterClient
from netcost.kube.api import MERGE_PATCH, KubeApi
from netcost.model import labels
from netcost.model.api import RemeasureRequest
from netcost.model.units import MIB
from netcost_exporter.settings import ExporterSettings

SMALL, LARGE = 500, 5000
STEADY_SECONDS, MATRIX_SECONDS = 30, 20
STARTING_SECONDS = 75
OPERATOR_TOKEN = "operator"
_DEFAULT = "/api/v1/namespaces/default"
_IN_BASELINE = """
import asyncio, pickle, sys
from benchmarks.exporter_load import measure, running_exporter
logs, options, tokens, turn_at = pickle.load(sys.stdin.buffer)
with running_exporter(logs, *options) as (url, exporter):
    pickle.dump(asyncio.run(measure(url, exporter.process.pid, tokens, turn_at)), sys.stdout.buffer)
"""
"""Another checkout's exporter gets the load of that checkout's own simulated probes."""


class Spell(NamedTuple):
    cores: float
    took: dict[str, list[float]]


class Figures(NamedTuple):
    started_seconds: float
    spells: list[Spell]
    """Steady; then, if a turn was awaited, with matrices before it and during it."""
    peak_bytes: int
    reports: int
    lost: int
    confirmed_seconds: float


def run(baseline: Path | None = None, tls: bool = False) -> Iterator[Result]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    tokens: dict[str, str] = {}
    figures = []
    with tempfile.TemporaryDirectory() as logs, ControlPlane(Path(logs)) as cluster:
        cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "probe"}})
        for kind, name in ("Secret", "exporter"), ("ConfigMap", "exporter-ca"):
            cluster.apply({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}})
        for size in SMALL, LARGE:
            tokens |= asyncio.run(add_nodes(cluster, range(len(tokens), size)))
            options, turn_at = _options(cluster)
            options += ["--tls-secret=default/exporter"] * tls
            with running_exporter(Path(logs), *options) as (url, exporter):
                awaited, pid = turn_at if size == LARGE else None, exporter.process.pid
                figures.append(asyncio.run(measure(url, pid, tokens, awaited, tls=tls)))
        if baseline:
            options, turn_at = _options(cluster)
            given = pickle.dumps((Path(logs), options, tokens, turn_at))
            command = baseline.absolute() / ".venv/bin/python", "-E", "-c", _IN_BASELINE
            answer = subprocess.check_output(command, input=given, cwd=baseline)
            figures.append(pickle.loads(answer))
    yield from results(*figures)


def _options(cluster: ControlPlane) -> tuple[list[str], float]:
    """The exporter's, and the time of its next turn."""
    turn_at = time.time() + STARTING_SECONDS + STEADY_SECONDS + MATRIX_SECONDS
    # The default, to within a millisecond. Turns are counted from the epoch.
    rotation = turn_at / round(turn_at / ExporterSettings.rotation_seconds)
    access = f"--kubeconfig={cluster.kubeconfig}", "--probe-account=default/probe"
    return [*access, f"--token={OPERATOR_TOKEN}", f"--peer-rotation={rotation}s"], turn_at


def results(small: Figures, large: Figures, baseline: Figures | None = None) -> Iterator[Result]:
    def row(
        what: str,
        unit: str,
        of: Callable[[Figures], float],
        limit: float | None = None,
        *,
        most_ratio: float | None = None,
        has_small: bool = True,
    ) -> Result:
        value = of(large)
        cells = {"What": what, f"{SMALL:,} probes": unit.format(of(small)) if has_small else ""}
        cells[f"{LARGE:,} probes"] = unit.format(value)
        verdicts = [] if limit is None else [value <= limit]
        if baseline:
            before = of(baseline)
            cells["Baseline"] = unit.format(before)
            cells["Ratio"] = f"{value / before:.2f}" if before else ""
            verdicts += [] if most_ratio is None else [value <= most_ratio * before]
        return Result(cells, all(verdicts) if verdicts else None)

    def cores(spell: int, figures: Figures) -> float:
        return figures.spells[spell].cores

    def matrix(spell: int, share: float, figures: Figures) -> float:
        return 1000 * float(np.quantile(figures.spells[spell].took["/api/v1/matrix"], share))

    def worst(path: str, figures: Figures) -> float:
        return 1000 * max(max(spell.took[path]) for spell in figures.spells)

    yield row("CPU, of a core", "{:.1%}", partial(cores, 0), 0.5, most_ratio=0.6)
    yield row("Peak resident", "{:,.0f} MiB", lambda x: x.peak_bytes / MIB, 512)
    yield row("Reports", "{:,}", lambda x: x.reports)
    yield row("Reports lost", "{:,}", lambda x: x.lost, 0)
    for spell, when in (1, "With matrices"), (2, "And a turn"):
        of_large = partial(row, has_small=False)
        yield of_large(f"{when}: CPU", "{:.1%}", partial(cores, spell))
        yield of_large(f"{when}: 100 x 100, median", "{:.0f} ms", partial(matrix, spell, 0.5))
        yield of_large(f"{when}: 100 x 100, p99", "{:.0f} ms", partial(matrix, spell, 0.99), 50)
    for path, ratio in ("/healthz", None), ("/metrics", 1 / 3), ("/api/v1/snapshot", None):
        yield row(f"`{path}`, worst", "{:,.0f} ms", partial(worst, path), most_ratio=ratio)
    yield row("From the start until every node has links", "{:.0f} s", lambda x: x.started_seconds)
    yield row("12 requested pairs in the snapshot", "{:.1f} s", lambda x: x.confirmed_seconds)
    for what, growth in (
        ("CPU", cores(0, large) / cores(0, small)),
        ("Memory", large.peak_bytes / small.peak_bytes),
    ):
        yield Result({"What": what, "Growth": f"{growth:.1f} x"}, growth <= 12)


async def measure(
    url: str, pid: int, tokens: Mapping[str, str], turn_at: float | None, *, tls: bool = False
) -> Figures:
    tally: Counter[str] = Counter()
    names, began = list(tokens), time.monotonic()
    probes = _probes(url.replace("http:", "https:") if tls else url, tokens, tally)
    running = [asyncio.create_task(probe.run()) for probe in probes]
    gc.disable()  # Its pauses in this process would bunch the reports up.
    try:
        async with ExporterClient(url, token=OPERATOR_TOKEN, timeout=60) as exporter:
            async with asyncio.timeout(120):
                while not all(probe.work.peers for probe in probes):  # noqa: ASYNC110
                    await asyncio.sleep(0.2)
                while len({link.source for link in (await exporter.snapshot()).links}) < len(names):  # noqa: ASYNC110
                    await asyncio.sleep(1)
            started = time.monotonic() - began
            await asyncio.sleep(5)
            tally.clear()
            spells = await _read(url, pid, names, turn_at)
            reports = tally["reports"]
            for probe in probes:
                probe.frozen = True
            await asyncio.sleep(1)
            confirmed = await _confirm_pairs(exporter, names)
            shown = {x.name: x.cpu and x.cpu.latest for x in (await exporter.snapshot()).nodes}
            lost = tally["failures"] + sum(shown[x.hello.node] != x.taken_load for x in probes)
    finally:
        gc.enable()
        for task in running:
            task.cancel()
        await asyncio.wait(running)
    return Figures(started, spells, peak_bytes(pid), reports, lost, confirmed)


async def _read(url: str, pid: int, names: list[str], turn_at: float | None) -> list[Spell]:
    async def spell(seconds: float, among: list[str]) -> Spell:
        began, spent = time.monotonic(), processor_seconds(pid)
        took = await asyncio.wrap_future(reader.submit(read_for, seconds, url, among))
        return Spell((processor_seconds(pid) - spent) / (time.monotonic() - began), took)

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as reader:
        await asyncio.wrap_future(reader.submit(read_for, 0, url, []))  # Starts the process.
        if turn_at is None:
            return [await spell(STEADY_SECONDS, [])]
        steady = turn_at - MATRIX_SECONDS - 1 - time.time()
        if steady < STEADY_SECONDS / 2:
            raise RuntimeError(f"the probes took far more than {STARTING_SECONDS} s to start")
        return [await spell(steady, [])] + [await spell(MATRIX_SECONDS, names) for _ in range(2)]


def node_name(number: int) -> str:
    return f"ip-10-{number // 250}-{number % 250}-17.eu-west-1.compute.internal"


def zone_of(number: int) -> str:
    return f"zone-{number // 20 % 3}"


def _probes(url: str, tokens: Mapping[str, str], tally: Counter[str]) -> list[SimulatedProbe]:
    numbers = {name: number for number, name in enumerate(tokens)}

    def round_trip(source: str, target: str) -> float:
        one, other = numbers[source] // 20, numbers[target] // 20
        return 1e-4 if one == other else 3e-4 if one % 3 == other % 3 else 1e-3

    zones = {name: zone_of(number) for name, number in numbers.items()}
    return probes_of(url, zones, round_trip, tally, tokens=tokens)


async def _confirm_pairs(exporter: ExporterClient, names: list[str]) -> float:
    """How long a request for round trips takes; infinite if the next snapshot lacks one."""
    ends = random.sample(names, 24)
    pairs, began = list(zip(ends[:12], ends[12:], strict=True)), time.monotonic()
    progress = await exporter.remeasure(RemeasureRequest(pairs=pairs, bandwidth=False))
    while progress.state != "done":
        await asyncio.sleep(0.05)
        progress = await exporter.remeasurement(progress.id)
    seconds = time.monotonic() - began
    links = {(link.source, link.target) for link in (await exporter.snapshot()).links}
    return seconds if links.issuperset(pairs) else float("inf")


async def add_nodes(cluster: ControlPlane, numbers: range) -> dict[str, str]:
    """For each a Node, a probe's Pod on it, and the token that a kubelet would get for the pod."""
    few = asyncio.Semaphore(16)

    async def add(number: int) -> str:
        name = node_name(number)
        node = {
            "metadata": {"name": name, "labels": {labels.ZONE: zone_of(number)}},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        }
        async with few:
            await api.call("POST", "/api/v1/nodes", body=node)
            pod = await add_pod(api, "probe", number, hello_of(name, number).addresses[0])
            return await token_of(api, pod, "probe")

    async with KubeApi(cluster.kubeconfig) as api:
        tokens = await asyncio.gather(*map(add, numbers))
    return dict(zip(map(node_name, numbers), tokens, strict=True))


async def add_pod(
    api: KubeApi, workload: str, node: int, address: str | None, *, is_own: bool = True
) -> str:
    """Its name. A pod of netcost's own runs as the account that is named like its workload."""
    name = f"{workload}-{node}"
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": workload, "uid": workload}
    metadata = {
        "name": name,
        "labels": {"app.kubernetes.io/name": "netcost" if is_own else workload},
        "ownerReferences": [owner | {"controller": True}],
    }
    spec = {
        "nodeName": node_name(node),
        "serviceAccountName": workload if is_own else "default",
        "containers": [{"name": "main", "image": "none"}],
    }
    await api.call("POST", f"{_DEFAULT}/pods", body={"metadata": metadata, "spec": spec})
    if address:
        status, path = {"status": {"podIPs": [{"ip": address}]}}, f"{_DEFAULT}/pods/{name}/status"
        await api.call("PATCH", path, body=status, content_type=MERGE_PATCH)
    return name


async def token_of(api: KubeApi, pod: str, account: str) -> str:
    bound = {"apiVersion": "v1", "kind": "Pod", "name": pod}
    asked = {"spec": {"audiences": ["netcost"], "boundObjectRef": bound}}
    answer = await api.call("POST", f"{_DEFAULT}/serviceaccounts/{account}/token", body=asked)
    return str(msgspec.json.decode(answer)["status"]["token"])
