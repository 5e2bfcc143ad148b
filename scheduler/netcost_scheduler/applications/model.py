"""A pod's peers, whichever dialect declared them."""

from dataclasses import dataclass

from netcost.model.selectors import LabelSelector
from netcost_scheduler.notices import Notice

MAX_PEERS = 100
"""For each annotation. Every peer costs time while other pods wait."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Peer:
    """Something that a pod talks to, given by `name`, `selector` or `node_selector`."""

    annotation: str
    """The key that declared it."""
    title: str
    """What messages call it."""
    name: str | None = None
    selector: LabelSelector | None = None
    node_selector: LabelSelector | None = None
    namespace: str | None = None
    """None means the pod's own."""
    latency_weight: float = 1.0
    bandwidth_weight: float = 1.0
    max_rtt_seconds: float | None = None
    min_bytes_per_second: float | None = None


@dataclass(frozen=True)
class Declaration:
    peers: tuple[Peer, ...] = ()
    notices: tuple[Notice, ...] = ()
    """What was wrong, and what was done about it."""
