"""The solver's edges have fixed weights, so it is asked for one pairing of pods after another.

Each answer is judged by where kube-proxy would really send the calls.

A workload's pods are assumed to call equally often.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from netcost.network.pairs import Indices
from netcost_scheduler.planner.routes import Routes, Shares
from netcost_scheduler.solver import Problem, Solution, Status, evaluate, solve
from netcost_scheduler.solver.evaluation import usable_nodes

_TRIES = 32
"""How many in a row may bring nothing."""
_WORK_A_POD = 1500
"""Of the short search in one try."""
_PROGRESS = 1e-4
"""The share of the cost that an improvement must save."""


class _Judged(NamedTuple):
    rank: tuple[int, int, int, float]
    """Faults, lost redundancy, overloaded Services and seconds. Lower is better."""
    solution: Solution
    shares: Shares

    def loses_to(self, other: "_Judged") -> bool:
        return other.rank < (*self.rank[:3], self.rank[3] * (1 - _PROGRESS))


def cheapest(
    problem: Problem,
    routes: Routes,
    *,
    seconds_left: Callable[[], float],
    seed: int,
    start: Indices | None = None,
) -> Solution:
    """As `solve`, with the routes' cost added. Ending an overload outranks cost."""
    if not routes:
        return solve(problem, seconds_left=seconds_left, seed=seed, start=start)
    random, kept = np.random.default_rng(seed), seconds_left() / 2
    work = _WORK_A_POD * problem.pod_count
    short = _Search(problem, routes, random, lambda: seconds_left() - kept, work)
    first = np.zeros(problem.pod_count, dtype=np.int64) if start is None else start
    best = short.answer(problem, routes.paired(first, random), start)
    if best.solution.status is Status.CANNOT_FIT:
        return best.solution
    if best.solution.status is Status.FITS and routes.have_choice:
        best = short.improved(best)
    long = _Search(problem, routes, random, seconds_left, math.inf)
    last = long.answer(problem, best.shares, best.solution.assignment)
    return (best if last.loses_to(best) else last).solution


@dataclass(frozen=True)
class _Search:
    problem: Problem
    routes: Routes
    random: np.random.Generator
    seconds_left: Callable[[], float]
    work: float

    def improved(self, best: _Judged) -> _Judged:
        while better := next(filter(best.loses_to, self._tries(best.solution.assignment)), None):
            best = better
        return best

    def answer(self, problem: Problem, shares: Shares, start: Indices | None) -> _Judged:
        solution = solve(
            self.routes.added_to(problem, shares),
            seconds_left=self.seconds_left,
            seed=int(self.random.integers(2**32)),
            start=start,
            max_work=self.work,
        )
        return self._judged(solution.assignment)._replace(solution=solution)

    def _tries(self, start: Indices) -> Iterator[_Judged]:
        """Each holds one pod on another node, and lets the others follow under new shares."""
        nodes = np.arange(self.problem.node_count)
        moves = np.argwhere(usable_nodes(self.problem) & (nodes != start[:, None]))
        chosen = self.random.choice(moves, min(len(moves), _TRIES), replace=False)
        for turn, (pod, node) in enumerate(chosen):
            if self.seconds_left() <= 0:
                return
            layout, allowed = start.copy(), self.problem.allowed.copy()
            layout[pod], allowed[pod] = node, nodes == node
            yield (moved := self._judged(layout))
            shares = moved.shares if turn % 2 else self.routes.paired(layout, self.random)
            yield self._settled(replace(self.problem, allowed=allowed), shares, layout)

    def _judged(self, layout: Indices) -> _Judged:
        shares, cost = self.routes.routed(layout), evaluate(self.problem, layout)
        seconds = cost.total + self.routes.seconds(shares, layout)
        rank = len(cost.faults), cost.lost_redundancy, self.routes.overloaded(layout), seconds
        status = Status.FITS if cost.fits else Status.OUT_OF_TIME
        return _Judged(rank, Solution(status=status, assignment=layout, cost=cost), shares)

    def _settled(self, problem: Problem, shares: Shares, start: Indices) -> _Judged:
        """Asks again with each answer's real shares, for as long as that helps."""
        found = self.answer(problem, shares, start)
        while not all(map(np.allclose, shares, found.shares)) and self.seconds_left() > 0:
            shares = found.shares
            again = self.answer(self.problem, shares, found.solution.assignment)
            if not found.loses_to(again):
                break
            found = again
        return found
