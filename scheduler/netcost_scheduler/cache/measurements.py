"""A snapshot as it stands at one moment: expired values are gone, loads are arrays."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from datetime import UTC, datetime
from enum import IntEnum

import numpy as np
from msgspec.structs import replace

from netcost.caching import cached_property
from netcost.model.measurements import EXPIRY_SECONDS, Gpu, Latency, Load
from netcost.model.snapshot import MeasuredNode, Snapshot
from netcost.network.pairs import Floats, Indices
from netcost.network.settled import SettlingNetwork
from netcost_scheduler.cache.measured_nodes import MeasuredNodes
from netcost_scheduler.cache.names import Names, NameTable
from netcost_scheduler.cache.reach import Reach

EMPTY_SNAPSHOT = Snapshot(generated_at=datetime.fromtimestamp(0, UTC), nodes=[], links=[])

_KEPT_SELECTIONS = 4


class Reading(IntEnum):
    """What is known of each node, from 0 to 1. NaN means unknown."""

    CPU = 0
    CPU_DEVIATION = 1
    MEMORY = 2
    MEMORY_DEVIATION = 3
    GPU = 4
    """What the GPUs that tell their utilisation add to the mean over all."""
    UNREAD_GPUS = 5


class Measurements:
    """`taken_at` is the snapshot's moment on the caller's clock, which is `age` seconds ago."""

    def __init__(self, snapshot: Snapshot, *, taken_at: float, age: float = 0.0) -> None:
        snapshot = _without_values_older_than(snapshot, EXPIRY_SECONDS - age)
        # The probes' health is most of a node's size, and is of no use here.
        snapshot = replace(snapshot, nodes=[replace(node, probe=None) for node in snapshot.nodes])
        self.network = SettlingNetwork(snapshot)
        self.warming_up = snapshot.warming_up
        self.taken_at = taken_at
        self.name_table = NameTable([node.name for node in snapshot.nodes])
        """By position."""
        self._last_asked: tuple[list[str], Indices] = [], self.network.positions([])
        self._selections: list[tuple[object, MeasuredNodes]] = []
        self._load_ages = {node.name: _load_age(node) for node in snapshot.nodes}
        # The last row stands for any node that the snapshot does not know.
        readings = np.array([*map(_readings, snapshot.nodes), [math.nan] * len(Reading)])
        self._readings = np.ascontiguousarray(readings.T)
        self.worst: Floats = np.fmax.reduce(readings)
        """The highest value of each `Reading` on any node."""
        self.has_load = not np.isnan(self.worst[[Reading.CPU, Reading.MEMORY]]).all()
        oldest = max(_ages(snapshot), default=-math.inf)
        self.expires_at = taken_at + EXPIRY_SECONDS - oldest
        """When the next value expires; infinite if there is none."""

        reached: set[str] = set()
        cut: set[str] = set()
        for link in snapshot.links:
            if link.latency:
                (reached if link.latency.reachable else cut).update((link.source, link.target))
        self.linked_nodes = reached | cut
        """Those that a round trip was tried from or to."""
        self.has_round_trips = bool(reached)
        tested = [link for link in snapshot.links if link.bandwidth]
        self.has_bandwidths = bool(tested)
        self.tested_nodes = {link.source for link in tested} & {link.target for link in tested}
        """Those that have both sent and received in a bandwidth test."""
        rates = (link.bandwidth for link in snapshot.links)
        bounds = (rate.bytes_per_second for rate in rates if rate and rate.lower_bound)
        self.least_lower_bound = min(bounds, default=math.inf)
        """Of the bandwidths that are only known to be at least that."""
        self.has_cut_links = bool(cut)
        self.reach = Reach(self.network, has_cuts=self.has_cut_links)
        self.isolated_nodes = isolated = cut - reached
        """Those that no other node reaches."""
        self.unheard_nodes = {
            node.name
            for node in snapshot.nodes
            if node.state == "not_ready" or (node.state != "ready" and node.name in isolated)
        }
        """Those whose links say nothing of the network: the node is down, or just its probe."""

    def settle(self) -> None:
        """Works out now what requests otherwise would, and keeps the links only as arrays."""
        self.network.settle()
        _ = self.lasting_load, self.mean_load
        if self.least_lower_bound < math.inf:
            _ = self.reach_at_best

    @cached_property
    def reach_at_best(self) -> Reach:
        """With no limit to a bandwidth that is a lower bound, or is estimated only from such."""
        return Reach(self.network.at_best(), has_cuts=self.has_cut_links)

    @cached_property
    def mean_load(self) -> Floats:
        """A row for CPU and one for memory, as `_readings` has them."""
        nodes = self.network.snapshot.nodes
        rows = [node.cpu for node in nodes], [node.memory for node in nodes]
        return np.array([[x.mean if x else math.nan for x in (*row, None)] for row in rows])

    @cached_property
    def lasting_load(self) -> Floats:
        """By position, the most that a node has used of CPU or memory both lately and now."""
        loads = ((node.cpu, node.memory) for node in self.network.snapshot.nodes)
        levels = ([min(x.mean, x.latest) for x in both if x] for both in loads)
        return np.array([max(both, default=math.nan) for both in (*levels, [])])

    def on_average(self) -> "Measurements":
        """With the mean as the load. What a rollout's own pods add as they start soon passes."""
        twin = copy(self)
        twin._readings, twin._selections = self._readings.copy(), []
        twin._readings[[Reading.CPU, Reading.MEMORY]] = self.mean_load
        return twin

    @property
    def names(self) -> Sequence[str]:
        return self.name_table.names

    @property
    def is_empty(self) -> bool:
        return math.isinf(self.expires_at)

    def positions(self, names: Sequence[str]) -> Indices:
        """In `network`. A pod's two calls mostly name the same nodes, and comparing is quicker."""
        if isinstance(names, Names) and names.known is self.name_table.names:
            known = np.arange(len(names.known))
            return np.append(known, self.network.positions(names.strangers)).take(names.numbers)
        asked, positions = self._last_asked
        if names != asked:
            positions = self.network.positions(names)
            self._last_asked = list(names), positions
        return positions

    def readings(self, names: Sequence[str]) -> Floats:
        """A row for each `Reading`, a column for each name."""
        return self._readings.take(self.positions(names), axis=1, mode="clip")

    def selection(self, names: Sequence[str]) -> MeasuredNodes:
        if not (isinstance(names, Names) and names.known is self.name_table.names):
            return MeasuredNodes(self.positions(names), self._readings)
        kept = (found for identity, found in self._selections if identity == names.identity)
        selection = next(kept, None) or MeasuredNodes(self.positions(names), self._readings)
        # The latest first, so that each replica's own nodes do not push out the list of all.
        others = [entry for entry in self._selections if entry[1] is not selection]
        self._selections = [(names.identity, selection), *others][:_KEPT_SELECTIONS]
        return selection

    def sampled_at(self, name: str) -> float:
        """When the node's load was read. For an unmeasured node, the earliest that could count."""
        return self.taken_at - self._load_ages.get(name, EXPIRY_SECONDS)


def _load_age(node: MeasuredNode) -> float:
    return max((x.age_seconds for x in (node.cpu, node.memory) if x), default=EXPIRY_SECONDS)


def _readings(node: MeasuredNode) -> list[float]:
    def level_and_deviation(load: Load | None) -> list[float]:
        # The mean alone would take minutes to show a spike; the last sample alone forgets one.
        return [max(load.mean, load.latest), load.deviation] if load else [math.nan, math.nan]

    told = [gpu.utilization_ratio for gpu in node.gpus if gpu.utilization_ratio is not None]
    count = len(node.gpus) or math.nan
    gpus = sum(told) / count, 1 - len(told) / count
    return [*level_and_deviation(node.cpu), *level_and_deviation(node.memory), *gpus]


def _ages(snapshot: Snapshot) -> Iterator[float]:
    for node in snapshot.nodes:
        yield from (value.age_seconds for value in (node.cpu, node.memory, *node.gpus) if value)
    yield from (link.latency.age_seconds or 0.0 for link in snapshot.links if link.latency)


def _without_values_older_than(snapshot: Snapshot, limit: float) -> Snapshot:
    """Bandwidth is tested rarely, so it lasts as long as its link's round trip does."""
    if max(_ages(snapshot), default=-math.inf) <= limit:
        return snapshot

    def expired(value: Load | Gpu | Latency | None) -> bool:
        return value is not None and (value.age_seconds or 0.0) > limit

    nodes = [
        replace(
            node,
            cpu=None if expired(node.cpu) else node.cpu,
            memory=None if expired(node.memory) else node.memory,
            gpus=[gpu for gpu in node.gpus if not expired(gpu)],
        )
        for node in snapshot.nodes
    ]
    links = [link for link in snapshot.links if not expired(link.latency)]
    return replace(snapshot, nodes=nodes, links=links)
