"""How one cell of a matrix looks. Colour only repeats what the cell's text says."""

import math
from collections.abc import Collection

import numpy as np
from rich.text import Text

from netcost.network.matrix import State
from netcost.network.pairs import Floats
from netcost_cli.display.metrics import Metric, States

# Viridis: it grows lighter at every step, so it reads with any kind of colour vision.
_PALETTE = (
    "#ffffff on #443983",
    "#ffffff on #3b528b",
    "#ffffff on #31688e",
    "#ffffff on #287c8e",
    "#000000 on #21a585",
    "#000000 on #48c16e",
    "#000000 on #a0da39",
    "#000000 on #fde725",
)
_NARROWEST_RATIO = 4.0
"""The colours span at least this ratio, so that the noise of an even network stays one colour."""

_PREFIXES = {State.MEASURED: "", State.ESTIMATED: "~", State.LOWER_BOUND: ">"}
_SIGNS = {
    State.SELF: ("-", "dim"),
    State.UNKNOWN: ("?", ""),
    State.UNREACHABLE: ("X", "bold reverse"),
}
_KEY = {
    State.ESTIMATED: "~ estimated",
    State.LOWER_BOUND: "> at least",
    State.UNKNOWN: "? unknown",
    State.UNREACHABLE: "X unreachable",
}


class Scale:
    """Writes and colours values of one metric; the colours run from the best to the worst."""

    def __init__(self, metric: Metric, values: Floats, states: States) -> None:
        shown = values[np.isin(states, list(_PREFIXES))]
        self.unit = metric.unit_for(shown)
        self._has_values = bool(shown.size)
        self._best, self._worst = metric.fixed_range or _range(metric, shown)

    def text(self, value: float, state: State) -> str:
        return _SIGNS[state][0] if state in _SIGNS else _PREFIXES[state] + self.unit.write(value)

    def style(self, value: float, state: State) -> str:
        if state in _SIGNS:
            return _SIGNS[state][1]
        share = math.log(value / self._best, self._worst / self._best) if value > 0 else 0
        colour = _PALETTE[min(max(int(share * len(_PALETTE)), 0), len(_PALETTE) - 1)]
        return f"italic {colour}" if state == State.ESTIMATED else colour

    def key(self, states: Collection[int], *, coloured: bool) -> list[Text]:
        """The meaning of the colours, and of the signs that occur."""
        parts = [Text(meaning, "dim") for state, meaning in _KEY.items() if state in states]
        if coloured and self._has_values:
            swatches = [("  ", colour) for colour in _PALETTE]
            parts.insert(0, Text.assemble(("better ", "dim"), *swatches, (" worse", "dim")))
        return parts


def _range(metric: Metric, values: Floats) -> tuple[float, float]:
    low, high = (float(values.min()), float(values.max())) if values.size else (1.0, 1.0)
    if metric.more_is_better:
        return high, min(low, high / _NARROWEST_RATIO)
    return low, max(high, low * _NARROWEST_RATIO)
