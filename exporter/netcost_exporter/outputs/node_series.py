"""The series of nodes, GPUs, probes and zones. Each is built anew, so that none lingers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean, median

from prometheus_client.core import GaugeMetricFamily, Metric

from netcost.model.snapshot import MeasuredNode
from netcost_exporter.outputs.link_series import LinkValues

Sample = tuple[Sequence[str], float | None]


def gauge(name: str, description: str, labels: Sequence[str], samples: Iterable[Sample]) -> Metric:
    """Unknown values are left out."""
    family = GaugeMetricFamily(f"netcost_{name}", description, labels=labels)
    for label_values, value in samples:
        if value is not None:
            family.add_metric(label_values, value)
    return family


def node_families(nodes: Sequence[MeasuredNode]) -> Iterator[Metric]:
    yield gauge(
        "node_info",
        "Always 1, with the node's zone and region.",
        ["node", "zone", "region"],
        (([node.name, node.zone or "", node.region or ""], 1) for node in nodes),
    )
    yield gauge(
        "node_state",
        "1 for the node's state: ready, silent, no_probe, drained or not_ready.",
        ["node", "state"],
        (([node.name, node.state], 1) for node in nodes),
    )
    for resource in "cpu", "memory":
        yield gauge(
            f"node_{resource}_utilization_ratio",
            f"Share of the whole node's {resource} in use, at the last sample.",
            ["node"],
            (([node.name], load.latest) for node in nodes if (load := getattr(node, resource))),
        )


def gpu_families(nodes: Sequence[MeasuredNode]) -> Iterator[Metric]:
    gpus = [([node.name, gpu.id], gpu) for node in nodes for gpu in node.gpus]
    yield gauge(
        "gpu_info",
        "Always 1, also for a GPU that cannot be read.",
        ["node", "gpu", "vendor", "model"],
        (([*labels, gpu.vendor, gpu.model or ""], 1) for labels, gpu in gpus),
    )
    for field, description in [
        ("utilization_ratio", "Share of the time that the GPU was busy."),
        ("memory_used_bytes", "GPU memory in use."),
        ("memory_total_bytes", "GPU memory installed."),
    ]:
        samples = ((labels, getattr(gpu, field)) for labels, gpu in gpus)
        yield gauge(f"gpu_{field}", description, ["node", "gpu"], samples)


def collector_families(nodes: Sequence[MeasuredNode]) -> Iterator[Metric]:
    statuses = [
        ([node.name, name], status)
        for node in nodes
        if node.probe and node.state != "silent"
        for name, status in node.probe.collectors.items()
    ]
    for field, description in [
        ("success", "Whether the collector's last run succeeded."),
        ("duration_seconds", "How long the collector's last run took."),
    ]:
        samples = ((labels, float(getattr(status, field))) for labels, status in statuses)
        yield gauge(f"probe_collector_{field}", description, ["node", "collector"], samples)


def aggregate_families(
    nodes: Sequence[MeasuredNode], links: Sequence[LinkValues]
) -> Iterator[Metric]:
    zones = {node.name: node.zone or "" for node in nodes}
    yield from _aggregates("node", "from the node", ["node"], links, lambda x: (x.source,))
    yield from _aggregates(
        "zone",
        "between the zones",
        ["source_zone", "target_zone"],
        links,
        lambda x: (zones[x.source], zones[x.target]),
    )


def _aggregates(
    prefix: str,
    scope: str,
    labels: Sequence[str],
    links: Sequence[LinkValues],
    group_of: Callable[[LinkValues], tuple[str, ...]],
) -> Iterator[Metric]:
    groups: dict[tuple[str, ...], list[LinkValues]] = defaultdict(list)
    for link in links:
        groups[group_of(link)].append(link)
    for suffix, what, combine, value_of in _AGGREGATES:
        samples = (
            (group, combine(values))
            for group, members in groups.items()
            if (values := [value for value in map(value_of, members) if value is not None])
        )
        yield gauge(f"{prefix}_{suffix}", f"{what} {scope}.", labels, samples)


_AGGREGATES: list[
    tuple[str, str, Callable[[list[float]], float], Callable[[LinkValues], float | None]]
] = [
    ("links", "Measured links", len, lambda x: 1),
    ("unreachable_links", "Unreachable links", sum, lambda x: not x.latency.reachable),
    ("rtt_seconds", "Median round trip of the links", median, lambda x: x.latency.rtt_seconds),
    ("cost_seconds", "Median cost of the links", median, lambda x: x.cost),
    (
        "loss_ratio",
        "Mean loss of the reachable links",
        fmean,
        lambda x: x.latency.loss_ratio if x.latency.reachable else None,
    ),
    (
        "bandwidth_bytes_per_second",
        "Median bandwidth of the links",
        median,
        lambda x: x.bandwidth.bytes_per_second if x.bandwidth else None,
    ),
]
