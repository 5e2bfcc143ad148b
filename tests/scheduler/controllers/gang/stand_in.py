"""A real gang scheduler and planner. Only Kubernetes is stood in for."""

import asyncio
import itertools
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from unittest.mock import AsyncMock, MagicMock

import msgspec

from netcost.model.inventory import KINDS
from netcost.model.objects import Node, Pod, PodStatus
from netcost.model.workloads import StatefulSet
from netcost_scheduler import clock
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.controllers.gang.annotation import Signer
from netcost_scheduler.controllers.gang.deciding import inventory_for
from netcost_scheduler.controllers.gang.scheduler import GangScheduler
from netcost_scheduler.controllers.pending import PendingPods
from netcost_scheduler.kube.context import OptionalInformers
from netcost_scheduler.kube.objects import CoreInformers
from netcost_scheduler.kube.roster import ApplicationInformer
from netcost_scheduler.planner.planning import plan
from netcost_scheduler.plugins.registry import profile_of
from netcost_scheduler.settings import GangSettings
from netcost_scheduler.workloads.model import StartWhen
from tests.scheduler.planner.full_cluster.builders import policy
from tests.support import running as beside

NAMES = ["netcost-scheduler"]
CROWDED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
CROWDED["message"] = "Insufficient cpu"


class Kubernetes:
    """The API server's objects, and one process of the scheduler at a time that watches them."""

    def __init__(self, *manifests):
        self.objects, self.evicted, self.searches = {}, [], 0
        self.after_search = lambda: None
        self.before_eviction = AsyncMock()
        requeue = AsyncMock(side_effect=self._requeue)
        self.writer = MagicMock(requeue=requeue, evict=self._evict, bind=AsyncMock())
        self._watches, self._uids = {}, itertools.count()
        self.add(*manifests)

    def add(self, *manifests):
        for manifest in manifests:
            data = manifest | {"metadata": manifest["metadata"] | {"uid": str(next(self._uids))}}
            if data["kind"] == "Pod":
                data.setdefault("status", {"conditions": [CROWDED]})
            kind = StatefulSet if data["kind"] == "StatefulSet" else KINDS[data["kind"]].type
            self._put(msgspec.convert(data, kind))

    def delete(self, name):
        self._watches[Pod]._remove(self.objects.pop(name).key)

    def change(self, name, **metadata):
        old = self.objects[name]
        changed = msgspec.structs.replace(old.metadata, **metadata)
        self._put(msgspec.structs.replace(old, metadata=changed))

    def terminate(self, name):
        self.change(name, deletion_timestamp=datetime.now(UTC))

    def refuse(self, name, message):
        """As kube-scheduler does when its own filters leave no node."""
        status = msgspec.convert({"conditions": [CROWDED | {"message": message}]}, PodStatus)
        self._put(msgspec.structs.replace(self.objects[name], status=status))

    def passes(self, name, *nodes):
        """As kube-scheduler's call to filter."""
        pod = self.objects[name]
        if self.gangs.keeps(self.gangs.pending.note(pod), nodes):
            return []
        return self.cluster.nomination_of(pod).answer(nodes, now=clock.now())

    def told(self, reason):
        events = (call.args[1] for call in self.writer.tell_all.call_args_list)
        return [event.message for event in events if event.reason == reason]

    @asynccontextmanager
    async def scheduler(self):
        self.cluster = cluster = Cluster()
        objects, context = CoreInformers(None, cluster), OptionalInformers(None, cluster)
        settings = GangSettings(
            default_time_limit=60,
            max_time_limit=60,
            max_members=10,
            hold_timeout=60,
            start_when=StartWhen.STARTED,
            start_timeout=60,
            policy=policy(),
            scale_up_timeout=60,
        )
        self.gangs = GangScheduler(
            settings=settings,
            profile=profile_of(),
            cluster=cluster,
            objects=objects,
            context=context,
            roster=ApplicationInformer(None, objects, context, NAMES),
            pending=PendingPods(objects, NAMES),
            requeuer=MagicMock(),
            decider=MagicMock(decide=self._decide),
            placeholders=MagicMock(make_way=AsyncMock(return_value=False), occupied_nodes=()),
            nominated_placeholders=AsyncMock(),
            signer=Signer(b"key"),
            writer=self.writer,
            metrics=MagicMock(),
        )
        self._watches = {Node: objects._nodes, Pod: objects._pods, **context._watches}
        for found in list(self.objects.values()):
            self._put(found)
        async with beside(self.gangs.run()):
            yield
        await asyncio.sleep(0)

    def _put(self, found):
        self.objects[found.metadata.name] = found
        if self._watches:
            self._watches[type(found)]._put(found)

    async def _decide(self, gathering, offers, policy):
        (decision,) = plan(
            self.cluster.still(afresh=[found.pod for found in gathering.application.members]),
            [gathering.application],
            objects=inventory_for(gathering, self.gangs.context),
            profile=profile_of(),
            clock=clock.now,
            offers=offers,
            policy=policy,
        )
        meanwhile, self.after_search = self.after_search, lambda: None
        meanwhile()
        self.searches += 1
        await asyncio.sleep(0)
        return decision

    async def _requeue(self, pod, annotations):
        old = self.objects[pod.metadata.name].metadata.annotations
        new = {key: text for key, text in (old | annotations).items() if text is not None}
        self.change(pod.metadata.name, annotations=new)

    async def _evict(self, pod, *, dry_run):
        if not dry_run:
            await self.before_eviction(pod.metadata.name)
            self.evicted.append(pod.metadata.name)
            self.terminate(pod.metadata.name)
