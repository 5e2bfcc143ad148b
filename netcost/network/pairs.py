"""Values for some pairs of nodes, looked up for many pairs at once."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


class PairIndex:
    """Finds pairs in a sparse list of them, so that memory grows with links, not nodes squared."""

    def __init__(self, sources: Indices, targets: Indices) -> None:
        keys = _keys(sources, targets)
        self._order = np.append(np.argsort(keys), len(keys))
        self._keys = np.append(keys, np.iinfo(np.int64).max)[self._order]

    def find(self, sources: Indices, targets: Indices) -> Indices:
        """Each pair's position in the list, or -1. The arguments broadcast."""
        keys = _keys(sources, targets)
        at = np.searchsorted(self._keys, keys)
        return np.where(self._keys[at] == keys, self._order[at], -1)


def column(values: list[float | None]) -> Floats:
    """The values with None as NaN, and one more NaN at the end for position -1 to find."""
    return np.array([*values, None], dtype=np.float64)


def fill(values: Floats, otherwise: Floats | float) -> Floats:
    return np.where(np.isnan(values), otherwise, values)


def _keys(sources: Indices, targets: Indices) -> Indices:
    return (sources << 32) | targets
