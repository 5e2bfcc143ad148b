"""The quantities that a matrix can show, and how each is written."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from netcost.model.units import MBIT
from netcost.network.matrix import Matrix, Network, State
from netcost.network.pairs import Floats

States = NDArray[np.int64]
Cells = tuple[Floats, States]


@dataclass(frozen=True)
class Unit:
    name: str
    size: float

    def write(self, value: float) -> str:
        """About three digits and no exponent, so that a column reads at a glance."""
        amount = value / self.size
        if 0 < amount < 0.01:
            return np.format_float_positional(amount, precision=1, fractional=False)
        decimals = 0 if amount >= 99.95 or amount == 0 else 1 if amount >= 9.995 else 2
        return f"{amount:.{decimals}f}"


@dataclass(frozen=True, kw_only=True)
class Metric:
    title: str
    read: Callable[[Network, Matrix], Cells]
    units: tuple[Unit, ...]
    """From the smallest up."""
    more_is_better: bool = False
    fixed_range: tuple[float, float] | None = None
    """For colours, where values are good or bad in themselves and not by comparison."""

    def unit_for(self, values: Floats) -> Unit:
        """One unit for all cells, so that they compare: the largest that they all reach."""
        fitting = [unit for unit in self.units if values.size and values.min() >= unit.size]
        return fitting[-1] if fitting else self.units[0]


def _cost(_: Network, matrix: Matrix) -> Cells:
    guessed = (matrix.state == State.MEASURED) & (matrix.bandwidth_state == State.ESTIMATED)
    return matrix.cost_seconds, np.where(guessed, State.ESTIMATED.value, matrix.state)


def _loss(network: Network, matrix: Matrix) -> Cells:
    states = np.where(np.isnan(matrix.loss_ratio), State.UNKNOWN.value, matrix.state)
    for row, column in np.argwhere(states == State.MEASURED):
        link = network.link(matrix.sources[row], matrix.targets[column])
        if link and link.latency and link.latency.loss_ratio is None:
            states[row, column] = State.ESTIMATED
    return matrix.loss_ratio, states


_TIME = (Unit("ms", 1e-3),)
METRICS = {
    "cost": Metric(title="Cost", read=_cost, units=_TIME),
    "rtt": Metric(title="Round trip", read=lambda _, m: (m.rtt_seconds, m.state), units=_TIME),
    "loss": Metric(title="Loss", read=_loss, units=(Unit("%", 0.01),), fixed_range=(0.001, 0.2)),
    "bandwidth": Metric(
        title="Bandwidth",
        read=lambda _, m: (m.bandwidth_bytes_per_second, m.bandwidth_state),
        units=(Unit("Mbit/s", MBIT), Unit("Gbit/s", 1000 * MBIT)),
        more_is_better=True,
    ),
}
