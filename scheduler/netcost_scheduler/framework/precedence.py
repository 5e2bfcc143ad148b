"""What outranks load and network: the pod's preferences, its redundancy, and the busiest zone.

These narrow the nodes and are no scores, since a weight can be outbid. Conflicting preferences are
weighed, since a fixed order would give one up wholly.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from netcost.model.labels import ZONE
from netcost.network.pairs import Floats, Indices, Mask
from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.demand import busiest, calls_by_zone
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.events import Event, Reason
from netcost_scheduler.framework import redundancy
from netcost_scheduler.framework.preferences import Preference, penalties, preferences_of
from netcost_scheduler.workloads.model import SpreadMode

_PREFERENCES, _REDUNDANCY, _BALANCE, _CALLS, _FOREIGN = range(1, 6)
"""The ranks, highest first."""
_REASONS = {
    _REDUNDANCY: "would leave its workload less redundant",
    _BALANCE: "another zone has fewer of its replicas",
    _CALLS: "another zone's replicas are busier with calls",
}


class Precedence:
    """For one pod, and only until the cluster next changes."""

    def __init__(
        self, pod: PodInfo, cluster: Cluster, *, spreads: bool = True, replicas: int = 0
    ) -> None:
        """`replicas`: how many are sure to come, if that is known."""
        self._pod, self._cluster = pod, cluster
        self._spreads, self._replicas = spreads, replicas
        self.preferences = preferences_of(pod, cluster)

    def preferred(self, nodes: Candidates) -> Mask:
        """Those that no other outranks, among which the scores choose."""
        return np.logical_not(self._outranked_at(nodes))

    def outranked(self, nodes: Candidates) -> dict[str, str]:
        """The others, with reasons."""
        ranks, reasons = self._outranked_at(nodes), dict[int, str]()
        for preference in reversed(self.preferences if ranks.any() else ()):
            misses = nodes.of(preference.misses)
            behind = (ranks == self._rank_of(preference)) & (misses > misses[ranks == 0].min())
            reason = f"goes against {preference.title}"
            reasons |= dict.fromkeys(np.flatnonzero(behind).tolist(), reason)
        for rank, reason in _REASONS.items():
            reasons |= dict.fromkeys(np.flatnonzero(ranks == rank).tolist(), reason)
        return {
            nodes.names[at]: reasons.get(at, "meets its preferences less well")
            for at in np.flatnonzero(ranks).tolist()
        }

    def unmet(self, nodes: Candidates) -> list[Preference]:
        """Those of its own preferences that none of these nodes meets."""
        return [x for x in self.preferences if not x.holder and nodes.of(x.misses).all()]

    def events(self, preferred: Candidates) -> Iterator[Event]:
        """What the pod gives up on any of these nodes."""
        yield from map(unmet_event, self.unmet(preferred))
        pod, cluster = self._pod, self._cluster
        if self._spreads and (spread := redundancy.spread_of(pod, cluster)) is not SpreadMode.NONE:
            nodes = [*redundancy.fellow_nodes(pod, cluster), preferred.names[0]]
            is_last = len(nodes) >= self._replicas
            if is_last and (lack := redundancy.shortfall(pod, nodes, spread, cluster)):
                yield Event(Reason.NOT_REDUNDANT, f"{lack}, since no wider placement was found")

    def _rank_of(self, preference: Preference) -> int:
        return _FOREIGN if preference.is_foreign_to(self._pod.namespace) else _PREFERENCES

    def _outranked_at(self, nodes: Candidates) -> Indices:
        """For each node, the rank at which others are better; 0 if there is none."""
        ranks = np.zeros(len(nodes), dtype=np.int64)

        def apply(rank: int, losses: Floats | Indices) -> None:
            left = ranks == 0
            ranks[left & (losses > losses[left].min())] = rank

        def weigh(rank: int, preferences: Sequence[Preference]) -> None:
            if chosen := [x for x in preferences if self._rank_of(x) == rank]:
                apply(rank, penalties(chosen, nodes))

        if len(nodes) > 1:
            weigh(_PREFERENCES, self.preferences)
            if self._spreads:
                apply(
                    _REDUNDANCY, redundancy.losses(self._pod, nodes, self._cluster, self._replicas)
                )
                if not self._replicas:  # Else a plan has chosen the zones.
                    self._choose_zones(nodes, ranks)
            weigh(_FOREIGN, self.preferences)
        return ranks

    def _choose_zones(self, nodes: Candidates, ranks: Indices) -> None:
        """Among the zones that the higher ranks have left."""
        pod, cluster = self._pod, self._cluster
        left = np.flatnonzero(ranks == 0)
        domains = nodes.of(cluster.topology.domains(ZONE))[left]
        open_zones = [zone for zone in np.flatnonzero(np.bincount(domains)).tolist() if zone]
        if len(open_zones) < 2 or redundancy.spread_of(pod, cluster) is not SpreadMode.ZONE:
            return
        if not (fellows := redundancy.fellow_nodes(pod, cluster)):
            return

        def outrank(rank: int, zones: Iterable[int]) -> None:
            for zone in zones:
                ranks[left[domains == zone]] = rank
                open_zones.remove(zone)

        counts = cluster.topology.census(fellows, ZONE)
        # A third each still allows 2, 2 and 0, which no scale-down could even out.
        if len(counts) - 1 <= 3:
            fewest = counts[open_zones].min()
            outrank(_BALANCE, [zone for zone in open_zones if counts[zone] > fewest])
        if len(open_zones) > 1 and (calls := calls_by_zone(pod, cluster)):
            some = {zone: nodes.names[left[(domains == zone).argmax()]] for zone in open_zones}
            numbers = {cluster.labels(node)[ZONE]: zone for zone, node in some.items()}
            chosen = busiest(calls, {name: counts[at] for name, at in numbers.items()}, numbers)
            outrank(_CALLS, [zone for name, zone in numbers.items() if name not in chosen])


def unmet_event(preference: Preference) -> Event:
    message = (
        f"placed against {preference.title}, since no node that takes it meets all preferences"
    )
    return Event(Reason.PREFERENCE_UNMET, message)
