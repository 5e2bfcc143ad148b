"""Which links are throttled, and which tests would tell whose fault that is.

A link is expected to carry its own best; or what both ends reach with others, if that is 8 times
more; or the typical node's rate, if that is 5 times more. A lower bound never proves a throttle.
One slow test cannot tell a link from its ends, so up to eight more are asked for. One fast test
ends the finding.
"""

from math import inf, nan

import numpy as np

from netcost.model.units import MBIT, MIB
from netcost.network.diagnosis.blame import Culprit, Symptom
from netcost.network.diagnosis.history import Past
from netcost.network.diagnosis.links import RecentLinks, in_own_group, numbered
from netcost.network.diagnosis.places import Places
from netcost.network.pairs import Floats, Indices, Mask, extremes, quantiles

_THROTTLED = 1 / 3
_BY_DESIGN = 1 / 8
"""Racks and pools of hardware may differ this much."""
_SAME_HARDWARE = 1.4
_GIGABIT_CARD = 400 * MBIT
"""What one carries on a bad day."""
_ODDLY_SLOW = 1 / 5
_RARE = 0.01
_SMALLEST_ALLOWANCE = 16 * MIB
"""A test that carries less than this a second was not cut short by its budget."""
_MOST_UNSURE = 3
_SMALLEST_WINDOW_BYTES = MIB / 2
"""On a path that loses nothing, TCP soon has this much in flight. Linux allows 3 MiB."""


def expected_rate(
    links: RecentLinks, places: Places, past: Past
) -> tuple[Floats, dict[str, Floats]]:
    """What each link should carry, and what each kind of evidence says, by its wording.

    A lower bound proves that much, so it counts here.
    """
    before = past.rate.known
    proven = np.fmax(before, links.rate)
    sends, receives = (
        extremes(group, proven, len(links), np.fmax)[group]
        for group in (numbered(links.source, places.target), numbered(links.target, places.source))
    )
    typical = in_own_group(numbered(places.source, places.target), proven, 0.5)
    both_ends = np.minimum(np.minimum(sends, receives), typical)
    # Many links that were always slower than their ends are the network's design, such as racks.
    lagging = np.bincount(places.block, proven < _THROTTLED * both_ends)
    tested = np.bincount(places.block, ~np.isnan(proven))
    rare = (lagging <= 2 + _RARE * tested)[places.block]
    alike = np.where(rare & (proven < _BY_DESIGN * both_ends), both_ends, nan)

    egress, ingress = (_capacity(end, proven, links) for end in (links.source, links.target))
    alike = np.fmax(alike, np.minimum(_for_odd_nodes(egress, ingress)[links.source], receives))
    alike = np.fmax(alike, np.minimum(_for_odd_nodes(ingress, egress)[links.target], sends))
    return np.fmax(before, alike), {"at best they carried": before, "similar links carry": alike}


def _capacity(end: Indices, proven: Floats, links: RecentLinks) -> Floats:
    """Each node's best rate at this end of a link, unless it rests on one test."""
    return quantiles(end, proven, len(links.nodes), 1.0, least=2)


def _for_odd_nodes(capacity: Floats, opposite: Floats) -> Floats:
    """The typical capacity, for each node whose own is not explained by its hardware.

    It is if another node has about the same, or if it is near a gigabit or more both ways.
    """
    known = np.sort(capacity[~np.isnan(capacity)])
    if not len(known):
        return capacity
    similar = np.searchsorted(known, capacity * _SAME_HARDWARE) - np.searchsorted(
        known, capacity / _SAME_HARDWARE
    )
    typical = np.median(known)
    no_card = (capacity < _GIGABIT_CARD) | (capacity < _BY_DESIGN * opposite)
    return np.where((similar == 1) & no_card & (capacity < _ODDLY_SLOW * typical), typical, nan)


def may_be_held_by_delay(links: RecentLinks) -> Mask:
    """TCP carries one window in a round trip, so a longer one can lower the rate."""
    return links.rate * links.rtt >= _SMALLEST_WINDOW_BYTES


def throttling(links: RecentLinks, expected: Floats, *, void: Mask) -> Symptom:
    rate = np.where(void, nan, links.rate)
    share = np.where(links.lower_bound, nan, rate / expected)
    # A throttle makes a rate unsteady. Such a test proves none, but tells whose a proven one is.
    unsteady = links.lower_bound & (rate < suspicious_under(expected))
    return Symptom(
        bad=share < _THROTTLED,
        size=np.where((share < 2 * _THROTTLED) | unsteady, 1 / rate, 0),
        rules_out=np.where(np.isnan(rate), inf, 2 / rate),
        age=links.rate_age,
    )


def suspicious_under(best: Floats | float) -> Floats:
    """The rate under which a lower bound is not explained by a small allowance."""
    return np.minimum(_THROTTLED * best, _SMALLEST_ALLOWANCE)


def unsure_tests(links: RecentLinks, past: Past, *, void: Mask) -> Indices:
    """The newest lower bounds that a throttle may have caused, since it makes a rate unsteady."""
    low = links.rate < suspicious_under(past.rate.known)
    return _newest(links.lower_bound & low & ~void, links)


def overdue_tests(links: RecentLinks, expected: Floats, *, spoilt: Mask) -> list[tuple[str, str]]:
    """The links whose slow test a fault explains that is over. It may have hidden a throttle."""
    return _pairs(_newest(spoilt & (links.rate < _THROTTLED * expected), links).tolist(), links)


def _newest(among: Mask, links: RecentLinks) -> Indices:
    found = np.flatnonzero(among)
    return found[np.argsort(links.rate_age[found])[:_MOST_UNSURE]]


def surer_tests(link: int, links: RecentLinks, expected: Floats) -> list[tuple[str, str]]:
    """The same again, and one for each of its ends: any of them may read a throttle exactly."""
    usable = ~(links.cut | links.black_hole)
    usable[link] = False
    sharing = (links.source == links.source[link], links.target == links.target[link])
    chosen = [link, *np.hstack([_fastest(among & usable, expected)[:1] for among in sharing])]
    return _pairs(chosen, links)


def telling_tests(
    culprit: Culprit, links: RecentLinks, places: Places, expected: Floats
) -> list[tuple[str, str]]:
    """A few tests that confirm a throttle, or show that another part or direction has it."""
    latest = culprit.showing[links.rate_age[culprit.showing].argmin()]
    source, target = links.source[latest], links.target[latest]
    usable = ~(links.cut | links.black_hole)
    usable[latest] = False
    involved = links.count_by_node(culprit.showing) > 0
    apart = ~(involved[links.source] | involved[links.target])
    forth = (places.source == places.site[source]) & (places.target == places.site[target])
    match culprit.scope:
        case "node":
            choices = [links.source == culprit.ends[0], links.target == culprit.ends[0]]
        case "link":
            back = (links.source == target) & (links.target == source)
            choices = [links.source == source, links.target == target, back]
            choices += [forth & apart] if places.site[source] != places.site[target] else []
        case "zones":
            back = (places.block == places.block[latest]) & ~forth
            choices = [forth & apart, links.source == source, back]
    chosen = [latest, *np.hstack([_fastest(choice & usable, expected) for choice in choices])]
    return _pairs(chosen, links)


def _pairs(chosen: list[int], links: RecentLinks) -> list[tuple[str, str]]:
    return [(links.names[links.source[at]], links.names[links.target[at]]) for at in chosen]


def _fastest(among: Mask, expected: Floats) -> Indices:
    found = np.flatnonzero(among)
    return found[np.argsort(-expected[found])[:2]]
