"""The links between each two sites, and what they have in common."""

import numpy as np

from netcost.network.links import LinkTable
from netcost.network.pairs import Floats, Indices, Mask, PairIndex, extremes, fill, quantiles

ENOUGH_LINKS = 8
"""From this many on, their median is taken as typical: no one bad pair can move it."""


class SitePairs:
    """Numbers the ordered pairs of sites that have links. Position -1 stands for all others."""

    def __init__(self, sites: Indices, links: LinkTable) -> None:
        count = int(sites.max()) + 1
        keys = sites[links.sources] * count + sites[links.targets]
        keys, key_of_link = np.unique(keys, return_inverse=True)
        both_ways = np.union1d(keys, keys % count * count + keys // count)
        firsts, seconds = np.divmod(both_ways, count)
        self._sites, self.index = sites, PairIndex(firsts, seconds, count)
        self.reverse = np.append(self.index.find(seconds, firsts), -1)
        self.size = len(both_ways) + 1
        self.of_link = np.searchsorted(both_ways, keys)[key_of_link]
        self.apart: Mask = np.append(firsts != seconds, True)
        self.all_cut: Mask = self.apart & (self.extreme(links.reachable, np.fmax) == 0)

    def find(self, sources: Indices, targets: Indices) -> Indices:
        return self.index.find(self._sites[sources], self._sites[targets])

    def extreme(self, column: Floats, keep: np.ufunc) -> Floats:
        """The `np.fmax` or `np.fmin` of a column between each two sites, in either direction."""
        one_way = extremes(self.of_link, column[:-1], self.size, keep)
        kept: Floats = keep(one_way, one_way[self.reverse])
        return kept

    def worst(self, column: Floats, worse: np.ufunc) -> Floats:
        """Where two sites have no value, the worst anywhere: no node gains by being unmeasured."""
        return fill(self.extreme(column, worse), float(worse.reduce(column)))

    def quantile(self, values: Floats, share: float, least: int = ENOUGH_LINKS) -> Floats:
        """Of a value for each link, in either direction. NaN where fewer than `least` have one."""
        unordered = np.minimum(np.arange(self.size), self.reverse)
        found = quantiles(unordered[self.of_link], values, self.size, share, least)
        return np.asarray(found[unordered])
