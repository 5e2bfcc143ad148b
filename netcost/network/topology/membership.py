"""Decides which part of a division each node is in.

One node is a zone of its own if it is as far from every zone as they are from each other, or 15 ms
away. A nearer one looks like a slow node. A node with no link yet into a zone that it could belong
to keeps its labels, or is left out.
"""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Literal

import numpy as np

from netcost.network.topology.distances import Distances, clearly_farther
from netcost.network.topology.divisions import Division
from netcost.network.topology.linkage import RoundTrips
from netcost.network.topology.model import LEAST_RTT_SECONDS, LEVELS, RACK, Place

Verdict = int | Literal["alone", "unknown"]
"""A part by its position, a place of its own, or too little evidence for either."""

# Going by way of its own part explains all of a slow node's extra distance to the others, and none
# of that of a node in a place of its own.
_EXPLAINED_SHARE = 0.5
_CLEAR_ODDS = 7
# A few round trips can agree more closely than this, but only by luck.
_LEAST_NOISE = 0.02
_LONGEST_DELAY_SECONDS = LEAST_RTT_SECONDS[LEVELS.index("region")]


class Membership:
    def __init__(
        self, group: Division, nodes: list[str], rtts: RoundTrips, earlier: Mapping[str, Place]
    ) -> None:
        self._group = group
        self._earlier = earlier
        self._distances = Distances([part.core for part in group.parts], rtts)
        cores = self._distances.part_of
        votes = Counter((self._was_in(node), part) for node, part in cores.items())
        self._heirs = {was: part for (was, part), _ in reversed(votes.most_common()) if was}
        # A group that has just come apart is no node's home any more.
        for (was, part), count in votes.items():
            if was in self._heirs and self._heirs[was] != part and count > 1:
                del self._heirs[was]
        self._sizes = Counter(self._was_in(node) for node in nodes if node in earlier)
        self._were_apart = len({was for was, _ in votes if was}) > 1

    def part_of(self, node: str) -> Verdict:
        found, was = self._distances.part_of.get(node), self._was_in(node)
        home = self._heirs.get(was) if self._were_apart else None
        if found is not None and found == home:
            return found
        distances = self._distances.from_node(node)
        is_open = self._group.level < RACK and self._may_be_elsewhere(distances)
        if home is not None and (is_open or not self._has_left(home, found, distances)):
            return home
        if found is None and self._is_slow_with_few_peers(node, distances):
            return self._likeliest_rack(node, distances)
        if found is None:
            found = self._part_around(distances)
        if found is None and self._were_apart and home is None and self._sizes[was] == 1:
            return "alone"
        if is_open:
            return "unknown"
        if found is None:
            found = self._part_in_front(distances)
        if found is not None:
            return found
        return "unknown" if self._may_be_slow(distances) else "alone"

    def _was_in(self, node: str) -> Place:
        return self._earlier.get(node, ())[: self._group.level + 1]

    def _may_be_elsewhere(self, distances: Mapping[int, float]) -> bool:
        """It is close to no part, and has no link yet with one that it could be in."""
        across = self._distances.from_part
        is_far = all(clearly_farther(rtt, across[part][part]) for part, rtt in distances.items())
        return is_far and bool(self._distances.possible_homes(distances))

    def _may_be_slow(self, distances: Mapping[int, float]) -> bool:
        """A delay that dwarfs the way between the zones also hides which of them it is in."""
        nearest = min(distances.values(), default=0.0)
        return (
            self._group.level < RACK
            and clearly_farther(nearest, self._group.rtt)
            and nearest < _LONGEST_DELAY_SECONDS
        )

    def _is_slow_with_few_peers(self, node: str, distances: Mapping[int, float]) -> bool:
        """Its noise rivals the step between racks, so the median of a few links misleads."""
        return (
            self._group.level == RACK
            and clearly_farther(min(distances.values(), default=0.0), self._group.rtt)
            and 2 * sum(map(len, self._distances.links([node]).values()))
            < len(self._distances.part_of)
        )

    def _likeliest_rack(self, node: str, distances: Mapping[int, float]) -> Verdict:
        """Alone on a close call: it would keep a wrong rack, and later turns bring other peers."""
        links = self._distances.links([node])
        least_noise = _LEAST_NOISE * min(distances.values())

        def likelihood(ways: Mapping[int, float]) -> float:
            """Its logarithm, that each round trip is one of these ways plus the same delay."""
            delays = [rtt - ways.get(to, self._group.rtt) for to in links for rtt in links[to]]
            return (1 - len(delays)) * math.log(math.hypot(np.std(delays), least_noise))

        fits: dict[Verdict, float] = {"alone": likelihood({})}
        fits |= {rack: likelihood(self._distances.from_part[rack]) for rack in links}
        *_, second, best = sorted(fits, key=fits.__getitem__)
        return best if fits[best] - fits[second] > math.log(_CLEAR_ODDS) else "alone"

    @staticmethod
    def _has_left(home: int, found: int | None, distances: Mapping[int, float]) -> bool:
        if home not in distances:
            return found is not None
        return clearly_farther(distances[home], min(distances.values()))

    def _part_around(self, distances: Mapping[int, float]) -> int | None:
        """The nearest part, if the node is about as close to it as the part's own nodes are."""
        if not distances:
            return None
        nearest = min(distances, key=distances.__getitem__)
        across = self._distances.from_part[nearest][nearest]
        return None if clearly_farther(distances[nearest], across) else nearest

    def _part_in_front(self, distances: Mapping[int, float]) -> int | None:
        """The part of which this is a slow node: its way to all others leads through that one."""
        if len(distances) < 2:
            return None
        nearest = min(distances, key=distances.__getitem__)
        onward = self._distances.from_part[nearest]
        explained = sorted(
            (distance - distances[nearest]) / (onward[part] - onward[nearest])
            for part, distance in distances.items()
            if part in onward and onward[part] > onward[nearest]
        )
        # The lower quartile, since a distance may rest on one noisy link.
        is_behind = explained and explained[len(explained) // 4] >= _EXPLAINED_SHARE
        return nearest if is_behind else None
