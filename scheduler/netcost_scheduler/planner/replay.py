"""Puts a solution in the simulation pod by pod, through the filters, as it will be bound.

Affinity and spread depend on the order of the binds, which the solver does not model.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby

from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.planner.filters import Filters
from netcost_scheduler.workloads.model import Application


@dataclass
class Replay:
    placed: list[str] = field(default_factory=list)
    """Each passes the filters once all before it are placed."""
    displaced: set[str] = field(default_factory=set)
    """The pods that their planned node refused."""
    refusal: str | None = None
    """Why one of those found no other node either."""
    out_of_time: bool = False
    """Whether a longer search might have avoided the refusal."""


def replay(
    application: Application, pods: Sequence[PodInfo], planned: Mapping[str, str], filters: Filters
) -> Replay:
    """In start order, as far as the filters allow. What was placed stays, even after a refusal."""
    result = Replay()
    waiting: list[PodInfo] = []
    for step in _steps(application, pods):
        waiting = _place_planned([*waiting, *step], planned, filters, result.placed)
    result.displaced = {pod.key for pod in waiting}
    while waiting:
        # One replica stands for all, and a pod with affinity may only be waiting for another.
        tried = sorted({p.workload or p.key: p for p in waiting}.values(), key=_has_affinity)
        found = next(((pod, node) for pod in tried if (node := filters.best_node(pod))), None)
        if found is None:
            result.refusal = refusal(tried[0], filters, beside=len(result.placed))
            break
        pod, node = found
        planned = {**planned, pod.key: node}
        waiting = _place_planned(waiting, planned, filters, result.placed)
    return result


def place_singly(pods: Sequence[PodInfo], filters: Filters, placed: list[str]) -> dict[str, str]:
    """Each on the best node that takes it. Returns the others, with reasons."""
    # Affinity and spread can refuse a pod until another has its node.
    while len(unplaced := _place_each(pods, filters, placed)) < len(pods):
        pods = [pod for pod in pods if pod.key in unplaced]
    return unplaced


def _place_each(pods: Sequence[PodInfo], filters: Filters, placed: list[str]) -> dict[str, str]:
    unplaced: dict[str, str] = {}
    last_refused: PodInfo | None = None
    for pod in pods:
        if last_refused and _are_alike(pod, last_refused):
            unplaced[pod.key] = unplaced[last_refused.key]
        elif node := filters.best_node(pod):
            filters.simulation.place(pod.key, node)
            placed.append(pod.key)
            last_refused = None
        else:
            unplaced[pod.key], last_refused = filters.why_none(pod), pod
    return unplaced


def start_order(application: Application, placed: Sequence[str]) -> list[list[str]]:
    """A pod that had to wait for a later one starts with that one."""
    ranks = _ranks(application)
    reached = accumulate((ranks[key] for key in placed), max)
    steps = groupby(zip(reached, placed, strict=True), key=lambda entry: entry[0])
    return [[key for _, key in step] for _, step in steps]


def refusal(pod: PodInfo, filters: Filters, *, beside: int = 0) -> str:
    others = f" beside {beside} other pod{'s' * (beside != 1)} of its application" if beside else ""
    return f"{pod.key} fits on no node{others}: {filters.why_none(pod)}"


def _ranks(application: Application) -> dict[str, float]:
    return {member.pod.key: member.start_rank for member in application.members}


def _steps(application: Application, pods: Sequence[PodInfo]) -> Iterator[list[PodInfo]]:
    """Within a step, a pod with topology spread goes before others that might tip its count."""
    ranks = _ranks(application)
    ordered = sorted(pods, key=lambda p: (ranks[p.key], not p.pod.spec.topology_spread_constraints))
    return (list(step) for _, step in groupby(ordered, key=lambda pod: ranks[pod.key]))


def _place_planned(
    pods: list[PodInfo], planned: Mapping[str, str], filters: Filters, placed: list[str]
) -> list[PodInfo]:
    """Returns the rest. Affinity and spread can refuse a pod until another has its node."""
    while True:
        rest = []
        for pod in pods:
            if filters.passing(pod, [planned[pod.key]]):
                filters.simulation.place(pod.key, planned[pod.key])
                placed.append(pod.key)
            else:
                rest.append(pod)
        if len(rest) == len(pods):
            return rest
        pods = rest


def _has_affinity(pod: PodInfo) -> bool:
    return bool(pod.pod.spec.affinity and pod.pod.spec.affinity.pod_affinity)


def _are_alike(pod: PodInfo, other: PodInfo) -> bool:
    return bool(pod.workload) and (pod.workload, pod.pod.spec) == (other.workload, other.pod.spec)
