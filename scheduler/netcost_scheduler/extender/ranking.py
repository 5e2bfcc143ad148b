"""From a table of scores to what kube-scheduler is told of it, which must be little.

At 1,000 nodes, passing all names more than doubles kube-scheduler's CPU time for a pod.
"""

from collections.abc import Sequence

import numpy as np

from netcost.network.pairs import Indices, Mask
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.ledger import Sum
from netcost_scheduler.cache.names import those_at
from netcost_scheduler.extender.protocol import POINTS_PER_SCORE, HostPriority
from netcost_scheduler.framework.chain import Table
from netcost_scheduler.framework.plugin import MAX_SCORE, ratio
from netcost_scheduler.framework.profile import KUBE_SCHEDULER_POINTS

MANY_NODES = 100
"""The fewest that kube-scheduler would score in a large cluster. More get a shortlist."""
SHORTLIST = 25
OUTRANKED = -KUBE_SCHEDULER_POINTS
"""A total from which kube-scheduler's own scores cannot lift a node past any other."""

_lots = np.random.default_rng()


def priorities(nodes: Sequence[str], totals: Indices) -> list[HostPriority]:
    """The totals in as few entries as give the same choice: a node that is left out gets 0."""
    if not nodes:
        return []
    # Nodes too far behind for kube-scheduler's own scores to save are all alike.
    totals = np.maximum(totals, totals.max() - KUBE_SCHEDULER_POINTS)
    scores = (totals + POINTS_PER_SCORE // 2) // POINTS_PER_SCORE
    scores -= scores.min()
    scores -= np.bincount(scores).argmax()
    listed = scores.nonzero()[0]
    return list(map(HostPriority, those_at(nodes, listed), scores[listed].tolist()))


def favourite(table: Table, cluster: Cluster) -> int:
    """The position of the best node, with kube-scheduler's points for unrequested room."""
    sums = cluster.ledger.sums(table.nodes)
    requested = ratio(sums[Sum.CPU_REQUESTS], sums[Sum.CPU_ALLOCATABLE])
    requested += ratio(sums[Sum.MEMORY_REQUESTS], sums[Sum.MEMORY_ALLOCATABLE])
    return int((table.totals - MAX_SCORE * requested / 2 + _lots.random(len(requested))).argmax())


def shortlisted(table: Table) -> Table:
    return table.of_nodes(promising(table, SHORTLIST).nonzero()[0])


def promising(table: Table, count: int) -> Mask:
    """The best nodes. By lot among equals, or the same nodes would get every pod."""
    merit = table.totals + _lots.random(len(table.nodes))
    return merit >= (np.partition(merit, -count)[-count] if len(merit) > count else 0.0)
