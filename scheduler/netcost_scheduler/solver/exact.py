"""Whether anything fits at all, as an integer program with a variable for each pod and node.

The program cannot be interrupted. Without its proof or one by counting, a search that finds no fit
has only run out of time.
"""

from collections.abc import Callable, Sequence

import numpy as np
import scipy  # It loads a submodule at first use, so `explain` does not wait for the optimizer.
from numpy.typing import ArrayLike

from netcost.network.pairs import Floats, Indices
from netcost_scheduler.solver.evaluation import FaultKind, evaluate
from netcost_scheduler.solver.links import breaches, edge_columns, links_among
from netcost_scheduler.solver.problem import (
    NO_DOMAIN,
    Affinity,
    AntiAffinity,
    Mask,
    Problem,
    Spread,
)
from netcost_scheduler.solver.solution import Status

# HiGHS looks at its time limit too seldom while it presolves a larger program.
MAX_CHOICES = 50_000
_MAX_TERMS = 2_000_000
_INFEASIBLE = 2


def plainly_cannot_fit(problem: Problem, usable: Mask) -> bool:
    """The proofs that need only counting, and so work at any size."""
    if not usable.any(axis=1).all():
        return True
    for requests, room in zip(problem.requests.T, np.maximum(problem.room.T, 0), strict=True):
        for least in np.unique(requests[requests > 0]):
            large = requests >= least
            offered = room[usable[large].any(axis=0)]
            if sum(offered.tolist()) < requests[large].sum():
                return True
            if np.minimum(offered // least, problem.pod_count).sum() < large.sum():
                return True
    return any(
        _too_few_domains(rule, usable) for rule in problem.rules if isinstance(rule, AntiAffinity)
    )


def _too_few_domains(rule: AntiAffinity, usable: Mask) -> bool:
    apart = sorted({*rule.pods} & {*rule.peers})
    domains = np.unique(rule.domains[usable[apart].any(axis=0)])
    return NO_DOMAIN not in domains and len(domains) < len(apart)


def find_fit(
    problem: Problem, usable: Mask, seconds_left: Callable[[], float]
) -> tuple[Status, Indices | None]:
    """Any assignment that fits, whatever it costs.

    An edge's limits take node x node terms, so they are added only once an answer breaks them.
    """
    if usable.sum() > MAX_CHOICES:
        return Status.OUT_OF_TIME, None
    program = IntegerProgram(problem, usable)
    for _ in range(problem.edge_count + 1):
        status, assignment = program.solve(seconds_left())
        if assignment is None:
            return status, None
        faults = evaluate(problem, assignment).faults
        if not faults:
            return Status.FITS, assignment
        # Any other fault got through the tolerances of floating point, and decides nothing.
        edges = [fault.subject for fault in faults if fault.kind is FaultKind.EDGE]
        if not edges or not program.limit_edges(edges):
            break
    return Status.OUT_OF_TIME, None


class IntegerProgram:
    """Every constraint has the form `sum of terms <= bound`.

    `counts` says how many pods each one stands for, if that is not just itself.
    """

    def __init__(self, problem: Problem, usable: Mask, counts: Indices | None = None) -> None:
        counts = np.ones(problem.pod_count, dtype=np.int64) if counts is None else counts
        self._problem = problem
        self._pod_of, self._node_of = np.nonzero(usable)
        self._upper: list[float] = counts[self._pod_of].tolist()
        self._terms: list[tuple[np.ndarray, ...]] = []
        self._bounds: list[float] = []

        choices = np.arange(len(self._pod_of))
        for sign in 1, -1:
            self._add(self._rows(sign * counts)[self._pod_of], choices, sign)
        for requests, room in zip(problem.requests.T, np.maximum(problem.room.T, 0), strict=True):
            if unit := np.gcd.reduce(requests):
                rows = self._rows(room // unit)
                self._add(rows[self._node_of], choices, requests[self._pod_of] // unit)
        for rule in problem.rules:
            if isinstance(rule, Affinity):
                self._keep_together(rule)
            elif isinstance(rule, AntiAffinity):
                self._keep_apart(rule)
            elif isinstance(rule, Spread):
                self._spread(rule)

    def solve(self, seconds: float) -> tuple[Status, Indices | None]:
        status, values = self._optimum(np.zeros(len(self._upper)), seconds)
        return status, None if values is None else self._node_of[values[: len(self._node_of)] > 0.5]

    def _optimum(self, costs: Floats, seconds: float) -> tuple[Status, Floats | None]:
        if seconds <= 0:
            return Status.OUT_OF_TIME, None
        rows, columns, values = map(np.concatenate, zip(*self._terms, strict=True))
        width = len(self._upper)
        terms = scipy.sparse.coo_array(
            (values.astype(float), (rows, columns)), (len(self._bounds), width)
        )
        result = scipy.optimize.milp(
            costs,
            integrality=np.ones(width, dtype=np.int64),
            bounds=scipy.optimize.Bounds(0, self._upper),
            constraints=scipy.optimize.LinearConstraint(terms.tocsr(), ub=self._bounds),
            options={"time_limit": seconds, "mip_rel_gap": 0},
        )
        if result.x is None:
            return Status.CANNOT_FIT if result.status == _INFEASIBLE else Status.OUT_OF_TIME, None
        return Status.FITS, result.x

    def limit_edges(self, positions: Sequence[int]) -> bool:
        """False if that makes the program too large."""
        nodes, places = np.unique(self._node_of, return_inverse=True)
        if len(nodes) ** 2 > _MAX_TERMS:
            return False
        links, edges = links_among(self._problem, nodes), edge_columns(self._problem)
        for edge in positions:
            barred = breaches(links, edges.max_rtts[edge], edges.min_rates[edge])
            own, peers = (np.flatnonzero(self._pod_of == pods[edge]) for pods in edges[:2])
            barred = barred[np.ix_(places[own], places[peers])]
            # "The peer is on no barred node" or "on some other node": whichever is shorter.
            sign = 1 if barred.mean() < 0.5 else -1
            rows = self._rows([max(sign, 0)] * len(own))
            at, peer_at = np.nonzero(barred if sign > 0 else ~barred)
            self._add(rows, own, 1)
            self._add(rows[at], peers[peer_at], sign)
            if sum(len(rows) for rows, _, _ in self._terms) > _MAX_TERMS:
                return False
        return True

    def _keep_together(self, rule: Affinity) -> None:
        bounds = np.isin(np.arange(rule.domains.max() + 1), rule.running) * len(rule.pods)
        rows = self._rows(bounds)
        self._count(rows, rule.domains, rule.pods, 1)
        self._count(rows, rule.domains, rule.peers, -len(rule.pods))

    def _keep_apart(self, rule: AntiAffinity) -> None:
        """A domain is given to plain pods, or to plain peers, or to one pod that is both."""
        count, pods, peers = rule.domains.max() + 1, {*rule.pods}, {*rule.peers}
        owners = self._rows([1] * count)
        self._count(owners, rule.domains, [*pods & peers], 1)
        for side in filter(None, (pods - peers, peers - pods)):
            given, rows = self._variables([1] * count), self._rows([0] * count)
            self._add(owners, given, 1)
            self._add(rows, given, -len(side))
            self._count(rows, rule.domains, [*side], 1)

    def _spread(self, rule: Spread) -> None:
        running = np.array(rule.running)
        most = int(running.max()) + len(rule.pods)
        floor, used = self._variables([most]), self._variables([1] * len(running))
        above_floor, marked = self._rows(running), self._rows([0] * len(running))
        self._add(above_floor, floor, 1)
        self._count(above_floor, rule.domains, rule.pods, -1)
        self._add(marked, used, -len(rule.pods))
        self._count(marked, rule.domains, rule.pods, 1)
        within_skew = self._rows(rule.max_skew + most - running)
        self._add(within_skew, floor, -1)
        self._add(within_skew, used, most)
        self._count(within_skew, rule.domains, rule.pods, 1)

    def _count(self, rows: Indices, domains: Indices, pods: Sequence[int], factor: int) -> None:
        """Add to each domain's row how many of `pods` are in it."""
        domain_of = domains[self._node_of]
        choices = np.flatnonzero(np.isin(self._pod_of, pods) & (domain_of != NO_DOMAIN))
        self._add(rows[domain_of[choices]], choices, factor)

    def _add(self, rows: Indices, variables: Indices, factors: ArrayLike) -> None:
        self._terms.append(tuple(np.broadcast_arrays(rows, variables, factors)))

    def _rows(self, bounds: Sequence[float] | Indices) -> Indices:
        self._bounds.extend(map(float, bounds))
        return np.arange(len(self._bounds) - len(bounds), len(self._bounds))

    def _variables(self, upper: Sequence[int]) -> Indices:
        self._upper.extend(upper)
        return np.arange(len(self._upper) - len(upper), len(self._upper))
