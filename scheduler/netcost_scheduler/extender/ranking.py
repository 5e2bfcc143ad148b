"""From a table of scores to what kube-scheduler is told of it, which must be little."""

import numpy as np

from netcost.model.objects import PodSpec
from netcost.network.pairs import Floats, Indices, Mask
from netcost_scheduler.cluster.names import those_at
from netcost_scheduler.extender.protocol import POINTS_PER_SCORE, HostPriority
from netcost_scheduler.plugins.profile import KUBE_SCHEDULER_POINTS
from netcost_scheduler.plugins.runner import Table

SHORTLIST = 100
"""The most of the best nodes: the fewest that kube-scheduler would score in a large cluster."""
_SHORTEST, _SPARE = 25, 10

_lots = np.random.default_rng()


def priorities(table: Table) -> list[HostPriority]:
    """The totals in as few entries as give the same choice: a node that is left out gets 0."""
    if not table.nodes:
        return []
    totals = table.totals
    # Nodes too far behind for kube-scheduler's own scores to save are all alike.
    totals = np.maximum(totals, totals.max() - KUBE_SCHEDULER_POINTS)
    scores = (totals + POINTS_PER_SCORE // 2) // POINTS_PER_SCORE
    scores -= scores.min()
    scores -= np.bincount(scores).argmax()
    listed = scores.nonzero()[0]
    return list(map(HostPriority, those_at(table.nodes, listed), scores[listed].tolist()))


def length_for(replicas: int) -> int:
    """kube-scheduler spreads replicas, so each must be offered some nodes that have none."""
    return min(max(replicas + _SPARE, _SHORTEST), SHORTLIST)


def shortlisted(table: Table, kinds: Indices, length: int) -> Table:
    return table.of_nodes(promising(table, kinds, length).nonzero()[0])


def promising(table: Table, kinds: Indices, length: int) -> Mask:
    """The best nodes, and the best of each kind, since kube-scheduler may prefer another kind."""
    # By lot among equals, or the same nodes would get every pod.
    merit = table.totals + _lots.random(len(kinds))
    tops = np.zeros(kinds.max() + 1)
    np.maximum.at(tops, kinds, merit)
    bars = np.maximum(tops, _last_of_best(tops, SHORTLIST))
    return merit >= np.minimum(bars, _last_of_best(merit, length)).take(kinds)


def has_own_preferences(spec: PodSpec) -> bool:
    """Whether it asks kube-scheduler for nodes that a shortlist might lack."""
    affinity = spec.affinity
    rules = affinity and (affinity.node_affinity, affinity.pod_affinity, affinity.pod_anti_affinity)
    return (
        any(rule and rule.preferred for rule in rules or ())
        or any(x.when_unsatisfiable == "ScheduleAnyway" for x in spec.topology_spread_constraints)
        or bool(spec.resource_claims)
    )


def _last_of_best(merit: Floats, count: int) -> float:
    return float(np.partition(merit, -count)[-count]) if len(merit) > count else 0.0
