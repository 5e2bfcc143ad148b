"""A fresh render of `/metrics` at the full budget, beside a plain prometheus-client collector.

Both must give the same samples. A figure is the best CPU time of five.
"""

import asyncio
import math
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from statistics import fmean, median

from msgspec.structs import replace
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.exporter_load import node_name, zone_of
from benchmarks.rig import Result
from benchmarks.simulated_probes import COLLECTORS, hello_of, measured
from netcost.model import labels
from netcost.model.measurements import Bandwidth, CollectorStatus, Load
from netcost.model.protocol import PeerLatency, Report
from netcost.model.snapshot import Link
from netcost_exporter.assignments.peering import Peering
from netcost_exporter.assignments.peers import peers_of
from netcost_exporter.estimates import SelfCheck
from netcost_exporter.members import Dated
from netcost_exporter.outputs.metrics import render_view
from netcost_exporter.settings import ExporterSettings
from netcost_exporter.snapshots import LinkRole, View, Views, prepared
from netcost_exporter.store import Store

Samples = dict[str, dict[frozenset[tuple[str, str]], float]]
Series = Iterable[tuple[list[str], float]]

SIZES, TRIALS, TARGET = (500, 1500, 5000), 5, 8


def run() -> Iterator[Result]:
    for size in SIZES:
        view = _view(size)
        ours, text = _best(render_view, view)
        samples = _parse(text)
        plain, plain_text = _best(PlainCollector(samples).render, view)
        del samples["netcost_series_omitted"]
        same = _agree(samples, _parse(plain_text))
        cells = {
            "Nodes": f"{size:,}",
            "Series": f"{sum(map(len, samples.values())):,}",
            "prometheus-client": f"{1000 * plain:.0f} ms",
            "netcost": f"{1000 * ours:.0f} ms",
            "Faster": f"{plain / ours:.1f} x",
            "Same samples": "yes" if same else "no",
        }
        yield Result(cells, same and plain / ours >= TARGET)


class PlainCollector:
    """Works each value out from the snapshot, for the families and links that netcost chose."""

    def __init__(self, chosen: Samples) -> None:
        self._families = {name.removeprefix("netcost_") for name in chosen}
        self._links = {(x["source"], x["target"]) for x in map(dict, chosen["netcost_link_up"])}

    def render(self, view: View) -> bytes:
        self._view, self._costs = view, view.network.link_costs()
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        view = self._view
        pairs = zip(view.snapshot.links, view.standings, strict=True)
        links = [link for link, standing in pairs if standing != LinkRole.PASSING]
        for name, label_names, series in (*self._of_nodes(), *self._of_links(links)):
            if name in self._families:
                family = GaugeMetricFamily(f"netcost_{name}", name, labels=label_names)
                for label_values, value in series():
                    family.add_metric(label_values, value)
                yield family

    def _of_nodes(self) -> Iterator[tuple[str, list[str], Callable[[], Series]]]:
        nodes = self._view.snapshot.nodes
        yield (
            "node_info",
            ["node", "zone", "region"],
            lambda: (([x.name, x.zone or "", x.region or ""], 1) for x in nodes),
        )
        yield "node_state", ["node", "state"], lambda: (([x.name, x.state], 1) for x in nodes)

        def load(resource: str) -> Callable[[], Series]:
            return lambda: (([x.name], getattr(x, resource).latest) for x in nodes)

        def collectors(field: str) -> Callable[[], Series]:
            return lambda: (
                ([x.name, name], float(getattr(status, field)))
                for x in nodes
                if x.probe
                for name, status in x.probe.collectors.items()
            )

        for resource in "cpu", "memory":
            yield f"node_{resource}_utilization_ratio", ["node"], load(resource)
        for field in "success", "duration_seconds":
            yield f"probe_collector_{field}", ["node", "collector"], collectors(field)

    def _of_links(self, links: list[Link]) -> Iterator[tuple[str, list[str], Callable[[], Series]]]:
        own = [link for link in links if (link.source, link.target) in self._links]
        zones = {node.name: node.zone or "" for node in self._view.snapshot.nodes}
        by_node, by_zones = defaultdict(list), defaultdict(list)
        for link in links:
            by_node[link.source,].append(link)
            by_zones[zones[link.source], zones[link.target]].append(link)

        def each(name: str) -> Callable[[], Series]:
            return lambda: (([x.source, x.target], self._value(x, name)) for x in own)

        def grouped(
            groups: Iterable[tuple[Iterable[str], list[Link]]], name: str
        ) -> Callable[[], Series]:
            combine, of = _AGGREGATES[name]
            return lambda: (
                ([*key], combine([self._value(x, of) for x in group])) for key, group in groups
            )

        for name in _LINK_VALUES:
            yield f"link_{name}", ["source", "target"], each(name)
        for name in _AGGREGATES:
            yield f"node_{name}", ["node"], grouped(by_node.items(), name)
            yield f"zone_{name}", ["source_zone", "target_zone"], grouped(by_zones.items(), name)

    def _value(self, link: Link, name: str) -> float:
        if name == "cost_seconds":
            return self._costs[link.source, link.target]
        part, field = _LINK_VALUES[name]
        return float(getattr(getattr(link, part), field))


_LINK_VALUES = {
    "up": ("latency", "reachable"),
    "rtt_seconds": ("latency", "rtt_seconds"),
    "rtt_max_seconds": ("latency", "rtt_max_seconds"),
    "jitter_seconds": ("latency", "jitter_seconds"),
    "loss_ratio": ("latency", "loss_ratio"),
    "cost_seconds": ("", ""),
    "bandwidth_bytes_per_second": ("bandwidth", "bytes_per_second"),
    "bandwidth_age_seconds": ("bandwidth", "age_seconds"),
}
_AGGREGATES: dict[str, tuple[Callable[[list[float]], float], str]] = {
    "links": (len, "up"),
    "unreachable_links": (lambda ups: len(ups) - sum(ups), "up"),
    "loss_ratio": (fmean, "loss_ratio"),
    **{x: (median, x) for x in ("rtt_seconds", "cost_seconds", "bandwidth_bytes_per_second")},
}


def _view(size: int) -> View:
    """From the exporter's own store, with every chosen link measured."""
    settings, store = ExporterSettings(), Store(follows_cluster=False, now=0)
    for number in range(size):
        hello = hello_of(node_name(number), number)
        store.join(replace(hello, labels={labels.ZONE: zone_of(number)}), 0)
    asyncio.run(Peering(store, Views(store, settings), SelfCheck(), settings).choose(0))
    for session in store.sessions.values():
        member = store.members[session.node]
        links = [
            PeerLatency(
                name=x.name, address=x.address, latency=measured(random.uniform(1e-4, 1e-3))
            )
            for x in peers_of(member, store)
        ]
        load = Load(latest=random.random(), mean=0.5, deviation=0.1)
        status = CollectorStatus(success=True, duration_seconds=random.random() / 100)
        statuses = dict.fromkeys(COLLECTORS, status)
        store.record(session, Report(links=links, cpu=load, memory=load, collectors=statuses), 0)
        for link in links:
            rate = Bandwidth(bytes_per_second=random.uniform(1e9, 2e9))
            member.file_bandwidth(link.name, Dated(rate, -random.uniform(0, 3600)))
    return Views(store, settings).current(1)


def _best(render: Callable[[View], bytes], view: View) -> tuple[float, bytes]:
    """Each trial gets a new view, in the state in which the exporter publishes one."""
    seconds = []
    for _ in range(TRIALS):
        fresh = prepared(View(view.snapshot, tag="", standings=view.standings))
        began = time.process_time()
        text = render(fresh)
        seconds.append(time.process_time() - began)
    return min(seconds), text


def _parse(text: bytes) -> Samples:
    return {
        family.name: {frozenset(x.labels.items()): x.value for x in family.samples}
        for family in text_string_to_metric_families(text.decode())
        if family.samples
    }


def _agree(ours: Samples, plain: Samples) -> bool:
    return ours.keys() == plain.keys() and all(
        ours[name].keys() == series.keys()
        and all(
            math.isclose(ours[name][key], value, rel_tol=1e-12) for key, value in series.items()
        )
        for name, series in plain.items()
    )
