"""Holds room against other schedulers, from before the first eviction until the pod is bound.

A kube-scheduler counts a nominated pod only if that names one of its own profiles. So each other
scheduler gets a placeholder that names it, is nominated to the node, and stays behind a gate.

A taint would close the whole node, and outlast an uninstall.

It stops no pod on another node that breaks a spread or an anti-affinity, and it comes a moment
after kube-scheduler's own preemption.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import msgspec

from netcost.errors import NetcostError, RefusedError
from netcost.kube.api import MERGE_PATCH, KubeApi
from netcost.kube.watch import Watch
from netcost.model.labels import PLACEHOLDER
from netcost.model.objects import KubeObject, Pod
from netcost.serving import run_together
from netcost_scheduler import clock
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.ledger import allocatable
from netcost_scheduler.controllers.placeholders import in_batches
from netcost_scheduler.kube.objects import CoreInformers
from netcost_scheduler.kube.roster import ApplicationInformer
from netcost_scheduler.kube.writer import Writer
from netcost_scheduler.settings import ObjectName
from netcost_scheduler.workloads.placeholders import (
    NOMINATED_BY,
    STANDS_FOR,
    Make,
    Manifest,
    nominee,
    owned,
)
from netcost_scheduler.workloads.ports import clashes, host_ports
from netcost_scheduler.workloads.resources import pod_requests

log = logging.getLogger(__name__)

_DEFAULT_SCHEDULER = "default-scheduler"
_CHECK_SECONDS = 0.25
_POLL_SECONDS = 0.02
_AFTER_FAILURE_SECONDS = 5.0
_WATCH_LAG_SECONDS = 10.0
_RENEW_SECONDS = 10.0
"""A kube-scheduler that has restarted counts a gated pod's nomination once the pod changes."""


class NominatedPlaceholders:
    """A placeholder stays while its pod is promised that node, so a restart needs no record.

    They belong to the scheduler's Secret, so Kubernetes deletes them with that.
    """

    def __init__(
        self,
        api: KubeApi,
        *,
        secret: ObjectName,
        make: Make,
        scheduler_names: Collection[str],
        cluster: Cluster,
        objects: CoreInformers,
        roster: ApplicationInformer,
        writer: Writer,
        preemption: bool,
    ) -> None:
        self.in_charge = False
        """Set while the cache's nominations are complete."""
        self._api, self._secret, self._make, self._own_names = api, secret, make, scheduler_names
        self._cluster, self._objects, self._roster, self._writer = cluster, objects, roster, writer
        self._path = f"/api/v1/namespaces/{secret.namespace}/pods"
        query = {"labelSelector": PLACEHOLDER}
        self._watch = Watch(api, self._path, Pod, query=query, optional=True)
        self._under_way = Counter[str]()
        """The pods whose placeholders are being made, by key."""
        self._spent: dict[str, Pod] = {}
        """By UID, those that are being deleted. A new plan must not count on one."""
        self._followers: set[asyncio.Task[None]] = set()
        if preemption:
            objects.pod_listeners.append(self._on_pod)

    async def run(self) -> None:
        await run_together(self._watch.run(), self._keep())

    async def wait_until_synced(self) -> None:
        await self._watch.synced.wait()

    async def hold(self, places: Sequence[tuple[Pod, str]], victims: Collection[Pod]) -> None:
        """Returns when the API server shows every nomination. Raises `NetcostError`."""
        keys = [pod.key for pod, _ in places]
        self._under_way.update(keys)
        try:
            await self._nominate_all(self._missing(places, victims))
        finally:
            self._under_way -= Counter(keys)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        """Follows a nomination by netcost's kube-scheduler, whose victims are going already."""
        node = new.status.nominated_node_name if new and new.waiting else ""
        if not new or node in ("", old and old.status.nominated_node_name):
            return
        # A pod is also nominated while it waits to be bound, and nobody has gone for that.
        refused = any(found.reason == "Unschedulable" for found in new.status.conditions)
        if refused and self._roster.is_ours(new) and self._writer.leading:
            present = (found.pod for found in self._cluster.occupancy.on_node(node))
            victims = [p for p in present if not p.live and p.spec.priority < new.spec.priority]
            self._followers.add(task := asyncio.create_task(self._follow(new, victims)))
            task.add_done_callback(self._followers.discard)

    async def _follow(self, pod: Pod, victims: Collection[Pod]) -> None:
        try:
            await self.hold([(pod, pod.status.nominated_node_name)], victims)
        except NetcostError as error:
            log.warning("cannot hold the room of %s: %s", pod.key, error)

    def _missing(
        self, places: Sequence[tuple[Pod, str]], victims: Collection[Pod]
    ) -> list[tuple[Manifest, str]]:
        rivals = {pod.spec.scheduler_name for pod in (*victims, *self._objects.unschedulable())}
        rivals = {_DEFAULT_SCHEDULER, *rivals}.difference(self._own_names)
        # A nomination binds only pods that are not higher, and a quota is reclaimed from any.
        highest = max((*(pod for pod, _ in places), *victims), key=lambda pod: pod.spec.priority)
        present = {
            (_member(found), found.status.nominated_node_name, found.spec.scheduler_name)
            for found in self._existing.values()
            if found.spec.priority >= highest.spec.priority
        }
        make = self._make._replace(priority_class=highest.spec.priority_class_name)
        missing = []
        for node in sorted({node for _, node in places}):
            members = [pod for pod, planned in places if planned == node]
            going = [victim for victim in victims if victim.spec.node_name == node]
            rest = self._rest_of(node, members, going)
            for pod in members:
                amounts, wanted = Counter(pod_requests(pod.spec)) + rest, host_ports(pod.spec)
                # Pod Security may forbid host ports, so only where no request keeps a victim off.
                free = (victim.spec for victim in going if not pod_requests(victim.spec))
                ports = [port for spec in free for port in clashes(wanted, spec)]
                missing += [
                    (nominee(pod, node, make, scheduler=name, amounts=amounts, ports=ports), node)
                    for name in sorted(rivals)
                    if (pod.key, node, name) not in present
                ]
        return missing

    def _rest_of(self, node: str, members: Sequence[Pod], going: Sequence[Pod]) -> Counter[str]:
        """The room that would still take a victim back, as one that goes for an anti-affinity.

        A nomination holds no device of a DeviceClass, so only what the node lists keeps it off.
        """
        found, known = self._cluster.nodes.get(node), {pod.key for pod in (*members, *going)}
        left = +Counter(allocatable(found) if found else {})
        needs = [Counter({r: n for r, n in pod_requests(v.spec).items() if left[r]}) for v in going]
        for other in self._cluster.occupancy.on_node(node):
            left -= Counter() if other.key in known else other.requests
        for pod in members:
            left -= Counter(pod_requests(pod.spec))
        return Counter({name: left[name] for need in needs if need <= left for name in need})

    async def _nominate_all(self, missing: Sequence[tuple[Manifest, str]]) -> None:
        if not missing:
            return
        owner = await self._owner()
        await in_batches(
            self._nominate(owned(manifest, "v1", "Secret", owner) if owner else manifest, node)
            for manifest, node in missing
        )
        until = clock.now() + _WATCH_LAG_SECONDS
        while not self._shows({found["metadata"]["name"]: node for found, node in missing}):
            if clock.now() > until:
                raise NetcostError("the API server does not show the placeholders as nominated")
            await asyncio.sleep(_POLL_SECONDS)

    async def _nominate(self, manifest: Manifest, node: str) -> None:
        await self._writer.create(self._path, manifest)
        path = f"{self._path}/{manifest['metadata']['name']}/status"
        change = {"status": {"nominatedNodeName": node}}
        await self._api.call("PATCH", path, body=change, content_type=MERGE_PATCH)

    async def _owner(self) -> KubeObject | None:
        namespace, name = self._secret
        try:
            found = await self._api.call("GET", f"/api/v1/namespaces/{namespace}/secrets/{name}")
        except RefusedError as error:
            if error.status not in (403, 404):
                raise
            return None
        return msgspec.json.decode(found, type=KubeObject)

    def _shows(self, nodes: Mapping[str, str]) -> bool:
        shown = {name: pod.status.nominated_node_name for name, pod in self._existing.items()}
        return nodes.items() <= shown.items()

    @property
    def _existing(self) -> dict[str, Pod]:
        return {
            pod.metadata.name: pod
            for pod in self._watch.objects.values()
            if pod.metadata.annotations.get(NOMINATED_BY) == self._make.scheduler_name
            and pod.metadata.uid not in self._spent
        }

    async def _keep(self) -> None:
        renewed_at = clock.now()
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if not (self.in_charge and self._writer.leading):
                continue
            try:
                self._spent = {
                    pod.metadata.uid: pod
                    for pod in self._watch.objects.values()
                    if pod.metadata.uid in self._spent
                } | {p.metadata.uid: p for p in self._existing.values() if not self._is_needed(p)}
                await in_batches(map(self._writer.delete_at_once, self._spent.values()))
                if clock.now() - renewed_at > _RENEW_SECONDS:
                    renewed_at = clock.now()
                    await in_batches(map(self._writer.requeue, self._existing.values()))
            except NetcostError as error:
                log.warning("cannot keep the placeholders in %s: %s", self._secret.namespace, error)
                await asyncio.sleep(_AFTER_FAILURE_SECONDS)

    def _is_needed(self, placeholder: Pod) -> bool:
        key, node = _member(placeholder), placeholder.status.nominated_node_name
        pod = self._objects.pod(key)
        nominated = pod.status.nominated_node_name if pod and pod.waiting else None
        found, created_as = self._cluster.nominations, self._roster.created_as.get(key, key)
        nomination = found.get(key) or found.get(created_as)
        promised = nomination.node if nomination else nominated
        return key in self._under_way or (bool(node) and node == promised)


def _member(placeholder: Pod) -> str:
    return placeholder.metadata.annotations.get(STANDS_FOR, "")
