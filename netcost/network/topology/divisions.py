"""Finds the clusters that stand clearly apart, and the level of each division.

Round trips out of a group are at least 1.5 times, and 40 microseconds, longer than those within it.
A group of two needs 1.9 times. A named group lasts until its ratio falls below 1.2, and a node
moves only to a group that is 1.5 times nearer.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median, median_high, mode

from netcost.network.topology.distances import Distances, clearly_farther
from netcost.network.topology.linkage import RoundTrips, Subtree
from netcost.network.topology.model import LEAST_RTT_SECONDS, LEVELS, RACK, Place, shared_groups

# Noise makes a few close pairs in any network; a real division takes in most of the nodes.
_NEW_SHARE, _KEPT_SHARE = 0.75, 0.5
# A pair rests on a single link, which may be a lucky one.
_PAIR_DOUBT = 1.25
# Among more parts than this, many true ones have no link with each other; then only one that is
# much the smaller is taken for a piece of the other.
_FEW_PARTS, _FRAGMENT_SHARE = 16, 0.25
_FREE_LEVEL_SLACK, _KEPT_LEVEL_SLACK = 2.0, 1.5
_REGION = LEVELS.index("region")


@dataclass
class Division:
    """A cluster, and the `parts` into which it divides at `level`. They may leave nodes out."""

    core: Subtree
    parts: list["Division"] = field(default_factory=list)
    level: int = len(LEVELS)
    rtt: float = 0.0
    """Between the parts."""


def divide(cluster: Subtree, rtts: RoundTrips, earlier: Mapping[str, Place]) -> Division:
    group = _divide(cluster, rtts, earlier)
    _spread_levels(group, widest_free=_REGION)
    _drop_fragments(group, rtts)
    return group


def _divide(cluster: Subtree, rtts: RoundTrips, earlier: Mapping[str, Place]) -> Division:
    apart = list(_standing_apart(cluster))
    if len(apart) == 1 and apart[0][0].size > cluster.size / 2:
        # The others are stragglers, which must not hide the divisions of the bulk.
        return replace(_divide(apart[0][0], rtts, earlier), core=cluster)
    known = any(_was_apart(part, join) for part, join in apart)
    share = sum(part.size for part, _ in apart) / cluster.size
    if len(apart) < 2 or share < (_KEPT_SHARE if known else _NEW_SHARE):
        return Division(cluster)
    rtt, parts = median(join.rtt for _, join in apart), [part for part, _ in apart]
    if not known and Distances(parts, rtts).may_be_luck():
        return Division(cluster)
    divided = [_divide(part, rtts, earlier) for part in parts]
    return Division(cluster, divided, _level(rtt, parts, earlier), rtt)


def _drop_fragments(group: Division, rtts: RoundTrips) -> None:
    """A rack in pieces misleads no scheduler much, but a false zone does."""
    if group.level >= RACK:
        return
    parts = list(_parts_at(group.level, group))
    cores = [part.core for part in parts]
    distances = Distances(cores, rtts)
    group.parts = [
        part for at, part in enumerate(parts) if not _is_fragment(at, cores, distances, group.level)
    ]
    for part in group.parts:
        _drop_fragments(part, rtts)


def _parts_at(level: int, group: Division) -> Iterator[Division]:
    """Nested divisions that share a level are one."""
    for part in group.parts:
        yield from _parts_at(level, part) if part.level == level else [part]


def _is_fragment(at: int, parts: list[Subtree], distances: Distances, level: int) -> bool:
    """Whether a part may be a piece of a larger one, with which it has no link yet."""
    part, share = parts[at], 1 if len(parts) <= _FEW_PARTS else _FRAGMENT_SHARE
    outward = {other: rtt for other, rtt in distances.from_part[at].items() if other != at}
    return any(
        (part.size, at) < (parts[home].size * share, home)
        and not _were_apart_at(level, part, parts[home])
        for home in distances.possible_homes(outward)
    )


def _were_apart_at(level: int, one: Subtree, other: Subtree) -> bool:
    places = [(cluster.earlier or ())[: level + 1] for cluster in (one, other)]
    return all(len(place) > level for place in places) and places[0] != places[1]


def _standing_apart(cluster: Subtree) -> Iterator[tuple[Subtree, Subtree]]:
    """The largest such clusters inside, each with the one in which it first meets another.

    A single node is neither a cluster nor another to meet: it may just be slow.
    """
    waiting: list[tuple[Subtree, Subtree | None]] = [(cluster, None)]
    while waiting:
        part, join = waiting.pop()
        if join and _stands_apart(part, join):
            yield part, join
        else:
            halves = [half for half in part.halves if half.halves]
            waiting += [(half, part if len(halves) == 2 else join) for half in halves]


def _stands_apart(part: Subtree, join: Subtree) -> bool:
    known = _was_apart(part, join)
    inside = part.rtt * (_PAIR_DOUBT if part.size == 2 and not known else 1)
    return clearly_farther(join.rtt, inside, known=known)


def _was_apart(part: Subtree, join: Subtree) -> bool:
    return len(part.earlier or ()) > len(join.earlier or ())


def _level(rtt: float, parts: list[Subtree], earlier: Mapping[str, Place]) -> int:
    """By the round trip between the parts; near a limit, the level at which most were apart."""
    usual = [
        mode(places)
        for part in parts
        if (places := [earlier[node] for node in part.nodes() if node in earlier])
    ]
    depths = [len(shared_groups(*pair) or ()) for pair in pairwise(usual)]
    had = median_high(depths or [len(LEVELS)])
    fits = _level_at(rtt * _KEPT_LEVEL_SLACK) <= had <= _level_at(rtt / _KEPT_LEVEL_SLACK)
    return had if fits else _level_at(rtt)


def _level_at(rtt: float) -> int:
    return sum(rtt < least for least in LEAST_RTT_SECONDS)


def _spread_levels(group: Division, *, widest_free: int) -> None:
    """Of two nested divisions at one level, the outer takes the next wider if it nearly fits.

    Otherwise they share the level, and the inner one's parts are its groups.
    """
    wider = _level_at(group.rtt * _FREE_LEVEL_SLACK)
    if widest_free <= wider < group.level and any(x.level <= group.level for x in group.parts):
        group.level = wider
    for part in group.parts:
        part.level = max(part.level, group.level)
        _spread_levels(part, widest_free=group.level + 1)
