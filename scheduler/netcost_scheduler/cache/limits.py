"""Whether the hard limits on some links rest on measurements, and whether they hold.

An estimate passes until bind: the chosen node takes one test, and all candidates would take N.
"""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np

from netcost.network.matrix import Network, State
from netcost_scheduler.cache.links import UsedLink
from netcost_scheduler.cache.measurements import Measurements

Pair = tuple[str, str]


def in_force(links: Sequence[UsedLink], measurements: Measurements) -> list[UsedLink]:
    """Without those that filter leaves out: it would choose the same nodes after a failure."""
    if not measurements.has_round_trips:
        return []
    left_out = measurements.unheard_nodes | measurements.isolated_nodes
    return [link for link in links if left_out.isdisjoint((link.source, link.target))]


class Limits:
    """A node that the exporter does not know cannot be measured, and is left out."""

    def __init__(self, links: Sequence[UsedLink], network: Network) -> None:
        links = [x for x in links if x.is_limited and x.source in network and x.target in network]
        forth = network.cells(
            network.positions([link.source for link in links]),
            network.positions([link.target for link in links]),
        )
        max_rtts = np.array([link.max_rtt_seconds for link in links])
        min_rates = np.array([link.min_bytes_per_second for link in links])
        broken, timed = np.zeros((2, len(links)), dtype=np.bool_)
        self.untested: list[Pair] = []
        """Directions with a limit on bandwidth, but no measured one."""
        for way, cells in enumerate((forth, forth.reversed())):
            cut, rate = cells.state == State.UNREACHABLE, cells.bandwidth_state
            timed |= cut | (cells.state == State.MEASURED)
            broken |= cut | ((cells.state == State.MEASURED) & (cells.rtt_seconds > max_rtts))
            broken |= (rate == State.MEASURED) & (cells.bandwidth_bytes_per_second < min_rates)
            guessed = np.isin(rate, (State.ESTIMATED, State.UNKNOWN)) & (min_rates > 0)
            self.untested += (link.directions[way] for link in compress(links, guessed))
        untimed = compress(links, ~timed & (max_rtts < math.inf))
        self.untimed: list[Pair] = [link.directions[0] for link in untimed]
        """Links with a limit on the round trip, but no measured one either way."""
        self.broken: list[UsedLink] = list(compress(links, broken))
