"""Measured traffic between workloads, as `/api/v1/traffic` and `netcost traffic` give it."""

from datetime import datetime

from msgspec import Struct

from netcost.model.objects import Metadata, Pod

OUTSIDE_CLUSTER = "(outside)"
NODE = "(node)"
"""A node's own programs, and a pod on the host's network when it is the caller."""
UNKNOWN = "(unknown)"
"""An address that two workloads had within one reading."""
MOST_USERS = 20


def workload_name(metadata: Metadata, node: str) -> str:
    """One name for all runs of a CronJob, all pods of an operator, and a static pod's copies."""
    pod = Pod(metadata=metadata)
    if pod.of_job:
        return pod.owner_names[-1]
    return pod.workload or next(iter(pod.owner_names), metadata.name.removesuffix(f"-{node}"))


class ZoneEdge(Struct, frozen=True, kw_only=True, gc=False):
    """An edge's part from one zone to another. A zone is None outside, or without a label."""

    source_zone: str | None
    target_zone: str | None
    bytes_total: int
    bytes_per_second: float | None
    estimated_requests_per_second: float | None


class TrafficEdge(Struct, frozen=True, kw_only=True):
    """`source` opened the connections. Bytes are of both directions, with their headers.

    A workload is `NAMESPACE/NAME`, a plain host's name, or a word in parentheses. Rates are means
    of about five minutes, and None while no node that counts the edge is heard.
    """

    source: str
    target: str
    bytes_total: int
    """Since the exporter's start."""
    bytes_per_second: float | None
    cross_zone_bytes_per_second: float | None
    """None also if a node on the way has no zone."""
    steady_cross_zone_bytes_per_second: float | None = None
    """Without bursts and new routes, and None if that leaves nothing. It is fit for projecting."""
    cross_zone_bytes_total: int = 0
    """A detour through a third zone counts twice."""
    connections_per_second: float | None
    """Of TCP."""
    estimated_requests_per_second: float | None
    zones: list[ZoneEdge]

    @property
    def burst_bytes_per_second(self) -> float:
        """The part of `bytes_per_second` that is not steady, going by what crosses zones."""
        steady, across = self.steady_cross_zone_bytes_per_second, self.cross_zone_bytes_per_second
        if not (across and self.cross_zone_bytes_total):
            return 0.0
        return (self.bytes_per_second or 0.0) * (1 - (steady or 0.0) / across)


class TrafficDocument(Struct, frozen=True, kw_only=True):
    """Who talks to whom, up to 30 s ago. Totals count from the exporter's start.

    Steady traffic is spread over 45 s or more, and has not paused for 90 s. Its rate is null if
    only bursts cross zones.
    """

    generated_at: datetime
    edges: list[TrafficEdge]
    """Most bytes across zones first, then most bytes."""
    omitted_edges: int = 0
    """How many more there are than `limit` allows. The sums include them."""
    bytes_per_second: float | None = None
    cross_zone_bytes_per_second: float | None = None
    steady_cross_zone_bytes_per_second: float | None = None
    """The sums of the edges' known rates."""
    cross_zone_bytes_total: int = 0
    unknown_edges: int = 0
    """How many have no known rate across zones."""
    own_edges: list[TrafficEdge] = []
    """netcost's own tests and reports."""
    unseen_nodes: list[str] = []
    """Their traffic is missing, wholly or in part."""
    unseen_reasons: dict[str, str] = {}


class LinkUser(Struct, frozen=True):
    """An edge's part on one link, or on the links of a fault."""

    source: str
    target: str
    bytes_per_second: float


class LinkTraffic(Struct, frozen=True, kw_only=True):
    workloads: list[LinkUser]
    """The 20 with the most bytes between the two nodes, without netcost's own."""
    unseen_nodes: list[str]
