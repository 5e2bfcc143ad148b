"""The model of round trips, which holds a few numbers for each node.

rtt(a,b) = (distance(a,b) + height(a) + height(b)) * exp(detour(a,b) + detour(b,a))

or, if that is less and the two are in one group, the sum of their radii.
"""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from netcost.model.snapshot import ESTIMATOR_COLUMNS, Estimator
from netcost.network.pairs import Floats, Indices, is_block

DIMENSIONS, LANDMARKS, LEVELS = 6, 12, 2
NO_GROUP = -1

_STORED = np.dtype("<f4")
_LIMIT = 1e6
"""Far above any fitted parameter, and low enough that no product overflows."""
_GREATEST_HEIGHT = 120.0
"""In seconds: twice the longest round trip."""
_LONGEST_DETOUR = 2.0
_OUT_OF_REACH = 1e30


class Model:
    """A row for each node, of NaN if it is not modelled. The attributes are views of the table."""

    def __init__(self, table: Floats) -> None:
        self.table = table
        widths = np.cumsum([DIMENSIONS, 1, LANDMARKS, LANDMARKS, LEVELS])
        self.points, heights, self.nearness, self.detours, self.groups, self.radii = np.split(
            table, widths, axis=1
        )
        self.heights = heights[:, 0]

    @staticmethod
    def blank(size: int) -> "Model":
        model = Model(np.zeros((size, ESTIMATOR_COLUMNS)))
        model.groups[:] = NO_GROUP
        return model

    @staticmethod
    def read(estimator: Estimator, names: Sequence[str]) -> "Model":
        """With a row for each of `names`. A row that no fit could have made is left out."""
        stored = np.frombuffer(estimator.parameters, _STORED).reshape(-1, ESTIMATOR_COLUMNS)
        with np.errstate(invalid="ignore"):
            table = np.vstack([stored, np.full(ESTIMATOR_COLUMNS, np.nan)])
        table[~(np.abs(table) < _LIMIT).all(axis=1)] = np.nan
        heights = table[:, DIMENSIONS]
        table[(heights < 0) | (heights > _GREATEST_HEIGHT)] = np.nan
        row = {name: at for at, name in enumerate(estimator.nodes)}
        return Model(table[np.fromiter(map(row.get, names, repeat(-1)), np.int64, len(names))])

    def to_bytes(self) -> bytes:
        return self.table.astype(_STORED).tobytes()


class Predictor:
    """A model as it stands, laid out so that a block of pairs takes two matrix products."""

    def __init__(self, model: Model) -> None:
        squares = np.square(model.points).sum(axis=1, keepdims=True)
        ones = np.ones_like(squares)
        self._squared_distance = (
            np.hstack([model.points, squares, ones]),
            np.hstack([-2 * model.points, ones, squares]),
        )
        self._detour = (
            np.hstack([model.detours, model.nearness]),
            np.hstack([model.nearness, model.detours]),
        )
        self._has_detours = bool((np.abs(model.detours) > 0).any())
        self._heights = model.heights.copy()
        self._levels = [
            (np.where(groups == NO_GROUP, np.nan, groups), radii.copy())
            for groups, radii in zip(model.groups.T, model.radii.T, strict=True)
            if (groups > NO_GROUP).any()
        ]

    def rtt(self, sources: Indices, targets: Indices) -> Floats:
        """The arguments broadcast. NaN if either node is not modelled."""
        rtt = np.sqrt(np.abs(_products(*self._squared_distance, sources, targets)))
        rtt += self._heights[sources]
        rtt += self._heights[targets]
        if self._has_detours:
            detour = _products(*self._detour, sources, targets)
            rtt *= np.exp(detour.clip(-_LONGEST_DETOUR, _LONGEST_DETOUR, out=detour), out=detour)
        for groups, radii in self._levels:
            if not (apart := groups[sources] != groups[targets]).all():
                bound = radii[sources] + radii[targets]
                bound += apart * _OUT_OF_REACH  # Three times as fast as `where=`.
                np.minimum(rtt, bound, out=rtt)
        return rtt


def _products(left: Floats, right: Floats, sources: Indices, targets: Indices) -> Floats:
    """The dot products of the sources' rows of `left` with the targets' rows of `right`."""
    if not is_block(sources, targets):
        ends = left.take(sources, axis=0), right.take(targets, axis=0)
        return np.asarray(np.einsum("...i,...i->...", *ends))
    if sources.size > targets.size:
        return _products(right, left, targets.T, sources.T).T
    rows = left[sources[:, 0]]
    if targets.size * 4 > len(right):  # Then it costs less to drop columns than to gather them.
        return np.asarray((rows @ right.T).take(targets[0], axis=1))
    return np.asarray(rows @ right[targets[0]].T)
