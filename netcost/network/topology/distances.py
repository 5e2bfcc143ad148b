"""What the measured links say, and leave open, about the parts of one division."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median, median_low

from netcost.caching import cached_property
from netcost.network.topology.linkage import RoundTrips, Subtree

# A group's outside is this much farther than its inside. One that exists is held to less, so that
# a network near the limit does not change its groups back and forth.
_NEW_RATIO, _KEPT_RATIO = 1.5, 1.2
# Hosts differ by this much with no switch between them.
_NEW_GAP_SECONDS, _KEPT_GAP_SECONDS = 40e-6, 20e-6
# Noise makes no step higher than this, and none that takes in most of so many nodes.
_LUCKIEST_RATIO, _MOST_LUCKY_NODES = 3.0, 24
_ODDS_AGAINST_LUCK = 1000


def clearly_farther(far: float, near: float, *, known: bool = False) -> bool:
    ratio, gap = (_KEPT_RATIO, _KEPT_GAP_SECONDS) if known else (_NEW_RATIO, _NEW_GAP_SECONDS)
    return far >= near * ratio and far - near >= gap


class Distances:
    """Parts go by their position. A distance is absent where no link has been measured."""

    def __init__(self, parts: Sequence[Subtree], rtts: RoundTrips) -> None:
        self._rtts = rtts
        self._nodes = [sorted(part.nodes()) for part in parts]
        self.part_of = {node: at for at, nodes in enumerate(self._nodes) for node in nodes}

    def from_node(self, node: str) -> dict[int, float]:
        return _medians(self.links([node]))

    @cached_property
    def from_part(self) -> list[dict[int, float]]:
        """A part's distance to itself is the way across it."""
        return [_medians(self.links(nodes)) for nodes in self._nodes]

    def possible_homes(self, distances: Mapping[int, float]) -> list[int]:
        """For what has these distances, the parts that it has no link with and may yet be in.

        Nothing is nearer to a third part than its own part is.
        """
        return [
            part
            for part, onward in enumerate(self.from_part)
            if part not in distances
            and not any(
                clearly_farther(onward[third], distance)
                for third, distance in distances.items()
                if third in onward
            )
        ]

    def may_be_luck(self) -> bool:
        """Whether the best of all ways to divide a flat network this noisy could look as good."""
        if len(self.part_of) > _MOST_LUCKY_NODES:
            return False
        blocks = defaultdict(list)
        for node, part in self.part_of.items():
            for peer, rtt in self._rtts[node].items():
                if node < peer and peer in self.part_of:
                    blocks[frozenset((part, self.part_of[peer]))].append(math.log(rtt))
        inside = [x for parts, logs in blocks.items() if len(parts) == 1 for x in logs]
        outside = [x for parts, logs in blocks.items() if len(parts) == 2 for x in logs]
        step = median(outside or inside) - median(inside)
        if not 0 < step < math.log(_LUCKIEST_RATIO):
            return False
        # Links between the same two parts differ only by noise. The cap is for a bad link.
        errors = [x - middle for logs in blocks.values() for middle in [median(logs)] for x in logs]
        variance = sum(min(abs(x), step) ** 2 for x in errors) / max(len(errors) - len(blocks), 1)
        weight = len(inside) * len(outside) / len(errors)
        ways = len(self.part_of) * math.log(len(self._nodes)) - math.lgamma(len(self._nodes) + 1)
        return weight * step**2 < 2 * variance * (ways + math.log(_ODDS_AGAINST_LUCK))

    def links(self, nodes: Iterable[str]) -> dict[int, list[float]]:
        """The round trips of these nodes, by the part that they lead to."""
        links = defaultdict(list)
        for node in nodes:
            for peer, rtt in self._rtts[node].items():
                if peer in self.part_of:
                    links[self.part_of[peer]].append(rtt)
        return links


def _medians(links: Mapping[int, list[float]]) -> dict[int, float]:
    return {part: median_low(rtts) for part, rtts in sorted(links.items())}
