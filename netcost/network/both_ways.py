"""Pairs of nodes with their two directions taken together, which is what a placement pays."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from netcost.network.cells import Cells
from netcost.network.pairs import Floats, Mask


class BothWays(NamedTuple):
    """Arrays of one shape. NaN means no value."""

    latency_seconds: Floats
    transfer_seconds: Floats
    """The cost's two terms, each summed over the directions."""
    rtt_seconds: Floats
    bytes_per_second: Floats
    cut: Mask
    """These three are of the worse direction."""

    @staticmethod
    def of(forth: Cells, *, has_cuts: bool) -> "BothWays":
        back = forth.reversed()
        rtt = np.fmax(forth.rtt_seconds, back.rtt_seconds)
        return BothWays(
            forth.latency_seconds + back.latency_seconds,
            forth.transfer_seconds + back.transfer_seconds,
            rtt,
            np.fmin(forth.bandwidth_bytes_per_second, back.bandwidth_bytes_per_second),
            forth.blocked | back.blocked if has_cuts else np.zeros(rtt.shape, dtype=np.bool_),
        )

    def rows(self) -> Iterator["BothWays"]:
        """Of a block, each as a block of its own."""
        for row in range(len(self.cut)):
            yield BothWays._make(array[row : row + 1] for array in self)
