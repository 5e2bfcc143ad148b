"""Where each waiting pod of an application is to go, and who has to leave first."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from netcost.model.objects import Pod
from netcost_scheduler.controllers.gang.annotation import FORMAT, PlanAnnotation, PlannedNode
from netcost_scheduler.kube.roster import Gathering
from netcost_scheduler.planner.decision import Decision

LONGEST_WAIT_FOR_A_POD = 900.0
"""Seconds for which room is kept for a pod that its StatefulSet has not created."""
_MOST_GOING = 2000
"""That an annotation names. All of a pod's annotations have 256 KiB."""


@dataclass(eq=False)
class PlanFailedError(Exception):
    cause: str | None
    """None if nothing went wrong: pods came that the plan should have in it."""
    refused: Mapping[str, str] = field(default_factory=dict)
    """By UID, planned nodes that kube-scheduler did not accept."""
    spared: Sequence[str] = ()
    """The keys of pods that Kubernetes did not evict."""
    backs_off: bool = False
    """Whether the room is to be given up for a while, since a new plan would fare no better."""


class GangPlan:
    def __init__(
        self,
        gathering: Gathering,
        places: Mapping[str, PlannedNode],
        *,
        made_at: float,
        going: Collection[str],
    ) -> None:
        self.application, self.made_at = gathering.application, made_at
        self.expected_claims = {claim.key: claim for claim in gathering.expected_claims}
        self.going = going
        """The UIDs of the pods that have to go first."""
        self.considered = {pod.metadata.uid for pod in gathering.waiting}
        """The pods that waited when it was made, whether they got a node or not."""
        planned = places.keys() - gathering.superseded
        pods = (pod for pod in gathering.waiting if pod.key in planned)
        self.pods = sorted(pods, key=lambda pod: places[pod.key][1:])
        self.places = {pod.key: places[pod.key] for pod in self.pods}
        self._expected = [pod for pod in self.pods if not pod.metadata.uid]
        self._size = len(self.pods) - len(self._expected)
        self._first = next((pod.key for pod in self.pods if pod.metadata.uid), None)

    @staticmethod
    def decided(gathering: Gathering, decision: Decision, *, now: float) -> "GangPlan":
        steps = ((key, step) for step, keys in enumerate(decision.start_order) for key in keys)
        places = {
            key: PlannedNode(decision.placements[key], step, position)
            for position, (key, step) in enumerate(steps)
        }
        return GangPlan(gathering, places, made_at=round(now, 3), going={*decision.going.values()})

    @staticmethod
    def restored(
        gathering: Gathering, annotations: Mapping[str, PlanAnnotation], *, now: float
    ) -> "GangPlan | None":
        """Before the commit, only a plan whose annotations reached all its pods counts."""
        if not annotations:
            return None
        newest = max(annotations.values(), key=lambda found: found.made_at)
        parts = {key: part for key, part in annotations.items() if part.made_at == newest.made_at}
        if not gathering.started and len(parts) < newest.pods:
            return None
        places = {key: part.place for key, part in parts.items()}
        if now - newest.made_at < LONGEST_WAIT_FOR_A_POD * len(gathering.application.members):
            places = {k: p for part in parts.values() for k, p in part.later.items()} | places
        going = {uid for part in parts.values() for uid in part.going}
        plan = GangPlan(gathering, places, made_at=newest.made_at, going=going)
        plan._size = newest.pods
        return plan if plan.pods else None

    @property
    def steps(self) -> list[list[str]]:
        return [list(keys) for _, keys in groupby(self.places, lambda key: self.places[key].step)]

    def annotation(self, pod: Pod) -> PlanAnnotation:
        workloads = {pod.workload}
        if pod.key == self._first:  # It also speaks for those with no pod yet, such as a launcher.
            present = {p.workload for p in self.pods if p.metadata.uid}
            workloads |= {p.workload for p in self._expected} - present
        later = (p.key for p in self._expected if p.workload in workloads and p.key != pod.key)
        return PlanAnnotation(
            format=FORMAT,
            uid=pod.metadata.uid,
            made_at=self.made_at,
            pods=self._size,
            place=self.places[pod.key],
            later={key: self.places[key] for key in later},
            going=sorted(self.going)[:_MOST_GOING] if pod.key == self._first else [],
        )
