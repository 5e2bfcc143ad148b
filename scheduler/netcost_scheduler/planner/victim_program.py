"""From victims to the solver's program that chooses among them.

Sparing them one by one from a first placement would keep its nodes, which are seldom the cheapest.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.cache.quotas import Ceiling
from netcost_scheduler.cache.room import free_room, needs
from netcost_scheduler.planner.gangs import Gang
from netcost_scheduler.planner.posing import Posed
from netcost_scheduler.planner.simulation import Simulation
from netcost_scheduler.planner.victims import Victim
from netcost_scheduler.solver.clearing import Clearing, Holding


class _Clearing(Clearing):
    def at_most(self, factors: Sequence[float], bound: float) -> None:
        """Choices that are not given a factor do not count."""
        super().at_most([*factors, *[0] * (len(self._gone) - len(factors))], bound)


def promising_nodes(
    waiting: Sequence[PodInfo],
    nodes: Iterable[str],
    victims: Sequence[Victim],
    simulation: Simulation,
) -> list[str]:
    """First those on which the largest pod would cost least. `victims` are in order."""
    occupants: dict[str, list[tuple[Victim, PodInfo]]] = {}
    for victim in victims:
        for pod in victim.pods:
            occupants.setdefault(pod.node, []).append((victim, pod))
    largest: Counter[str] = Counter()
    for pod in waiting:
        largest |= needs(pod)

    def price(node: str) -> tuple[bool, float, int]:
        lack = largest - Counter(free_room(node, largest, simulation.cluster))
        highest, count = -np.inf, 0
        for victim, pod in occupants.get(node, ()):
            if not lack.keys().isdisjoint(freed := needs(pod)):
                lack, highest, count = lack - freed, victim.priority, count + len(victim.pods)
        return bool(lack), highest, count

    return sorted(nodes, key=price)


def clearing_for(
    posed: Posed,
    victims: Sequence[Victim],
    nodes: Collection[str],
    ceilings: Iterable[Ceiling],
    simulation: Simulation,
    elastic: Mapping[Gang, bool],
) -> Clearing:
    """The victims are in order and out of the simulation. `ceilings` are from before they left it.

    `elastic` says of each gang above its minimum whether it may go whole. That is one more choice
    after the victims, which frees nothing and costs the gang's other pods.
    """
    priorities = [victim.priority for victim in victims]
    priorities += (Victim(gang.pods).priority for gang in elastic)
    ranks = {priority: at for at, priority in enumerate(sorted(set(priorities)))}
    # All fractions together are less than one pod, so they only break ties.
    prices = [len(victim.pods) + at / len(victims) ** 2 for at, victim in enumerate(victims)]
    prices += (len(gang.pods) - gang.spare - 1 for gang in elastic)
    positions = {node: at for at, node in enumerate(simulation.nodes)}
    clearing = _Clearing(
        posed.problem,
        [positions[node] for node in nodes],
        _holdings(posed.pods, victims, {node: positions[node] for node in nodes}, simulation),
        ranks=[ranks[priority] for priority in priorities],
        prices=prices,
    )
    for at, (gang, may_fall) in enumerate(elastic.items()):
        keys = {pod.key for pod in gang.pods}
        tolls = [gang.toll(v.pods[0].pod) if v.pods[0].key in keys else 0 for v in victims]
        clearing.at_most([*tolls, *[0] * at, -sum(tolls) * may_fall], gang.spare)
    for ceiling in ceilings:
        clearing.at_most([-amount for amount in returned(ceiling, victims)], -ceiling.excess)
    return clearing


def returned(ceiling: Ceiling, victims: Iterable[Victim]) -> list[int]:
    """How much of what it limits each would give back."""
    return [v.requests[ceiling.resource] * (v.namespace in ceiling.namespaces) for v in victims]


def _holdings(
    waiting: Sequence[PodInfo],
    victims: Sequence[Victim],
    positions: dict[str, int],
    simulation: Simulation,
) -> Iterator[Holding]:
    pods = [
        (at, p) for at, victim in enumerate(victims) for p in victim.pods if p.node in positions
    ]
    occupants = np.array([at for at, _ in pods], dtype=np.int64)
    nodes = np.array([positions[pod.node] for _, pod in pods], dtype=np.int64)
    for resource in sorted({resource for pod in waiting for resource in needs(pod)}):
        amounts = np.array([needs(pod)[resource] for _, pod in pods], dtype=np.float64)
        free = np.zeros(len(simulation.nodes))
        free[list(positions.values())] = [
            free_room(node, [resource], simulation.cluster)[resource] for node in positions
        ]
        np.subtract.at(free, nodes, amounts)
        requests = np.array([needs(pod)[resource] for pod in waiting], dtype=np.float64)
        yield Holding(occupants, nodes, amounts, requests, np.maximum(free, 0))
