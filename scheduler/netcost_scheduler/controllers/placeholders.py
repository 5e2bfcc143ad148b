"""Keeps just the placeholder pods that waiting applications need, across restarts too.

Their owner is their PriorityClass: it alone goes with both the release and the last elastic pool.
"""

import asyncio
import logging
from collections.abc import Coroutine, Iterable, Mapping
from itertools import islice
from typing import Any

from netcost.errors import NetcostError
from netcost.kube.api import KubeApi
from netcost.kube.watch import Watch
from netcost.model.inventory import KINDS, Inventory
from netcost.model.labels import PLACEHOLDER
from netcost.model.objects import Pod
from netcost.model.sharing import PriorityClass
from netcost.serving import run_together, wait_and_clear
from netcost_scheduler import clock
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.events import Event, Reason
from netcost_scheduler.kube.context import OptionalInformers
from netcost_scheduler.kube.listing import path_of
from netcost_scheduler.kube.objects import CoreInformers
from netcost_scheduler.kube.writer import Writer
from netcost_scheduler.planner.demand import Demand, unseen
from netcost_scheduler.planner.filters import Filters
from netcost_scheduler.planner.simulation import Simulation
from netcost_scheduler.plugins.registry import profile_of
from netcost_scheduler.workloads.grouping import Identity
from netcost_scheduler.workloads.placeholders import (
    PRIORITY,
    Make,
    Manifest,
    is_placeholder,
    label_of,
    owned,
    placeholders,
)
from netcost_scheduler.workloads.priorities import rank_of

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1.0
_PAUSE_SECONDS = 0.1
_AFTER_FAILURE_SECONDS = 5.0
_WORK_SHARE = 0.1
_CONCURRENT_WRITES = 16


class PlaceholderKeeper:
    """They belong to their PriorityClass, so Kubernetes deletes them with that."""

    def __init__(
        self,
        api: KubeApi,
        *,
        namespace: str,
        make: Make,
        cluster: Cluster,
        objects: CoreInformers,
        context: OptionalInformers,
        writer: Writer,
    ) -> None:
        self.in_charge = False
        """Set while every waiting application has been announced through `expect`."""
        self._namespace, self._make = namespace, make
        self._cluster, self._objects, self._context, self._writer = (
            cluster,
            objects,
            context,
            writer,
        )
        self._path = f"/api/v1/namespaces/{namespace}/pods"
        self._news = asyncio.Event()
        # Unlike the main watch, this also shows those that a kubelet has failed.
        self._watch = Watch(
            api,
            self._path,
            Pod,
            on_change=lambda *_: self._news.set(),
            query={"labelSelector": PLACEHOLDER},
            optional=True,
        )
        self._demands: dict[Identity, Demand] = {}
        self._undecided: set[str] = set()
        self._wanted: dict[Identity, list[Manifest]] = {}
        self._retry_at: dict[Identity, float] = {}
        self._basis: object = None
        objects.passes_over = self.owns

    def __len__(self) -> int:
        return len(self._existing)

    def owns(self, pod: Pod) -> bool:
        return (
            is_placeholder(pod)
            and pod.metadata.namespace == self._namespace
            and pod.spec.scheduler_name == self._make.scheduler_name
        )

    @property
    def occupied_nodes(self) -> set[str]:
        return {pod.spec.node_name for pod in self._existing.values() if pod.spec.node_name}

    def expect(self, identity: Identity) -> None:
        """Until it has been planned once, what an earlier process made for it stays."""
        self._undecided.add(label_of(identity))

    def show(self, identity: Identity, demand: Demand | None) -> None:
        """The pods that wait for a pool, or None if it waits for none."""
        self._undecided.discard(label_of(identity))
        if demand:
            self._demands[identity] = demand
        else:
            self._demands.pop(identity, None)
            self._wanted.pop(identity, None)
        if demand or self._watch.objects:
            self._news.set()

    async def make_way(self) -> bool:
        """Deletes those that are not wanted, or stand on reserved room. Whether there were any."""
        wanted = {x["metadata"]["name"] for manifests in self._wanted.values() for x in manifests}
        pending = self._undecided | {label_of(x) for x in self._demands.keys() - self._wanted}
        reserved = {found.node for found in self._cluster.nominations.values()}
        unwanted = [
            pod
            for name, pod in self._existing.items()
            if (name not in wanted and pod.metadata.labels[PLACEHOLDER] not in pending)
            or pod.spec.node_name in reserved
            or pod.finished
        ]
        await in_batches(map(self._writer.delete_at_once, unwanted))
        return bool(unwanted)

    async def run(self) -> None:
        await run_together(self._watch.run(), self._keep())

    async def wait_until_synced(self) -> None:
        await self._watch.synced.wait()

    async def _keep(self) -> None:
        while True:
            await wait_and_clear(self._news, _CHECK_SECONDS)
            pause = _PAUSE_SECONDS
            if self.in_charge and self._writer.leading and (self._demands or self._watch.objects):
                try:
                    pause = max(await self._work_out() / _WORK_SHARE, pause)
                    await self.make_way()
                except NetcostError as error:
                    log.warning("cannot delete placeholders in %s: %s", self._namespace, error)
                    pause = _AFTER_FAILURE_SECONDS
                await self._create_missing()
            await asyncio.sleep(pause)

    @property
    def _existing(self) -> dict[str, Pod]:
        return {pod.metadata.name: pod for pod in self._watch.objects.values() if self.owns(pod)}

    async def _work_out(self) -> float:
        """Returns the seconds that it took. Room elsewhere changes what an autoscaler sees."""
        demands = dict(sorted(self._demands.items(), key=lambda item: rank_of(item[1].pods)))
        basis = (
            self._objects.openings,
            {
                identity: (pool, [(pod.key, pod.metadata.uid) for pod in pods])
                for identity, (pool, pods) in demands.items()
            },
        )
        if not demands or (basis == self._basis and demands.keys() <= self._wanted.keys()):
            return 0.0
        began = clock.now()
        still = self._cluster.still(afresh=[pod for _, pods in demands.values() for pod in pods])
        objects = self._context.inventory(())
        wanted = await asyncio.to_thread(_manifests, demands, still, objects, self._make)
        self._wanted = {identity: wanted[identity] for identity in wanted.keys() & self._demands}
        self._basis = basis
        return clock.now() - began

    async def _create_missing(self) -> None:
        """A refusal holds up only the application that it concerns."""
        existing, now = self._existing, clock.now()
        self._retry_at = {identity: at for identity, at in self._retry_at.items() if now < at}
        for identity, manifests in list(self._wanted.items()):
            missing = [found for found in manifests if found["metadata"]["name"] not in existing]
            if missing and identity not in self._retry_at:
                try:
                    await self._create_for(identity, missing)
                except NetcostError as error:
                    self._retry_at[identity] = clock.now() + _AFTER_FAILURE_SECONDS
                    self._tell_of_failure(identity, error)

    async def _create_for(self, identity: Identity, manifests: Iterable[Manifest]) -> None:
        if owner := await self._owner():
            kind = KINDS["PriorityClass"].api_version, "PriorityClass"
            await in_batches(
                self._writer.create(self._path, owned(found, *kind, owner))
                for found in manifests
                if identity in self._wanted
            )

    async def _owner(self) -> PriorityClass | None:
        """The chart has one. Without the chart it is created here, and shows a moment later."""
        name = self._make.priority_class
        classes = self._context[PriorityClass].values()
        if found := next((found for found in classes if found.metadata.name == name), None):
            return found
        manifest = {"metadata": {"name": name}, "value": PRIORITY, "preemptionPolicy": "Never"}
        await self._writer.create(path_of(PriorityClass), manifest)
        return None

    def _tell_of_failure(self, identity: Identity, error: NetcostError) -> None:
        log.warning("cannot create the placeholders of %s: %s", identity.key, error)
        message = "no node may come: netcost cannot create placeholders, and its log says why"
        if demand := self._demands.get(identity):
            self._writer.tell_all(demand.pods, Event(Reason.NO_SCALE_UP, message))


def _manifests(
    demands: Mapping[Identity, Demand], cluster: Cluster, objects: Inventory, make: Make
) -> dict[Identity, list[Manifest]]:
    filters = Filters(Simulation(cluster, objects), profile_of())
    return {
        identity: list(placeholders(identity, *hidden, make))
        for identity, hidden in zip(demands, unseen(demands.values(), filters), strict=True)
    }


async def in_batches(calls: Iterable[Coroutine[Any, Any, None]]) -> None:
    remaining = iter(calls)
    while batch := list(islice(remaining, _CONCURRENT_WRITES)):
        for outcome in await asyncio.gather(*batch, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
