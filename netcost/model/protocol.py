"""What probes and the exporter say to each other.

A probe opens a session with `Hello`, then sends `Report`s and long-polls for `Work`. A 409 means
that the exporter does not know the session, and the probe says hello again. Both sides ignore
fields that they do not know, since a rollout mixes two releases for some minutes.
"""

import re
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

from netcost.errors import InputError
from netcost.model.addresses import parse_probe_address
from netcost.model.api import MAX_NODES
from netcost.model.measurements import (
    Age,
    Bandwidth,
    CollectorStatus,
    Count,
    Gpu,
    Latency,
    Load,
    Message,
    Name,
    Port,
    Rate,
)

PREFIX = "/probe/v1"
REPORT_SECONDS = 10.0
POLL_SECONDS = 30.0
"""How long the exporter holds a poll for work. Proxies commonly allow a minute."""
MOST_HUSHED_NODES = 32
"""A test between two sites hushes all their links only if one of them has no more nodes."""
ROUND_TRIP_BOUNDS = tuple(0.000125 * 2**n for n in range(14))
"""The top of each bucket of `Samples` but the last, which has none. Releases must agree on them."""

Bucket = Annotated[int, Meta(ge=0, le=len(ROUND_TRIP_BOUNDS))]
Mtu = Annotated[int, Meta(ge=68)]
NO_LEDGER = Raw(b"null")


def is_node_name(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}", text))


def parse_node_name(text: str) -> str:
    if not is_node_name(text):
        raise InputError(
            f"{text!r} is not a node name: up to 253 letters, digits, dots, hyphens or underscores"
        )
    return text


class Hello(Struct, kw_only=True):
    node: Name
    addresses: Annotated[list[str], Meta(max_length=8)]
    port: Port
    """Of the UDP echo and the TCP responder."""
    bandwidth_port: Port | None = None
    """None if the probe cannot run bandwidth tests."""
    mtu: Mtu | None = None
    labels: Annotated[dict[Name, Message], Meta(max_length=64)] = {}
    """For plain hosts. In a cluster the Node's labels count."""
    ledger: Raw = NO_LEDGER
    """The last `Work.ledger`, unread: the exporter has no disk, so probes keep its notes."""
    ledger_age_seconds: Age = 0.0

    def __post_init__(self) -> None:
        try:
            parse_node_name(self.node)
            self.addresses = [parse_probe_address(text) for text in self.addresses if text.strip()]
        except InputError as error:
            raise ValueError(f"`node` or `addresses`: {error}") from None


class Welcome(Struct, kw_only=True):
    session: str


class Samples(Struct, frozen=True, array_like=True, gc=False):
    """Round trips: their sum, and how many fell in each bucket."""

    seconds: Age
    counts: dict[Bucket, Annotated[int, Meta(ge=0, le=2**32)]]


class PeerLatency(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    name: Name
    address: Name
    """The address that was measured, which the peer may have left since."""
    latency: Latency
    port: Port | None = None
    """Given with a peer that sends no echo, and so may not tell a restarted exporter itself."""
    refused: bool = False
    """Of an unreachable peer: its port is closed, as when its probe is dead and ICMP filtered."""
    samples: Samples | None = None
    """Those since the report before."""


class TaskStatus(Struct, frozen=True, kw_only=True):
    id: Name
    state: Literal["listening", "done", "failed"]
    bandwidth: Bandwidth | None = None
    transferred_bytes: Count | None = None
    error: Message | None = None


class EchoBytes(Struct, frozen=True, array_like=True):
    """Of a probe's latency packets and their answers, with their IP headers."""

    same_site: Count = 0
    cross_site: Count = 0


class Report(Struct, kw_only=True):
    """All that a probe knows now. Each report replaces the one before."""

    number: Count = 0
    """Rises with each report, so that the samples of one that arrives twice count once."""
    idle_seconds: Age | None = None
    """From the answer to the hello, or to the report before, until this one was made."""
    links: Annotated[list[PeerLatency], Meta(max_length=MAX_NODES)] = []
    cpu: Load | None = None
    memory: Load | None = None
    gpus: Annotated[list[Gpu], Meta(max_length=256)] = []
    collectors: Annotated[dict[Name, CollectorStatus], Meta(max_length=32)] = {}
    echo_bytes: EchoBytes = EchoBytes()
    """Since the report before."""
    refreshed: Count = 0
    """The last `Work.refresh` that these values answer."""
    task: TaskStatus | None = None


class Receipt(Struct, frozen=True, kw_only=True):
    """The answer to a report. An empty answer stands for the defaults."""

    grace_seconds: Age = 0.0
    """How much later than `REPORT_SECONDS` the next may come, if it has no news."""


class AssignedPeer(Struct, frozen=True, kw_only=True, gc=False):
    name: str
    address: str
    port: int
    mtu: int | None = None


class Serve(Struct, frozen=True, kw_only=True, tag="serve"):
    """Be the sending end of a bandwidth test: listen for one iperf3 client."""

    id: str
    address: str
    """The probe's own address to listen on."""
    seconds: Age


class Fetch(Struct, frozen=True, kw_only=True, tag="fetch"):
    """Be the receiving end of a bandwidth test, which is the end that knows the true rate."""

    id: str
    address: str
    port: Port
    seconds: Age
    max_bytes: Annotated[int, Meta(ge=1)]
    """To iperf3, 0 would mean no limit."""
    rtt_seconds: Age
    cap_bytes_per_second: Rate | None = None


class Work(Struct, kw_only=True):
    """All that a probe should be doing now."""

    revision: int
    peers: list[AssignedPeer] = []
    hushed: list[str] = []
    """Peers whose path carries a bandwidth test, where a packet would time the test's queue."""
    cross_site: list[str] = []
    """Peers in other sites, where bytes cost money."""
    refresh: int = 0
    """When this number changes to one other than 0, measure latency and load at once."""
    task: Serve | Fetch | None = None
    load_window_seconds: Age = 900.0
    poll_seconds: Age = POLL_SECONDS
    """How long the next poll may be held."""
    dcgm_url: str | None = None
    """Of the dcgm-exporter pod on the probe's node."""
    ledger: Raw = NO_LEDGER
