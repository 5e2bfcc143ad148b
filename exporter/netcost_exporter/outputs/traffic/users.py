"""The workloads whose bytes pass over a link, or through a fault."""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from netcost.model.edges import MOST_USERS, LinkUser
from netcost.model.findings import Finding
from netcost_exporter.pacing import in_turns
from netcost_exporter.traffic.tracker import TrafficTracker

_FADED_BYTES_PER_SECOND = 1.0
_OF_ONE_SIDE = ("partition", "unreachable_node")


class Cut(NamedTuple):
    """The links that lead from one side to another."""

    sides: Mapping[str, Hashable]
    """By node."""
    has_rest: bool = False
    """Whether all other nodes are one more side."""

    def is_crossed(self, source: str, target: str) -> bool:
        ends = self.sides.get(source), self.sides.get(target)
        return ends[0] != ends[1] and (self.has_rest or None not in ends)


def between(nodes: Iterable[str]) -> Cut:
    return Cut({node: node for node in nodes})


def cut_of(finding: Finding, tracker: TrafficTracker) -> Cut | None:
    """None for a fault that is not the network's."""
    nodes = finding.nodes
    if finding.kind in ("silent_probe", "overloaded_replicas", "installation"):
        return None
    if finding.groups:
        return Cut({node: at for at, group in enumerate(finding.groups) for node in group})
    is_everyone = tracker.ledger.collectors.keys() <= set(nodes)
    if len(nodes) == 1 or (finding.kind in _OF_ONE_SIDE and not is_everyone):
        return Cut(dict.fromkeys(nodes, 0), has_rest=True)
    if len(set(finding.zones)) == 2:
        return Cut({node: tracker.zone_of(node) for node in nodes})
    return between(nodes)


async def users_of(cuts: Sequence[Cut], tracker: TrafficTracker) -> list[list[LinkUser]]:
    """A silent node's last rates count, since the fault may be what silences it."""
    ledger, cuts_at = tracker.ledger, defaultdict[str, list[int]](list)
    for at, cut in enumerate(cuts):
        for node in cut.sides:
            cuts_at[node].append(at)
    sums = [defaultdict[tuple[str, str], float](float) for _ in cuts]
    # The node that counts a route is an end of each of its hops.
    counting = list(ledger.collectors if any(cut.has_rest for cut in cuts) else cuts_at)
    async for node in in_turns(counting):
        for rates in ledger.rates(node) if node in ledger.collectors else ():
            for source, target in () if rates.route.is_own else rates.hops:
                for at in {*cuts_at.get(source, ()), *cuts_at.get(target, ())}:
                    if cuts[at].is_crossed(source, target):
                        sums[at][rates.route.source, rates.route.target] += rates.bytes_per_second
    return [_busiest(rates) async for rates in in_turns(sums)]


def _busiest(rates: Mapping[tuple[str, str], float]) -> list[LinkUser]:
    return [
        LinkUser(*edge, rates[edge])
        for edge in heapq.nlargest(MOST_USERS, rates, key=rates.__getitem__)
        if rates[edge] >= _FADED_BYTES_PER_SECOND
    ]
