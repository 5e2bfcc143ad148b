"""What kube-scheduler itself made of a waiting pod. It has filters that the planner lacks.

While it refuses a free node by such a filter, the application neither preempts nor grows a pool.
"""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.edges import Incoming
from netcost_scheduler.framework.plugin import FilterPlugin


class Offer(NamedTuple):
    nodes: frozenset[str] | None = None
    """None means all."""
    failed: frozenset[str] = frozenset()
    """Nodes that were planned for the pod in vain."""
    reason: str = "not offered by kube-scheduler"


class Offers(FilterPlugin, frozen=True, kw_only=True):
    chain_position: ClassVar[int] = 80
    """Those before give better reasons. Those after may only lack another member's node."""

    by_pod: Mapping[str, Offer]

    def filter(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> dict[str, str]:
        if (offer := self.by_pod.get(pod.info.key)) is None:
            return {}
        offered, failed, reason = offer
        if not failed and (offered is None or offered.issuperset(nodes.names)):
            return {}
        return {
            name: reason
            for name in nodes.names
            if name in failed or (offered is not None and name not in offered)
        }
