"""Keeps the address book current with a cluster's Pods and Services."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from msgspec import field

from netcost.errors import InputError
from netcost.kube.api import KubeApi
from netcost.kube.watch import Watch
from netcost.model.addresses import parse_probe_address
from netcost.model.edges import workload_name
from netcost.model.labels import ROLLOUT_HASH
from netcost.model.objects import ContainerPort, KubeObject, Metadata, Part, Service, ServiceSpec
from netcost.model.routing import service_closeness
from netcost.model.second_networks import ATTACHMENTS, is_fabric
from netcost.serving import run_together
from netcost_exporter.traffic.addresses import AddressBook, End, Port

_BOUND = {"fieldSelector": "spec.nodeName!="}
_REVISIONS = ("pod-template-hash", ROLLOUT_HASH, "controller-revision-hash")


class Replica(NamedTuple):
    workload: str
    node: str
    labels: Mapping[str, str]
    is_ready: bool
    created_at: float

    @property
    def revision(self) -> str | None:
        return next(filter(None, map(self.labels.get, _REVISIONS)), None)


class _Resources(Part, gc=False):
    limits: dict[str, str] = field(default_factory=dict)
    """A device must be named here."""


class _Container(Part, gc=False):
    resources: _Resources = field(default_factory=_Resources)
    ports: tuple[ContainerPort, ...] = ()


class _Spec(Part, gc=False):
    node_name: str = ""
    host_network: bool = False
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()


class _Address(Part, gc=False):
    ip: str


class _Condition(Part, gc=False):
    type: str
    status: str


class _Status(Part, gc=False):
    pod_addresses: tuple[_Address, ...] = field(default=(), name="podIPs")
    host_addresses: tuple[_Address, ...] = field(default=(), name="hostIPs")
    phase: str = ""
    conditions: tuple[_Condition, ...] = ()


class _Pod(KubeObject):
    """Every pod of the cluster is kept, so with no more than its addresses and Services need."""

    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)
    workload: str = ""
    is_own: bool = False
    is_ready: bool = False
    has_second_network: bool = False

    def __post_init__(self) -> None:
        whole, spec = self.metadata, self.spec
        self.workload = sys.intern(f"{whole.namespace}/{workload_name(whole, spec.node_name)}")
        self.is_own = whole.labels.get("app.kubernetes.io/name") == "netcost"
        self.is_ready = (
            _Condition("Ready", "True") in self.status.conditions and not whole.deletion_timestamp
        )
        self.status.conditions = ()
        self.metadata = Metadata(
            name=whole.name,
            namespace=sys.intern(whole.namespace),
            uid=whole.uid,
            resource_version=whole.resource_version,
            labels=_shared(tuple(whole.labels.items())),
            creation_timestamp=whole.creation_timestamp,
        )
        containers = *spec.containers, *spec.init_containers
        devices = (name for x in containers for name, n in x.resources.limits.items() if n != "0")
        is_attached = whole.annotations.get(ATTACHMENTS, "").strip() not in ("", "[]")
        self.has_second_network = is_attached or any(map(is_fabric, devices))
        spec.containers = tuple(x for x in containers if any(port.host_port for port in x.ports))
        spec.init_containers, spec.node_name = (), sys.intern(spec.node_name)
        # Other phases make no difference here.
        self.status.phase = sys.intern(self.status.phase) if self.has_finished else ""

    @property
    def has_finished(self) -> bool:
        """It has given its addresses and ports back, though its status shows them."""
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def addresses(self) -> set[str]:
        return set() if self.spec.host_network else set(_usable(self.status.pod_addresses))

    @property
    def host_ports(self) -> set[Port]:
        """The API server gives each port of a pod on the host's network as a host port."""
        ports = (port for container in self.spec.containers for port in container.ports)
        return {(port.host_port, port.protocol == "UDP") for port in ports if port.host_port}


class _ServicePort(Part, gc=False):
    node_port: int = 0
    protocol: str = "TCP"


class _ServiceSpec(ServiceSpec):
    ports: tuple[_ServicePort, ...] = ()


class _Service(Service):
    spec: _ServiceSpec = field(default_factory=_ServiceSpec)


class Informers:
    def __init__(self, api: KubeApi, book: AddressBook) -> None:
        self._book = book
        self._pods = Watch(api, "/api/v1/pods", _Pod, on_change=self._pod_changed, query=_BOUND)
        self._services = Watch(api, "/api/v1/services", _Service, on_change=self._service_changed)

    @property
    def are_synced(self) -> bool:
        return self._pods.synced.is_set() and self._services.synced.is_set()

    async def run(self) -> None:
        await run_together(self._pods.run(), self._services.run())

    def close_services(self) -> list[Service]:
        """Those that select pods, and prefer close ones."""
        services = self._services.objects.values() if self.are_synced else ()
        return [x for x in services if x.spec.selector and service_closeness(x)]

    def replicas(self) -> Iterator[Replica]:
        """The pods as they are now. Another thread may read them."""
        pods = list(self._pods.objects.values())
        return (
            Replica(x.workload, x.spec.node_name, x.metadata.labels, x.is_ready, x.created_at)
            for x in pods
            if not x.has_finished
        )

    def _pod_changed(self, old: _Pod | None, new: _Pod | None) -> None:
        self._count_second_networks(old, -1)
        self._count_second_networks(new, 1)
        if old and new and (old.status, old.workload) == (new.status, new.workload):
            return
        book, now = self._book, time.time()
        if not self._pods.synced.is_set():
            book.known_since = now
        if old and not old.has_finished:
            self._count_ports(old, -1)
            for address in old.addresses:
                book.take(address, pod=old.metadata.uid, now=now)
        if new and new.has_finished:
            for address in new.addresses - (old.addresses if old else set()):
                book.recall(address, _end(new), pod=new.metadata.uid, since=new.created_at, now=now)
        elif new:
            self._count_ports(new, 1)
            if new.status.host_addresses:
                book.put_node(new.spec.node_name, _usable(new.status.host_addresses), "pods")
            for address in new.addresses:
                book.give(address, _end(new), pod=new.metadata.uid, since=new.created_at, now=now)

    def _count_second_networks(self, pod: _Pod | None, change: int) -> None:
        if pod and pod.has_second_network and not pod.has_finished:
            self._book.second_networks[pod.spec.node_name] += change

    def _count_ports(self, pod: _Pod, change: int) -> None:
        listeners = self._book.listeners
        for port in pod.host_ports:
            key = pod.spec.node_name, port
            if not pod.spec.host_network:
                self._book.forwarded[key] += change
            elif change > 0:
                listeners.setdefault(key, {})[pod.metadata.uid] = _end(pod)
            elif listeners[key].pop(pod.metadata.uid) and not listeners[key]:
                del listeners[key]

    def _service_changed(self, old: _Service | None, new: _Service | None) -> None:
        for service, change in (old, -1), (new, 1):
            for port in service.spec.ports if service else ():
                if port.node_port:
                    self._book.forwarded[None, (port.node_port, port.protocol == "UDP")] += change


@lru_cache(maxsize=4096)
def _shared(labels: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """One copy for all replicas."""
    return {sys.intern(key): sys.intern(value) for key, value in labels}


def _end(pod: _Pod) -> End:
    return End(pod.workload, pod.spec.node_name, pod.is_own)


def _usable(addresses: Iterable[_Address]) -> Iterator[str]:
    for address in addresses:
        with suppress(InputError):
            yield parse_probe_address(address.ip)
