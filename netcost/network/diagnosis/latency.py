"""Which links are slow or lossy, cut, or drop full-size packets.

A link is expected to take its own best round trip; or that of the fastest quarter between the same
two zones, if they agree; or that of a detour through a third zone, if that is far quicker.
"""

from math import inf, nan

import numpy as np

from netcost.network.diagnosis.blame import Symptom
from netcost.network.diagnosis.history import Past
from netcost.network.diagnosis.links import RecentLinks, in_own_group
from netcost.network.diagnosis.places import Places
from netcost.network.pairs import Floats, Mask, fill
from netcost.network.sites import SAME_SITE_RTT_SECONDS

LOSSY = 0.02

_NOTABLE_SECONDS = 0.001
_RACK_TO_RACK_SECONDS = 0.0005
_NOISE = 0.15
_FEWEST_TO_COMPARE = 4
_RELAPSE = 0.7
"""A link that was bad stays so down to this share of the limit, so that it does not flap."""
_BEYOND_DOUBT = 3
# Routes between real regions are up to about twice as long as a detour.
_DETOUR = 2.5
_MOST_DETOUR_SITES = 64
_MOST_RECHECKS, _MOST_RECHECKED_NODES = 5, 32


def expected_rtt(
    links: RecentLinks, places: Places, past: Past
) -> tuple[Floats, dict[str, Floats]]:
    """What each link should take, and what each kind of evidence says, by its wording."""
    quickest, low = (in_own_group(places.block, links.rtt, share) for share in (0.05, 0.25))
    # The lower quartile, since one slow node of three spoils two links in three.
    even = low - quickest <= np.maximum(_NOTABLE_SECONDS, _NOISE * low)
    enough = np.bincount(places.block)[places.block] >= _FEWEST_TO_COMPARE
    labelled = places.labelled[places.source] & places.labelled[places.target]
    alike = np.where(even & enough, low, nan)
    before, detour = past.rtt.known, _detours(low, places)
    # Racks differ, and a site without a label may span zones.
    fair = np.maximum(alike, np.where(labelled, _RACK_TO_RACK_SECONDS, SAME_SITE_RTT_SECONDS))
    return np.fmin(np.fmin(before, fair), detour), {
        "at best they took": before,
        "other links between the same sites take": alike,
        "a detour through a third site takes": detour,
    }


def _detours(block_rtt: Floats, places: Places) -> Floats:
    """For a link between two sites, the way through a third if that is far quicker."""
    # A lone unlabelled node may be a host on the internet, where quicker detours are common.
    sites = np.flatnonzero(places.labelled | (places.sizes > 1))
    sites = sites[np.argsort(-places.sizes[sites], kind="stable")[:_MOST_DETOUR_SITES]]
    other = len(sites)
    number = np.full(len(places.sizes), other)
    number[sites] = np.arange(other)
    source, target = number[places.source], number[places.target]
    direct = np.full((other + 1, other + 1), nan)
    direct[source, target] = direct[target, source] = block_rtt
    direct[other] = direct[:, other] = nan
    np.fill_diagonal(direct, nan)
    detour = np.fmin.reduce(direct[:, :, None] + direct[None, :, :], axis=1)
    detour[~(direct > _DETOUR * detour + SAME_SITE_RTT_SECONDS)] = nan
    return np.asarray(detour[source, target])


def slowness(
    links: RecentLinks, places: Places, rtt: Floats, expected: Floats, past: Past
) -> Symptom:
    excess = rtt - expected
    # Twice the round trip on a short link; on a long one, a quarter more and 10 ms.
    limit = _NOTABLE_SECONDS + np.minimum(expected, 0.010 + expected / 4)
    limits = excess / (limit * np.where(past.was_slow > 0, _RELAPSE, 1))
    if (bad := limits > 1).any():
        # Both directions take the same two paths, so a mild excess in only one is noise.
        bad &= ~((links.opposite(limits) < _RELAPSE) & (limits < _BEYOND_DOUBT))
    noise = _NOISE * expected
    # A new link never saw the time before a fault, so it cannot speak against one.
    mostly_slow = in_own_group(places.block, past.was_slow, 0.5) > 0
    blind = np.isnan(excess) | (mostly_slow & np.isnan(past.rtt.known))
    return Symptom(
        bad=bad,
        size=np.where(bad | (excess > noise + _NOTABLE_SECONDS / 2), excess, 0),
        rules_out=np.where(blind, inf, 2 * (np.maximum(excess, 0) + noise)),
    )


def lossiness(links: RecentLinks, past: Past, *, blind: Mask) -> Symptom:
    proven = np.where(blind, 0, fill(links.proven_loss, 0))
    # No loss in n packets is still likely at a loss of 3 / n.
    hidden = fill(3 / links.packets, 0)
    return Symptom(
        bad=proven >= LOSSY * np.where(past.was_lossy > 0, _RELAPSE, 1),
        size=np.where(proven > 0, links.loss, 0),
        rules_out=np.where(blind | np.isnan(links.loss), inf, 2 * links.loss + hidden),
    )


def black_holes(links: RecentLinks) -> Symptom:
    # Links are tried with full-size packets in turn, so most have yet to show a new hole.
    return all_or_nothing(links.black_hole, blind=links.cut | links.by_tcp, share=0.25)


def rechecks(links: RecentLinks, places: Places) -> dict[tuple[str, ...], list[str]]:
    """Between sites a full-size packet is rare, so a hole's extent would take minutes to show."""
    found = {}
    holes = links.black_hole & (places.source != places.target)
    for block in np.unique(places.block[holes])[:_MOST_RECHECKS]:
        within = np.flatnonzero(places.block == block)
        senders = links.source[within[np.argsort(~holes[within], kind="stable")]]
        names = [links.names[at] for at in dict.fromkeys(senders.tolist())]
        sites = map(places.title, {int(places.source[within[0]]), int(places.target[within[0]])})
        found["black hole", *sorted(sites)] = names[:_MOST_RECHECKED_NODES]
    return found


def all_or_nothing(bad: Mask, *, blind: Mask, share: float = 0.6) -> Symptom:
    bad = bad & ~blind
    return Symptom(bad=bad, size=bad.astype(float), rules_out=np.where(blind, inf, 0), share=share)
