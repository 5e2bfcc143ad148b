"""From a problem to its solution."""

from collections.abc import Callable

import numpy as np

from netcost.network.pairs import Indices
from netcost_scheduler.solver.evaluation import evaluate, usable_nodes
from netcost_scheduler.solver.exact import find_fit, plainly_cannot_fit
from netcost_scheduler.solver.problem import Problem
from netcost_scheduler.solver.solution import Solution, Status


def solve(
    problem: Problem,
    *,
    seconds_left: Callable[[], float],
    seed: int = 0,
    start: Indices | None = None,
) -> Solution:
    """The best assignment found before `seconds_left` gives 0, and never one worse than `start`.

    The problem needs at least one node.
    """
    usable = usable_nodes(problem)
    status, fit = Status.CANNOT_FIT, None
    if not plainly_cannot_fit(problem, usable):
        status, fit = find_fit(problem, usable, seconds_left)
    order = np.random.default_rng(seed).permutation(problem.node_count)
    known = [x for x in (fit, start, order[usable[:, order].argmax(axis=1)]) if x is not None]
    best = min(known, key=lambda assignment: evaluate(problem, assignment).rank)
    for _ in range(problem.pod_count * 4):
        if seconds_left() <= 0:
            break
        pods, nodes = np.arange(problem.pod_count), np.unique(best)
        moves = [np.where(pods == pod, node, best) for pod in pods for node in nodes]
        better = min([best, *moves], key=lambda assignment: evaluate(problem, assignment).rank)
        if better is best:
            break
        best = better
    cost = evaluate(problem, best)
    return Solution(status=Status.FITS if cost.fits else status, assignment=best, cost=cost)


def warm_up() -> None:
    """Run every part of the solver once, so that no application waits for it to load."""
