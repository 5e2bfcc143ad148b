"""What reading the traffic costs the scheduler, with 5,000 nodes and 50,000 edges.

The poller and the cache are the real ones. The exporter's answers are made beforehand.

Each of 5,000 workloads calls 10 others, between all pairs of three zones. Times are CPU time.
"""

import asyncio
import random
import time
from collections.abc import Iterable, Iterator
from itertools import product

import msgspec

from benchmarks.rig import Result
from netcost.client import ExporterClient
from netcost.model.edges import TrafficEdge, ZoneEdge
from netcost.model.labels import ZONE
from netcost.model.objects import Metadata, Node, OwnerReference, Pod, PodSpec
from netcost.serving import shorten_pauses
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.kube.traffic import TrafficPoller

WORKLOADS, CALLEES, ZONES, NOISE = 5000, 10, "abc", 0.1
SCHEDULER = "netcost-scheduler"
LONGEST_SECONDS = 0.1


class _Exporter(ExporterClient):
    def __init__(self) -> None:
        super().__init__("http://127.0.0.1")
        self.edges: dict[str, bytes] = {}

    async def traffic_json(self, *, namespaces: Iterable[str] = ()) -> bytes:
        return b'{"edges":[%b]}' % b",".join(self.edges[name] for name in namespaces)


def run() -> Iterator[Result]:
    for namespaces, ours in (250, 10), (250, 250), (1, 1):
        yield asyncio.run(_measure(namespaces, ours))


async def _measure(namespaces: int, ours: int) -> Result:
    names, size = [f"team{n}" for n in range(namespaces)], WORKLOADS // namespaces
    nodes = (Metadata(name=f"n{n}", labels={ZONE: ZONES[n % 3]}) for n in range(WORKLOADS))
    pods = [_pod(names[n // size], n, replica) for n in range(WORKLOADS) for replica in range(3)]
    cluster, exporter = Cluster.of(nodes=[Node(metadata=x) for x in nodes], pods=pods), _Exporter()
    poller = TrafficPoller(exporter, cluster, [SCHEDULER])
    for pod in pods[: 3 * size * ours]:
        poller.on_pod(None, pod)
    shorten_pauses()
    polls = []
    for seed in range(2):
        exporter.edges = {x: _edges(x, at * size, size, seed) for at, x in enumerate(names[:ours])}
        before = cluster.measured.copy()
        polls.append(await _timed(asyncio.create_task(poller.read(names[:ours]))))
    changed = sum(found is not before[party] for party, found in cluster.measured.items())
    longest = max(turn for _, turn in polls)
    cells = {
        "Namespaces read": f"{ours} of {namespaces}",
        "Edges": f"{sum(len(x.peers) for x in cluster.measured.values()):,}",
        "CPU, first reading": f"{polls[0][0]:.2f} s",
        "CPU, next reading": f"{polls[1][0]:.2f} s",
        "Longest turn of the event loop": f"{longest * 1000:.0f} ms",
        "Workloads changed by noise": f"{changed:,}",
    }
    return Result(cells, longest <= LONGEST_SECONDS and not changed)


async def _timed(task: asyncio.Task[None]) -> tuple[float, float]:
    """In CPU time: all of it, and the most between two turns of another task."""
    began = last = time.thread_time()
    longest = 0.0
    while not task.done():
        await asyncio.sleep(0.002)
        longest, last = max(longest, time.thread_time() - last), time.thread_time()
    await task
    return last - began, longest


def _pod(namespace: str, workload: int, replica: int) -> Pod:
    owner = OwnerReference(kind="ReplicaSet", name=f"app{workload}")
    return Pod(
        metadata=Metadata(
            name=f"app{workload}-{replica}", namespace=namespace, owner_references=(owner,)
        ),
        spec=PodSpec(scheduler_name=SCHEDULER, node_name=f"n{(workload + replica) % WORKLOADS}"),
    )


def _edges(namespace: str, first: int, size: int, seed: int) -> bytes:
    """Every edge runs between all pairs of zones, as it does with even routing."""
    draw, noise, edges = random.Random(first), random.Random(seed), []
    for caller in range(size):
        for step in draw.sample(range(1, size), CALLEES):
            rate = draw.lognormvariate(3, 1) * noise.uniform(1 - NOISE, 1 + NOISE)
            rates = {"bytes_per_second": rate * 1000, "estimated_requests_per_second": rate}
            ends = (f"{namespace}/app{first + (caller + x) % size}" for x in (0, step))
            parts = [
                ZoneEdge(source_zone=one, target_zone=other, bytes_total=10**9, **rates)
                for one, other in product(ZONES, ZONES)
            ]
            edges.append(
                TrafficEdge(
                    source=next(ends),
                    target=next(ends),
                    bytes_total=9 * 10**9,
                    bytes_per_second=9000 * rate,
                    cross_zone_bytes_per_second=6000 * rate,
                    connections_per_second=1.0,
                    estimated_requests_per_second=9 * rate,
                    zones=parts,
                )
            )
    return msgspec.json.encode(edges)[1:-1]
