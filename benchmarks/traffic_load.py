"""What traffic adds to the exporter's processor time and memory, with 5,000 simulated nodes.

As `exporter_load`, once without collectors and once with them, against one API server.

Each of 5,000 workloads has 2 replicas and calls 10 others.
"""

import asyncio
import itertools
import random
import resource
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import aiohttp

from benchmarks import exporter_load
from benchmarks.exporter_load import LARGE, OPERATOR_TOKEN, add_pod, node_name, token_of
from benchmarks.lean_client import LeanProbeClient
from benchmarks.rig import Result, peak_bytes
from benchmarks.simulated_probes import hello_of, running_exporter
from lab.control_plane import ControlPlane
from netcost.client import ExporterClient
from netcost.errors import NetcostError
from netcost.kube.api import KubeApi
from netcost.model.traffic_protocol import CollectorCall, PairCount, TrafficReading, bucket_of
from netcost.model.units import MIB

NODES = WORKLOADS = LARGE
REPLICAS, CALLEES, PROBE_PEERS = 2, 10, 16
MOST_GROWTH = 1.5
_READ_SECONDS = 30


def run() -> Iterator[Result]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory() as logs, ControlPlane(Path(logs)) as cluster:
        account = {"apiVersion": "v1", "kind": "ServiceAccount"}
        cluster.apply(*(account | {"metadata": {"name": x}} for x in ("probe", "traffic")))
        probes = asyncio.run(exporter_load.add_nodes(cluster, range(NODES)))
        collectors = asyncio.run(_add_pods(cluster))
        options = [f"--kubeconfig={cluster.kubeconfig}", "--probe-account=default/probe"]
        options.append(f"--token={OPERATOR_TOKEN}")
        with running_exporter(Path(logs), *options) as (url, exporter):
            plain = asyncio.run(exporter_load.measure(url, exporter.process.pid, probes, None))
        options.append("--traffic-account=default/traffic")
        with running_exporter(Path(logs), *options) as (url, exporter):
            counted, edges = asyncio.run(_measure(url, exporter.process.pid, probes, collectors))

    def row(what: str, unit: str, before: float, after: float, *, has_target: bool) -> Result:
        cells = {"What": what, "Without": unit.format(before), "With traffic": unit.format(after)}
        is_met = after <= MOST_GROWTH * before and edges == WORKLOADS * CALLEES
        return Result(cells, is_met if has_target else None)

    both = plain, counted
    yield row("Edges", "{:,}", 0, edges, has_target=False)
    yield row("CPU, of a core", "{:.1%}", *(x.spells[0].cores for x in both), has_target=True)
    yield row("Peak resident", "{:,.0f} MiB", *(x.peak_bytes / MIB for x in both), has_target=True)
    yield row("Probes' reports", "{:,}", *(x.reports for x in both), has_target=False)
    yield row("Probes' reports lost", "{:,}", *(x.lost for x in both), has_target=False)


async def _measure(
    url: str, pid: int, probes: Mapping[str, str], collectors: Sequence[str]
) -> tuple[exporter_load.Figures, int]:
    """The probes start once every node has sent a reading, so that all routes are there."""
    unheard = set(range(NODES))
    running = [
        asyncio.create_task(_collect(LeanProbeClient(url, token=token), node, counts, unheard))
        for node, (token, counts) in enumerate(zip(collectors, _counts(), strict=True))
    ]
    try:
        async with asyncio.timeout(180):
            while unheard:  # noqa: ASYNC110
                await asyncio.sleep(1)
        running.append(asyncio.create_task(_read(url)))
        figures = await exporter_load.measure(url, pid, probes, None)
        async with ExporterClient(url, token=OPERATOR_TOKEN, timeout=60) as exporter:
            edges = len((await exporter.traffic()).edges)
    finally:
        for task in running:
            task.cancel()
    for ended in await asyncio.gather(*running, return_exceptions=True):
        if isinstance(ended, Exception):
            raise ended
    return figures._replace(peak_bytes=peak_bytes(pid)), edges


async def _read(url: str) -> None:
    """With a token, beside the readers of `exporter_load`, which have none."""
    headers = {"Authorization": f"Bearer {OPERATOR_TOKEN}"}
    async with aiohttp.ClientSession(url, headers=headers, raise_for_status=True) as session:
        for path in itertools.cycle(("/metrics", "/api/v1/traffic?limit=100")):
            async with session.get(path) as response:
                await response.read()
            await asyncio.sleep(_READ_SECONDS / 2)


async def _collect(
    client: LeanProbeClient, node: int, counts: list[PairCount], unheard: set[int]
) -> None:
    """As a real collector, it asks for the addresses once, since they stay the same."""
    buckets = {bucket_of(end) for count in counts for end in (count.client, count.server)}
    call = partial(CollectorCall, node=node_name(node), run="only", addresses=[_address(0, node)])
    await asyncio.sleep(random.uniform(0, 30))
    async with client:
        for number in itertools.count(1):
            began, seconds = time.monotonic(), random.uniform(2, 10)
            with suppress(NetcostError):
                if node in unheard:
                    await client.report_traffic(call(buckets=buckets))
                reading = TrafficReading(number=number, seconds=30, counts=counts, pod_interfaces=3)
                answer = await client.report_traffic(call(reading=reading))
                unheard.discard(node)
                seconds = answer.seconds
            await asyncio.sleep(began + seconds - time.monotonic())


def _counts() -> list[list[PairCount]]:
    """What each node sees: each pod calls one replica of each callee, and each probe its peers."""
    seen: list[list[PairCount]] = [[] for _ in range(NODES)]
    draw = random.Random(0)

    def connect(source: int, client: str, target: int, server: str) -> None:
        for node in {source, target}:
            seen[node].append(PairCount(client, server, 80, False, node == source, 10**6, 3, 900))

    for caller in range(WORKLOADS):
        for step, replica in itertools.product(
            draw.sample(range(1, WORKLOADS), CALLEES), range(REPLICAS)
        ):
            source, target = (_node_of(x, replica) for x in (caller, caller + step))
            connect(source, _address(replica + 1, source), target, _address(replica + 1, target))
    for source, step in itertools.product(range(NODES), range(1, PROBE_PEERS + 1)):
        target = (source + step) % NODES
        client, server = (hello_of("probe", x).addresses[0] for x in (source, target))
        connect(source, client, target, server)
    return seen


def _node_of(workload: int, replica: int) -> int:
    return (workload + replica * NODES // REPLICAS) % NODES


def _address(slot: int, node: int) -> str:
    """Slot 0 is the node's own. Nothing is ever sent to it."""
    return f"10.{slot}.{node // 250}.{node % 250 + 1}"


async def _add_pods(cluster: ControlPlane) -> list[str]:
    """The workloads' pods and the collectors'; returns the collectors' tokens."""
    few = asyncio.Semaphore(16)

    async def add(number: int) -> str:
        async with few:
            for replica in range(REPLICAS):
                node = _node_of(number, replica)
                await add_pod(api, f"app{number}", node, _address(replica + 1, node), is_own=False)
            return await token_of(api, await add_pod(api, "traffic", number, None), "traffic")

    async with KubeApi(cluster.kubeconfig) as api:
        return await asyncio.gather(*map(add, range(NODES)))
