"""Looks at running applications in turn, reports those that would gain, and moves one at a time."""

import asyncio
import logging
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from netcost.errors import NetcostError
from netcost.kube.api import KubeApi
from netcost.model.groups import AppGroup, PodGroup
from netcost.model.labels import MOVED
from netcost.model.objects import Pod
from netcost.model.traffic import Party
from netcost.model.workloads import Job
from netcost_scheduler import clock
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.collectives import may_be_worker
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.controllers.descheduler.eviction import WaveEvictor
from netcost_scheduler.controllers.descheduler.replacements import Replacements
from netcost_scheduler.controllers.measurer import Measurer, Wanted
from netcost_scheduler.controllers.metrics import Metrics
from netcost_scheduler.events import Event, Reason
from netcost_scheduler.framework.profile import Profile
from netcost_scheduler.kube import owners
from netcost_scheduler.kube.context import OptionalInformers
from netcost_scheduler.kube.objects import CoreInformers
from netcost_scheduler.kube.roster import ApplicationInformer
from netcost_scheduler.kube.snapshots import SnapshotPoller
from netcost_scheduler.kube.writer import Writer
from netcost_scheduler.planner.policy import Policy
from netcost_scheduler.planner.rebalance import rules
from netcost_scheduler.planner.rebalance.appraisal import Appraiser, is_at_rest
from netcost_scheduler.planner.rebalance.move import Cause, Move
from netcost_scheduler.settings import MoveSettings
from netcost_scheduler.workloads.grouping import Identity, applications_of, identify
from netcost_scheduler.workloads.model import Application
from netcost_scheduler.workloads.pools import lists_pools
from netcost_scheduler.yielding import yielding

log = logging.getLogger(__name__)

_REPORTING_SECONDS = 0.3
"""Of one round, for the applications that have not opted in. The rest wait for the next."""
_WORK_SHARE, _FREE_SECONDS = 0.05, 1.0
_FORGET_SECONDS = 3600.0
"""A gain that comes and goes within this time is not told again."""


@dataclass
class _Case:
    looked_at: float = -math.inf
    cause: Cause | None = None
    """Of the gain at the last look."""
    seen_at: float = -math.inf
    told: object = None
    failures: int = 0
    paused_until: float = -math.inf


class _Groups(NamedTuple):
    pods: Mapping[Identity, Sequence[Pod]]
    opted_in: Collection[Identity]


@dataclass(kw_only=True, eq=False)
class Descheduler:
    settings: MoveSettings
    policy: Policy
    profile: Profile
    api: KubeApi
    cluster: Cluster
    objects: CoreInformers
    context: OptionalInformers
    roster: ApplicationInformer
    replacements: Replacements
    measurer: Measurer
    snapshots: SnapshotPoller
    solver_ready: asyncio.Event
    writer: Writer
    metrics: Metrics

    def __post_init__(self) -> None:
        self._cases: dict[Identity, _Case] = {}
        self._moving: Identity | None = None
        for cause in Cause:
            self.metrics.movable.labels(cause).set_function(partial(self._count, cause))

    async def run(self) -> None:
        await self.solver_ready.wait()
        pause = self.settings.interval
        async with asyncio.TaskGroup() as self._tasks:
            while True:
                await asyncio.sleep(pause)
                if self.writer.leading and self.settings.rules.mode is not rules.Mode.NONE:
                    worked = await self._round()
                    self.metrics.move_rounds.observe(worked)
                    pause = max(self.settings.interval, (worked - _FREE_SECONDS) / _WORK_SHARE)
                else:
                    self._cases.clear()

    async def _round(self) -> float:
        """Returns the seconds that it took."""
        began = clock.now()
        groups, willing = await self._groups(self.cluster.pods.copy().values())
        self._cases = {identity: self._cases.get(identity) or _Case() for identity in groups}
        appraiser = self._appraiser() if groups else None
        left = _REPORTING_SECONDS
        # A first sighting goes first, so that it is soon confirmed or dropped.
        for identity, case in sorted(self._cases.items(), key=lambda item: _turn(item[1])):
            opted_in = identity in willing
            if appraiser and identity != self._moving and (opted_in or left > 0):
                case.looked_at = clock.now()
                try:
                    await self._look(identity, groups[identity], appraiser)
                except Exception:  # One application must not take the scheduler down.
                    log.exception("cannot appraise the application %s", identity.key)
                left -= 0 if opted_in else clock.now() - case.looked_at
        return clock.now() - began

    async def _groups(self, pods: Iterable[PodInfo]) -> _Groups:
        """The applications of netcost's that have edges or pools, or have opted in."""
        groups: defaultdict[Identity, list[Pod]] = defaultdict(list)
        wanted, opted_in = set[Identity](), set[Identity]()
        async for info in yielding(pods):
            if (pod := info.pod).metadata.uid and pod.live and self.roster.is_ours(pod):
                groups[identity := identify(pod)].append(pod)
                if rules.opts_in(pod):
                    opted_in.add(identity)
                elif info.declaration.peers or lists_pools(pod) or may_be_worker(info):
                    wanted.add(identity)
        return _Groups({identity: groups[identity] for identity in wanted | opted_in}, opted_in)

    async def _look(self, identity: Identity, pods: Sequence[Pod], appraiser: Appraiser) -> None:
        """A gain counts once two looks in a row have shown it."""
        case = self._cases[identity]
        application = self._application(identity, pods, appraiser)
        move = await asyncio.to_thread(appraiser.appraise, application) if application else None
        lasts, case.cause = case.cause is not None, move.cause if move else None
        if not move:
            case.told = case.told if clock.now() - case.seen_at < _FORGET_SECONDS else None
            if application and not lasts:
                await self._forget_moves(application, appraiser)
            return
        case.seen_at = clock.now()
        if lasts and move.obstacle:
            self._report(case, move, move.obstacle)
        elif lasts and clock.now() >= case.paused_until and not self._moving:
            self._moving = identity
            self._tasks.create_task(self._carry_out(identity, case, move))

    def _application(
        self, identity: Identity, pods: Sequence[Pod], appraiser: Appraiser
    ) -> Application | None:
        """As the appraiser's cluster has it; None if a pod came or went, or is not netcost's."""
        if any(pod.live and not self.roster.is_ours(pod) for pod in self.roster.pods(identity)):
            return None
        known = [appraiser.cluster.pods.get(pod.key) for pod in pods]
        current = [info.pod for info in known if info and info.pod.live]
        if _uids(current) != _uids(pods):
            return None
        context = self.context
        found = applications_of(
            [identity],
            current,
            pod_groups=context[PodGroup],
            app_groups=context[AppGroup],
            owners=context.owners,
        )
        return found[0] if found else None

    def _appraiser(self) -> Appraiser:
        return Appraiser(
            cluster=self.cluster.copy(),
            objects=self.context.inventory(()),
            jobs=dict(self.context[Job]),
            profile=self.profile,
            rules=self.settings.rules,
            policy=self.policy,
            now=clock.now(),
            clock=clock.now,
        )

    async def _carry_out(self, identity: Identity, case: _Case, move: Move) -> None:
        """Whatever stops it is tried again only after a cool-down, and twice that the next time."""
        done = False
        try:
            if confirmed := await self._confirm(identity, case, move):
                done = await WaveEvictor(
                    move=confirmed,
                    api=self.api,
                    cluster=self.cluster,
                    objects=self.objects,
                    context=self.context,
                    replacements=self.replacements,
                    profile=self.profile,
                    writer=self.writer,
                    timeout=self.settings.timeout,
                ).run()
                self._retarget(confirmed)
                self.metrics.moves.labels("completed" if done else "abandoned").inc()
        except Exception:
            log.exception("cannot move the application %s", identity.key)
        finally:
            self._moving = None
        if done:
            case.cause, case.told, case.failures = None, None, 0
        else:
            pause = self.settings.rules.cool_down * 2 ** min(case.failures, 6)
            case.paused_until, case.failures = clock.now() + pause, case.failures + 1

    def _retarget(self, move: Move) -> None:
        """After a move beyond a target layout, that starts again from where the pods are."""
        targets = dict(self.cluster.targets)
        for pod in move.leaving:
            party = Party(pod.metadata.namespace, pod.workload or "")
            if all(place.node != move.placements[pod.key] for place in targets.get(party, ())):
                targets.pop(party, None)
        self.cluster.targets = targets

    async def _confirm(self, identity: Identity, case: _Case, move: Move) -> Move | None:
        """No pod is evicted on an estimate, or on what the cluster looked like a while ago."""
        if doubt := await owners.doubt(self.api, move.leaving):
            self._report(case, move, doubt)
            return None
        await self._measure(move)
        if move.cause is not Cause.POOL and not self.snapshots.reachable:
            self._report(case, move, "the exporter cannot be reached to measure it again")
            return None
        # Any other node would be chosen for its estimates.
        appraiser = replace(self._appraiser(), among=frozenset(move.placements.values()))
        groups = await self._groups(appraiser.cluster.directory.in_namespace(identity.namespace))
        application = self._application(identity, groups.pods.get(identity, []), appraiser)
        fresh = await asyncio.to_thread(appraiser.appraise, application) if application else None
        if not fresh or fresh.obstacle:
            return None
        limits = await self.measurer.confirm(fresh.planned.links)
        return None if limits and limits.broken else fresh

    async def _measure(self, move: Move) -> None:
        homes = (member.pod.spec.node_name for member in move.application.members)
        wanted = self.measurer.wanted_for(move.planned.links, [*move.placements.values(), *homes])

        async def then() -> Wanted:
            return wanted

        if move.cause is not Cause.POOL and self.measurer.wait:
            await self.measurer.update(lambda: wanted.nodes, then, since=clock.now())

    def _report(self, case: _Case, move: Move, obstacle: str) -> None:
        """Once, however the figures drift: a steady cluster gets no writes."""
        if case.told != (told := (move.cause, move.pool, obstacle)):
            case.told = told
            message = (
                f"application {move.application.name} would gain by moving {move.route}: "
                f"{move.gain}. It stays: {obstacle}"
            )
            pods = (member.pod for member in move.application.members)
            self.writer.tell_all(pods, Event(Reason.MOVE_SUGGESTED, message))

    async def _forget_moves(self, application: Application, appraiser: Appraiser) -> None:
        """The last move has helped, if the application is well placed after its cool-down."""
        pods, cluster = [member.pod for member in application.members], appraiser.cluster
        is_known = is_at_rest(application, cluster) and (
            cluster.measurements.has_round_trips or any(map(lists_pools, pods))
        )
        if is_known and appraiser.now >= rules.cools_down_at(pods, self.settings.rules):
            try:
                for pod in (pod for pod in pods if MOVED in pod.metadata.annotations):
                    await self.writer.annotate(pod, {MOVED: None})
            except NetcostError as error:
                log.warning("cannot annotate the pods of %s: %s", application.name, error)

    def _count(self, cause: Cause) -> int:
        return sum(case.cause is cause for case in self._cases.values())


def _turn(case: _Case) -> tuple[bool, float]:
    return case.cause is None or case.told is not None, case.looked_at


def _uids(pods: Collection[Pod]) -> set[str]:
    return {pod.metadata.uid for pod in pods}
