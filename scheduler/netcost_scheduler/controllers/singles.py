"""Plans a pod as an application of one, if it needs more than kube-scheduler can do for it.

That is reclaim, a pool's growth, or preemption that has to spare or hold something or that
netcost was down for.
"""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from netcost.model.objects import Pod
from netcost.serving import wait_and_clear
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.members import pools_of
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.cache.quotas import Quotas, QuotaStanding
from netcost_scheduler.controllers.gates import Gate
from netcost_scheduler.controllers.pending import PendingPod, PendingPods
from netcost_scheduler.controllers.requeue import Requeuer
from netcost_scheduler.kube.context import OptionalInformers
from netcost_scheduler.kube.objects import CoreInformers
from netcost_scheduler.kube.roster import ApplicationInformer
from netcost_scheduler.kube.writer import Writer
from netcost_scheduler.planner.victims import outranked_by
from netcost_scheduler.workloads.priorities import rank_of

_CHECK_SECONDS = 1.0
_PAUSE_SECONDS = 0.1
_MOST_AT_ONCE = 32
"""Replicas of one workload that are planned alone."""


@dataclass(kw_only=True, eq=False)
class Singles:
    cluster: Cluster
    objects: CoreInformers
    context: OptionalInformers
    roster: ApplicationInformer
    pending: PendingPods
    requeuer: Requeuer
    gates: Sequence[Gate]
    writer: Writer
    preemption: bool

    def __post_init__(self) -> None:
        self._stuck: dict[str, Pod] = {}
        """By UID, those with no node. Only the watch can end an application of one, so from it."""
        self._asked_for: set[str] = set()
        self._news = asyncio.Event()
        self.objects.pod_listeners.append(self._on_pod)

    def ask_for_plan(self, pod: Pod) -> None:
        """kube-scheduler has found only victims that it may not evict."""
        self._asked_for.add(pod.metadata.uid)
        self._news.set()

    async def run(self) -> None:
        looked_at = None
        while True:
            news = await wait_and_clear(self._news, _CHECK_SECONDS)
            facts = self.objects.openings, self.context.revision
            if self.writer.leading and (news or facts != looked_at):
                looked_at = facts
                self._look()
            await asyncio.sleep(_PAUSE_SECONDS)

    def _look(self) -> None:
        self._asked_for.intersection_update(self.pending.by_uid)
        if self.preemption:
            self._asked_for.update(uid for uid, x in self._stuck.items() if _preempt_failed(x))
        if not (self.cluster.platform.quotas or self.cluster.platform.pools or self._asked_for):
            return
        planned, needs = Counter[object](), dict[object, bool]()
        for pod in sorted(self._stuck.values(), key=lambda pod: rank_of([pod])):
            workload = pod.metadata.namespace, pod.workload or pod.key, pod.spec.priority
            pending = self.pending.by_uid.get(pod.metadata.uid)
            if any(gate.provides_for(pending or PendingPod(pod, 0)) for gate in self.gates):
                planned[workload] += 1
                continue
            if workload not in needs:
                needs[workload] = self._needs_a_plan(pod)
            wanted = needs[workload] or pod.metadata.uid in self._asked_for
            if wanted and planned[workload] < _MOST_AT_ONCE and not pod.spec.resource_claims:
                planned[workload] += 1
                self.roster.single_out(pod)
                self.requeuer.requeue(pending or self.pending.note(pod))

    def _needs_a_plan(self, pod: Pod) -> bool:
        """kube-scheduler neither reclaims nor grows a pool, and preempts only for room."""
        waiting, quotas, namespace = (
            [PodInfo.of(pod)],
            Quotas.of(self.cluster),
            pod.metadata.namespace,
        )
        if pools_of(waiting, self.cluster):
            return True
        if not self.preemption or namespace not in quotas:
            return False
        if quotas.standing(waiting) is QuotaStanding.WITHIN_MINIMUM:
            return bool(quotas.borrowers.keys() - {namespace})
        outranks = outranked_by(waiting, quotas)
        return any(outranks(other.pod) for other in self.cluster.occupancy.in_namespace(namespace))

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        was_stuck = old and self._stuck.pop(old.metadata.uid, None)
        if new and new.waiting and new.condition("PodScheduled") and self.roster.is_ours(new):
            self._stuck[new.metadata.uid] = new
            if not was_stuck or _preempt_failed(new):
                self._news.set()


def _preempt_failed(pod: Pod) -> bool:
    """kube-scheduler would call again only after 5 minutes. Its message names the call's URL."""
    condition = pod.condition("PodScheduled")
    return bool(condition and "/preempt" in condition.message)
