"""Quadratic assignment, posed as one pod a node, beside SciPy's `quadratic_assignment`.

The gap is to the best known value. `--data` holds `qaplib/NAME.dat` as published, and
`qaplib/best_known.json`, which maps names to values. The published figures are of nug12, nug20,
nug30, had20, chr25a, els19, ste36a, kra30a, sko42, wil50, tai50a and tai100a.
"""

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import quadratic_assignment

from benchmarks.placing import latency_problem, timed_solve
from benchmarks.rig import Result
from netcost.network.pairs import Floats
from netcost_scheduler.solver import Edge, Problem, Search

SECONDS = 1.0
SEEDS = range(3)
TARGET = 0.005


class Instance(NamedTuple):
    name: str
    flows: Floats
    distances: Floats
    best_known: float | None


def run(data: Path | None) -> Iterator[Result]:
    rows = []
    for instance in read(data / "qaplib") if data else generate():
        problem = as_placement(instance)
        costs = [
            *(
                [timed_solve(problem, SECONDS, search=search, seed=seed)[0] for seed in SEEDS]
                for search in Search
            ),
            [scipy_cost(instance, seed) for seed in SEEDS],
        ]
        best = instance.best_known or timed_solve(problem, 20 * SECONDS, stop_early=False)[0]
        rows.append(np.mean(costs, axis=1) / best - 1)
        yield Result(_cells(instance.name, rows[-1]), met=None)
    mean = np.mean(rows, axis=0)
    yield Result(_cells("Mean", mean), mean[0] <= TARGET)


def _cells(name: str, gaps: Floats) -> dict[str, str]:
    columns = [*(search.value.capitalize() for search in Search), "SciPy"]
    return {"Instance": name} | {key: f"{gap:.2%}" for key, gap in zip(columns, gaps, strict=True)}


def read(folder: Path) -> Iterator[Instance]:
    for name, best_known in json.loads((folder / "best_known.json").read_text()).items():
        size, *numbers = (folder / f"{name}.dat").read_text().split()
        flows, distances = np.array(numbers, dtype=float).reshape(2, int(size), int(size))
        yield Instance(name, flows, distances, best_known)


def generate() -> Iterator[Instance]:
    """Sparse flows on a grid, and dense uniform matrices: QAPLIB's two commonest kinds."""
    random = np.random.default_rng(0)
    for side in 5, 7:
        size = side * side
        points = np.indices((side, side)).reshape(2, size).T
        grid = np.abs(points[:, None] - points).sum(axis=2).astype(float)
        flows, uniform = np.triu(random.integers(100, size=(2, size, size)), 1).astype(float)
        sparse = flows * (random.random((size, size)) < 0.3)
        yield Instance(f"grid{size}", sparse + sparse.T, grid, None)
        yield Instance(f"uniform{size}", flows + flows.T, uniform + uniform.T, None)


def as_placement(instance: Instance) -> Problem:
    """An edge costs the same both ways, so one of the two matrices must be symmetric."""
    flows, distances = instance.flows, instance.distances
    if not np.array_equal(distances, distances.T):
        flows, distances = distances, flows
    if not np.array_equal(distances, distances.T):
        raise ValueError(f"{instance.name}: neither matrix is symmetric")
    weights = np.triu(flows + flows.T, 1)
    edges = [Edge(int(a), int(b), weights[a, b], 0) for a, b in np.argwhere(weights)]
    ones = np.ones((len(flows), 1), dtype=np.int64)
    problem = latency_problem(ones, ones, edges, distances)
    return replace(problem, node_costs=np.outer(flows.diagonal(), distances.diagonal()))


def scipy_cost(instance: Instance, seed: int) -> float:
    """Its FAQ method from random starts, for as long as the solver has."""
    random = np.random.default_rng(seed)
    end, best = time.perf_counter() + SECONDS, np.inf
    while time.perf_counter() < end:
        result = quadratic_assignment(
            instance.flows, instance.distances, options={"P0": "randomized", "rng": random}
        )
        best = min(best, result.fun)
    return best
