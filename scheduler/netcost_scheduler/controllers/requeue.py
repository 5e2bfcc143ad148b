"""Has a refused pod tried again once it can be placed. A measurement is no Kubernetes event.

One that also needs preemption waits for kube-scheduler's own retry, up to 5 minutes.
"""

import asyncio
import logging
import time

from netcost.errors import NetcostError
from netcost.serving import wait_and_clear
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.controllers.pending import PendingPod, PendingPods
from netcost_scheduler.framework.chain import Chain
from netcost_scheduler.framework.profile import Profile
from netcost_scheduler.kube.writer import Writer
from netcost_scheduler.workloads.priorities import rank_of

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1.0
_WORK_SHARE = 0.05
"""However many pods wait, kube-scheduler's calls go first."""
_WORK_AT_ONCE_SECONDS = 0.001


class Requeuer:
    def __init__(
        self, *, cluster: Cluster, profile: Profile, pending: PendingPods, writer: Writer
    ) -> None:
        self._cluster = cluster
        self._profile = profile
        self._pending = pending
        self._writer = writer
        self._checked_revision = -1
        self._was_leading = False
        self._urgent = asyncio.Event()

    def requeue(self, pending: PendingPod) -> None:
        pending.due = True
        self._urgent.set()

    async def run(self) -> None:
        while True:
            await self.check()
            await wait_and_clear(self._urgent, _CHECK_SECONDS)

    async def check(self) -> None:
        for pod in self._pending.forget_finished():
            self._cluster.steer(pod, None)  # The watch may never show it.
        was_leading, self._was_leading = self._was_leading, self._writer.leading
        if not self._writer.leading:
            return
        if not was_leading:
            self._pending.adopt_unschedulable()
        changed = self._checked_revision != self._cluster.revision
        self._checked_revision = self._cluster.revision
        await self._send_those_due()
        worked = 0.0
        refused = (x for x in self._pending.by_uid.values() if x.refused_on) if changed else ()
        # In the queue's order, since a quota that has become free goes to whoever comes first.
        for pending in sorted(refused, key=lambda pending: rank_of([pending.pod])):
            if pending.refused_on:
                began = time.thread_time()
                pending.due |= self._has_a_node(pending)
                worked += time.thread_time() - began
                if pending.due:
                    await self._send(pending)
            if worked > _WORK_AT_ONCE_SECONDS:
                if await wait_and_clear(self._urgent, worked / _WORK_SHARE):
                    await self._send_those_due()
                worked = 0.0

    async def _send_those_due(self) -> None:
        for pending in [pending for pending in self._pending.by_uid.values() if pending.due]:
            await self._send(pending)

    def _has_a_node(self, pending: PendingPod) -> bool:
        with self._cluster.with_waiting(pending.pod):
            chain = Chain(self._profile.for_extender, self._cluster, pending.pod.key)
            return bool(chain.filter(pending.refused_on).feasible)

    async def _send(self, pending: PendingPod) -> None:
        pending.due, pending.refused_on = False, ()
        try:
            await self._writer.requeue(pending.pod)
        except NetcostError as error:
            log.warning("cannot requeue pod %s: %s", pending.pod.key, error)
            pending.due = True
