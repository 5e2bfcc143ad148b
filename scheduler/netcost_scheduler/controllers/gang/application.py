"""The state machine of one application, from its first waiting pod until its last is bound."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from netcost.errors import NetcostError
from netcost.serving import wait_and_clear
from netcost_scheduler import clock
from netcost_scheduler.controllers.gang.backoff import Backoff, Facts
from netcost_scheduler.controllers.gang.binding import Binder
from netcost_scheduler.controllers.gang.deciding import Decider
from netcost_scheduler.controllers.gang.hints import QueueingHints
from netcost_scheduler.controllers.gang.permit import WaitingPods
from netcost_scheduler.controllers.gang.plan import GangPlan, PlanFailedError
from netcost_scheduler.controllers.gang.preemption import Preemption
from netcost_scheduler.controllers.gang.queue import SchedulingQueue
from netcost_scheduler.controllers.gang.remedies import Remedies
from netcost_scheduler.controllers.gang.reporting import Reporter
from netcost_scheduler.controllers.gang.states import TRANSITIONS, GangState
from netcost_scheduler.controllers.gang.verdicts import Verdicts
from netcost_scheduler.controllers.placeholders import PlaceholderKeeper
from netcost_scheduler.kube.roster import ApplicationInformer, Gathering
from netcost_scheduler.planner.decision import Decision
from netcost_scheduler.planner.offers import Offer
from netcost_scheduler.workloads.grouping import Identity
from netcost_scheduler.workloads.priorities import rank_of

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_VICTIM_TICK_SECONDS = 0.1
_LONGEST_SLEEP_SECONDS = 300.0
_BATCH_SECONDS = 0.02
"""Pods come in bursts, and each cycle reads all of them."""
_SETTLE_SECONDS = 1.0
"""Without a size, an application is taken to be complete when no pod has come for this long."""
_FAILURES_IN_A_ROW = 5
"""After these, the room is given up for a while."""


@dataclass(kw_only=True, eq=False)
class WaitingApplication:
    identity: Identity
    roster: ApplicationInformer
    queue: SchedulingQueue
    verdicts: Verdicts
    hints: QueueingHints
    decider: Decider
    remedies: Remedies
    placeholders: PlaceholderKeeper
    reporter: Reporter
    new_binder: Callable[[Identity, GangPlan, WaitingPods], Binder]

    def __post_init__(self) -> None:
        self.state = GangState.GATHERING
        self.waiting = WaitingPods()
        self.binder: Binder | None = None
        """Of the plan whose room is kept. A plan that failed keeps it until there is a new one."""
        self._backoff = Backoff()
        self._refused: defaultdict[str, set[str]] = defaultdict(set)
        self._failures, self._has_evicted, self._measured = 0, False, False
        self._seen: set[str] = set()
        self._changed_at = clock.now()
        """When a waiting pod last came or went."""

    async def step(self) -> None:
        try:
            if self.binder and self.state in (GangState.PREEMPTING, GangState.STARTING):
                await self._binding_cycle(self.binder, self.binder.preemption)
            else:
                await self._scheduling_cycle()
        except Exception:  # One application must not take the scheduler down.
            log.exception("cannot place the application %s", self.identity.key)
            await self._withdraw()
            self._leave_queue()
            self._enter(GangState.REFUSED)
            await asyncio.sleep(self._backoff.after_failure())

    def restore(self, plan: GangPlan) -> None:
        """Takes over what an earlier process had planned."""
        preemption = self._nominate(plan).preemption
        self._measured = True
        if preemption.victims and len(preemption.victims) == len(plan.going):
            self.queue.has_evicted(self.identity)  # Nobody has gone yet, and nobody may have to.
            self._enter(GangState.SEARCHING)
        else:
            self._has_evicted = bool(preemption.pods)
            self._enter(GangState.PREEMPTING if preemption.pods else GangState.STARTING)

    def close(self) -> None:
        self._release()
        self._leave_queue()

    def _enter(self, state: GangState) -> None:
        if state is not self.state and state not in TRANSITIONS[self.state]:
            raise RuntimeError(f"there is no way from {self.state} to {state}")
        self.state = state

    async def _scheduling_cycle(self) -> None:
        """One look at the application, which ends in nominations or in a wait."""
        # 1. Gather its pods. Once it has started, the rest of them go straight to the search.
        gathering = self.roster.gather(self.identity)
        if not gathering or not gathering.waiting:
            await self._withdraw()
            return
        if self.identity in self.queue.victims:
            await self._wait_for_news(_TICK_SECONDS)
            return
        if not gathering.started and not self._is_complete(gathering):
            self._enter(GangState.GATHERING)
            self._leave_queue()
            await self._withdraw()
            await self._wait_for_news(max((clock.now() - self._changed_at) / 2, _TICK_SECONDS))
            return

        # 2. Join the queue, and back off while nothing has changed since the last refusal.
        offers, began = self._offers(gathering), clock.now()
        facts, policy = self.hints.facts(gathering, offers), self.remedies.policy(now=began)
        if not gathering.started:
            self.queue.join(self.identity, rank_of(gathering.waiting), hurry=self._hurry)
            if self._backoff.due_at(facts) > began:
                await self._back_off(facts)
                return

        # 3. Measure, once, if it asks for that.
        if gathering.application.wants_update and not (gathering.started or self._measured):
            self._enter(GangState.MEASURING)
            self._measured = True
            outcome = await self.decider.update(gathering, offers, policy, since=self._changed_at)
            self.reporter.tell(gathering.waiting, outcome)
            return

        # 4. Search.
        if self.state not in (GangState.REFUSED, GangState.SCALING_UP):
            self._enter(GangState.SEARCHING)
        freed, evictions = self.hints.freed, self.queue.evictions
        revision = self.verdicts.context.revision
        decision = await self.decider.decide(gathering, offers, policy)
        plan = GangPlan.decided(gathering, decision, now=clock.now())

        # 5. With no plan, say why, and ask for nodes if a pool can grow.
        if not plan.pods:
            took, now = clock.now() - began, clock.now()
            retry_at = min(decision.retry_at, self.remedies.changes_at(after=began))
            self._backoff.refused(facts, took=took, now=now, retry_at=retry_at)
            self.queue.refused(
                self.identity, freed=freed, took=took, expects_offer=decision.withheld
            )
            await self._refuse(gathering, decision)
            return

        # 6. When those ahead have had their look, nominate its pods.
        await self.queue.wait_for_turn(self.identity, freed=freed)
        if not decision.evict or await self.queue.may_evict(self.identity, since=evictions):
            self._adopt(plan, decision, gathering, revision)

    def _adopt(self, plan: GangPlan, decision: Decision, gathering: Gathering, since: int) -> None:
        """During the search, others may have got the same room or volumes. None is overbooked."""
        binder = self._nominate(plan)
        short = self.verdicts.without_volume(binder.nominations.values(), since=since)
        lost, preemption = {*binder.lost(), *short}, binder.preemption
        if preemption.objection or (lost and preemption.pods):
            self._release()
        elif lost and self._failures < _FAILURES_IN_A_ROW:
            self._failures += 1
            binder.release(lost)
        else:
            self._enter(GangState.PREEMPTING if preemption.pods else GangState.STARTING)
            self.reporter.decision(decision, gathering.waiting)
            self._leave_queue()

    async def _binding_cycle(self, binder: Binder, preemption: Preemption) -> None:
        """Carries the plan out, while filter keeps every other pod from its room."""
        try:
            # 1. Hold the room against other schedulers, and clear it of placeholders.
            binder.review()
            await preemption.hold_room(binder.nominations.values())
            with suppress(NetcostError):  # Their keeper tries again.
                if await self.placeholders.make_way():
                    binder.note_cleared_room()

            # 2. Evict the victims, and see them gone.
            if self.state is GangState.PREEMPTING:
                await binder.annotate()
                binder.review()
                await preemption.evict(self.identity)
                self.queue.has_evicted(self.identity)
                while not preemption.is_over():
                    await binder.pause(_VICTIM_TICK_SECONDS)
                binder.plan.going = ()
                binder.note_cleared_room()
                self._enter(GangState.STARTING)

            # 3. Wait for every pod's bind call, and bind them in start order.
            await binder.bind(await binder.permit())
        except PlanFailedError as failure:
            await binder.suspend()
            self._enter(GangState.SEARCHING)
            self.queue.has_evicted(self.identity)
            if failure.cause is not None:
                self._has_evicted |= preemption.has_evicted
                await self._recover(failure, failure.cause, committed=binder.committed)
        else:
            self._release()
            self._enter(GangState.GATHERING)

    async def _recover(self, failure: PlanFailedError, cause: str, *, committed: bool) -> None:
        self.remedies.spare(failure.spared, now=clock.now())
        if self._has_evicted and not failure.spared:
            self.remedies.keep_peace(now=clock.now())
        self._failures += 1
        for uid, node in failure.refused.items():
            self._refused[uid].add(node)
        backs_off = failure.backs_off or self._failures >= _FAILURES_IN_A_ROW
        pods = [pod for pod in self.roster.pods(self.identity) if pod.live]
        self.reporter.withdrawal(cause, pods, for_good=backs_off and committed)
        if backs_off:
            await self._withdraw()
            if not committed:
                self._enter(GangState.REFUSED)
                await asyncio.sleep(self._backoff.after_failure())

    async def _refuse(self, gathering: Gathering, decision: Decision) -> None:
        self.reporter.decision(decision, gathering.waiting)
        self.reporter.tell(gathering.waiting, self.remedies.note(decision, now=clock.now()))
        # New nodes are not offered at once, and must not look idle meanwhile.
        if not (decision.withheld and self.state is GangState.SCALING_UP):
            demand = self.remedies.demand(decision, gathering.waiting)
            self.placeholders.show(self.identity, demand)
            self._enter(GangState.SCALING_UP if demand else GangState.REFUSED)
        await self._withdraw()

    def _is_complete(self, gathering: Gathering) -> bool:
        """All pods exist, and kube-scheduler has had a first look at each."""
        now, application = clock.now(), gathering.application
        existing = [pod for pod in gathering.waiting if pod.metadata.uid]
        if (uids := {pod.metadata.uid for pod in existing}) != self._seen:
            self._seen, self._changed_at = uids, now
        quiet = now - self._changed_at
        self.reporter.gathering(application, quiet=quiet)
        return (
            not application.missing
            and (application.gives_size or quiet >= _SETTLE_SECONDS)
            and all(map(self.verdicts.has_looked_at, existing))
        )

    def _offers(self, gathering: Gathering) -> dict[str, Offer]:
        # kube-scheduler counts placeholders, which go before any member is requeued.
        also, has_plan = frozenset(self.placeholders.occupied_nodes), self.binder is not None
        return self.verdicts.offers(gathering, failed=self._refused, also=also, has_plan=has_plan)

    def _nominate(self, plan: GangPlan) -> Binder:
        """In one go, so that no other pod gets between the old nominations and the new."""
        self.waiting.keep_only({pod.metadata.uid: plan.places[pod.key].node for pod in plan.pods})
        if self.binder:
            self.binder.release()
        binder = self.binder = self.new_binder(self.identity, plan, self.waiting)
        binder.nominate(has_evicted=self._has_evicted)
        if binder.preemption.victims:
            self.queue.evicts(self.identity, {gang.identity for gang in binder.preemption.felled})
        return binder

    def _release(self) -> None:
        self.waiting.keep_only({})
        if self.binder:
            self.binder.release()
        self.queue.has_evicted(self.identity)
        self.binder = None

    async def _withdraw(self) -> None:
        binder = self.binder
        self._release()
        self._refused.clear()
        self._failures, self._has_evicted = 0, False
        if binder:
            await binder.erase()

    def _leave_queue(self) -> None:
        """It waits for no room now: it has some, or could not use any."""
        self.queue.leave(self.identity)
        self.placeholders.show(self.identity, None)

    def _hurry(self) -> None:
        if self._backoff.hurry():
            self.waiting.news.set()

    async def _back_off(self, facts: Facts) -> None:
        """Many applications may wait for hours, so until there is news only counters are read."""
        while self._backoff.due_at(self.hints.refreshed(facts)) > clock.now():
            if await self._wait_for_news(_TICK_SECONDS):
                return

    async def _wait_for_news(self, seconds: float) -> bool:
        if came := await wait_and_clear(self.waiting.news, min(seconds, _LONGEST_SLEEP_SECONDS)):
            await asyncio.sleep(_BATCH_SECONDS)
        return came
