"""The answers to kube-scheduler's four calls. Only bind ever waits: other pods queue behind."""

from collections.abc import Collection

import numpy as np

from netcost.errors import NetcostError
from netcost.model.objects import KubeObject, Metadata
from netcost_scheduler.cluster.view import Cluster
from netcost_scheduler.controllers.pending import PendingPods, Remeasuring
from netcost_scheduler.controllers.remeasurer import Remeasurer
from netcost_scheduler.controllers.writer import Writer
from netcost_scheduler.extender.protocol import (
    POINTS_PER_SCORE,
    Args,
    BindingArgs,
    FilterResult,
    HostPriority,
    NodeList,
    Outcome,
    PreemptionArgs,
    PreemptionResult,
)
from netcost_scheduler.plugins.profile import KUBE_SCHEDULER_POINTS, Profile
from netcost_scheduler.plugins.runner import Runner, Table
from netcost_scheduler.sources.objects import ObjectSource
from netcost_scheduler.sources.snapshots import SnapshotSource

_REMEASURING = "waiting for a fresh measurement (label `update`)"


class Extender:
    """An extender serves every profile of its kube-scheduler, so other pods pass untouched."""

    def __init__(
        self,
        *,
        scheduler_names: Collection[str],
        profile: Profile,
        cluster: Cluster,
        objects: ObjectSource,
        snapshots: SnapshotSource,
        pending: PendingPods,
        remeasurer: Remeasurer,
        writer: Writer,
    ) -> None:
        self._scheduler_names = scheduler_names
        self._profile = profile
        self._cluster = cluster
        self._objects = objects
        self._snapshots = snapshots
        self._pending = pending
        self._remeasurer = remeasurer
        self._writer = writer

    async def filter(self, args: Args) -> FilterResult:
        names = args.names
        ours = args.pod.spec.scheduler_name in self._scheduler_names
        refused = self._refusals(args, names) if ours else {}
        passed = [name for name in names if name not in refused] if refused else names
        if args.node_names is not None:
            return FilterResult(node_names=passed, failed_and_unresolvable_nodes=refused)
        nodes = NodeList([KubeObject(metadata=Metadata(name=name)) for name in passed])
        return FilterResult(nodes=nodes, failed_and_unresolvable_nodes=refused)

    async def prioritize(self, args: Args) -> list[HostPriority]:
        if args.pod.spec.scheduler_name not in self._scheduler_names:
            return []
        with self._cluster.with_waiting(args.pod):
            return priorities(Runner(self._profile, self._cluster, args.pod.key).score(args.names))

    async def preempt(self, args: PreemptionArgs) -> PreemptionResult:
        """Nobody is evicted from a node that filter would then refuse."""
        victims = args.victims
        pending = self._pending.by_uid.get(args.pod.metadata.uid)
        if pending and pending.remeasuring is Remeasuring.RUNNING:
            victims = {}
        elif args.pod.spec.scheduler_name in self._scheduler_names:
            with self._cluster.with_waiting(args.pod):
                refused = Runner(self._profile, self._cluster, args.pod.key).filter(list(victims))
            victims = {node: pods for node, pods in victims.items() if node not in refused}
            if pending and pending.refused_on and not victims:
                pending.refused_on = list(dict.fromkeys([*pending.refused_on, *refused]))
        return PreemptionResult(node_name_to_meta_victims=victims)

    async def bind(self, args: BindingArgs) -> Outcome:
        if pending := self._pending.by_uid.get(args.pod_uid):
            self._objects.assume(pending.pod, args.node)
        try:
            await self._writer.bind(
                namespace=args.pod_namespace, name=args.pod_name, uid=args.pod_uid, node=args.node
            )
        except NetcostError:
            if pending:
                self._objects.unassume(pending.pod.key)
            raise
        return Outcome()

    def _refusals(self, args: Args, names: list[str]) -> dict[str, str]:
        pending = self._pending.note(args.pod)
        if self._remeasurer.holds(pending, names):
            return dict.fromkeys(names, _REMEASURING)
        with self._cluster.with_waiting(args.pod):
            runner = Runner(self._profile, self._cluster, args.pod.key)
            refused = runner.filter(names)
            for notice in (*self._snapshots.notices(), *runner.notices()):
                self._writer.tell(args.pod, notice)
        if len(refused) == len(names):
            pending.refused_on = names
        return refused


def priorities(table: Table) -> list[HostPriority]:
    """The totals in as few entries as give the same choice: a node that is left out gets 0."""
    if not table.nodes:
        return []
    totals = table.totals
    # Nodes too far behind for kube-scheduler's own scores to save are all alike.
    totals = np.maximum(totals, totals.max() - KUBE_SCHEDULER_POINTS)
    scores = (totals + POINTS_PER_SCORE // 2) // POINTS_PER_SCORE
    scores -= scores.min()
    scores -= np.bincount(scores).argmax()
    listed = np.flatnonzero(scores)
    hosts = map(table.nodes.__getitem__, listed.tolist())
    return list(map(HostPriority, hosts, scores[listed].tolist()))
