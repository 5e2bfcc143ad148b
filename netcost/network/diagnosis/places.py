"""Which links should be alike: those of one block, which join the same two sites."""

import numpy as np

from netcost.network.diagnosis.history import Past
from netcost.network.diagnosis.links import RecentLinks, numbered
from netcost.network.pairs import Floats, Indices, Mask, components, quantiles
from netcost.network.sites import SAME_SITE_RTT_SECONDS

_MOST_STRAYS = 0.1
_ALIKE = 1.25
_MOST_HOMES, _MUCH_LARGER = 16, 3


class Places:
    """Sites by label or else by round trip, where a slow node stays in the site it belongs to."""

    def __init__(self, links: RecentLinks, past: Past) -> None:
        labels = [node.site or node.zone for node in links.nodes]
        self._labels = sorted({label for label in labels if label})
        number = {label: at for at, label in enumerate(self._labels)}
        self.site: Indices = np.array([number.get(label or "", -1) for label in labels], np.int64)
        if (unlabelled := self.site < 0).any():
            measured = _measured_sites(links, past, unlabelled)
            self.site[unlabelled] = len(number) + numbered(measured, measured)[unlabelled]
        unheard = links.silent | links.lost
        self._present = links.reporting | unheard | (links.count_by_node(links.cut) > 0)
        self.sizes: Indices = np.bincount(self.site, self._present).astype(np.int64)
        """Not counting nodes that are drained, or run no probe."""
        self.source: Indices = self.site[links.source]
        self.target: Indices = self.site[links.target]
        self.block = numbered(
            np.minimum(self.source, self.target), np.maximum(self.source, self.target)
        )
        self.labelled: Mask = np.arange(len(self.sizes)) < len(number)
        self._names = links.names

    def label(self, site: int) -> str | None:
        return self._labels[site] if self.labelled[site] else None

    def members(self, *sites: int) -> list[str]:
        found = np.flatnonzero(np.isin(self.site, sites) & self._present)
        return sorted(self._names[at] for at in found)

    def title(self, site: int) -> str:
        label = self.label(site)
        return f"zone {label}" if label else f"the site of {self.members(site)[0]}"


def _measured_sites(links: RecentLinks, past: Past, unlabelled: Mask) -> Indices:
    best_rtt = past.rtt.known
    among = unlabelled[links.source] & unlabelled[links.target]
    near = among & (np.where(links.cut, best_rtt, links.rtt) <= SAME_SITE_RTT_SECONDS)
    ends = np.hstack([(links.source[near], links.target[near]), links.near_silent])
    one, other = ends[:, unlabelled[ends].all(axis=0)]
    sites = components(one, other, len(links.nodes))
    sites = _with_pieces_joined(sites, links, np.fmin(best_rtt, links.rtt), among)
    unlabelled = unlabelled & links.reporting
    alone = unlabelled & (np.bincount(sites)[sites] == 1)
    # The last node of a region that has shrunk is no stray.
    had_company = ~alone & links.reporting
    had_company[links.source[past.source_had_company > 0]] = True
    past.source_had_company[:] = had_company[links.source]
    if not alone.any():
        return sites

    # Both directions of each link, so that `node` is either end.
    node = np.concatenate([links.source[among], links.target[among]])
    peer = np.concatenate([links.target[among], links.source[among]])
    rtt = np.tile(np.fmin(best_rtt, links.rtt)[among], 2)
    distance = quantiles(node, rtt, len(sites), 0.5)
    homeward = np.flatnonzero(alone[node] & ~alone[peer] & ~np.isnan(rtt))
    homeward = homeward[np.argsort(rtt[homeward])]
    strays, nearest = np.unique(node[homeward], return_index=True)
    is_rare = len(strays) <= max(1, _MOST_STRAYS * unlabelled.sum())
    for stray, link in zip(strays, homeward[nearest], strict=True):
        was_near = rtt[link] <= SAME_SITE_RTT_SECONDS
        odd = is_rare and not had_company[stray]
        if was_near or (odd and not _may_have_company(stray, peer[node == stray], distance)):
            sites[stray] = sites[peer[link]]
    return sites


def _with_pieces_joined(sites: Indices, links: RecentLinks, rtt: Floats, among: Mask) -> Indices:
    """By chance, a few nodes have no link into their own site.

    They join a much larger one with which they have no link, if they are as far from the others.
    """
    sizes = np.bincount(sites, minlength=len(sites))
    homes = np.argsort(-sizes, kind="stable")[: min(_MOST_HOMES, (sizes >= _MUCH_LARGER).sum())]
    column = np.full(len(sites), -1)
    column[homes] = np.arange(len(homes))
    apart = among & (sites[links.source] != sites[links.target])
    ends = np.array([sites[links.source[apart]], sites[links.target[apart]]])
    homeward = column[ends[::-1]] >= 0
    # A row for each site, and a column for each that may be a home.
    cells, shape = (ends * len(homes) + column[ends[::-1]])[homeward], (len(sites), len(homes))
    unlinked = np.bincount(cells, minlength=len(sites) * len(homes)).reshape(shape) == 0
    may_join = unlinked & (sizes[:, None] * _MUCH_LARGER <= sizes[homes])
    far = quantiles(cells, np.tile(rtt[apart], (2, 1))[homeward], unlinked.size, 0.5).reshape(shape)
    joined = np.arange(len(sites))
    for home in homes[::-1]:
        ratio = np.fmax.reduce(np.maximum(far / far[home], far[home] / far), axis=1)
        joined[may_join[:, column[home]] & (ratio < _ALIKE)] = home
    return joined[sites]


def _may_have_company(stray: int, peers: Indices, distance: Floats) -> bool:
    """Whether a node that it has not measured is as remote, and so may stand next to it."""
    others = np.delete(distance, [stray, *peers])
    return bool(((others < _ALIKE * distance[stray]) & (others > distance[stray] / _ALIKE)).any())
