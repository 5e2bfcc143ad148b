"""Estimated bandwidth: the least of what the source sends, the path carries and the target takes.

Two sites with tests between them are one kind of path. Other paths are alike if their round trips
are, which tells a rack's links from those that leave it.
"""

import numpy as np

from netcost.network.estimator.site_pairs import ENOUGH_LINKS, SitePairs
from netcost.network.links import LinkTable
from netcost.network.pairs import Floats, Indices, Mask, extremes, fill, quantiles

_NEARLY = 0.75
"""A test that reaches this share of a rate shows no limit below it."""
_RARE = 0.1
_REACH = 4
"""A node is trusted with a path up to this many times as fast as any that it was tested on."""
_BANDS, _SHORTEST_SECONDS = 56, 5e-7
BAND_SHIFT = 51
"""Leaves a float's exponent and one more bit: two bands an octave, with no logarithm to take."""
LOWEST_BAND = int(np.array(_SHORTEST_SECONDS).view(np.int64)) >> BAND_SHIFT


class Bandwidths:
    def __init__(self, links: LinkTable, site_pairs: SitePairs) -> None:
        tested = ~np.isnan(links.bandwidth[:-1])
        rates, ends = links.bandwidth[:-1][tested], (links.sources[tested], links.targets[tested])
        sent, taken = (extremes(end, rates, links.size, np.fmax) for end in ends)
        room = np.minimum(sent[ends[0]], taken[ends[1]])
        pairs = site_pairs.of_link[tested]

        # Were an untested node as slow as a rare throttled one, no plan would swap the two.
        # Such a node may have had many of the tests, so nodes are counted before tests are.
        top = site_pairs.extreme(links.bandwidth, np.fmax)[pairs]
        is_usual = room >= _NEARLY * np.minimum(top, _low(np.append(sent, taken)))
        usual = np.full(len(tested), np.nan)
        usual[tested] = np.where(is_usual, rates, np.nan)
        low = _NEARLY * site_pairs.quantile(usual, _RARE, least=1)
        self.worst: Floats = np.fmax(site_pairs.worst(links.bandwidth, np.fmin), low)

        bands = site_pairs.apart[pairs] * _BANDS + _band(links.rtt[:-1][tested], _BANDS - 1)
        by_band = _typical(bands, rates, room, 2 * _BANDS).reshape(2, _BANDS)
        by_sites = fill(_typical(pairs, rates, room, site_pairs.size), self.worst)
        has_tests = ~np.isnan(site_pairs.extreme(links.bandwidth, np.fmin))
        self.paths = _Paths(by_band, by_sites, site_pairs.apart, has_tests)

        paths = self.paths.rates(pairs, links.rtt[:-1][tested])
        self.sending, self.taking = (
            _Side(best, extremes(end, paths, links.size, np.fmax))
            for best, end in zip((sent, taken), ends, strict=True)
        )

    def between(
        self, sources: Indices, targets: Indices, site_pairs: Indices, rtts: Floats
    ) -> Floats:
        path = self.paths.rates(site_pairs, rtts)
        rate = np.minimum(self.sending.limit[sources], self.taking.limit[targets])
        np.minimum(rate, path, out=rate)
        trusted = np.minimum(self.sending.trusted[sources], self.taking.trusted[targets])
        if (unproven := rate > trusted).any():
            np.minimum(rate, self.worst.take(site_pairs), out=rate, where=unproven)
        return rate


class _Paths:
    """One table of rates, in which a pair of sites has a single entry, or one for each band."""

    def __init__(self, by_band: Floats, by_sites: Floats, apart: Mask, has_tests: Mask) -> None:
        """`by_band` has a row for paths within a site, and one for those between two."""
        within, is_single = np.flatnonzero(~apart), apart & has_tests
        untested = fill(by_band[1], by_sites[-1])
        own_rows = fill(by_band[0], by_sites[within, None]).ravel()
        self.table = np.concatenate([by_sites, untested, own_rows])
        self.starts = np.where(is_single, np.arange(len(apart)), len(apart))
        self.starts[within] += _BANDS * (1 + np.arange(len(within)))
        self.last_bands = np.where(is_single, 0, _BANDS - 1)

    def rates(self, site_pairs: Indices, rtts: Floats) -> Floats:
        at = _band(rtts, self.last_bands.take(site_pairs))
        at += self.starts.take(site_pairs)
        return self.table.take(at)


class _Side:
    """What the tests show of each node, as a sender or as a receiver."""

    def __init__(self, best: Floats, fastest_path: Floats) -> None:
        limited = best < _NEARLY * fastest_path
        self.limit = np.where(limited, best, np.inf)
        self.trusted = np.where(limited, np.inf, fill(best, 0.0) * _REACH)


def _band(rtts: Floats, last: Indices | int) -> Indices:
    """An unknown round trip is in one of the outermost, which no real one reaches."""
    bands: Indices = rtts.view(np.int64) >> BAND_SHIFT
    bands -= LOWEST_BAND
    np.minimum(np.maximum(bands, 0, out=bands), last, out=bands)
    return bands


def _low(rates: Floats) -> float:
    return float(quantiles(np.zeros(len(rates), np.int64), rates, 1, _RARE)[0])


def _typical(kinds: Indices, rates: Floats, room: Floats, size: int) -> Floats:
    """Each kind of path's median, over the tests whose ends had `room` for about its top rate."""
    top = quantiles(kinds, rates, size, 0.9, ENOUGH_LINKS)
    return quantiles(kinds, np.where(room >= _NEARLY * top[kinds], rates, np.nan), size, 0.5)
