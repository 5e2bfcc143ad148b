"""Holds each probe to its pod's addresses, so that probes send only to probes.

A probe's projected token names its pod and node. A connection's source would not do, since a
Service may rewrite it.

On the host network, a probe is also held to its pod's declared ports.
"""

import ipaddress
from collections.abc import Collection, Iterable
from contextlib import suppress

from msgspec import field

from netcost.errors import InputError, RefusedError
from netcost.kube.api import KubeApi
from netcost.kube.watch import Watch
from netcost.model.addresses import IpNetwork, parse_probe_address
from netcost.model.objects import ContainerPort, KubeObject, Part
from netcost.model.protocol import AssignedPeer, Hello
from netcost_exporter.store import Store


class _ProbeContainer(Part):
    ports: tuple[ContainerPort, ...] = ()


class _ProbePodSpec(Part):
    node_name: str = ""
    host_network: bool = False
    containers: tuple[_ProbeContainer, ...] = ()


class _Address(Part):
    ip: str


class _ProbePodStatus(Part):
    addresses: tuple[_Address, ...] = field(default=(), name="podIPs")


class ProbePod(KubeObject):
    spec: _ProbePodSpec = field(default_factory=_ProbePodSpec)
    status: _ProbePodStatus = field(default_factory=_ProbePodStatus)

    @property
    def addresses(self) -> set[str]:
        """Without those that Kubernetes takes and no probe can have, such as 127.0.0.010."""
        addresses = set()
        for address in self.status.addresses:
            with suppress(InputError):
                addresses.add(parse_probe_address(address.ip))
        return addresses

    @property
    def ports(self) -> set[int]:
        return {port.container_port for c in self.spec.containers for port in c.ports}


class ProbePods:
    """The pods of the probes' account. A probe with the shared token is taken at its word."""

    def __init__(
        self, api: KubeApi, store: Store, account: str, networks: Collection[IpNetwork]
    ) -> None:
        namespace, _, name = account.partition("/")
        # A pod that has finished has given its addresses back.
        chosen = f"spec.serviceAccountName={name},status.phase!=Succeeded,status.phase!=Failed"
        self._watch = Watch(
            api,
            f"/api/v1/namespaces/{namespace}/pods",
            ProbePod,
            on_change=self._changed,
            query={"fieldSelector": chosen},
        )
        self._store = store
        self._networks = networks
        self._by_node: dict[str, dict[str, ProbePod]] = {}

    async def run(self) -> None:
        await self._watch.run()

    def check_hello(self, hello: Hello, pod_uid: str) -> None:
        # A probe's first report tells of peers that are cut off, whose pods must be known by then.
        if not self._watch.synced.is_set():
            raise RefusedError("the list of the probes' pods has yet to come", status=503)
        pod = self._by_node.get(hello.node, {}).get(pod_uid)
        if pod is None or (hello.addresses and not pod.addresses):
            raise RefusedError("the token's pod has no address yet, or has ended", status=503)
        if objection := self._objection(pod, hello.addresses, (hello.port, hello.bandwidth_port)):
            raise RefusedError(objection, status=403)

    def vouches_for(self, peer: AssignedPeer) -> bool:
        pods = self._by_node.get(peer.name, {}).values()
        return any(not self._objection(pod, [peer.address], [peer.port]) for pod in pods)

    def has_started_on(self, node: str) -> bool:
        return any(pod.status.addresses for pod in self._by_node.get(node, {}).values())

    def _objection(
        self, pod: ProbePod, addresses: Iterable[str], ports: Iterable[int | None]
    ) -> str | None:
        others = sorted({*addresses} - pod.addresses)
        for address in others:
            if not self._is_in_networks(address):
                return f"{address} is no address of the pod {pod.key}, nor in a --probe-network"
        # At an address that is not the pod's alone, another port is another program's.
        if (others or pod.spec.host_network) and pod.ports:
            for port in filter(None, ports):
                if port not in pod.ports:
                    return f"{port} is not among the ports that the pod {pod.key} declares"
        return None

    def _is_in_networks(self, address: str) -> bool:
        try:
            parsed = ipaddress.ip_address(address)
        except ValueError:
            return False
        return any(parsed in network for network in self._networks)

    def _changed(self, old: ProbePod | None, new: ProbePod | None) -> None:
        if old:
            pods = self._by_node[old.spec.node_name]
            del pods[old.metadata.uid]
            if not pods:
                del self._by_node[old.spec.node_name]
        if new:
            self._by_node.setdefault(new.spec.node_name, {})[new.metadata.uid] = new
        if old and (new is None or old.addresses - new.addresses):
            self._withdraw(old)

    def _withdraw(self, old: ProbePod) -> None:
        """An address that a pod has lost soon belongs to another, so nobody may go on sending."""
        if not (member := self._store.members.get(old.spec.node_name)):
            return
        session = member.session
        if session and session.pod_uid == old.metadata.uid:
            self._store.leave(member)
        self._store.end_cut_off(member.name)
