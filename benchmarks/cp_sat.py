"""OR-Tools' CP-SAT on a problem of room and round trips, as a reference for the solver."""

import importlib

import click
import numpy as np

from netcost.network.pairs import Floats, Indices
from netcost_scheduler.solver import Problem

MAX_NODES = 32
"""On hundreds of nodes it would spend its time loading the tables, so it gets those nearest to
its hint."""


def cp_sat_placement(
    problem: Problem, latency: Floats, hint: Indices, seconds: float
) -> tuple[Indices, bool]:
    """Its best assignment, or else the hint, and whether that is proved the best of all."""
    try:
        cp_model = importlib.import_module("ortools.sat.python.cp_model")
    except ModuleNotFoundError:
        raise click.UsageError("CP-SAT needs OR-Tools: pip install '.[benchmarks]'") from None
    nodes = np.nan_to_num(latency[hint], nan=np.inf).min(axis=0).argsort()[:MAX_NODES]
    block = latency[np.ix_(nodes, nodes)]
    table = [(a, b, round(block[a, b] * 1e6)) for a, b in np.argwhere(np.isfinite(block)).tolist()]
    lengths = cp_model.Domain.from_values([length for _, _, length in table])

    model = cp_model.CpModel()
    places = [model.new_int_var(0, len(nodes) - 1, "") for _ in hint]
    is_on = np.array([[model.new_bool_var("") for _ in nodes] for _ in hint])
    for place, row, node in zip(places, is_on, hint, strict=True):
        model.add_map_domain(place, list(row))
        model.add_hint(place, nodes.tolist().index(node))
    for column, room in zip(is_on.T, problem.room[nodes].tolist(), strict=True):
        for requests, limit in zip(problem.requests.T.tolist(), room, strict=True):
            model.add(cp_model.LinearExpr.weighted_sum(list(column), requests) <= limit)
    costs = [model.new_int_var_from_domain(lengths, "") for _ in problem.edges]
    for edge, cost in zip(problem.edges, costs, strict=True):
        model.add_allowed_assignments([places[edge.pod], places[edge.peer], cost], table)
    model.minimize(sum(costs))

    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = seconds
    solver.parameters.num_workers = 8  # With fewer it leaves out most of its local searches.
    status = solver.solve(model)
    if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return hint, False
    proved = status == cp_model.OPTIMAL and len(nodes) == problem.node_count
    return nodes[[solver.value(place) for place in places]], proved
