"""What applications depend on besides nodes and pods: their groups, volumes and owners."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from netcost.kube.api import KubeApi
from netcost.kube.watch import Watch
from netcost.model.admission import LimitRange, RuntimeClass
from netcost.model.devices import DEVICE_KINDS
from netcost.model.groups import AppGroup, PodGroup
from netcost.model.inventory import Inventory
from netcost.model.objects import KubeObject, Namespace
from netcost.model.sharing import ElasticQuota, PodDisruptionBudget, PriorityClass
from netcost.model.storage import (
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from netcost.model.workloads import StatefulSet
from netcost.serving import run_together
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.kube.listing import path_of
from netcost_scheduler.workloads.admission import ADMISSION_KINDS, Admission
from netcost_scheduler.workloads.training import OWNERS, Owners

T = TypeVar("T", bound=KubeObject)

_FOR_THE_PLANNER = (
    Namespace,
    PersistentVolumeClaim,
    PersistentVolume,
    StorageClass,
    CSINode,
    CSIDriver,
    CSIStorageCapacity,
    VolumeAttachment,
    PodDisruptionBudget,
    PriorityClass,
    ElasticQuota,
)
_WATCHED: list[type[KubeObject]] = [*_FOR_THE_PLANNER, PodGroup, AppGroup, StatefulSet]
_WATCHED += [*OWNERS.values(), *DEVICE_KINDS, LimitRange, RuntimeClass]


class OptionalInformers:
    """Every kind is optional: without its CRD, or the right to read it, it has no objects."""

    def __init__(self, api: KubeApi, cluster: Cluster, *, quotas: bool = True) -> None:
        self._applies_quotas = quotas
        self.revision = 0
        self.listeners: list[Callable[[KubeObject], None]] = []
        """Called with each object that came, changed or went."""
        self.cluster = cluster
        self._watches: dict[type[KubeObject], Watch[Any]] = {
            kind: Watch(api, path_of(kind), kind, on_change=self._on_change, optional=True)
            for kind in _WATCHED
        }

    async def run(self) -> None:
        await run_together(*(watch.run() for watch in self._watches.values()))

    async def wait_until_synced(self) -> None:
        for watch in self._watches.values():
            await watch.synced.wait()

    def __getitem__(self, kind: type[T]) -> Mapping[str, T]:
        return self._watches[kind].objects

    @property
    def owners(self) -> Owners:
        return {name: self[kind] for name, kind in OWNERS.items()}

    @property
    def admission(self) -> Admission:
        kinds = self._watches.keys() & ADMISSION_KINDS
        return Admission(Inventory(x for kind in kinds for x in self[kind].values()))

    def inventory(self, expected: Iterable[KubeObject]) -> Inventory:
        """For the planner. An object that exists wins over one that is only `expected`."""
        return Inventory([*expected, *(x for k in _FOR_THE_PLANNER for x in self[k].values())])

    def nominated_claims(self) -> list[PersistentVolumeClaim]:
        """They do not exist yet, but plans count on volumes for them."""
        return [claim for x in self.cluster.nominations.values() for claim in x.expected_claims]

    def _on_change(self, old: KubeObject | None, new: KubeObject | None) -> None:
        # A job's status keeps changing, and opens no room.
        self.revision += type(old or new) not in OWNERS.values()
        if isinstance(old or new, AppGroup) and _spec(old) != _spec(new):
            self.cluster.use_app_groups(self[AppGroup].values())
        if isinstance(namespace := new or old, Namespace):
            labels = new.metadata.labels if new else None
            self.cluster.label_namespace(namespace.metadata.name, labels)
        if isinstance(old or new, ElasticQuota) and self._applies_quotas:
            self.cluster.platform.quotas = list(self[ElasticQuota].values())
            self.cluster.revision += 1
        if isinstance(old or new, DEVICE_KINDS):
            if old:
                self.cluster.platform.devices.remove(old)
            if new:
                self.cluster.platform.devices.add(new)
            self.cluster.revision += 1
        for changed in filter(None, [new or old]):
            for listener in self.listeners:
                listener(changed)


def _spec(group: KubeObject | None) -> object:
    return group.spec if isinstance(group, AppGroup) else None
