"""The few fields of Kubernetes objects that netcost reads; decoding skips the rest."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from netcost.model.quantities import parse_amounts


class Part(Struct, kw_only=True, rename="camel"):
    """The base of every struct that mirrors Kubernetes JSON."""


class OwnerReference(Part):
    kind: str = ""
    name: str = ""


class Metadata(Part):
    name: str = ""
    namespace: str = "default"
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None


class KubeObject(Part):
    metadata: Metadata = field(default_factory=Metadata)

    @property
    def key(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"


class Condition(Part):
    type: str
    status: str
    last_transition_time: datetime | None = None


class Taint(Part, kw_only=True):
    key: str
    value: str = ""
    effect: str


class NodeSpec(Part):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(Part):
    conditions: list[Condition] = []
    capacity: dict[str, str] = {}
    allocatable: dict[str, str] = {}

    def __post_init__(self) -> None:
        _check_quantities(self.capacity, self.allocatable)


class Node(KubeObject):
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)

    @property
    def ready(self) -> bool:
        """A node with no Ready condition, as in a file that someone typed, counts as ready."""
        return all(c.status == "True" for c in self.status.conditions if c.type == "Ready")


class Resources(Part):
    requests: dict[str, str] = {}
    limits: dict[str, str] = {}

    def __post_init__(self) -> None:
        _check_quantities(self.requests, self.limits)


class Container(Part):
    resources: Resources = field(default_factory=Resources)
    restart_policy: str = ""
    """`Always` makes an init container a sidecar."""


class Toleration(Part):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class NodeRequirement(Part):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


class NodeSelectorTerm(Part):
    match_expressions: tuple[NodeRequirement, ...] = ()
    match_fields: tuple[NodeRequirement, ...] = ()


class NodeSelector(Part):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class NodeAffinity(Part):
    required: NodeSelector | None = field(
        default=None, name="requiredDuringSchedulingIgnoredDuringExecution"
    )


class Affinity(Part):
    node_affinity: NodeAffinity | None = None


class PodSpec(Part):
    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()

    def __post_init__(self) -> None:
        _check_quantities(self.overhead)


class PodStatus(Part):
    phase: str = "Pending"
    conditions: tuple[Condition, ...] = ()


class Pod(KubeObject):
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)


class ServiceSpec(Part):
    selector: dict[str, str] = {}


class Service(KubeObject):
    spec: ServiceSpec = field(default_factory=ServiceSpec)


def _check_quantities(*groups: dict[str, str]) -> None:
    """While decoding, so that the error can say where in the object the quantity stands."""
    for quantities in groups:
        parse_amounts(quantities)
