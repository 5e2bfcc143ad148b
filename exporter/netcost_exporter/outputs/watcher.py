"""load-watcher's API, so that the stock Trimaran plugins can run on netcost's measurements."""

import time

import msgspec
from aiohttp import web

from netcost.model.snapshot import MeasuredNode, Snapshot
from netcost.model.watcher import (
    WatcherData,
    WatcherDocument,
    WatcherMetric,
    WatcherNode,
    WatcherWindow,
)
from netcost_exporter.http import json_response
from netcost_exporter.outputs.per_view import PerView
from netcost_exporter.pacing import in_worker
from netcost_exporter.snapshots import Views
from netcost_exporter.store import Store


class WatcherRoutes:
    """Like the original, these check no method and answer no `application/problem+json`."""

    def __init__(self, store: Store, views: Views) -> None:
        self._store = store
        self._views = views
        self._document = PerView(lambda view: in_worker(_with_json, view.snapshot))

    def routes(self) -> list[web.RouteDef]:
        return [
            web.route("*", "/watcher", self._load),
            web.route("*", "/watcher/health", self._health),
        ]

    async def _load(self, request: web.Request) -> web.Response:
        # Trimaran keeps its old data on an error, and drops it all for a 200. So a part of the
        # cluster is an error after a restart, but nodes that went stale are left out of a 200.
        view = self._views.current(time.monotonic())
        if not self._store.has_seen_load or view.snapshot.warming_up:
            return web.Response(status=500)
        document, whole = await self._document.of(view)
        if host := request.query.get("host"):
            if host not in document.data.nodes:
                message = f"No metrics found for host {host}".encode(errors="replace")
                return web.Response(status=404, body=message, content_type="application/json")
            data = WatcherData(nodes={host: document.data.nodes[host]})
            return json_response(msgspec.structs.replace(document, data=data))
        return web.Response(body=whole, content_type="application/json")

    async def _health(self, _: web.Request) -> web.Response:
        nodes = self._views.current(time.monotonic()).snapshot.nodes
        return web.Response(status=200 if any(node.cpu or node.memory for node in nodes) else 503)


def _with_json(snapshot: Snapshot) -> tuple[WatcherDocument, bytes]:
    document = watcher_document(snapshot)
    return document, msgspec.json.encode(document)


def watcher_document(snapshot: Snapshot) -> WatcherDocument:
    end, seconds = int(snapshot.generated_at.timestamp()), round(snapshot.load_window_seconds)
    duration = f"{seconds}s" if seconds % 60 else f"{seconds // 60}m"
    nodes = {
        node.name: WatcherNode(metrics=metrics)
        for node in snapshot.nodes
        if (metrics := _metrics(node, duration))
    }
    return WatcherDocument(
        timestamp=end,
        window=WatcherWindow(duration=duration, start=end - seconds, end=end),
        source="netcost",
        data=WatcherData(nodes=nodes),
    )


def _metrics(node: MeasuredNode, rollup: str) -> list[WatcherMetric]:
    return [
        WatcherMetric(
            name=f"netcost_node_{kind.lower()}_utilization_ratio",
            type=kind,
            operator=operator,
            rollup=rollup,
            value=round(100 * ratio, 3),  # The client's decoder overflows on long decimals.
        )
        for kind, load in (("CPU", node.cpu), ("Memory", node.memory))
        if load
        for operator, ratio in (("AVG", load.mean), ("STD", load.deviation))
    ]
