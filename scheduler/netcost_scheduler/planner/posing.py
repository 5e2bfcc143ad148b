"""From waiting pods to the solver's problem."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from netcost.network.pairs import Indices
from netcost_scheduler.cache.cluster import Candidates
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.framework.plugin import Resource
from netcost_scheduler.planner import redundancy
from netcost_scheduler.planner.filters import Filters
from netcost_scheduler.planner.graph import Graph
from netcost_scheduler.planner.prices import Prices
from netcost_scheduler.planner.routes import Routes
from netcost_scheduler.plugins.collective import Collective
from netcost_scheduler.solver import NO_COLLECTIVE, Problem
from netcost_scheduler.solver.evaluation import usable_nodes
from netcost_scheduler.workloads.model import Application

_LARGEST_AMOUNT = 2**52
"""Sums of a thousand of these still fit 64 bits. The replay compares the true amounts."""


class Posed(NamedTuple):
    application: Application
    pods: Sequence[PodInfo]
    problem: Problem
    """It numbers pods as `pods` does, and nodes as the simulation does."""
    routes: Routes
    """Their cost is not in `problem`."""

    @property
    def has_usable_node(self) -> list[bool]:
        """For each pod, whether it could go anywhere if it came alone."""
        return [bool(nodes.any()) for nodes in usable_nodes(self.problem)]


def pose(
    application: Application, pods: Sequence[PodInfo], graph: Graph, filters: Filters
) -> Posed:
    simulation = filters.simulation
    positions = {node: at for at, node in enumerate(simulation.nodes)}
    allowed = np.ones((len(pods), len(simulation.nodes)), dtype=np.bool_)
    cluster, nodes = simulation.cluster, Candidates(simulation.nodes, simulation.cluster)
    for row, chain in enumerate(map(filters.chain, pods)):
        for plugin in (plugin for plugin in chain.filters if plugin.masks_nodes):
            allowed[row, [positions[name] for name in plugin.filter(chain.pod, nodes, cluster)]] = (
                False
            )
    terms = [term for x in filters.profile.chain for term in x.terms(pods, nodes, cluster)]
    resources = [term for term in terms if isinstance(term, Resource)]
    rules = [term for term in terms if not isinstance(term, Resource)]
    # The graph prices a collective's links itself.
    weights = {
        name: w for name, w in filters.profile.weights.items() if name != Collective.__name__
    }
    profile = replace(filters.profile, weights=weights)
    routes = Routes(pods, simulation)
    edge_weight = (graph.weight or routes.weight) / len(application.members)
    prices = Prices(simulation, profile, edge_weight=edge_weight)
    node_costs = np.array([prices.node_costs(pod) for pod in pods])
    collective, ties = graph.pace.among(pods) if graph.pace else (NO_COLLECTIVE, [])
    if graph.pace:
        node_costs += graph.pace.to_running(pods, simulation.nodes)
    problem = Problem(
        requests=_columns([resource.requests for resource in resources]),
        room=_columns([resource.room for resource in resources]),
        allowed=allowed,
        node_costs=node_costs,
        links=prices.links,
        edges=[*graph.edges_among(pods), *ties],
        collective=collective,
        rules=rules,
        loads=list(prices.loads(pods)),
    )
    spreading = redundancy.solver_rules(application, pods, usable_nodes(problem), simulation)
    problem = replace(problem, rules=[*rules, *spreading])
    return Posed(application, pods, problem, routes)


def _columns(amounts: Sequence[Sequence[int]]) -> Indices:
    capped = np.minimum(np.array(amounts, dtype=np.float64), _LARGEST_AMOUNT)
    return np.ascontiguousarray(capped.T, dtype=np.int64)
