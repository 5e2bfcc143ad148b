"""The cost between any two nodes of a snapshot."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from netcost.model.settings import CostSettings
from netcost.model.snapshot import Link, MeasuredNode, Snapshot
from netcost.network.cost import load_factors, proven_loss
from netcost.network.estimator import WorstSeen
from netcost.network.pairs import Floats, Indices, PairIndex, column, fill
from netcost.network.sites import group_into_sites


class State(IntEnum):
    """Where a cell's value comes from."""

    UNKNOWN = 0
    SELF = 1
    MEASURED = 2
    ESTIMATED = 3
    UNREACHABLE = 4
    LOWER_BOUND = 5


@dataclass(frozen=True, kw_only=True)
class Matrix:
    """Arrays with a row for each source and a column for each target. NaN means no value."""

    sources: Sequence[str]
    targets: Sequence[str]
    cost_seconds: Floats
    latency_seconds: Floats
    """The cost's terms that do not grow with the message: round trip, loss and site penalty."""
    transfer_seconds: Floats
    """The cost's term that does: message size over bandwidth."""
    rtt_seconds: Floats
    loss_ratio: Floats
    bandwidth_bytes_per_second: Floats
    age_seconds: Floats
    state: NDArray[np.int64]
    """The `State` of the round trip."""
    bandwidth_state: NDArray[np.int64]


class Network:
    """A snapshot made ready for look-ups: build it once, then ask it for any block of pairs."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.names = sorted(node.name for node in snapshot.nodes)
        # The last entry stands for any node that the snapshot does not know.
        self._nodes = [*snapshot.nodes, MeasuredNode(name="?")]
        self._position = {node.name: at for at, node in enumerate(snapshot.nodes)}
        sites = group_into_sites(snapshot)
        self._site = np.array([sites[node.name] for node in snapshot.nodes] + [len(sites)])
        self._down = np.array([node.state == "not_ready" for node in self._nodes])
        self._load_factors = np.array(load_factors(self._nodes, snapshot.cost))

        sources = self._positions([link.source for link in snapshot.links])
        targets = self._positions([link.target for link in snapshot.links])
        self._links = PairIndex(sources, targets)
        latencies = [link.latency for link in snapshot.links]
        self._reachable = column([x.reachable if x else None for x in latencies])
        self._rtt = column([x.rtt_seconds if x else None for x in latencies])
        self._loss = column([x.loss_ratio if x and x.reachable else None for x in latencies])
        self._proven_loss = column(
            [proven_loss(x) if x and x.reachable else None for x in latencies]
        )
        self._black_hole = column([x.mtu_black_hole if x else None for x in latencies])
        self._age = column([x.age_seconds if x else None for x in latencies])
        bandwidths = [link.bandwidth for link in snapshot.links]
        self._bandwidth = column([x.bytes_per_second if x else None for x in bandwidths])
        self._lower_bound = column([x.lower_bound if x else None for x in bandwidths])

        ends = self._site[sources], self._site[targets]
        pinged = ~np.isnan(self._reachable[:-1])
        self._worst_rtt = WorstSeen(
            ends[0][pinged], ends[1][pinged], self._rtt[:-1][pinged], np.fmax
        )
        self._worst_loss = WorstSeen(*ends, self._proven_loss[:-1], np.fmax)
        self._worst_bandwidth = WorstSeen(*ends, self._bandwidth[:-1], np.fmin)

    def __contains__(self, name: str) -> bool:
        return name in self._position

    def link(self, source: str, target: str) -> Link | None:
        """What was measured from `source` to `target`, if anything."""
        at = self._links.find(self._positions([source]), self._positions([target]))[0]
        return self.snapshot.links[at] if at >= 0 else None

    def matrix(
        self,
        sources: Sequence[str] | None = None,
        targets: Sequence[str] | None = None,
        *,
        settings: CostSettings | None = None,
    ) -> Matrix:
        """The block of `sources` by `targets`, by default all nodes in name order.

        A name that the snapshot lacks gets the most cautious estimate.
        """
        sources = self.names if sources is None else sources
        targets = self.names if targets is None else targets
        rows, columns = self._positions(sources)[:, None], self._positions(targets)[None, :]
        forth, back = self._links.find(rows, columns), self._links.find(columns, rows)
        sites = self._site[rows], self._site[columns]

        # A round trip crosses both directions, so the reverse link is its best estimate.
        rtt = fill(fill(self._rtt[forth], self._rtt[back]), self._worst_rtt.between(*sites))
        proven = fill(self._proven_loss[forth], self._proven_loss[back])
        proven = fill(proven, self._worst_loss.between(*sites))
        bandwidth = fill(self._bandwidth[forth], self._worst_bandwidth.between(*sites))

        diagonal = _same_names(sources, targets)
        cut = fill(self._reachable[forth], self._reachable[back]) == 0
        # Where all links between two sites are cut, a working link elsewhere is no estimate.
        down = self._down[rows] | self._down[columns] | (self._worst_rtt.all_failed(*sites) & ~cut)
        overriding = [(diagonal, State.SELF), (down, State.UNKNOWN), (cut, State.UNREACHABLE)]
        state = _first_true(
            *overriding,
            (~np.isnan(self._rtt[forth]), State.MEASURED),
            (~np.isnan(rtt), State.ESTIMATED),
        )
        bandwidth_state = _first_true(
            *overriding,
            (self._lower_bound[forth] == 1, State.LOWER_BOUND),
            (self._lower_bound[forth] == 0, State.MEASURED),
            (~np.isnan(bandwidth), State.ESTIMATED),
        )

        def valued(values: Floats, *, on_diagonal: float = 0.0) -> Floats:
            return np.where(diagonal, on_diagonal, np.where(down | cut, np.nan, values))

        factors = self._load_factors
        if settings is None or settings == self.snapshot.cost:
            settings = self.snapshot.cost
        else:
            factors = np.array(load_factors(self._nodes, settings))
        # An input still missing here is missing everywhere, so leaving it out favours no node.
        # A black hole loses every message of a typical size.
        black_hole = fill(self._black_hole[forth], self._black_hole[back]) == 1
        latency = rtt + np.where(black_hole, 1.0, fill(proven, 0.0)) * settings.retransmit_timeout
        latency += settings.site_penalty * (sites[0] != sites[1])
        transfer = np.where(np.isnan(rtt), np.nan, fill(settings.message_bytes / bandwidth, 0.0))
        loss = valued(fill(fill(self._loss[forth], self._loss[back]), proven))
        return Matrix(
            sources=sources,
            targets=targets,
            cost_seconds=valued((latency + transfer) * factors[columns]),
            latency_seconds=valued(latency),
            transfer_seconds=valued(transfer),
            rtt_seconds=valued(rtt),
            loss_ratio=np.where(state == State.UNREACHABLE, 1.0, loss),
            bandwidth_bytes_per_second=valued(bandwidth, on_diagonal=np.nan),
            age_seconds=self._age[forth],
            state=state,
            bandwidth_state=bandwidth_state,
        )

    def link_costs(self) -> dict[tuple[str, str], float]:
        """The cost of each link whose round trip was measured."""
        targets_of: dict[str, list[str]] = {}
        for link in self.snapshot.links:
            if link.latency and link.latency.reachable:
                targets_of.setdefault(link.source, []).append(link.target)
        return {
            (source, target): cost
            for source, targets in targets_of.items()
            for target, cost in zip(
                targets, self.matrix([source], targets).cost_seconds[0].tolist(), strict=True
            )
        }

    def _positions(self, names: Sequence[str]) -> Indices:
        stranger = len(self._position)
        return np.array([self._position.get(name, stranger) for name in names], dtype=np.int64)


def _same_names(sources: Sequence[str], targets: Sequence[str]) -> NDArray[np.bool_]:
    """By name and not by position, since all unknown nodes share one position."""
    numbers = {name: at for at, name in enumerate(sources)}
    rows = np.array([numbers[name] for name in sources])
    columns = np.array([numbers.get(name, -1) for name in targets])
    return np.asarray(rows[:, None] == columns[None, :])


def _first_true(*cases: tuple[NDArray[np.bool_], State]) -> NDArray[np.int64]:
    states = [state.value for _, state in cases]
    return np.select([where for where, _ in cases], states, State.UNKNOWN.value)
