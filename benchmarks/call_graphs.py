"""Call graphs on wide-area latencies with little room, beside greedy placement and CP-SAT.

The cost is the sum of the edges' round trips. CP-SAT (`pip install '.[benchmarks]'`) starts from
the greedy placement, and gets ten times as long on two cores.

`--data` holds `graphs/NAME.json` with `services`, `edges` and `requests`, which are drawn at random
if absent. The published figures are of Online Boutique and DeathStarBench's social network.
"""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.cp_sat import cp_sat_placement
from benchmarks.placing import latency_problem, timed_solve
from benchmarks.rig import Result
from netcost.model.quantities import parse_amount
from netcost.network.pairs import Floats, Indices
from netcost_scheduler.solver import Edge, Problem, Search, evaluate

SECONDS = 1.0
NODES_NEEDED = (4, 8)
"""A node has room for about this part of the application, and a tenth more."""


class Graph(NamedTuple):
    name: str
    requests: Indices
    edges: list[Edge]


def run(data: Path | None) -> Iterator[Result]:
    graphs = list(read_graphs(data / "graphs") if data else generate_graphs())
    for place, latency in read_matrices(data / "latency") if data else generate_matrices():
        for graph in graphs:
            for parts in NODES_NEEDED:
                problem = tight_problem(graph, latency, parts)
                own = [timed_solve(problem, SECONDS, search=search)[0] for search in Search]
                greedy = greedy_placement(problem, latency)
                exact, proved = cp_sat_placement(problem, latency, greedy, 10 * SECONDS)
                others = [_cost(problem, greedy), _cost(problem, exact)]
                names = [*(search.value.capitalize() for search in Search), "Greedy", "CP-SAT"]
                cells = {"Graph": graph.name, "Matrix": place, "Room": f"1/{parts}"}
                for name, cost in zip(names, own + others, strict=True):
                    cells[name] = f"{cost * 1000:.2f} ms"
                cells["CP-SAT"] += " (optimal)" * proved
                yield Result(cells, own[0] <= min(others) * (1 + 1e-9))


def _cost(problem: Problem, assignment: Indices) -> float:
    cost = evaluate(problem, assignment)
    return cost.total if cost.fits else np.inf


def tight_problem(graph: Graph, latency: Floats, parts: int) -> Problem:
    room = np.maximum(graph.requests.sum(axis=0) * 1.1 / parts, graph.requests.max(axis=0))
    rooms = np.tile(room.astype(np.int64), (len(latency), 1))
    return latency_problem(graph.requests, rooms, graph.edges, latency)


def greedy_placement(problem: Problem, latency: Floats) -> Indices:
    """Each pod in turn goes where it is nearest to its placed peers; else to a central node."""
    room, assignment = problem.room.copy(), np.zeros(problem.pod_count, dtype=np.int64)
    distance = np.nan_to_num(latency, nan=1e3)
    centrality = np.sort(distance, axis=1)[:, : problem.pod_count].sum(axis=1)
    for pod, requests in enumerate(problem.requests):
        peers = [min(edge[:2]) for edge in problem.edges if max(edge[:2]) == pod]
        costs = distance[assignment[peers]].sum(axis=0)
        assignment[pod] = node = np.lexsort((centrality, costs, (room < requests).any(axis=1)))[0]
        room[node] -= requests
    return assignment


def read_graphs(folder: Path) -> Iterator[Graph]:
    for path in sorted(folder.glob("*.json")):
        document = json.loads(path.read_text())
        names = document["services"]
        edges = [
            Edge(names.index(caller), names.index(callee)) for caller, callee in document["edges"]
        ]
        requests = _random_requests(len(names))
        if "requests" in document:
            asked = [document["requests"][name] for name in names]
            requests = np.array(
                [[parse_amount(x, one[x]) for x in ("cpu", "memory")] for one in asked]
            )
        yield Graph(path.stem, requests, edges)


def read_matrices(folder: Path) -> Iterator[tuple[str, Floats]]:
    with (folder / "gcp_regions.csv").open() as file:
        pings = {(row["src"], row["dst"]): float(row["avg_ms"]) for row in csv.DictReader(file)}
    regions = sorted({source for source, _ in pings})
    yield "GCP", _symmetric(np.array([[pings[a, b] for b in regions] for a in regions]))
    yield "PlanetLab", _symmetric(np.loadtxt(folder / "PlanetLabData_1.gz"))


def generate_graphs() -> Iterator[Graph]:
    random = np.random.default_rng(0)
    for size in 12, 24:
        calls = {(int(random.integers(pod)), pod) for pod in range(1, size) for _ in range(2)}
        yield Graph(f"{size} services", _random_requests(size), [Edge(*x) for x in sorted(calls)])


def generate_matrices() -> Iterator[tuple[str, Floats]]:
    random = np.random.default_rng(0)
    for size in 20, 400:
        points = random.uniform(0, 200, (size, 2))
        direct = np.linalg.norm(points[:, None] - points, axis=2)
        yield f"{size} sites", _symmetric(direct * random.uniform(1, 1.5, (size, size)))


def _random_requests(count: int) -> Indices:
    return np.random.default_rng(count).integers(1, 5, (count, 2)) * np.array(
        [100, 64 << 20], np.int64
    )


def _symmetric(milliseconds: Floats) -> Floats:
    """In seconds. A 0 between two hosts is a failed measurement, and counts as unreachable."""
    seconds = np.where(milliseconds > 0, milliseconds / 1000, np.nan)
    np.fill_diagonal(seconds, 0)
    return np.asarray((seconds + seconds.T) / 2)
