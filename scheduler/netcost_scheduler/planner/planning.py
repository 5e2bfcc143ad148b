"""From applications to decisions."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from netcost.model.inventory import Inventory
from netcost.model.labels import TIME_LIMIT
from netcost.model.units import format_duration
from netcost_scheduler.applications.model import Application
from netcost_scheduler.cluster.pods import PodInfo
from netcost_scheduler.cluster.view import Cluster
from netcost_scheduler.notices import Notice, Reason
from netcost_scheduler.planner import redundancy
from netcost_scheduler.planner.baseline import blind_seconds
from netcost_scheduler.planner.constraints.room import shortfall
from netcost_scheduler.planner.decision import Decision
from netcost_scheduler.planner.draft import Draft
from netcost_scheduler.planner.filters import Filters
from netcost_scheduler.planner.graph import MAX_PAIRS, Graph, TooManyPairsError
from netcost_scheduler.planner.posing import Posed, pose
from netcost_scheduler.planner.replay import Replay, place_singly, start_order
from netcost_scheduler.planner.search import search
from netcost_scheduler.plugins.network_cost import NetworkCost
from netcost_scheduler.plugins.profile import Profile

MAX_MEMBERS = 1000
"""That wait for a node, in one application."""


class TimeLimits(NamedTuple):
    """Of the search for one application, in seconds."""

    default: float = 10.0
    cap: float = 60.0
    """On what an application may ask for."""


_USUAL_LIMITS = TimeLimits()


def plan(
    cluster: Cluster,
    applications: Sequence[Application],
    *,
    objects: Inventory,
    profile: Profile,
    clock: Callable[[], float],
    time_limits: TimeLimits = _USUAL_LIMITS,
    seed: int = 0,
) -> list[Decision]:
    """Decides the applications in turn, each with the room that the earlier ones left.

    `cluster` holds the measurements and every member, and is not changed. `objects` holds
    namespaces, claims, volumes and storage classes. `clock` gives seconds, and only ends searches.
    """
    draft = Draft(cluster, objects)
    for member in (member for application in applications for member in application.members):
        draft.cluster.redeclare(member.pod.key, member.declaration)
    # Edges are what an application is planned by, so they cannot be switched off.
    weights = {NetworkCost.__name__: NetworkCost.default_weight, **profile.weights}
    planner = _Planner(Filters(draft, replace(profile, weights=weights)), clock, time_limits, seed)
    return [planner.decide(application) for application in applications]


@dataclass(frozen=True)
class _Planner:
    filters: Filters
    clock: Callable[[], float]
    time_limits: TimeLimits
    seed: int

    def decide(self, application: Application) -> Decision:
        members = self._members(application)
        running = {pod.key: pod.node for pod in members if pod.node}
        decision = Decision(application=application, running=running)
        if obstacle := self._obstacle(application, members):
            decision = replace(decision, refusal=obstacle)
        else:
            try:
                decision = self._place(decision, Graph(members, self.filters.draft.cluster))
            except TooManyPairsError:
                refusal = f"its edges join more pairs of pods than the limit of {MAX_PAIRS:,}"
                decision = replace(decision, refusal=refusal)
        return replace(decision, notices=_by_notice(self._notices(decision)))

    def _members(self, application: Application) -> list[PodInfo]:
        return [self.filters.draft.cluster.pods[member.pod.key] for member in application.members]

    def _obstacle(self, application: Application, members: Sequence[PodInfo]) -> str | None:
        """What refuses the application without a search."""
        waiting = sum(not pod.node for pod in members)
        if not waiting:
            return None
        if waiting > MAX_MEMBERS:
            return f"it has {waiting:,} pods to place, and the limit is {MAX_MEMBERS:,}"
        if not self.filters.draft.nodes:
            return "the cluster has no nodes"
        if waiting < len(members):  # It has started, so a newcomer waits for nobody.
            return None
        if application.obstacle:
            return application.obstacle
        if len(members) < application.size:
            return f"only {len(members)} of its {application.size} pods exist"
        return shortfall(application.min_resources, self.filters.draft)

    def _place(self, decision: Decision, graph: Graph) -> Decision:
        """All waiting pods. Failing that, enough to make up its size, and then any that fit."""
        application, filters = decision.application, self.filters
        waiting = [pod for pod in self._members(application) if not pod.node]
        if not waiting:
            return replace(decision, edges=graph.costs({}))
        posed = pose(application, waiting, graph, filters)
        needed, extras = _triage(posed, max(application.size - len(decision.running), 1))
        blind, unplaced = blind_seconds(posed, graph, filters.draft), {}
        limit = self._time_limit(application)
        deadline = self.clock() + limit
        result = self._search(posed, until=deadline - limit / 2 if extras else deadline)
        if result.refusal and extras:
            result = self._search(pose(application, needed, graph, filters), until=deadline)
            unplaced = {} if result.refusal else place_singly(extras, filters, result.placed)
        if result.refusal:
            return replace(decision, refusal=result.refusal)
        pods = filters.draft.cluster.pods
        placements = {pod.key: pods[pod.key].node for pod in waiting if pod.key not in unplaced}
        return replace(
            decision,
            placements=placements,
            start_order=start_order(application, result.placed),
            unplaced=unplaced,
            edges=graph.costs(placements),
            blind_seconds=None if unplaced else blind,
        )

    def _search(self, posed: Posed, *, until: float) -> Replay:
        return search(
            posed, self.filters, seconds_left=lambda: until - self.clock(), seed=self.seed
        )

    def _time_limit(self, application: Application) -> float:
        asked = application.time_limit or self.time_limits.default
        # A search must not outlast the members' wait for its result.
        return min(asked, self.time_limits.cap, application.timeout or math.inf)

    def _notices(self, decision: Decision) -> Iterator[tuple[str, Notice]]:
        application, cap = decision.application, self.time_limits.cap
        members = self._members(application)
        for pod in members[:MAX_MEMBERS]:  # Beyond that, even a refusal would be slow.
            yield from ((pod.key, notice) for notice in self.filters.notices(pod))
        if (application.time_limit or 0) > cap:
            message = f"`{TIME_LIMIT}`: over the limit of {format_duration(cap)}; used that"
            yield from ((pod.key, Notice(Reason.INVALID_LABEL, message)) for pod in members)
        if decision.fits:
            yield from redundancy.warnings(application, self.filters.draft)


def _triage(posed: Posed, count: int) -> tuple[list[PodInfo], list[PodInfo]]:
    """The `count` pods to try first, and the rest.

    The oldest replica of every workload comes before any second one, and a hopeless pod last.
    """
    older: Counter[str] = Counter()
    urgency = {}
    for pod, has_node in zip(posed.pods, posed.has_usable_node, strict=True):
        urgency[pod.key] = not has_node, older[pod.workload or pod.key]
        older[pod.workload or pod.key] += 1
    pods = sorted(posed.pods, key=lambda pod: urgency[pod.key])
    return pods[:count], pods[count:]


def _by_notice(entries: Iterable[tuple[str, Notice]]) -> dict[Notice, list[str]]:
    pods: dict[Notice, list[str]] = {}
    for key, notice in dict.fromkeys(entries):
        pods.setdefault(notice, []).append(key)
    return pods
