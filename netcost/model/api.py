"""The documents of the exporter's JSON API. Its OpenAPI description is made from them."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from netcost.model.measurements import Age, Method, Name
from netcost.model.snapshot import EstimateError, MeasuredNode

LatencyState = Literal["self", "measured", "estimated", "unreachable", "unknown"]
BandwidthState = Literal["self", "measured", "lower_bound", "estimated", "unreachable", "unknown"]
Rows = list[list[float | None]]

MAX_NODES = 5000
MAX_USED_PAIRS = 20_000
USED_PAIRS_SECONDS = 300.0


class MatrixDocument(Struct, kw_only=True, omit_defaults=True):
    """One row for each of `sources`, one column for each of `targets`; unknown is null.

    `state` and `age_seconds` are those of the round trip.
    """

    generated_at: datetime
    nodes: list[str]
    sources: list[str]
    targets: list[str]
    cost_seconds: Rows | None = None
    rtt_seconds: Rows | None = None
    rtt_p99_seconds: Rows | None = None
    rtt_max_seconds: Rows | None = None
    loss_ratio: Rows | None = None
    bandwidth_bytes_per_second: Rows | None = None
    age_seconds: Rows | None = None
    state: list[list[LatencyState]] | None = None
    bandwidth_state: list[list[BandwidthState]] | None = None
    estimate_error: EstimateError | None = None
    """Given if some round trip is estimated, and the model behind it could be checked."""


class NodesDocument(Struct, kw_only=True):
    """Each node's load, GPUs and probe health."""

    generated_at: datetime
    nodes: list[MeasuredNode]


class LinkValue(Struct, kw_only=True):
    """A value with its own state and age."""

    value: float | None
    state: BandwidthState
    age_seconds: float | None


class LinkDocument(Struct, kw_only=True):
    """One direction of one pair of nodes. Jitter is the median change between round trips."""

    generated_at: datetime
    source: str
    target: str
    cost_seconds: LinkValue
    rtt_seconds: LinkValue
    rtt_p99_seconds: LinkValue
    rtt_max_seconds: LinkValue
    jitter_seconds: LinkValue
    loss_ratio: LinkValue
    bandwidth_bytes_per_second: LinkValue
    method: Method | None
    mtu_black_hole: bool | None


class LinkHistory(Struct, kw_only=True):
    """The highest value of each step from `start` on, within 3%. Not measured is null.

    It covers an hour, and starts again when the exporter restarts.
    """

    source: str
    target: str
    start: datetime
    step_seconds: int
    rtt_seconds: list[float | None]
    rtt_max_seconds: list[float | None]
    loss_ratio: list[float | None]


class RemeasureRequest(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """What to measure again."""

    nodes: Annotated[
        list[Name],
        Meta(
            max_length=MAX_NODES,
            description="Whose latency and load; empty means all nodes, "
            "or in a large cluster the sources of `pairs`",
        ),
    ] = []
    pairs: (
        Annotated[
            list[tuple[Name, Name]],
            Meta(
                max_length=MAX_NODES,
                description="Whose latency and then bandwidth, as [source, target], peers or not; "
                "by default the bandwidth between `nodes` and their long-term peers, "
                "for at most 1,000 links",
            ),
        ]
        | None
    ) = None
    max_age_seconds: Annotated[
        Age, Meta(description="A measurement that began at most this long ago counts as fresh")
    ] = 0.0
    bandwidth: Annotated[bool, Meta(description="False measures latency and load alone")] = True


class UsedPairs(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The pairs of nodes that placed applications talk across, most important first.

    The list expires after 5 minutes.
    """

    pairs: Annotated[list[tuple[Name, Name]], Meta(max_length=MAX_USED_PAIRS)]


class UsedPairsReceipt(Struct, kw_only=True):
    """Left out are repeats, either way round, unknown nodes, and pairs of a node that is full."""

    measured: int
    expires_in_seconds: float = USED_PAIRS_SECONDS


class Progress(Struct, kw_only=True):
    total: int
    measured: int
    skipped: dict[str, int] = {}
    """How many will not be measured, by reason."""


class Remeasurement(Struct, kw_only=True):
    """A request's progress: `latency` counts nodes (their load too), `bandwidth` counts links.

    It is `done` once the snapshot has the results, and lasts at most 15 minutes.
    """

    id: str
    state: Literal["running", "done"]
    nodes: list[str]
    latency: Progress
    bandwidth: Progress


class Problem(Struct, kw_only=True):
    """An error, as RFC 9457 describes it."""

    title: str
    status: int
    detail: str
