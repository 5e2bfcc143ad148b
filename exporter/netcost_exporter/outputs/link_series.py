"""The series of each link, written directly: there are too many for prometheus-client."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from netcost.model.measurements import Bandwidth, Latency
from netcost.model.snapshot import Snapshot


class LinkValues(NamedTuple):
    """A link's measured values. An unreachable link has no cost, and its bandwidth is void."""

    source: str
    target: str
    latency: Latency
    bandwidth: Bandwidth | None
    cost: float | None


_FAMILIES: list[tuple[str, str, Callable[[LinkValues], float | None]]] = [
    ("up", "1 if the target answers, 0 if it is unreachable.", lambda x: x.latency.reachable),
    ("rtt_seconds", "Median round-trip time.", lambda x: x.latency.rtt_seconds),
    ("jitter_seconds", "Median change between round trips.", lambda x: x.latency.jitter_seconds),
    ("loss_ratio", "Share of the last minute's round trips lost.", lambda x: x.latency.loss_ratio),
    ("cost_seconds", "Time for a typical message, scaled by the target's load.", lambda x: x.cost),
    (
        "bandwidth_bytes_per_second",
        "Rate at which the target received in the last test.",
        lambda x: x.bandwidth.bytes_per_second if x.bandwidth else None,
    ),
    (
        "bandwidth_age_seconds",
        "Time since the last successful bandwidth test.",
        lambda x: x.bandwidth.age_seconds if x.bandwidth else None,
    ),
    (
        "bandwidth_lower_bound",
        "1 where the last test was cut short or capped; absent elsewhere.",
        lambda x: 1 if x.bandwidth and x.bandwidth.lower_bound else None,
    ),
    (
        "mtu_black_hole",
        "1 where small packets pass and full-size ones do not; absent elsewhere.",
        lambda x: x.latency.mtu_black_hole or None,
    ),
]


def link_values(snapshot: Snapshot, costs: Mapping[tuple[str, str], float]) -> list[LinkValues]:
    drained = {node.name for node in snapshot.nodes if node.state == "drained"}
    return [
        LinkValues(
            link.source,
            link.target,
            link.latency,
            link.bandwidth if link.latency.reachable else None,
            costs.get((link.source, link.target)),
        )
        for link in snapshot.links
        if link.latency and drained.isdisjoint((link.source, link.target))
    ]


def render_links(links: Sequence[LinkValues]) -> bytes:
    labels = [f'{{source="{_escape(x.source)}",target="{_escape(x.target)}"}}' for x in links]
    lines = []
    for suffix, description, value_of in _FAMILIES:
        name = f"netcost_link_{suffix}"
        lines += [f"# HELP {name} {description}", f"# TYPE {name} gauge"]
        lines += [
            f"{name}{label} {float(value)}"
            for label, value in zip(labels, map(value_of, links), strict=True)
            if value is not None
        ]
    return "\n".join([*lines, ""]).encode()


def _escape(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
