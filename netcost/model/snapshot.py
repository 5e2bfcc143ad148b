"""The snapshot: all that the exporter knows, as the scheduler reads it and users save it."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from netcost.errors import InputError
from netcost.model.decoding import Json, decode_json
from netcost.model.measurements import (
    Age,
    Bandwidth,
    CollectorStatus,
    Count,
    Gpu,
    Latency,
    Load,
    Name,
)
from netcost.model.settings import CostSettings

FORMAT = 1
ESTIMATOR_COLUMNS = 35
_ESTIMATOR_KIND = "coordinates-1"

NodeState = Literal["ready", "silent", "no_probe", "drained", "not_ready"]


class ProbeHealth(Struct, frozen=True, kw_only=True):
    addresses: list[str]
    age_seconds: Age
    """Since the probe was last heard from."""
    grace_seconds: Age = 0.0
    """How much longer than usual it may go unheard, as in a large cluster while it has no news."""
    collectors: dict[str, CollectorStatus] = {}

    def is_late(self, usual_seconds: float) -> bool:
        return self.age_seconds - self.grace_seconds > usual_seconds


class MeasuredNode(Struct, frozen=True, kw_only=True):
    """`last_heard_age_seconds` is of a probe that has left.

    `lost_age_seconds` counts from when the Node went NotReady, if its probe is silent too and
    nobody has drained it.
    """

    name: Name
    state: NodeState = "ready"
    zone: str | None = None
    region: str | None = None
    site: str | None = None
    cpu: Load | None = None
    memory: Load | None = None
    gpus: list[Gpu] = []
    probe: ProbeHealth | None = None
    last_heard_age_seconds: Age | None = None
    lost_age_seconds: Age | None = None


class Link(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What was measured from one node to another."""

    source: Name
    target: Name
    latency: Latency | None = None
    bandwidth: Bandwidth | None = None


class EstimateError(Struct, frozen=True, kw_only=True):
    """How far off the round trips of `pairs` measured pairs were, which the fit was not shown."""

    median_ratio: Annotated[float, Meta(ge=0)]
    p90_ratio: Annotated[float, Meta(ge=0)]
    pairs: Count


class Estimator(Struct, frozen=True, kw_only=True, tag_field="kind", tag=_ESTIMATOR_KIND):
    """A model of the round trips among `nodes`. Any other node gets cautious estimates."""

    nodes: list[Name] = []
    parameters: bytes = b""
    """A row of little-endian 32-bit floats for each of `nodes`. The tag fixes their meaning."""
    error: EstimateError | None = None

    def __post_init__(self) -> None:
        if len(self.parameters) != len(self.nodes) * ESTIMATOR_COLUMNS * 4:
            raise ValueError("`parameters` does not hold one row for each of `nodes`")


class Snapshot(Struct, frozen=True, kw_only=True):
    """Nodes and measured links. `Network` estimates the pairs that are not listed.

    It uses the model in `estimator`, or fits its own if that is missing or of an unknown `kind`.
    Ages count back from `generated_at`. Later releases will read this `format`. `warming_up` is
    true while a restarted exporter waits for its probes. Above 100 nodes, the exporter renews its
    snapshot every 1 to 10 s.
    """

    format: int = FORMAT
    generated_at: Annotated[datetime, Meta(tz=True)]
    warming_up: bool = False
    cost: CostSettings = CostSettings()
    load_window_seconds: Age = 900.0
    nodes: list[MeasuredNode]
    links: list[Link]
    estimator: Estimator | None = None

    def __post_init__(self) -> None:
        names = {node.name for node in self.nodes}
        if len(names) < len(self.nodes):
            raise ValueError("a name stands twice in `nodes`")
        for link in self.links:
            if link.source == link.target or link.source not in names or link.target not in names:
                raise ValueError(
                    f"the link from {link.source!r} to {link.target!r} does not join two `nodes`"
                )

    @staticmethod
    def from_json(data: Json) -> "Snapshot":
        origin = "not a netcost snapshot"
        # The number comes first: a newer format may be valid and still not fit these structs.
        found = decode_json(data, _Versioned, origin=origin)
        if found.format != FORMAT:
            raise InputError(f"the snapshot has format {found.format}; this release reads {FORMAT}")
        if not _is_known_estimator(found.estimator):
            parts = decode_json(data, dict[str, msgspec.Raw], origin=origin)
            data = msgspec.json.encode(parts | {"estimator": None})
        return decode_json(data, Snapshot, origin=origin)

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)


class _Versioned(Struct):
    format: int
    estimator: msgspec.Raw = msgspec.Raw(b"null")


class _Tagged(Struct):
    kind: str


def _is_known_estimator(estimator: msgspec.Raw) -> bool:
    """Another release's model is only a short cut: the links are enough to fit this one's."""
    try:
        tagged = decode_json(estimator, _Tagged | None, origin="`estimator`")
    except InputError:
        return False
    return tagged is None or tagged.kind == _ESTIMATOR_KIND
