"""A simulated cluster whose every pair has a known round trip and bandwidth."""

import itertools
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import numpy as np
from msgspec.structs import replace

from netcost.model.measurements import Bandwidth, Latency
from netcost.model.snapshot import Link, MeasuredNode, Snapshot
from netcost.network.estimator import fit
from netcost.network.pairs import Floats, Indices
from netcost_exporter.assignments.choice import choose_peers
from netcost_exporter.assignments.peering import EARLY_TURNS

ZONES = 3
SLOW_SHARE, THROTTLED_SHARE = 0.03, 0.02

_SAME_RACK_SECONDS, _SAME_ZONE_SECONDS = 5e-5, 2e-4
_NOISE = 0.05
_GBIT = 1.25e8


class DataCentre:
    """Racks in zones, in one region or several. Names say nothing of where a node stands.

    Hosts differ in their own delay and in their cards, a few are slow or throttled, uplinks are
    narrower than cards, and each pair is off by its own few percent.
    """

    def __init__(self, size: int, *, seed: int = 0, rack_size: int = 20, regions: int = 1) -> None:
        random = np.random.default_rng(seed)
        self.names = [f"node-{number:04}" for number in range(size)]
        self.racks = random.permutation(size) // rack_size
        count = ZONES * regions
        self.zones = self.racks % count
        places = random.uniform(0, 0.1, (regions, 2)).repeat(ZONES, axis=0)
        between = np.triu(random.uniform(6e-4, 1.5e-3, (count, count)), 1)
        between += between.T + np.linalg.norm(places[:, None] - places, axis=2)
        self._zone_rtts = between + _SAME_ZONE_SECONDS * np.eye(count)
        self.slow = random.random(size) < SLOW_SHARE
        self._delays = random.uniform(1e-5, 5e-5, size) + self.slow * random.uniform(
            5e-4, 3e-3, size
        )
        self.throttled = random.random(size) < THROTTLED_SHARE
        self._cards = random.choice([10 * _GBIT, 25 * _GBIT], size)
        self._egress = np.where(self.throttled, _GBIT / 2, self._cards)
        self._phases = random.uniform(0, 1000, size)
        self._noise = np.exp(random.normal(0, _NOISE, 1 << 12))

    def rtt_seconds(self, sources: Indices, targets: Indices) -> Floats:
        """The arguments broadcast, here and below."""
        path = self._zone_rtts[self.zones[sources], self.zones[targets]]
        path = np.where(self.racks[sources] == self.racks[targets], _SAME_RACK_SECONDS, path)
        return (path + self._delays[sources] + self._delays[targets]) * self._off(sources, targets)

    def bytes_per_second(self, sources: Indices, targets: Indices) -> Floats:
        uplink = np.where(self.zones[sources] == self.zones[targets], 10 * _GBIT, 4 * _GBIT)
        uplink = np.where(self.racks[sources] == self.racks[targets], np.inf, uplink)
        rate: Floats = np.minimum(uplink, np.minimum(self._egress[sources], self._cards[targets]))
        return rate / self._off(sources, targets)

    def snapshot(
        self, pairs: Iterable[tuple[int, int]] | None = None, *, labelled: bool = True
    ) -> Snapshot:
        """With these pairs measured, or all of them."""
        if pairs is None:
            pairs = itertools.permutations(range(len(self.names)), 2)
        ends = np.array(list(pairs)).T
        values = (*ends, self.rtt_seconds(*ends), self.bytes_per_second(*ends))
        links = [
            Link(
                source=self.names[source],
                target=self.names[target],
                latency=Latency(reachable=True, rtt_seconds=rtt, loss_ratio=0.0),
                bandwidth=Bandwidth(bytes_per_second=rate),
            )
            for source, target, rtt, rate in zip(*(x.tolist() for x in values), strict=True)
        ]
        zones = [f"zone-{zone}" if labelled else None for zone in self.zones]
        nodes = [
            MeasuredNode(name=name, zone=zone, site=zone)
            for name, zone in zip(self.names, zones, strict=True)
        ]
        return Snapshot(generated_at=datetime.now(UTC), nodes=nodes, links=links)

    def turns(self, *, labelled: bool = True) -> Iterator[Snapshot]:
        """What the exporter's own choice of peers measures in each turn, with its estimator."""
        nodes = self.snapshot([(0, 1)], labelled=labelled).nodes
        zones = {node.name: node.zone for node in nodes}
        number = {name: at for at, name in enumerate(self.names)}
        rtts: dict[tuple[str, str], float] = {}
        choice, estimator = None, None
        for turn in itertools.count():
            choice = choose_peers(
                zones, turn=turn, round_trips=rtts, previous=choice, surveying=turn < EARLY_TURNS
            )
            pairs = [(number[name], number[peer]) for name in choice for peer in choice[name]]
            taken = self.snapshot(pairs, labelled=labelled)
            rtts = {
                (link.source, link.target): link.latency.rtt_seconds
                for link in taken.links
                if link.latency and link.latency.rtt_seconds
            }
            estimator = fit(taken, previous=estimator)
            yield replace(taken, estimator=estimator)

    def _off(self, sources: Indices, targets: Indices) -> Floats:
        """Worked out and not stored, since 5,000 nodes have 25 million pairs."""
        draw = self._phases[sources] * self._phases[targets] % 1 * len(self._noise)
        return self._noise[draw.astype(np.int64)]


def random_pairs(size: int, peers: int, seed: int) -> list[tuple[int, int]]:
    """From each node to `peers` others."""
    random = np.random.default_rng(seed)
    return [
        (source, (source + 1 + int(step)) % size)
        for source in range(size)
        for step in random.choice(size - 1, peers, replace=False)
    ]
