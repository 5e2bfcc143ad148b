"""Whether the kube-scheduler on this host is the leader. The Lease is only read, never taken."""

import math
import socket
import time

import msgspec
from msgspec import field

from netcost.kube.api import KubeApi
from netcost.kube.watch import Watch
from netcost.model.objects import KubeObject, Part

_RENEW_SECONDS = 6
"""Of the watch, so that a dead connection is replaced before the Lease seems to have run out."""
_TRUSTED_SHARE = 2 / 3
"""Of the Lease's term. kube-scheduler, too, gives up after 10 s of 15."""


class _LeaseSpec(Part):
    holder_identity: str = ""
    lease_duration_seconds: float = 15


class Lease(KubeObject):
    spec: _LeaseSpec = field(default_factory=_LeaseSpec)


class Leadership:
    """Follows one Lease while `run` runs."""

    def __init__(self, api: KubeApi, namespace: str, name: str) -> None:
        leases = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._api = api
        self._path = f"{leases}/{name}"
        # Selecting by name lets RBAC grant this one Lease alone.
        query = {"fieldSelector": f"metadata.name={name}"}
        self._watch = Watch(
            api, leases, Lease, on_change=self._note, query=query, renew_seconds=_RENEW_SECONDS
        )
        self._held_until = -math.inf
        # kube-scheduler calls itself `<host name>_<random>`.
        self._prefix = f"{socket.gethostname()}_"

    async def run(self) -> None:
        await self._watch.run()

    @property
    def held(self) -> bool:
        """Only while renewals are seen: one who was frozen or cut off may have been replaced."""
        return time.monotonic() < self._held_until

    async def confirm(self) -> bool:
        """Like `held`, but asks before saying no: a new leader acts before the watch shows it."""
        return self.held or self._is_ours(
            msgspec.json.decode(await self._api.call("GET", self._path), type=Lease)
        )

    def _note(self, _: Lease | None, lease: Lease | None) -> None:
        self._held_until = -math.inf
        if lease and self._is_ours(lease):
            self._held_until = time.monotonic() + lease.spec.lease_duration_seconds * _TRUSTED_SHARE

    def _is_ours(self, lease: Lease) -> bool:
        return lease.spec.holder_identity.startswith(self._prefix)
