"""load-watcher's document, which the exporter serves to Trimaran and `--load` reads."""

from typing import Any

from msgspec import Struct, field


class WatcherMetric(Struct, kw_only=True):
    name: str = ""
    type: str
    operator: str = ""
    rollup: str = ""
    value: float
    """For `CPU` and `Memory`: percent of the whole node."""


class WatcherNode(Struct, kw_only=True):
    metrics: list[WatcherMetric] | None = None
    tags: dict[str, Any] = {}
    metadata: dict[str, Any] = field(default_factory=lambda: {"dataCenter": ""})


class WatcherWindow(Struct, kw_only=True):
    duration: str = ""
    start: int = 0
    end: int = 0


class WatcherData(Struct, kw_only=True):
    nodes: dict[str, WatcherNode] = field(name="NodeMetricsMap")


class WatcherDocument(Struct, kw_only=True):
    """Node load in load-watcher's format. Times are Unix seconds."""

    timestamp: int = 0
    window: WatcherWindow = field(default_factory=WatcherWindow)
    source: str = ""
    data: WatcherData
