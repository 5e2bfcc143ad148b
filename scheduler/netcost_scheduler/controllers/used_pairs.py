"""Tells the exporter which links placed pods talk across, so that those are measured."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import chain, islice, pairwise

from netcost.client import ExporterClient
from netcost.errors import NetcostError
from netcost.model.api import MAX_USED_PAIRS, USED_PAIRS_SECONDS
from netcost.model.labels import PATTERN
from netcost_scheduler import clock
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.collectives import may_be_worker, wiring_of
from netcost_scheduler.cache.edges import far_ends
from netcost_scheduler.cache.links import Traffic, UsedLink, add_traffic
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.kube.writer import Writer
from netcost_scheduler.workloads.grouping import Identity, identify
from netcost_scheduler.workloads.model import Pattern, Peer
from netcost_scheduler.yielding import yielding

log = logging.getLogger(__name__)

_CHECK_SECONDS = 2.0
_BUSY_SHARE = 0.05
_TRAFFIC_AT_ONCE = 200
_FAR_ENDS_A_NODE = 4
"""Of one edge. Two services of 100 replicas use 10,000 links, and a sample has to do."""


async def pairs_in_use(cluster: Cluster, scheduler_names: Collection[str]) -> list[tuple[str, str]]:
    """Those with hard limits first, and then the busiest."""
    workloads: defaultdict[tuple[str, str], list[PodInfo]] = defaultdict(list)
    jobs: dict[Identity, PodInfo] = {}
    async for pod in yielding(cluster.pods.copy().values()):
        if pod.declaration.peers and pod.node:
            workloads[pod.namespace, pod.workload or pod.key].append(pod)
        if pod.node and pod.pod.spec.scheduler_name in scheduler_names and may_be_worker(pod):
            jobs[identify(pod.pod)] = pod
    edges = [(group, peer) for group in workloads.values() for peer in group[-1].declaration.peers]
    edges.sort(key=lambda edge: not edge[1].is_limited)
    of_edges = (_traffic(replicas, peer, cluster) for replicas, peer in edges)
    of_jobs = (_job_traffic(worker, cluster) for worker in jobs.values())
    links: dict[tuple[str, str], UsedLink] = {}
    async for found in yielding(_in_parts(chain(of_edges, of_jobs))):
        add_traffic(links, found)
        if len(links) >= 4 * MAX_USED_PAIRS:
            break
    # Sorting so many at once would hold up a call for 40 ms, and freeing them for 20.
    heap: list[tuple[bool, float, int, tuple[str, str]]] = []
    async for at in yielding(reversed(range(len(links)))):
        ends, link = links.popitem()
        heappush(heap, (not link.is_limited, -link.weight, at, ends))
    return [heappop(heap)[-1] async for _ in yielding(range(min(len(heap), MAX_USED_PAIRS)))]


def _in_parts(edges: Iterable[Iterator[Traffic]]) -> Iterator[list[Traffic]]:
    """One edge can have 20,000 links. One that has none takes time too, and gives an empty part."""
    for edge in edges:
        while len(part := list(islice(edge, _TRAFFIC_AT_ONCE))) == _TRAFFIC_AT_ONCE:
            yield part
        yield part


def _traffic(replicas: list[PodInfo], peer: Peer, cluster: Cluster) -> Iterator[Traffic]:
    """The newest replica speaks for all."""
    if ends := far_ends(replicas[-1], peer, cluster):
        far = sorted({*ends.nodes, *(pod.node for pod in ends.pods)} - {""})
        yield from _sample(sorted({pod.node for pod in replicas}), far, peer)


def _job_traffic(worker: PodInfo, cluster: Cluster) -> Iterator[Traffic]:
    """Between the workers of its collective."""
    if not (wiring := wiring_of(worker, cluster)):
        return
    peer = Peer(annotation=PATTERN, title=wiring.pattern)
    nodes = [cluster.pods[pod.key].node for pod in wiring.workers]
    if wiring.pattern is Pattern.RING:
        ends = pairwise([*nodes, *nodes[:1]])
        yield from ((one, other, peer, 1 / len(nodes)) for one, other in ends if one and other)
    else:
        is_star = wiring.pattern is Pattern.STAR
        sides = (nodes[wiring.hubs :], nodes[: wiring.hubs]) if is_star else (nodes, nodes)
        own, far = (sorted(set(side) - {""}) for side in sides)
        yield from _sample(own, far, peer)


def _sample(own: Sequence[str], far: Sequence[str], peer: Peer) -> Iterator[Traffic]:
    for at, node in enumerate(own):
        for step in range(min(len(far), _FAR_ENDS_A_NODE)):
            other = far[(at * _FAR_ENDS_A_NODE + step) % len(far)]
            yield node, other, peer, 1 / (len(own) * len(far))


class UsedPairsTeller:
    def __init__(
        self,
        *,
        exporter: ExporterClient,
        cluster: Cluster,
        writer: Writer,
        scheduler_names: Collection[str],
    ) -> None:
        self._exporter = exporter
        self._cluster = cluster
        self._writer = writer
        self._scheduler_names = scheduler_names

    async def run(self) -> None:
        told: set[tuple[str, str]] = set()
        told_at, pause = 0.0, _CHECK_SECONDS
        while True:
            await asyncio.sleep(pause)
            if not self._writer.leading:
                continue
            began = clock.now()
            pairs = await pairs_in_use(self._cluster, self._scheduler_names)
            pause = min(max((clock.now() - began) / _BUSY_SHARE, _CHECK_SECONDS), 60.0)
            # A restarted exporter has forgotten them, so they are repeated well before they expire.
            if set(pairs) != told or (pairs and began - told_at > USED_PAIRS_SECONDS / 5):
                told, told_at = set(pairs), began
                try:
                    await self._exporter.state_used_pairs(pairs)
                except NetcostError as error:
                    log.debug("cannot tell the exporter which links are in use: %s", error)
