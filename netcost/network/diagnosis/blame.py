"""From many bad links to a few culprits: each time, whatever explains the most of those left.

A node is blamed if at least two of its links are bad, and they are 60% of those that could show the
fault. Two zones are blamed at 80%. A rack is blamed if its nodes have sound links only to each
other.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from netcost.network.diagnosis.links import RecentLinks, numbered
from netcost.network.diagnosis.places import Places
from netcost.network.pairs import Floats, Indices, Mask

Scope = Literal["node", "link", "zones", "rack"]

_MOST_SINGLE_LINKS = 5
"""In one block. More are one fault of the path between its sites, such as one cable of several."""
_ALIKE = 2


@dataclass(frozen=True, kw_only=True)
class Symptom:
    """What each link shows of one kind of trouble."""

    bad: Mask
    size: Floats
    """How large its trouble is; 0 where that may be noise."""
    rules_out: Floats
    """A fault larger than this would have shown on it."""
    share: float = 0.6
    """Of a node's links that could show a fault, how many must."""
    age: Floats | None = None
    """Given for one-way tests, which are rare: a good one outdates the bad ones before it."""


class Culprit(NamedTuple):
    scope: Scope
    ends: tuple[int, ...]
    """A node, two nodes, two sites, one site against all others, or the nodes of a rack."""
    showing: Indices
    """The links that show the fault."""
    clear: int
    """How many others could have, and do not."""


class Blame(NamedTuple):
    culprits: list[Culprit]
    covered: Mask
    """The links of the nodes and sites that are blamed."""


class _Suspect(NamedTuple):
    scope: Scope
    ends: tuple[int, ...]
    members: Indices


def blame(symptom: Symptom, links: RecentLinks, places: Places) -> Blame:
    covered = np.zeros(len(links), dtype=bool)
    if not symptom.bad.any():
        return Blame([], covered)
    suspects = list(_suspects(symptom, links, places))
    # A suspect's count only falls, so it is worked out again only when it comes to the top.
    queue = [(-int((symptom.size[s.members] > 0).sum()), at) for at, s in enumerate(suspects)]
    heapq.heapify(queue)
    culprits = []
    while queue:
        _, at = heapq.heappop(queue)
        suspect = suspects[at]
        left = suspect.members[~covered[suspect.members]]
        if not (weighed := _weigh(suspect._replace(members=left), symptom, links, places)):
            continue
        culprit, explained = weighed
        if queue and (-len(culprit.showing), at) > queue[0]:
            heapq.heappush(queue, (-len(culprit.showing), at))
        else:
            culprits.append(culprit)
            covered[explained] = True
    culprits += _single_links(np.flatnonzero(symptom.bad & ~covered), symptom, links, places)
    return Blame(_merged(culprits, symptom, places), covered)


def _suspects(symptom: Symptom, links: RecentLinks, places: Places) -> Iterator[_Suspect]:
    """Nodes come first, and so win ties."""
    every, one_way = np.arange(len(links)), symptom.age is not None
    sides = [(links.source, every), (links.target, every)]
    if not one_way:
        sides = [(np.concatenate([links.source, links.target]), np.tile(every, 2))]
    for nodes, indices in sides:
        for node, members in _grouped(nodes, indices, symptom.bad[indices]):
            yield _Suspect("node", (node,), members)
    blocks = numbered(places.source, places.target) if one_way else places.block
    for _, members in _grouped(blocks, every, symptom.bad):
        yield _Suspect("zones", _pair(places.source, places.target, members[0]), members)
    if not one_way:
        yield from _racks(symptom, links, places)


def _racks(symptom: Symptom, links: RecentLinks, places: Places) -> Iterator[_Suspect]:
    """Parts of a site that have sound links within, and none to the larger rest."""
    in_site = symptom.bad & (places.source == places.target)
    if links.count_by_node(in_site).max() == in_site.sum():
        return  # At most one node is concerned.
    sound = ~symptom.bad & (symptom.rules_out < np.median(symptom.size[symptom.bad]))
    # Among so many links, one direction of some pair would miss a mild loss by luck.
    part = links.components(sound & (links.opposite(sound.astype(float)) != 0))
    ends = part[links.source], part[links.target]
    leaving = np.flatnonzero(ends[0] != ends[1])
    own, other = (np.concatenate([end[leaving] for end in x]) for x in (ends, ends[::-1]))
    leaving, sizes = np.tile(leaving, 2), np.bincount(part)
    is_lesser = (sizes[own] > 1) & (sizes[own] <= sizes[other])
    for rack, members in _grouped(own, leaving, in_site[leaving] & is_lesser):
        nodes = np.flatnonzero(part == rack)
        if len(set(places.site[nodes])) == 1:
            yield _Suspect("rack", tuple(nodes.tolist()), members)


def _grouped(groups: Indices, items: Indices, wanted: Mask) -> Iterator[tuple[int, Indices]]:
    """The items of each group that has a `wanted` one."""
    order = np.argsort(groups, kind="stable")
    chosen = np.unique(groups[wanted])
    starts, stops = (np.searchsorted(groups[order], chosen + step) for step in (0, 1))
    for group, start, stop in zip(chosen.tolist(), starts, stops, strict=True):
        yield group, items[order[start:stop]]


def _pair(sources: Indices, targets: Indices, link: int) -> tuple[int, ...]:
    return tuple(sorted((int(sources[link]), int(targets[link]))))


def _weigh(
    suspect: _Suspect, symptom: Symptom, links: RecentLinks, places: Places
) -> tuple[Culprit, Indices] | None:
    """The suspect as a culprit with the links that it explains, if the links bear it out."""
    members = suspect.members
    if not (bad := symptom.bad[members]).any():
        return None
    size = np.median(symptom.size[members[bad]])
    clear = ~bad & (symptom.rules_out[members] < size)
    if symptom.age is not None and clear.any():
        since = symptom.age[members] < symptom.age[members[clear]].min()
        members, bad, clear = members[since], bad[since], clear[since]
    showing = members[bad | (~clear & (symptom.size[members] >= size / 2))]
    # Blaming two sites blames many nodes, so it takes more.
    share = symptom.share if suspect.scope == "node" else (1 + symptom.share) / 2
    if not bad.any() or len(showing) < share * (len(showing) + clear.sum()):
        return None
    counts = links.count_by_node(showing)
    if np.count_nonzero(counts) < 3:
        return None
    hub = counts.argmax()
    one_of_many = counts[hub] == len(showing) and places.sizes[places.site[hub]] > 1
    # Another fault may have taken the other nodes of the hub's site, with all their links.
    working = suspect.members[~links.cut[suspect.members] | symptom.bad[suspect.members]]
    has_neighbours = links.count_by_node(working)[hub] < len(working)
    if suspect.scope == "zones" and one_of_many and has_neighbours:
        return None
    return Culprit(suspect.scope, suspect.ends, showing, int(clear.sum())), members


def _single_links(
    left: Indices, symptom: Symptom, links: RecentLinks, places: Places
) -> Iterator[Culprit]:
    for block, members in _grouped(places.block[left], left, symptom.bad[left]):
        pairs = [_pair(links.source, links.target, link) for link in members]
        if len(set(pairs)) <= _MOST_SINGLE_LINKS:
            for at, pair in enumerate(pairs):
                yield Culprit("link", pair, members[at : at + 1], 0)
        else:
            clear = (places.block == block) & ~symptom.bad & np.isfinite(symptom.rules_out)
            ends = _pair(places.source, places.target, members[0])
            yield Culprit("zones", ends, members, int(clear.sum()))


def _merged(culprits: list[Culprit], symptom: Symptom, places: Places) -> list[Culprit]:
    """Joins the two directions of each, and the faults of a site's every way out."""
    sizes: defaultdict[int, dict[int, float]] = defaultdict(dict)
    for culprit in culprits:
        if culprit.scope == "zones" and len(set(culprit.ends)) == 2:
            one, other = culprit.ends
            sizes[one][other] = sizes[other][one] = np.median(symptom.size[culprit.showing])
    uplinks = [site for site, ways in sizes.items() if _is_uplink(site, ways, places)]
    same: defaultdict[tuple[Scope, tuple[int, ...]], list[Culprit]] = defaultdict(list)
    for culprit in culprits:
        ends = culprit.ends
        if culprit.scope == "zones" and len(set(ends)) == 2:
            ends = next(((site,) for site in ends if site in uplinks), ends)
        same[culprit.scope, ends].append(culprit)
    return [
        Culprit(scope, ends, np.hstack([c.showing for c in parts]), sum(c.clear for c in parts))
        for (scope, ends), parts in same.items()
    ]


def _is_uplink(site: int, sizes: dict[int, float], places: Places) -> bool:
    """Whether the site's every way out has a fault, and all of about one size."""
    others = set(places.target[places.source == site].tolist()) - {site}
    is_alike = max(sizes.values()) <= _ALIKE * min(sizes.values())
    return len(sizes) > 1 and sizes.keys() >= others and is_alike
