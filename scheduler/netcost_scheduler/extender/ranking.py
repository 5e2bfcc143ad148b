"""From a table of scores to what kube-scheduler is told of it, which must be little."""

import numpy as np

from netcost.model.objects import PodSpec
from netcost.network.pairs import Floats, Indices, Mask, extremes
from netcost_scheduler.extender.protocol import POINTS_PER_SCORE, HostPriority
from netcost_scheduler.plugins.profile import KUBE_SCHEDULER_POINTS
from netcost_scheduler.plugins.runner import Table

SHORTLIST = 100
"""The fewest nodes that kube-scheduler itself would score in a large cluster."""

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
    listed = np.flatnonzero(scores)
    hosts = map(table.nodes.__getitem__, listed.tolist())
    return list(map(HostPriority, hosts, scores[listed].tolist()))


def shortlisted(table: Table, kinds: Indices) -> Table:
    return table.of_nodes(np.flatnonzero(promising(table, kinds)))


def promising(table: Table, kinds: Indices) -> Mask:
    """The best nodes, and the best of each kind, since kube-scheduler may prefer another kind."""
    # By lot among equals, or the same nodes would get every pod.
    merit = table.totals + _lots.random(len(kinds))
    leaders = np.flatnonzero(merit == extremes(kinds, merit, kinds.max() + 1, np.fmax)[kinds])
    chosen = np.zeros(len(merit), dtype=np.bool_)
    chosen[_best(merit)] = chosen[leaders[_best(merit[leaders])]] = True
    return chosen


def has_own_preferences(spec: PodSpec) -> bool:
    """Whether it asks kube-scheduler for nodes that a shortlist might lack."""
    affinity = spec.affinity
    rules = affinity and (affinity.node_affinity, affinity.pod_affinity, affinity.pod_anti_affinity)
    return (
        any(rule and rule.preferred for rule in rules or ())
        or any(x.when_unsatisfiable == "ScheduleAnyway" for x in spec.topology_spread_constraints)
        or bool(spec.resource_claims)
    )


def _best(merit: Floats) -> Indices:
    return np.argpartition(-merit, min(SHORTLIST, len(merit)) - 1)[:SHORTLIST]
