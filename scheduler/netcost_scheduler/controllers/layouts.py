"""Keeps a target layout for each group of workloads that talk, which their new pods fill.

No single pod gains by leaving its peers, and node names in a template would go stale in Git. A
rollout's first pods wait, since only then is it known which workloads move.
"""

import asyncio
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from netcost.kube.api import KubeApi
from netcost.model.objects import Pod
from netcost.model.traffic import Party
from netcost_scheduler import clock
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.layouts import Targets
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.controllers.pending import PendingPod
from netcost_scheduler.controllers.requeue import Requeuer
from netcost_scheduler.framework.plugin import BY_NETCOST
from netcost_scheduler.framework.profile import Profile
from netcost_scheduler.kube.context import OptionalInformers
from netcost_scheduler.kube.layouts import LayoutStore
from netcost_scheduler.kube.objects import CoreInformers
from netcost_scheduler.kube.owners import desired_replicas
from netcost_scheduler.kube.writer import Writer
from netcost_scheduler.planner.groups import Group, groups_in, is_replica, is_restarting, talks
from netcost_scheduler.planner.layout import LayoutPlanner
from netcost_scheduler.planner.planning import TimeLimits
from netcost_scheduler.planner.rebalance.rules import version_of
from netcost_scheduler.planner.targets import Revision, revise
from netcost_scheduler.settings import MoveSettings
from netcost_scheduler.workloads.handover import next_scheduler
from netcost_scheduler.yielding import yielding

log = logging.getLogger(__name__)

PLANNING = f"{BY_NETCOST}is planning the target layout for its rollout"

_QUIET_SECONDS, _GATHERING_SECONDS = 2.0, 6.0
"""One commit's rollouts begin one after another. They are awaited while more keep coming."""
_LONGEST_WAIT_SECONDS = 20.0
_SEARCH = TimeLimits(4.0, cap=4.0, chosen=True)
_WORK_SHARE, _BUSY_SHARE = 0.1, 0.005
"""A search slows kube-scheduler's calls, so it gets less time while those keep coming."""
_MOST_INTERVALS = 5


@dataclass
class _Rollouts:
    """Those that have just begun in one namespace."""

    first_at: float
    last_at: float
    versions: dict[Party, str | None] = field(default_factory=dict)
    kept: dict[str, PendingPod] = field(default_factory=dict)


@dataclass(kw_only=True, eq=False)
class LayoutKeeper:
    """A `Gate`: the first pods of a rollout wait until their layout has been looked at."""

    settings: MoveSettings
    scheduler_names: Sequence[str]
    profile: Profile
    api: KubeApi
    cluster: Cluster
    objects: CoreInformers
    context: OptionalInformers
    store: LayoutStore
    requeuer: Requeuer
    solver_ready: asyncio.Event
    writer: Writer

    def __post_init__(self) -> None:
        self._versions: dict[Party, str | None] = {}
        """Of each workload, the last whose pods have come."""
        self._starting: dict[str, _Rollouts] = {}
        self._doubted: set[Party] = set()
        """The workloads whose targets the last look would have changed."""
        self._asked_at = 0.0
        self._tasks: asyncio.TaskGroup | None = None
        self._searching = asyncio.Semaphore(2)
        self.objects.pod_listeners.append(self._on_pod)

    def keeps(self, pending: PendingPod, offered: Sequence[str]) -> str | None:
        pod, self._asked_at = pending.pod, clock.now()
        if not (self._tasks and (party := _workload_of(pod))) or self.cluster.nomination_of(pod):
            return None
        if self._versions.get(party, "") != (version := version_of(pod)):
            self._versions[party] = version
            if self._needs_a_look(pod, party):
                self._expect(party, version, self._tasks)
        if not self.provides_for(pending):
            return None
        self._starting[party.namespace].kept[pod.metadata.uid] = pending
        return PLANNING

    def provides_for(self, pending: PendingPod) -> bool:
        rollouts = self._starting.get(pending.pod.metadata.namespace)
        rollout = _workload_of(pending.pod), version_of(pending.pod)
        return bool(rollouts and rollout in rollouts.versions.items())

    async def run(self) -> None:
        await self.solver_ready.wait()
        async with asyncio.TaskGroup() as self._tasks:
            while True:
                await asyncio.sleep(self.settings.interval)
                if self.writer.leading:
                    await self._round()
                else:
                    self._doubted.clear()

    def _needs_a_look(self, pod: Pod, party: Party) -> bool:
        """Only a rollout's first pods, since the old ones serve meanwhile."""
        if not self.cluster.measurements.has_round_trips:
            return False
        with self.cluster.with_waiting(pod):
            info = self.cluster.pods[pod.key]
            running = [other.pod for other in self.cluster.directory.siblings(info) if other.node]
            if not (running and is_replica(info)) or version_of(pod) in map(version_of, running):
                return False
            # Its callers' new pods may be the first to name it, and may be yet to come.
            is_handed_over = any(x.spec.scheduler_name != pod.spec.scheduler_name for x in running)
            is_new = is_handed_over and party not in self.cluster.targets
            return is_new or talks(info, self.cluster)

    def _expect(self, party: Party, version: str | None, tasks: asyncio.TaskGroup) -> None:
        now = clock.now()
        if party.namespace not in self._starting:
            self._starting[party.namespace] = _Rollouts(now, now)
            tasks.create_task(self._prepare(party.namespace))
        self._starting[party.namespace].last_at = now
        self._starting[party.namespace].versions[party] = version

    async def _prepare(self, namespace: str) -> None:
        rollouts, looked_at = self._starting[namespace], None

        def left() -> float:
            due = min(rollouts.last_at + _QUIET_SECONDS, rollouts.first_at + _GATHERING_SECONDS)
            return due - clock.now()

        try:
            async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
                while (seconds := left()) > 0:  # noqa: ASYNC110
                    await asyncio.sleep(seconds)
                while looked_at != rollouts.last_at:  # Another may begin during the search.
                    looked_at = rollouts.last_at
                    await self._look(namespace, rollouts.versions.keys())
        except TimeoutError:
            log.warning("the rollouts in %s go ahead before their layout is planned", namespace)
        del self._starting[namespace]
        for pending in rollouts.kept.values():
            self.requeuer.requeue(pending)
        await self.store.save()

    async def _round(self) -> None:
        """A large cluster's takes longer, and no greater share of the time."""
        namespaces = {party.namespace for party in self.cluster.targets}
        async for pod in yielding(self.cluster.pods.copy().values()):
            if pod.declaration.peers and pod.pod.spec.scheduler_name in self.scheduler_names:
                namespaces.add(pod.namespace)
        for namespace in sorted(namespaces):
            began = clock.now()
            await self._look(namespace, ())
            await self.store.save()
            worked = clock.now() - began
            pause = min(worked / _BUSY_SHARE, _MOST_INTERVALS * self.settings.interval)
            await asyncio.sleep(max(worked / _WORK_SHARE, pause if self._asked_at > began else 0))
        await self.store.save()

    async def _look(self, namespace: str, starting: Collection[Party]) -> None:
        """`starting` are the workloads whose pods wait for this."""
        labels = self.cluster.namespace_labels().get(namespace, {})

        def is_ours(pod: PodInfo) -> bool:
            return next_scheduler(pod.pod, labels, self.scheduler_names[0]) in self.scheduler_names

        if not self.cluster.measurements.has_round_trips:
            return
        planner = self._planner()
        groups = await asyncio.to_thread(lambda: [*groups_in(namespace, planner.cluster, is_ours)])
        members = {party for group in groups for party in group}
        if not starting:
            known = (party for party in planner.cluster.targets if party.namespace == namespace)
            self._adopt({*known} - members, {}, at_once=False)
        for group in (group for group in groups if not starting or group.keys() & starting):
            try:
                desired = await self._desired(group)
                async with self._searching:
                    found = await asyncio.to_thread(revise, group, planner, desired)
            except Exception:  # One group must not take the scheduler down.
                log.exception("cannot plan the target layout of %s", "/".join(min(group)))
                continue
            if starting or namespace not in self._starting:
                self._conclude(group, found, planner.cluster.targets, is_awaited=bool(starting))

    async def _desired(self, group: Group) -> dict[Party, int]:
        """With `maxUnavailable`, old pods go before the new ones come."""
        rolling = {party: pods[0].pod for party, pods in group.items() if is_restarting(pods)}
        counts = await asyncio.gather(*(desired_replicas(self.api, x) for x in rolling.values()))
        return {party: n for party, n in zip(rolling, counts, strict=True) if n and n > 0}

    def _conclude(
        self, group: Group, found: Revision | str, known: Targets, *, is_awaited: bool
    ) -> None:
        if any(self.cluster.targets.get(party) != known.get(party) for party in group):
            return  # Another look was quicker.
        if isinstance(found, str):
            log.debug("%s has no target layout: %s", "/".join(min(group)), found)
            self._adopt(group, {}, at_once=is_awaited)
            return
        valid, best = found.valid, found.better or found.valid
        # Without a layout to be true to, or with none that stays behind, nothing is lost.
        is_free = not group.keys() <= known.keys() or all(
            is_restarting(pods) for party, pods in group.items() if best[party] != valid[party]
        )
        if is_awaited and not (is_free or self._doubted.issuperset(group)):
            best = valid
        self._adopt(group, best, at_once=is_awaited)

    def _adopt(self, workloads: Collection[Party], new: Targets, *, at_once: bool) -> None:
        """A change counts once two looks in a row have called for one."""
        old = self.cluster.targets
        if not any(old.get(party) != new.get(party) for party in workloads):
            self._doubted.difference_update(workloads)
        elif at_once or self._doubted.issuperset(workloads):
            self._doubted.difference_update(workloads)
            self.cluster.targets = {**{k: v for k, v in old.items() if k not in workloads}, **new}
            for party, places in new.items():
                nodes = ", ".join(place.node for place in places)
                log.info("the target layout of %s is %s", "/".join(party), nodes)
        else:
            self._doubted.update(workloads)

    def _planner(self) -> LayoutPlanner:
        return LayoutPlanner(
            cluster=self.cluster.copy(),
            objects=self.context.inventory(()),
            profile=self.profile,
            gain=self.settings.rules.gain.without_restarts,
            clock=clock.now,
            time_limits=_SEARCH,
        )

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        """A workload keeps its places for its next pods, unless its whole application is gone."""
        party = _workload_of(old) if old and not new else None
        pods_of = self.cluster.directory.measured_as
        if not party or pods_of(party):
            return
        self._versions.pop(party, None)
        self._doubted.discard(party)
        if party in self.cluster.targets and self.writer.leading:
            known = [other for other in self.cluster.targets if other.namespace == party.namespace]
            if not any(map(pods_of, known)):
                self._adopt(known, {}, at_once=True)


def _workload_of(pod: Pod) -> Party | None:
    return Party(pod.metadata.namespace, name) if (name := pod.workload) else None
