"""`/metrics`."""

import asyncio
import time
from collections.abc import Iterable, Iterator

from aiohttp import web
from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, Metric

from netcost_exporter.assignments.budgets import Budgets
from netcost_exporter.outputs import node_series
from netcost_exporter.outputs.link_series import link_values, render_links
from netcost_exporter.outputs.node_series import gauge
from netcost_exporter.snapshots import View, Views

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class MetricsRoutes:
    def __init__(self, views: Views, budgets: Budgets) -> None:
        self._views = views
        self._budgets = budgets
        self._latest: tuple[View, asyncio.Task[bytes]] | None = None

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/metrics", self._metrics)]

    async def _metrics(self, _: web.Request) -> web.Response:
        now = time.monotonic()
        view = self._views.current(now)
        # Rendered once for each view, and in a thread, so that scrapes do not hold up reports.
        if self._latest is None or self._latest[0] is not view:
            self._latest = view, asyncio.create_task(asyncio.to_thread(render_view, view))
        rendering = self._latest[1]
        live = _render([*budget_families(self._budgets, now), *PROCESS_COLLECTOR.collect()])
        body = await asyncio.shield(rendering) + live
        response = web.Response(body=body, headers={"Content-Type": _CONTENT_TYPE})
        response.enable_compression()
        return response


def render_view(view: View) -> bytes:
    nodes, links = view.snapshot.nodes, link_values(view.snapshot, view.network.link_costs())
    families = [
        *node_series.node_families(nodes),
        *node_series.gpu_families(nodes),
        *node_series.collector_families(nodes),
        *node_series.aggregate_families(nodes, links),
    ]
    return render_links(links) + _render(families)


def budget_families(budgets: Budgets, now: float) -> Iterator[Metric]:
    sent = CounterMetricFamily(
        "netcost_bandwidth_test_bytes",
        "Bytes that the node sent in bandwidth tests.",
        labels=["node", "scope"],
    )
    tests = CounterMetricFamily(
        "netcost_bandwidth_tests",
        "Bandwidth tests in which the node was to send.",
        labels=["node", "result"],
    )
    for node, account in budgets.accounts.items():
        for scope, count in account.sent_bytes.items():
            sent.add_metric([node, scope], count)
        for result, count in account.tests.items():
            tests.add_metric([node, result], count)
    yield from (sent, tests)
    yield gauge(
        "node_bandwidth_budget_bytes",
        "Bytes that the node's bandwidth tests may still use.",
        ["node", "scope"],
        (
            ([node, scope], round(bucket.balance(now)))
            for node, account in budgets.accounts.items()
            for scope, bucket in (("all", account.all), ("cross_site", account.cross_site))
        ),
    )
    yield gauge(
        "cluster_bandwidth_budget_bytes",
        "Bytes that all tests across sites together may still use.",
        [],
        [([], round(budgets.cluster.balance(now)))],
    )


class _Families:
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


def _render(families: Iterable[Metric]) -> bytes:
    return generate_latest(_Families(families))
