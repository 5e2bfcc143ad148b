"""scheduler-plugins' NodeResourceTopologyMatch: nodes on which the kubelet can align the pod.

Unlike upstream, recent pods always count, in the zone that the kubelet would choose. A sidecar
keeps its share, and a resource that no zone lists is left to kube-scheduler.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, Literal, TypeVar

import numpy as np
from msgspec import Struct

from netcost.network.pairs import Floats
from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.edges import Incoming
from netcost_scheduler.cache.numa import SINGLE_NODE, NumaDemand, demand_of
from netcost_scheduler.cache.numa_updates import bind_order
from netcost_scheduler.framework.plugin import MAX_SCORE
from netcost_scheduler.framework.policy import PolicyPlugin, neighbours, remembered, remembered_of
from netcost_scheduler.plugins.node_resources_allocatable import ResourceWeight
from netcost_scheduler.plugins.numa_orders import most_misfits, size
from netcost_scheduler.plugins.numa_scores import node_score

T = TypeVar("T")


class ScoringStrategy(Struct, frozen=True, forbid_unknown_fields=True):
    type: Literal["LeastAllocated", "MostAllocated", "BalancedAllocation", "LeastNUMANodes"] = (
        "LeastAllocated"
    )
    resources: tuple[ResourceWeight, ...] = ()


class NodeResourceTopologyMatch(PolicyPlugin, frozen=True, kw_only=True):
    scoring_strategy: ScoringStrategy = ScoringStrategy()
    # Upstream's cache. They are ignored, so that its arguments can be pasted.
    cache_resync_period_seconds: Any = None
    discard_reserved_nodes: Any = None
    cache: Any = None

    def is_needed(self, pod: Incoming, cluster: Cluster) -> bool:
        return bool(cluster.platform.topologies)

    def filter(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> dict[str, str]:
        if not (demand := demand_of(pod.info)).needs_zone:
            return {}
        names = _with_zones(nodes, cluster, any_policy=False)
        reasons = _for_each(lambda zones: zones.refusal(demand), demand, pod, names, cluster)
        return {node: reason for node, reason in reasons if reason}

    def score(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> Floats:
        if not (demand := demand_of(pod.info)).guaranteed:
            return np.full(len(nodes), float(MAX_SCORE))
        strategy = self.scoring_strategy
        weights = {resource.name: resource.weight for resource in strategy.resources}

        def score(zones: _Zones) -> int:
            return node_score(strategy.type, weights, demand, zones.topology, zones.left)

        names = _with_zones(nodes, cluster, any_policy=strategy.type == "LeastNUMANodes")
        scores = dict(_for_each(score, (demand, strategy), pod, names, cluster))
        return np.array([scores.get(node, 0) for node in nodes.names], dtype=np.float64)

    def shape(self, pod: Incoming) -> Hashable | None:
        demand = demand_of(pod.info)
        return demand if demand.needs_zone else None

    def slots(self, pod: Incoming, node: str, cluster: Cluster, most: int) -> int:
        topology = cluster.platform.topologies.get(node)
        if not topology or topology.policy != SINGLE_NODE:
            return most
        demand, free = demand_of(pod.info), [x.copy() for x in _Zones(pod, node, cluster).left]
        return next((count for count in range(most) if topology.misfit(demand, free)), most)


class _Zones:
    """One node's zones, less the pods that its object does not show yet."""

    def __init__(self, pod: Incoming, node: str, cluster: Cluster) -> None:
        self.topology = topology = cluster.platform.topologies[node]
        self._allocatable = cluster.allocatable(node)
        free = [left.copy() for left in topology.available]
        unshown = []
        for other in neighbours(pod, node, cluster):
            if other.pod.metadata.uid in pod.victims:
                if topology.shows(other):
                    topology.give_back(demand_of(other), free)
            elif not topology.shows(other) and demand_of(other).needs_zone:
                unshown.append(other)
        bound = sorted((other for other in unshown if other.pod.spec.node_name), key=bind_order)
        self._free = topology.after(map(demand_of, bound), free)[0]
        self._unbound = [demand_of(other) for other in unshown if not other.pod.spec.node_name]
        """Planned for the node, or on their way to it."""
        self.left = topology.after(sorted(self._unbound, key=size, reverse=True), self._free)[0]

    def refusal(self, demand: NumaDemand) -> str | None:
        topology, free, others = self.topology, self._free, self._unbound
        for resource, _ in demand.whole:
            if resource not in self._allocatable:
                return f"cannot align pod: the node has no {resource}"
        if misfits := topology.after([demand], free)[1]:
            return f"cannot align {misfits[0]}: no single NUMA zone has room for it"
        with_pod = most_misfits(topology, free, [*others, demand]) if others else 0
        if with_pod and with_pod > most_misfits(topology, free, others):
            return "cannot align pod beside those that are about to start there"
        return None


def _with_zones(nodes: Candidates, cluster: Cluster, *, any_policy: bool) -> list[str]:
    topologies = cluster.platform.topologies
    known = filter(topologies.__contains__, nodes.names)
    return [node for node in known if any_policy or topologies[node].policy == SINGLE_NODE]


def _for_each(
    judge: Callable[[_Zones], T],
    question: Hashable,
    pod: Incoming,
    nodes: list[str],
    cluster: Cluster,
) -> Iterator[tuple[str, T]]:
    def answer(node: str) -> T:
        return judge(remembered_of(node, lambda: _Zones(pod, node, cluster), _Zones, pod, cluster))

    return remembered(answer, question, pod, nodes, cluster)
