"""The few fields of Kubernetes objects that netcost reads; decoding skips the rest."""

from datetime import datetime

from msgspec import Struct, field


class Part(Struct, kw_only=True, rename="camel"):
    """The base of every struct that mirrors Kubernetes JSON."""


class Metadata(Part):
    name: str = ""
    namespace: str = "default"
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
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


class NodeSpec(Part):
    unschedulable: bool = False


class NodeStatus(Part):
    conditions: list[Condition] = []


class Node(KubeObject):
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)

    @property
    def ready(self) -> bool:
        """A node with no Ready condition, as in a file that someone typed, counts as ready."""
        return all(c.status == "True" for c in self.status.conditions if c.type == "Ready")


class PodSpec(Part):
    node_name: str = ""
    scheduler_name: str = "default-scheduler"


class PodStatus(Part):
    phase: str = "Pending"


class Pod(KubeObject):
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)
