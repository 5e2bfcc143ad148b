"""A load file: the document that load-watcher's `/watcher` serves."""

import math
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from netcost.errors import InputError
from netcost.formats.text import read_text
from netcost.formats.words import bare_word
from netcost.formats.yaml import convert, parse_document
from netcost.model.measurements import Load
from netcost.model.snapshot import MeasuredNode, Snapshot
from netcost.model.watcher import WatcherDocument, WatcherMetric


def read_load(path: Path) -> Snapshot:
    """A snapshot with no links, from the end of the document's window or, if it has none, now."""
    origin = "standard input" if str(path) == "-" else str(path)
    data = parse_document(read_text(path), origin=origin)
    document = convert(data, WatcherDocument, origin=f"{origin}: not a load-watcher document")
    nodes = [
        MeasuredNode(
            name=name,
            cpu=_load(node.metrics or [], "cpu", f"{origin}: node {name}"),
            memory=_load(node.metrics or [], "memory", f"{origin}: node {name}"),
        )
        for name, node in document.data.nodes.items()
    ]
    return Snapshot(generated_at=_sampled_at(document, origin), nodes=nodes, links=[])


def with_load(snapshot: Snapshot, load: Snapshot) -> Snapshot:
    """The links and GPUs of `snapshot`, with the time, CPU and memory of `load`."""
    nodes = {node.name: replace(node, cpu=None, memory=None) for node in snapshot.nodes}
    for node in load.nodes:
        nodes[node.name] = replace(nodes.get(node.name, node), cpu=node.cpu, memory=node.memory)
    return replace(snapshot, generated_at=load.generated_at, nodes=list(nodes.values()))


def _load(metrics: list[WatcherMetric], resource: str, origin: str) -> Load | None:
    ratios = {}
    for metric in metrics:
        if bare_word(metric.type) == resource:
            if not math.isfinite(metric.value):
                raise InputError(f"{origin}: the `value` of {metric.type} is {metric.value}")
            ratios[bare_word(metric.operator) or "latest"] = min(max(metric.value / 100, 0), 1)
    mean = ratios.get("avg", ratios.get("latest"))
    if mean is None:
        return None
    return Load(latest=ratios.get("latest", mean), mean=mean, deviation=ratios.get("std", 0.0))


def _sampled_at(document: WatcherDocument, origin: str) -> datetime:
    seconds = document.window.end or document.timestamp
    try:
        return datetime.fromtimestamp(seconds, UTC) if seconds else datetime.now(UTC)
    except (OverflowError, OSError, ValueError):
        key = "window.end" if document.window.end else "timestamp"
        raise InputError(f"{origin}: `{key}` is {seconds}, not a time in Unix seconds") from None
