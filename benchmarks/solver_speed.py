"""How near a short search comes to a minute's, for replicated services in a data centre.

The time leaves out compiling, and building the `Problem`.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from benchmarks.placing import timed_solve
from benchmarks.rig import Result
from netcost.model.measurements import Bandwidth, Latency
from netcost.model.snapshot import Link, MeasuredNode, Snapshot
from netcost.network.matrix import Network
from netcost.network.pairs import Indices
from netcost_scheduler.solver import Edge, LinkBlock, LinkLookup, Load, Problem, Redundancy, Search

CASES = ((12, 100, 0.1, "formula"), (500, 5000, 2.0, "formula"), (500, 5000, 2.0, "snapshot"))
"""Pods, nodes, seconds, and where links are looked up."""
REFERENCE_SECONDS = 60
SEEDS = range(5)
TARGET = 0.05
ZONES, RACK_SIZE, MEASURED_PEERS = 3, 20, 16

_WINDING_UP = 0.05
"""The share of the time that is left for the last step and for evaluating the answer."""


def run(data: Path | None) -> Iterator[Result]:
    """No public data of this kind exists, so `data` is not used."""
    for pods, nodes, seconds, source in CASES:
        problem = data_centre_problem(pods, nodes, seed=0)
        if source == "snapshot":
            problem = replace(problem, links=_through_snapshot(problem.links, nodes))
        best, _ = timed_solve(problem, REFERENCE_SECONDS, seed=len(SEEDS), stop_early=False)
        for search in Search:
            limit = seconds * (1 - _WINDING_UP)
            runs = [timed_solve(problem, limit, search=search, seed=seed) for seed in SEEDS]
            costs, durations = np.array(runs).T
            gaps = costs / best - 1
            cells = {
                "Pods": str(pods),
                "Nodes": f"{nodes:,}",
                "Links": source,
                "Search": search.value.capitalize(),
                "Longest call": f"{durations.max():.3f} s",
                "Median gap": f"{np.median(gaps):.1%}",
                "Worst gap": f"{gaps.max():.1%}",
            }
            met = gaps.max() <= TARGET and durations.max() <= seconds
            yield Result(cells, met if search is Search.ANNEALING else None)


def data_centre_problem(pods: int, nodes: int, seed: int) -> Problem:
    """Services of up to four replicas, each calling one or two others, on part-filled nodes."""
    random = np.random.default_rng(seed)
    ends = np.cumsum(random.integers(1, 5, pods))
    services = [x.tolist() for x in np.split(np.arange(pods), ends[ends < pods])]
    sizes = random.integers(1, 9, (len(services), 2)) * np.array([250, 512 << 20])
    requests = np.repeat(sizes, [len(replicas) for replicas in services], axis=0)
    free = random.uniform(0.05, 0.6, (nodes, 2))
    edges = []
    for at, replicas in enumerate(services[1:], start=1):
        for peers in (services[x] for x in np.unique(random.integers(at, size=2))):
            weights = random.integers(1, 11, 2) / (len(replicas) * len(peers))
            edges += [Edge(a, b, *weights) for a, b in itertools.product(replicas, peers)]
    hosts = np.arange(nodes)
    return Problem(
        requests=requests,
        room=(free * np.array([16_000, 64 << 30])).astype(np.int64),
        allowed=np.broadcast_to(random.random(nodes) < 0.9, (pods, nodes)),
        node_costs=np.broadcast_to((1 - free[:, 0]) * 2e-4, (pods, nodes)),
        links=_data_centre_links(nodes, random),
        edges=edges,
        rules=[
            Redundancy(pods=replicas, domains=domains, limits=most, weight=weight)
            for replicas in services
            for domains, most, weight in (
                (hosts, 1, 1),
                (hosts // RACK_SIZE % ZONES, -(-len(replicas) // ZONES), len(replicas)),
            )
            if len(replicas) > 1
        ],
        loads=[Load(demands=requests[:, 0] / 16_000, headroom=free[:, 0] - 0.1, price=2e-3)],
    )


def _data_centre_links(nodes: int, random: np.random.Generator) -> LinkLookup:
    """Racks in zones. Hosts differ in their own delay and rate, and pairs by a tenth."""
    delays, phases = random.uniform(1e-5, 5e-5, nodes), random.uniform(0, 1000, nodes)
    rates = random.choice([1.25e9, 3.125e9], nodes)

    def links(sources: Indices, targets: Indices) -> LinkBlock:
        rows, columns = sources[:, None] // RACK_SIZE, targets // RACK_SIZE
        tier = (rows != columns).astype(np.int64) + (rows % ZONES != columns % ZONES)
        rtt = np.array([5e-5, 2e-4, 1e-3])[tier] + delays[sources, None] + delays[targets]
        rtt *= 0.95 + 0.1 * (phases[sources, None] * phases[targets] % 1)
        rate = np.minimum(rates[sources, None], rates[targets]) / np.array([1, 1, 4])[tier]
        return LinkBlock(rtt, 65536 / rate, rtt, rate)

    return links


def _through_snapshot(truth: LinkLookup, count: int) -> LinkLookup:
    """As a scheduler sees them: a few peers of each node measured, the rest estimated."""
    random, names, measured = np.random.default_rng(0), [f"node-{x}" for x in range(count)], []
    for source in range(count):
        peers = (source + 1 + random.choice(count - 1, MEASURED_PEERS, replace=False)) % count
        _, _, [rtts], [rates] = truth(np.array([source]), peers)
        measured += [
            Link(
                source=names[source],
                target=names[peer],
                latency=Latency(reachable=True, rtt_seconds=rtt),
                bandwidth=Bandwidth(bytes_per_second=rate),
            )
            for peer, rtt, rate in zip(peers, rtts.tolist(), rates.tolist(), strict=True)
        ]
    nodes = [
        MeasuredNode(name=name, site=str(at // RACK_SIZE % ZONES)) for at, name in enumerate(names)
    ]
    network = Network(Snapshot(generated_at=datetime.now(UTC), nodes=nodes, links=measured))

    def links(sources: Indices, targets: Indices) -> LinkBlock:
        block = network.matrix([names[x] for x in sources], [names[x] for x in targets])
        return LinkBlock(*(getattr(block, field) for field in LinkBlock._fields))

    return links
