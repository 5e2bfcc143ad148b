"""The snapshot: all that the exporter knows, as the scheduler reads it and users save it."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from netcost.errors import InputError
from netcost.model.measurements import Age, Bandwidth, CollectorStatus, Gpu, Latency, Load, Name
from netcost.model.settings import CostSettings

FORMAT = 1

NodeState = Literal["ready", "silent", "no_probe", "drained", "not_ready"]


class ProbeHealth(Struct, frozen=True, kw_only=True):
    addresses: list[str]
    age_seconds: Age
    """Since the probe was last heard from."""
    collectors: dict[str, CollectorStatus] = {}


class MeasuredNode(Struct, frozen=True, kw_only=True):
    name: Name
    state: NodeState = "ready"
    zone: str | None = None
    region: str | None = None
    site: str | None = None
    cpu: Load | None = None
    memory: Load | None = None
    gpus: list[Gpu] = []
    probe: ProbeHealth | None = None


class Link(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What was measured from one node to another."""

    source: Name
    target: Name
    latency: Latency | None = None
    bandwidth: Bandwidth | None = None


class Snapshot(Struct, frozen=True, kw_only=True):
    """Nodes and measured links. `Network` estimates the pairs that are not listed."""

    format: int = FORMAT
    generated_at: Annotated[datetime, Meta(tz=True)]
    warming_up: bool = False
    """The exporter has just started, and most probes have yet to report."""
    cost: CostSettings = CostSettings()
    load_window_seconds: Age = 900.0
    nodes: list[MeasuredNode]
    links: list[Link]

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
    def from_json(data: bytes | str) -> "Snapshot":
        try:
            # The number comes first: a newer format may be valid and still not fit these structs.
            found = msgspec.json.decode(data, type=_Versioned).format
            if found != FORMAT:
                raise InputError(f"the snapshot has format {found}; this release reads {FORMAT}")
            return msgspec.json.decode(data, type=Snapshot)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"not a netcost snapshot: {error}") from None

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)


class _Versioned(Struct):
    format: int
