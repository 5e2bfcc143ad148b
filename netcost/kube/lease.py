"""Whether the kube-scheduler on this host is the leader. The Lease is only read, never taken."""

import socket

import msgspec
from msgspec import field

from netcost.kube.api import KubeApi
from netcost.kube.watch import Watch
from netcost.model.objects import KubeObject, Part


class _LeaseSpec(Part):
    holder_identity: str = ""


class Lease(KubeObject):
    spec: _LeaseSpec = field(default_factory=_LeaseSpec)


class Leadership:
    """Follows one Lease while `run` runs."""

    def __init__(self, api: KubeApi, namespace: str, name: str) -> None:
        leases = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._api = api
        self._path = f"{leases}/{name}"
        # Selecting by name lets RBAC grant this one Lease alone.
        self._watch = Watch(api, leases, Lease, query={"fieldSelector": f"metadata.name={name}"})
        # kube-scheduler calls itself `<host name>_<random>`.
        self._prefix = f"{socket.gethostname()}_"

    async def run(self) -> None:
        await self._watch.run()

    @property
    def held(self) -> bool:
        return any(map(self._is_ours, self._watch.objects.values()))

    async def confirm(self) -> bool:
        """Like `held`, but asks before saying no: a new leader acts before the watch shows it."""
        return self.held or self._is_ours(
            msgspec.json.decode(await self._api.call("GET", self._path), type=Lease)
        )

    def _is_ours(self, lease: Lease) -> bool:
        return lease.spec.holder_identity.startswith(self._prefix)
