"""Cautious estimates for pairs that were not measured."""

import numpy as np
from numpy.typing import NDArray

from netcost.network.pairs import Floats, Indices, PairIndex, fill


class WorstSeen:
    """The worst value measured between two sites, else the worst anywhere, else NaN.

    Taking the worst means that no node gains by being unmeasured.
    """

    def __init__(self, sources: Indices, targets: Indices, values: Floats, worse: np.ufunc) -> None:
        """Takes the sites at the two ends of each measured value, and `np.fmax` or `np.fmin`."""
        ends = np.stack([np.minimum(sources, targets), np.maximum(sources, targets)])
        pairs, pair_of_value = np.unique(ends, axis=1, return_inverse=True)
        self._index = PairIndex(pairs[0], pairs[1])
        self._worst = np.full(pairs.shape[1] + 1, np.nan)
        worse.at(self._worst, pair_of_value.ravel(), values)
        self._anywhere = float(worse.reduce(self._worst))

    def between(self, sources: Indices, targets: Indices) -> Floats:
        at = self._index.find(np.minimum(sources, targets), np.maximum(sources, targets))
        return fill(self._worst[at], self._anywhere)

    def all_failed(self, sources: Indices, targets: Indices) -> NDArray[np.bool_]:
        """Where links between two sites were measured, and none of them gave a value."""
        at = self._index.find(np.minimum(sources, targets), np.maximum(sources, targets))
        return np.asarray((at >= 0) & np.isnan(self._worst[at]) & (sources != targets))
