"""From which nodes a claim's volume can be used, or could be once it has one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from netcost.model.inventory import Inventory
from netcost.model.labels import REGION, ZONE
from netcost.model.objects import Node
from netcost.model.quantities import parse_amounts
from netcost.model.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from netcost_scheduler.cluster import rules

_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"

Pool = frozenset[str]
"""Free volumes that were made in advance, by name."""


@dataclass(frozen=True, kw_only=True)
class Reach:
    nodes: frozenset[str] | None
    """None means all."""
    one_pod: bool
    one_node: bool
    """Whether all its pods must share a node."""
    pool: Pool | None = None
    """Those that suit it, if it has yet to take one."""


class Storage:
    def __init__(self, objects: Inventory, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self._claims = objects.by_key(PersistentVolumeClaim)
        self._volumes = objects.by_name(PersistentVolume)
        self._classes = objects.by_name(StorageClass)
        annotated = ((n, c.metadata.annotations) for n, c in self._classes.items())
        self._default = next((n for n, a in annotated if a.get(_DEFAULT_CLASS) == "true"), "")
        self._reaches: dict[str, Reach | None] = {}
        self._volume_nodes: dict[str, frozenset[str]] = {}

    def reach(self, claim_key: str) -> Reach | None:
        """None if the claim, or the volume that it is bound to, is not known."""
        if claim_key not in self._reaches:
            claim = self._claims.get(claim_key)
            self._reaches[claim_key] = self._reach(claim) if claim else None
        return self._reaches[claim_key]

    def supply(self, pool: Pool) -> dict[str, list[str]]:
        """The pool's volumes that each node can use."""
        usable: dict[str, list[str]] = {node: [] for node in self._nodes}
        for name in sorted(pool):
            for node in self._nodes_of(self._volumes[name]):
                usable[node].append(name)
        return usable

    def unknown_class(self, claim_key: str) -> str | None:
        """The class that the claim waits for in vain. With no class given at all, none can tell."""
        claim = self._claims.get(claim_key)
        if not claim or claim.spec.volume_name or not self._classes:
            return None
        name = claim.spec.storage_class_name
        return name if name and name not in self._classes and not self._of_class(name) else None

    def _reach(self, claim: PersistentVolumeClaim) -> Reach | None:
        if name := claim.spec.volume_name:
            volume = self._volumes.get(name)
            return self._through(claim, [volume]) if volume else None
        name = (
            self._default
            if claim.spec.storage_class_name is None
            else claim.spec.storage_class_name
        )
        volumes, storage_class = self._of_class(name), self._classes.get(name)
        if reserved := [volume for volume in volumes if _is_reserved(volume, claim)]:
            return self._through(claim, reserved)
        if storage_class.provisioner == _NO_PROVISIONER if storage_class else volumes:
            suitable = [volume for volume in volumes if _serves(volume, claim)]
            return self._through(claim, suitable, frozenset(v.metadata.name for v in suitable))
        return _reach(claim, self._provisionable(claim, storage_class))

    def _through(
        self,
        claim: PersistentVolumeClaim,
        volumes: list[PersistentVolume],
        pool: Pool | None = None,
    ) -> Reach:
        nodes = frozenset[str]().union(*map(self._nodes_of, volumes))
        # Access modes bind only what is attached to a node, which these two never are.
        attached = not all(volume.spec.host_path or volume.spec.nfs for volume in volumes)
        return _reach(claim, nodes, attached=attached, pool=pool)

    def _provisionable(
        self, claim: PersistentVolumeClaim, storage_class: StorageClass | None
    ) -> frozenset[str] | None:
        if selected := claim.metadata.annotations.get(_SELECTED_NODE):
            return frozenset([selected])
        if not storage_class or not storage_class.allowed_topologies:
            return None
        return frozenset(
            name
            for name, node in self._nodes.items()
            for term in storage_class.allowed_topologies
            if all(
                node.metadata.labels.get(e.key) in e.values for e in term.match_label_expressions
            )
        )

    def _of_class(self, name: str) -> list[PersistentVolume]:
        return [v for v in self._volumes.values() if v.spec.storage_class_name == name]

    def _nodes_of(self, volume: PersistentVolume) -> frozenset[str]:
        if (name := volume.metadata.name) not in self._volume_nodes:
            self._volume_nodes[name] = frozenset(_reaching(volume, self._nodes.values()))
        return self._volume_nodes[name]


def _reach(
    claim: PersistentVolumeClaim,
    nodes: frozenset[str] | None,
    *,
    attached: bool = True,
    pool: Pool | None = None,
) -> Reach:
    modes = set(claim.spec.access_modes)
    return Reach(
        nodes=nodes,
        one_pod="ReadWriteOncePod" in modes,
        one_node=attached and modes == {"ReadWriteOnce"},
        pool=pool,
    )


def _reaching(volume: PersistentVolume, nodes: Iterable[Node]) -> Iterable[str]:
    """Older volumes give their zones in a label, which a node with no such labels passes."""
    affinity, labels = volume.spec.node_affinity, volume.metadata.labels
    places = {key: labels[key].split("__") for key in (ZONE, REGION) if key in labels}
    for node in nodes:
        own = node.metadata.labels
        labelled = ZONE in own or REGION in own
        inside = not labelled or all(own.get(key) in values for key, values in places.items())
        if inside and (not affinity or rules.selects(affinity.required, node)):
            yield node.metadata.name


def _is_reserved(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    claimant = volume.spec.claim_ref
    return claimant is not None and f"{claimant.namespace}/{claimant.name}" == claim.key


def _serves(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    has, needs = map(parse_amounts, (volume.spec.capacity, claim.spec.resources.requests))
    return (
        not volume.spec.claim_ref
        and volume.metadata.deletion_timestamp is None
        and volume.spec.volume_mode == claim.spec.volume_mode
        and has.get("storage", 0) >= needs.get("storage", 0)
        and set(claim.spec.access_modes) <= set(volume.spec.access_modes)
        and (not claim.spec.selector or claim.spec.selector.matches(volume.metadata.labels))
    )
