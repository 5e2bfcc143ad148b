"""One plan's nominations: permits them, holds the bind calls, and binds the pods in start order."""

import asyncio
import logging
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from netcost.errors import NetcostError, RefusedError
from netcost.model.objects import Pod
from netcost.model.units import format_duration
from netcost.serving import wait_and_clear
from netcost_scheduler import clock
from netcost_scheduler.cache import reservations
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.nominations import Nomination, NominationStatus
from netcost_scheduler.controllers.gang.annotation import PLAN_ANNOTATION, Signer
from netcost_scheduler.controllers.gang.permit import WaitingPods
from netcost_scheduler.controllers.gang.plan import (
    LONGEST_WAIT_FOR_A_POD,
    GangPlan,
    PlanFailedError,
)
from netcost_scheduler.controllers.gang.preemption import Preemption
from netcost_scheduler.controllers.gang.start_order import StartOrder
from netcost_scheduler.controllers.gang.verdicts import Verdicts, depends_on_order, rejection
from netcost_scheduler.controllers.placeholders import in_batches
from netcost_scheduler.controllers.pre_bind import NotAdmittedError, PreBind
from netcost_scheduler.events import some
from netcost_scheduler.kube.objects import CoreInformers
from netcost_scheduler.kube.roster import ApplicationInformer
from netcost_scheduler.kube.writer import Writer
from netcost_scheduler.settings import GangSettings
from netcost_scheduler.workloads.grouping import Identity

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_REQUEUE_SECONDS = 1.0
_REQUEUED_AT_ONCE = 16
_MISSED_SECONDS = 2.5
"""kube-scheduler may lag behind what the plan was made from, so its first no is not final."""
_BACKED_OFF_SECONDS = 15.0
"""For room that has just been cleared. A pod that was often refused is retried after up to 10 s."""


@dataclass(kw_only=True, eq=False)
class Binder:
    """Its steps raise `PlanFailedError`."""

    identity: Identity
    plan: GangPlan
    preemption: Preemption
    waiting: WaitingPods
    settings: GangSettings
    cluster: Cluster
    objects: CoreInformers
    roster: ApplicationInformer
    verdicts: Verdicts
    pre_bind: PreBind
    signer: Signer
    writer: Writer

    def __post_init__(self) -> None:
        self.nominations: dict[str, Nomination] = {}
        """Of the pods that are neither seen to be bound, nor gone."""
        self.committed = False
        """Whether a member has a node, so that the others must follow."""
        self._displaced_by: str | None = None
        self._members: dict[str, Pod] = {}
        """Those that are live, finished or expected."""
        self._followers = self.verdicts.followers(self.plan.application)
        self._detaching = {pod.spec.node_name for pod in self.preemption.pods if pod.claim_keys}
        """The nodes of victims' volumes, which count against a limit well after their pods went."""
        self._requeued_at: dict[str, float] = {}
        self._checked_revision = -1
        self._progress: object = None
        self._progress_at, self._missed_seconds = clock.now(), _MISSED_SECONDS
        self._patience = min(
            self.settings.hold_timeout, self.plan.application.timeout or float("inf")
        )

    def nominate(self, *, has_evicted: bool) -> None:
        """`has_evicted`: whether pods went for an earlier plan."""
        going = self.preemption.pods
        uids = frozenset(pod.metadata.uid for pod in going) if going or has_evicted else None
        for planned in self.plan.pods:
            current, node = self.objects.pod(planned.key), self.plan.places[planned.key].node
            is_it = current and planned.metadata.uid in ("", current.metadata.uid)
            waits = is_it and current and current.waiting
            pod = current if current and waits else planned
            claims = [*filter(None, map(self.plan.expected_claims.get, planned.claim_keys))]
            nomination = Nomination(pod, node, self, uids, claims)
            self.nominations[planned.key] = nomination
            if waits or not (current or nomination.uid):
                self.cluster.nominate(nomination)

    def lost(self) -> dict[Nomination, str]:
        """Other schedulers know neither nominations nor held calls, and nodes fail."""
        unbound = (x for x in self.nominations.values() if x.status is not NominationStatus.BOUND)
        kept = filter(self.cluster.honours, unbound)
        return {x: loss for x in kept if (loss := reservations.loss(x.pod.key, self.cluster))}

    def release(self, nominations: Iterable[Nomination] | None = None) -> None:
        self.objects.release(self.nominations.values() if nominations is None else nominations)

    def review(self) -> None:
        """Takes in what has become of the members and of their nodes."""
        if self._displaced_by:
            raise PlanFailedError(f"it made way for {self._displaced_by}", backs_off=True)
        members = self.roster.pods(self.identity)
        self._members = {pod.key: pod for pod in members if pod.live or pod.finished}
        self.committed |= any(pod.live and pod.spec.node_name for pod in members)
        for key, nomination in list(self.nominations.items()):
            pod = self._members.get(key)
            if pod and pod.live and nomination.uid in ("", pod.metadata.uid):
                nomination.follow(pod)
                if pod.spec.node_name:
                    self.waiting.end(self.nominations.pop(key).uid)
                elif pod.waiting and key not in self.cluster.nominations:  # It came with a gate.
                    self.cluster.nominate(nomination)
            elif nomination.uid or not self.roster.expects(nomination.pod):
                self.waiting.end(self.nominations.pop(key).uid, "the pod was deleted")
                self.release([nomination])
                if not self.committed:
                    raise PlanFailedError(f"{key} was deleted")
            else:
                self._members[key] = nomination.pod
        self._check_nodes()

    async def pause(self, seconds: float = _TICK_SECONDS) -> None:
        await wait_and_clear(self.waiting.news, seconds)
        self.review()

    def make_way(self, for_pod: str) -> None:
        self._displaced_by = for_pod
        self.waiting.news.set()

    def note_cleared_room(self) -> None:
        self._progress_at, self._missed_seconds = clock.now(), _BACKED_OFF_SECONDS

    async def annotate(self, *, besides: Collection[Nomination] = ()) -> None:
        """With the annotations, the plan outlasts a restart."""
        await self._requeue([x for x in self.nominations.values() if x.uid and x not in besides])

    async def permit(self) -> list[Nomination]:
        """Returns the pods that the commit waits for, when each has a bind call open."""
        awaited: list[Nomination] = []
        if not self.committed:
            waves = self._waves()
            # Before any holds room, which could change kube-scheduler's verdict on the others.
            await self.annotate(besides=set(*waves[:1]))
            for wave in waves:
                await self._permit(wave)
                awaited += wave
                while not self.committed and (missing := self._without_call(awaited)):
                    await self._wait_for(missing)
        return awaited

    async def bind(self, awaited: Sequence[Nomination]) -> None:
        """Returns when every pod is bound."""
        steps = self.plan.steps
        order = StartOrder(self.plan.application, steps, self.settings, now=clock.now())
        while self.nominations:
            for step, event in order.advance(self._members, clock.now()).items():
                self.writer.tell_all(filter(None, map(self._members.get, steps[step])), event)
            keys = (key for step in steps[: order.open_step + 1] for key in step)
            found = filter(None, map(self.nominations.get, keys))
            due = [x for x in found if x.status is not NominationStatus.BOUND]
            held = [x for x in due if x.uid in self.waiting.calls]
            if fresh := _unpermitted(self.nominations.values() if self.committed else due):
                await self._permit(fresh)
            elif not held or (not self.committed and self._without_call(awaited)):
                await self._wait_for(due if self.committed else self._without_call(awaited) or due)
            elif self.committed:
                self._check_nodes()
                await in_batches(map(self._bind, held))
            else:  # The first Binding commits the application, so it goes alone.
                self.review()
                try:
                    self.pre_bind.check_plan([(x.pod, x.node) for x in self.nominations.values()])
                except NotAdmittedError as error:
                    raise PlanFailedError(str(error)) from None
                await self._bind(held[0])

    async def suspend(self) -> None:
        """The room stays. The next plan must not take a pod for waiting because the watch lags."""
        bound = [x for x in self.nominations.values() if x.status is NominationStatus.BOUND]
        until = clock.now() + _MISSED_SECONDS
        while clock.now() < until and any(map(self.cluster.honours, bound)):
            await wait_and_clear(self.waiting.news, _TICK_SECONDS)
        for nomination in self.nominations.values():
            nomination.suspend()

    async def erase(self) -> None:
        """Takes the plan off its pods. That requeues them, so their offers are fresh again."""
        for pod in filter(None, (self.objects.current(x.pod) for x in self.nominations.values())):
            if pod.waiting:
                with suppress(NetcostError):  # An annotation that stays is checked before its use.
                    await self.writer.requeue(pod, {PLAN_ANNOTATION: None})

    def _waves(self) -> list[list[Nomination]]:
        """Left out is a pod that awaits a peer, and after that any pod that may count on it."""
        awaited, complete = [], True
        for nomination in self.nominations.values():
            if not nomination.uid or self._awaits_peer(nomination.pod):
                complete = False
            elif complete or not depends_on_order(nomination.pod):
                awaited.append(nomination)
        if any(depends_on_order(x.pod) for x in awaited):
            return [[nomination] for nomination in awaited]
        # A volume is made before the bind call and cannot move, so all else must be certain first.
        last = [x for x in awaited if self.verdicts.lacks_volume(x.pod)]
        return [wave for wave in ([x for x in awaited if x not in last], last) if wave]

    def _awaits_peer(self, pod: Pod) -> bool:
        return pod.key in self._followers and self.verdicts.awaits_peer(pod)

    def _without_call(self, nominations: Sequence[Nomination]) -> list[Nomination]:
        return [x for x in nominations if x.uid not in self.waiting.calls]

    async def _wait_for(self, missing: Sequence[Nomination]) -> None:
        """For news of pods that should have a bind call open by now."""
        now, present = clock.now(), [x for x in missing if x.uid]
        if (progress := (len(self.nominations), len(missing), len(present))) != self._progress:
            self._progress, self._progress_at = progress, now
        self._give_up_on(present, expected=len(missing) - len(present), now=now)
        if now - self._progress_at > _REQUEUE_SECONDS:
            last = {
                x: self._requeued_at.get(x.uid, 0)
                for x in present
                if x.status is not NominationStatus.PASSED
            }
            idle = (
                x for x in sorted(last, key=last.__getitem__) if now - last[x] > _REQUEUE_SECONDS
            )
            await self._requeue(list(idle)[:_REQUEUED_AT_ONCE])
        await self.pause()
        others = (pod for key, pod in self._members.items() if key not in self.nominations)
        waiting = (pod.metadata.uid for pod in others if pod.waiting and self.roster.is_ours(pod))
        if self.committed and not self.plan.considered.issuperset(waiting):
            raise PlanFailedError(None)

    def _give_up_on(self, present: Sequence[Nomination], *, expected: int, now: float) -> None:
        for nomination in (x for x in present if rejection(x.pod)):
            pod = nomination.pod
            if self.verdicts.awaits_volume(pod) or (
                pod.claim_keys and nomination.node in self._detaching
            ):
                nomination.excuse()
                self._missed_seconds = _BACKED_OFF_SECONDS
            elif nomination.status is not NominationStatus.PASSED and not self._awaits_peer(pod):
                nomination.miss(now=now)
        if missed := [x for x in present if now - (x.missed_since or now) > self._missed_seconds]:
            cause = f"kube-scheduler refuses {missed[0].node} for {missed[0].pod.key}"
            raise PlanFailedError(cause, refused={x.uid: x.node for x in missed})
        waited = now - self._progress_at
        if present and waited > self._patience:
            pods, time = some([x.pod.key for x in present]), format_duration(self._patience)
            raise PlanFailedError(f"{pods} could not be bound within {time}", backs_off=True)
        if expected and waited > LONGEST_WAIT_FOR_A_POD:
            time = format_duration(LONGEST_WAIT_FOR_A_POD)
            raise PlanFailedError(f"its controller created no pod for {time}", backs_off=True)

    def _check_nodes(self) -> None:
        if self._checked_revision != self.cluster.revision:
            self._checked_revision = self.cluster.revision
            for lost, loss in self.lost().items():
                raise PlanFailedError(f"{lost.node}, planned for {lost.pod.key}, {loss}")

    async def _permit(self, nominations: Sequence[Nomination]) -> None:
        for nomination in nominations:
            nomination.permit()
        await self._requeue(nominations)

    async def _requeue(self, nominations: Sequence[Nomination]) -> None:
        await in_batches(self._write_plan(x.pod) for x in nominations)

    async def _write_plan(self, pod: Pod) -> None:
        """Without it the pod could not be finished after a restart, so this must succeed."""
        began = self._requeued_at[pod.metadata.uid] = clock.now()
        signed = self.signer.write(self.plan.annotation(pod))
        while True:
            try:
                return await self.writer.requeue(pod, {PLAN_ANNOTATION: signed})
            except NetcostError as error:
                final = (
                    isinstance(error, RefusedError) and error.status < 500 and error.status != 429
                )
                if final or clock.now() - began > self._patience:
                    cause = f"cannot annotate {pod.key}: {error}"
                    raise PlanFailedError(cause, backs_off=True) from None
            await asyncio.sleep(_REQUEUE_SECONDS)

    async def _bind(self, nomination: Nomination) -> None:
        pod, node, uid = nomination.pod, nomination.node, nomination.uid
        try:
            with self.pre_bind.annotating(pod, node) as annotations:
                await self.writer.bind(
                    namespace=pod.metadata.namespace,
                    name=pod.metadata.name,
                    uid=uid,
                    node=node,
                    annotations=annotations,
                )
        except NotAdmittedError as error:
            raise PlanFailedError(str(error)) from None
        except NetcostError as error:
            log.warning("cannot bind %s: %s", pod.key, error)
            self.waiting.end(uid, str(error))
        else:
            self.committed = True
            nomination.note_binding()
            self.waiting.end(uid)


def _unpermitted(nominations: Iterable[Nomination]) -> list[Nomination]:
    return [x for x in nominations if x.uid and x.status is NominationStatus.RESERVED]
