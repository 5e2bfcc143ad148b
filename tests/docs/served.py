"""Every metric that the exporter and the scheduler serve, each with a sample to show its labels."""

from datetime import UTC, datetime
from unittest.mock import Mock

from msgspec.structs import replace
from prometheus_client import generate_latest
from prometheus_client.metrics import MetricWrapperBase
from prometheus_client.parser import text_string_to_metric_families

from lab.programs import REPOSITORY
from netcost import Snapshot
from netcost.model.findings import Finding, FindingsDocument
from netcost_exporter.estimates import SelfCheck
from netcost_exporter.outputs.findings import finding_families
from netcost_exporter.outputs.metrics import render_view
from netcost_exporter.outputs.traffic import series
from netcost_exporter.round_trips import SERIES_A_PAIR
from netcost_exporter.snapshots import View
from netcost_scheduler.controllers.metrics import Metrics


def saved_snapshot():
    return Snapshot.from_json((REPOSITORY / "tests/compatibility/saved/snapshot.json").read_bytes())


def scheduler_metrics():
    snapshots, pending = Mock(age=1, reachable=True), Mock(by_uid={})
    return Metrics(snapshots=snapshots, pending=pending, writer=Mock(leading=True))


async def metric_families(rig):
    await rig.start()
    for name in "ab":
        await rig.add(name)
    await rig.wait_for_links(2, "bandwidth")
    # The rest have series only once something has happened.
    check, scheduler, now = SelfCheck(), scheduler_metrics(), datetime.now(UTC)
    check._summary = {"median": 0.1}
    faults = [
        Finding(kind="slow_link", nodes=["a"], summary="", remedy="", since=now, until=until)
        for until in (None, now)
    ]
    findings = FindingsDocument(generated_at=now, findings=faults)
    for metric in vars(scheduler).values():
        if isinstance(metric, MetricWrapperBase) and metric._labelnames:
            metric.labels(*metric._labelnames)
    snapshot, round_trips = saved_snapshot(), {("a", "b"): [1] * (SERIES_A_PAIR - 1)}
    link = snapshot.links[0]
    snapshot.links[0] = replace(link, latency=replace(link.latency, rtt_max_seconds=1))
    zones = series._ZONES
    texts = [
        (await rig.get("/metrics")).encode(),
        render_view(View(snapshot, tag=""), round_trips=round_trips),
        series._render({("a", "b", *zones): 1}, {zones: 1}, unseen_nodes=0, omitted=0),
        generate_latest(check),
        generate_latest(Mock(collect=lambda: finding_families(findings))),
        generate_latest(scheduler.registry),
    ]
    return [x for text in texts for x in text_string_to_metric_families(text.decode())]
