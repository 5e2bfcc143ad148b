"""Requests against what a node has left, and its limit on pods."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.edges import Incoming
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.cache.room import free_on, needs, shortage
from netcost_scheduler.framework.plugin import InTreeFilter, Resource


class NodeResourcesFit(InTreeFilter, frozen=True, kw_only=True):
    chain_position: ClassVar[int] = 50
    masks_nodes: ClassVar[bool] = False

    def filter(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> dict[str, str]:
        wanted = needs(pod.info)
        return {name: reason for name in nodes.names if (reason := shortage(wanted, name, cluster))}

    def terms(
        self, pods: Sequence[PodInfo], nodes: Candidates, cluster: Cluster
    ) -> Iterator[Resource]:
        wanted = list(map(needs, pods))
        for resource in sorted(needs(*pods)):
            free = free_on(nodes.names, resource, cluster)
            yield Resource([x[resource] for x in wanted], [n if n > 0 else 0 for n in free])
