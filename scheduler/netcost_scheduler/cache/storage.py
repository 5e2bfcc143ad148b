"""From which nodes a claim's volume can be used, or could be once it has one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from netcost.caching import cached_property
from netcost.model.inventory import Inventory
from netcost.model.labels import REGION, ZONE
from netcost.model.objects import DiskSources, Node, OwnerReference, Pod
from netcost.model.quantities import parse_amount
from netcost.model.storage import (
    CSIDriver,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from netcost_scheduler.cache import rules
from netcost_scheduler.workloads.admission import default_storage_class

_CLASS = "volume.beta.kubernetes.io/storage-class"
"""It outranks `storageClassName`, on a claim and on a volume."""
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_PLACES = {
    ZONE: ZONE,
    REGION: REGION,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
}
"""Labels that say where a volume is, each with the one that a node may have instead."""
_MIGRATED = (
    ("aws_elastic_block_store", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("gce_persistent_disk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("azure_disk", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("portworx_volume", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
)
"""Each built-in kind of disk: its source, its provisioner, and the CSI driver that serves it."""
_DRIVERS = {provisioner: driver for _, provisioner, driver in _MIGRATED}

VolumePool = frozenset[str]
"""Free volumes that were made in advance, by name."""


@dataclass(frozen=True, kw_only=True)
class ClaimReach:
    nodes: frozenset[str] | None
    """None means all."""
    one_pod: bool
    one_node: bool
    """Whether all its pods must share a node."""
    pool: VolumePool | None = None
    """Those that suit it, if it has yet to take one."""
    provisioned: frozenset[str] = frozenset()
    """The nodes on which it gets a new volume if the pool has none left."""

    def needs_pool(self, node: str) -> bool:
        return self.pool is not None and node not in self.provisioned


class Disk(NamedTuple):
    """A volume, as it counts against a node's limit."""

    driver: str
    handle: str


def disk_of(volume: PersistentVolume) -> Disk | None:
    csi = volume.spec.csi
    return Disk(csi.driver, csi.volume_handle) if csi else _migrated(volume.spec)


class Storage:
    def __init__(self, objects: Inventory, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self._listed = objects.listed
        self._claims = objects.by_key(PersistentVolumeClaim)
        self._volumes = objects.by_name(PersistentVolume)
        self._classes = objects.by_name(StorageClass)
        self._drivers = objects.by_name(CSIDriver)
        self._capacities = objects[CSIStorageCapacity]
        self._default = default_storage_class(self._classes.values())
        self._by_class = defaultdict[str, list[PersistentVolume]](list)
        for volume in self._volumes.values():
            name = volume.metadata.annotations.get(_CLASS, volume.spec.storage_class_name)
            self._by_class[name].append(volume)
        self._reaches: dict[str, ClaimReach | None] = {}
        self._volume_nodes: dict[str, frozenset[str]] = {}
        self._pools: dict[VolumePool, VolumePool] = {}
        """Equal ones are one object, which compares at once."""
        self._supplies: dict[VolumePool, dict[str, VolumePool]] = {}
        self._by_size: dict[VolumePool, list[VolumePool]] = {}

    def reach(self, claim_key: str) -> ClaimReach | None:
        """None if the claim, or the volume that it is bound to, is not known."""
        if claim_key not in self._reaches:
            claim = self._claims.get(claim_key)
            self._reaches[claim_key] = self._reach(claim) if claim else None
        return self._reaches[claim_key]

    @cached_property
    def unbound_claims(self) -> list[str]:
        return [key for key, claim in self._claims.items() if not claim.spec.volume_name]

    def supply(self, pool: VolumePool) -> dict[str, VolumePool]:
        """The pool's volumes that each node can use."""
        if pool not in self._supplies:
            usable: dict[str, list[str]] = {node: [] for node in self._nodes}
            for name in pool:
                for node in self._nodes_of(self._volumes[name]):
                    usable[node].append(name)
            self._supplies[pool] = {node: self._pool(names) for node, names in usable.items()}
        return self._supplies[pool]

    def by_size(self, pool: VolumePool) -> list[VolumePool]:
        """Its volumes of each size, smallest first."""

        def size(name: str) -> int:
            return _size(self._volumes[name].spec.capacity)

        if pool not in self._by_size:
            self._by_size[pool] = [self._pool(x) for _, x in groupby(sorted(pool, key=size), size)]
        return self._by_size[pool]

    def smallest_first(self, claim_keys: Iterable[str]) -> list[str]:
        """The order in which one pod's claims take free volumes."""
        return sorted(claim_keys, key=lambda key: _size(self._claims[key].spec.resources.requests))

    def disks(self, pod: Pod) -> set[Disk]:
        inline = map(_migrated, pod.spec.volumes)
        return set(filter(None, (*map(self._disk, pod.claim_keys), *inline)))

    def _disk(self, claim_key: str) -> Disk | None:
        """A claim that has no volume yet is to get one from its class's provisioner."""
        if not (claim := self._claims.get(claim_key)):
            return None
        if volume := self._volumes.get(claim.spec.volume_name):
            return disk_of(volume)
        if not (found := self._classes.get(self._class_name(claim))):
            return None
        return Disk(_DRIVERS.get(found.provisioner, found.provisioner), claim_key)

    def refusal(self, pod: Pod) -> str | None:
        """Why kube-scheduler refuses the pod every node. A kind that was not read refuses none."""
        own = {f"{pod.metadata.namespace}/{name}" for name in pod.ephemeral_volumes}
        owner = OwnerReference(kind="Pod", name=pod.metadata.name)
        for key in pod.claim_keys:
            if key in own and key not in self._claims:  # A controller is about to create it.
                continue
            if key in own and owner not in self._claims[key].metadata.owner_references:
                return f"the claim {key} was not made for the pod's ephemeral volume"
            if not self._lacks_facts(key) and (obstacle := self.obstacle(key)):
                return f"the claim {key} {obstacle}"
        return None

    def obstacle(self, claim_key: str) -> str | None:
        """Why kube-scheduler may refuse every node to a pod that has this claim."""
        claim = self._claims.get(claim_key)
        if not claim:
            return "is not known"
        if claim.metadata.deletion_timestamp:
            return "is being deleted"
        if name := claim.spec.volume_name:
            return None if name in self._volumes else f"names the unknown volume {name}"
        name = self._class_name(claim)
        if name and name not in self._classes and not self._by_class.get(name):
            return f"names the unknown storage class {name}"
        return None if claim.is_expected or self._binds_late(claim) else "has no volume yet"

    def _lacks_facts(self, claim_key: str) -> bool:
        if not (claim := self._claims.get(claim_key)):
            return PersistentVolumeClaim not in self._listed
        needed = PersistentVolume if claim.spec.volume_name else StorageClass
        return needed not in self._listed and not claim.metadata.deletion_timestamp

    def _class_name(self, claim: PersistentVolumeClaim) -> str:
        name = claim.metadata.annotations.get(_CLASS, claim.spec.storage_class_name)
        return self._default if name is None else name

    def _binds_late(self, claim: PersistentVolumeClaim) -> bool:
        found = self._classes.get(self._class_name(claim))
        return found is not None and found.volume_binding_mode == "WaitForFirstConsumer"

    def _reach(self, claim: PersistentVolumeClaim) -> ClaimReach | None:
        if name := claim.spec.volume_name:
            volume = self._volumes.get(name)
            return self._bound(claim, volume) if volume else None
        name = self._class_name(claim)
        volumes = [volume for volume in self._by_class[name] if _holds(volume, claim)]
        reserved = next((volume for volume in volumes if _is_reserved(volume, claim)), None)
        if reserved and not self._binds_late(claim):
            return self._bound(claim, reserved)
        if storage_class := self._classes.get(name):
            provisioned = self._provisionable(claim, storage_class)
        elif StorageClass in self._listed or self._by_class[name]:
            provisioned = frozenset()
        else:
            provisioned = frozenset(self._nodes)
        if selected := claim.metadata.annotations.get(_SELECTED_NODE):
            return _reach(
                claim, provisioned & {selected} if storage_class else frozenset([selected])
            )
        free = [reserved] if reserved else [v for v in volumes if _is_free_for(v, claim)]
        if provisioned and not free:
            return _reach(claim, None if len(provisioned) == len(self._nodes) else provisioned)
        return _reach(
            claim,
            provisioned.union(*map(self._nodes_of, free)),
            attached=bool(provisioned) or any(map(_is_attached, free)),
            pool=self._pool(volume.metadata.name for volume in free),
            provisioned=provisioned,
        )

    def _pool(self, names: Iterable[str]) -> VolumePool:
        pool = frozenset(names)
        return self._pools.setdefault(pool, pool)

    def _bound(self, claim: PersistentVolumeClaim, volume: PersistentVolume) -> ClaimReach:
        nodes = self._nodes_of(volume)
        if not _PLACES.keys().isdisjoint(volume.metadata.labels):
            nodes = frozenset(name for name in nodes if _is_in_zone(self._nodes[name], volume))
        return _reach(claim, nodes, attached=_is_attached(volume))

    def _provisionable(
        self, claim: PersistentVolumeClaim, storage_class: StorageClass
    ) -> frozenset[str]:
        if storage_class.provisioner == _NO_PROVISIONER:
            return frozenset()
        nodes = self._with_capacity(claim, storage_class)
        if not storage_class.allowed_topologies:
            return nodes
        return frozenset(
            name
            for name in nodes
            for term in storage_class.allowed_topologies
            if all(
                self._nodes[name].metadata.labels.get(wanted.key) in wanted.values
                for wanted in term.match_label_expressions
            )
        )

    def _with_capacity(
        self, claim: PersistentVolumeClaim, storage_class: StorageClass
    ) -> frozenset[str]:
        """All, if the driver reports no capacity, or makes the volume before there is a node."""
        driver = self._drivers.get(storage_class.provisioner)
        size = _size(claim.spec.resources.requests)
        if not (driver and driver.spec.storage_capacity and size and self._binds_late(claim)):
            return frozenset(self._nodes)
        return frozenset(
            name
            for found in self._capacities
            if found.storage_class_name == storage_class.metadata.name
            and found.node_topology
            and _size(found.largest_volume) >= size
            for name, node in self._nodes.items()
            if found.node_topology.matches(node.metadata.labels)
        )

    def _nodes_of(self, volume: PersistentVolume) -> frozenset[str]:
        if (name := volume.metadata.name) not in self._volume_nodes:
            required = volume.spec.node_affinity.required if volume.spec.node_affinity else None
            nodes = (key for key, node in self._nodes.items() if rules.selects(required, node))
            self._volume_nodes[name] = frozenset(nodes)
        return self._volume_nodes[name]


def _reach(
    claim: PersistentVolumeClaim,
    nodes: frozenset[str] | None,
    *,
    attached: bool = True,
    pool: VolumePool | None = None,
    provisioned: frozenset[str] = frozenset(),
) -> ClaimReach:
    modes = set(claim.spec.access_modes)
    return ClaimReach(
        nodes=nodes,
        one_pod="ReadWriteOncePod" in modes,
        one_node=attached and modes == {"ReadWriteOnce"},
        pool=pool,
        provisioned=provisioned,
    )


def _migrated(sources: DiskSources) -> Disk | None:
    found = ((driver, getattr(sources, source)) for source, _, driver in _MIGRATED)
    return next((Disk(driver, source.handle) for driver, source in found if source), None)


def _is_attached(volume: PersistentVolume) -> bool:
    """Access modes bind only what is attached to a node, which these two never are."""
    return not (volume.spec.host_path or volume.spec.nfs)


def _is_in_zone(node: Node, volume: PersistentVolume) -> bool:
    """Older volumes give their zones in a label, which a node with no such labels passes."""
    own, labels = node.metadata.labels, volume.metadata.labels
    return _PLACES.keys().isdisjoint(own) or all(
        own.get(key, own.get(current)) in labels[key].split("__")
        for key, current in _PLACES.items()
        if key in labels
    )


def _size(amounts: Mapping[str, str]) -> int:
    return parse_amount("storage", amounts.get("storage", "0"))


def _holds(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    """What even a volume that is reserved for the claim must meet."""
    has, needs = volume.spec, claim.spec
    return (
        volume.metadata.deletion_timestamp is None
        and has.volume_mode == needs.volume_mode
        and (has.volume_attributes_class_name or "") == (needs.volume_attributes_class_name or "")
        and _size(has.capacity) >= _size(needs.resources.requests)
    )


def _is_reserved(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    """A released volume still names its last claim, with that one's UID."""
    claimant = volume.spec.claim_ref
    return (
        claimant is not None
        and f"{claimant.namespace}/{claimant.name}" == claim.key
        and claimant.uid in ("", claim.metadata.uid)
    )


def _is_free_for(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    return (
        not volume.spec.claim_ref
        and volume.status.phase in ("Available", "Pending")  # The one soon becomes the other.
        and set(claim.spec.access_modes) <= set(volume.spec.access_modes)
        and (not claim.spec.selector or claim.spec.selector.matches(volume.metadata.labels))
    )
