"""For a pod that asks for GPUs: prefer or require nodes by their GPUs' measured load."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from netcost.model.units import parse_size
from netcost.network.pairs import Floats, fill
from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.edges import Incoming
from netcost_scheduler.cache.ledger import Sum
from netcost_scheduler.cache.measurements import Reading
from netcost_scheduler.cache.own_metrics import GPU_MEMORY_FREE, GPU_UTILIZATION
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.events import Event, Reason
from netcost_scheduler.framework.plugin import MAX_SCORE, Plugin, ratio
from netcost_scheduler.framework.policy import neighbours
from netcost_scheduler.plugins.gpu_requirements import (
    Basis,
    GpuRequirements,
    Strategy,
    has_requirements,
    parse_share,
    requirements_of,
)
from netcost_scheduler.workloads.resources import count_gpus

_MOST_GPUS = 64
"""Of one node. A request beyond it is for slices."""


class GpuLoad(Plugin, frozen=True, kw_only=True):
    """A pod's annotations override the first four arguments."""

    on_by_default: ClassVar[bool] = True
    chain_position: ClassVar[int] = 140

    strategy: Strategy = "spread"
    score_by: Basis = "utilization"
    max_utilization: str | None = None
    min_free_memory: str | None = None
    resources: tuple[str, ...] = ()
    """That count GPUs, besides NVIDIA's, AMD's and Intel's."""

    def __post_init__(self) -> None:
        self._defaults()

    def metrics(self) -> Sequence[str]:
        return GPU_UTILIZATION, GPU_MEMORY_FREE

    def applies(self, pod: Incoming) -> bool:
        return self._count(pod.info) > 0 or has_requirements(pod.info.pod.metadata.annotations)

    def filter(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> dict[str, str]:
        required, wanted = self._requirements(pod.info), max(self._count(pod.info), 1)
        if not (limits := required.limits):
            return {}
        measured = cluster.measurements.network.snapshot.nodes
        refused, recent = {}, nodes.sums[Sum.RECENT_CPU].tolist()
        for name, at, has_recent in zip(nodes.names, nodes.positions.tolist(), recent, strict=True):
            gpus = measured[at].gpus if at < len(measured) else []
            promised = self._promised(pod, name, cluster) if has_recent else ()
            if not gpus:
                refused[name] = f"has no measured GPU, and the pod requires {limits}"
            # A pod may request more time slices than there are GPUs.
            elif required.count_suitable(gpus, promised) < min(wanted, len(gpus)):
                refused[name] = f"has too few GPUs with {limits}"
        return refused

    def score(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> Floats:
        required = self._requirements(pod.info)
        packs, shares = required.strategy == "pack", []
        if required.score_by != "memory":
            shares.append(_busy(nodes))
        if required.score_by != "utilization":
            shares.append(self._memory_taken(pod, nodes, cluster))
        used = np.clip(shares, 0, 1)
        scores: Floats = MAX_SCORE * fill(used if packs else 1 - used, 0.0).mean(axis=0)
        return scores

    def events(self, pod: Incoming, cluster: Cluster) -> list[Event]:
        required = self._requirements(pod.info)
        if not np.isnan(cluster.measurements.worst[Reading.GPU]):
            return list(required.events)
        outcome = "the pod waits" if required.limits else "GPU load was not used"
        return [
            *required.events,
            Event(Reason.LOAD_UNMEASURED, f"no GPU is measured, so {outcome}"),
        ]

    def gpus_to(self, strategy: Strategy, pod: PodInfo) -> int:
        """How many the pod requests, if that is its strategy."""
        count = self._count(pod)
        return count if count and self._requirements(pod).strategy == strategy else 0

    def _defaults(self) -> GpuRequirements:
        utilization, memory = self.max_utilization, self.min_free_memory
        return GpuRequirements(
            strategy=self.strategy,
            score_by=self.score_by,
            max_utilization=None if utilization is None else parse_share(utilization),
            min_free_memory=None if memory is None else parse_size(memory),
        )

    def _requirements(self, pod: PodInfo) -> GpuRequirements:
        return requirements_of(pod.pod.metadata.annotations, self._defaults())

    def _count(self, pod: PodInfo) -> int:
        return count_gpus(pod.requests) or sum(pod.requests[name] for name in self.resources)

    def _promised(self, pod: Incoming, node: str, cluster: Cluster) -> Iterator[int]:
        """A pod that the last sample missed is taken to use the memory that it required."""
        for other in filter(cluster.is_unsampled, neighbours(pod, node, cluster)):
            if self.applies(Incoming(other, [], [])) and other.pod.metadata.uid not in pod.victims:
                size = self._requirements(other).min_free_memory or 0
                yield from [size] * min(max(self._count(other), 1), _MOST_GPUS)

    def _memory_taken(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> Floats:
        """0 on the candidate that has most free, and 1 on one that has none."""
        free = cluster.metric(GPU_MEMORY_FREE, nodes.names)
        for at in np.flatnonzero(nodes.sums[Sum.RECENT_CPU] * free > 0).tolist():
            free[at] = max(free[at] - sum(self._promised(pod, nodes.names[at], cluster)), 0)
        taken: Floats = 1 - free / max(np.fmax.reduce(free, initial=0), 1)
        return taken


def _busy(nodes: Candidates) -> Floats:
    """A GPU that tells no utilisation, as under MIG, is as busy as the node's are requested."""
    sums, unread = nodes.sums, nodes.readings[Reading.UNREAD_GPUS]
    size = sums[Sum.GPU_ALLOCATABLE]
    assumed = unread * sums[Sum.GPU_REQUESTS] + (1 - unread) * sums[Sum.RECENT_GPUS]
    busy = nodes.readings[Reading.GPU] + ratio(assumed, size)
    return np.where((size > 0) | (unread == 0), busy, np.nan)
