"""The traffic dashboard's queries, on what a real Prometheus scrapes from a real exporter."""

import asyncio
import math
import time
from contextlib import ExitStack

import pytest

from lab import programs
from lab.prometheus import running_prometheus
from lab.requirements import require_programs
from netcost.model import labels
from netcost_exporter.settings import AccessSettings
from netcost_exporter.traffic.attribution import Route
from tests.dashboards.shipped import PANELS, interpolate
from tests.dashboards.test_with_prometheus import fields_needed
from tests.exporter.conftest import rig
from tests.exporter.test_traffic_outputs import RATES, ZONES, count, count_rates
from tests.support import eventually

__all__ = ["rig"]

pytestmark = pytest.mark.slow

OWN_PANELS = {name: panel for name, panel in PANELS.items() if name.startswith("traffic/")}
DETOURS = {
    Route("mail/far", "mail/db", "a1", "a2", False): 1000,
    Route("(outside)", "mail/db", None, "a2", False): 400,
}
"""Bytes a second through a NodePort on b1. The first cross zones twice, the others once."""


def ask(prometheus, at, **choices):
    """Each panel's values, by the series' label values or else by the legend."""
    found = {}
    for name, panel in OWN_PANELS.items():
        values = found[name.removeprefix("traffic/")] = {}
        for target in panel["targets"]:
            query = interpolate(target["expr"], "traffic", **{"price": "0"} | choices)
            for names, value in prometheus.query_range(query, start=at, end=at):
                assert names.keys() >= fields_needed(panel, target)
                values[" ".join(names.values()) or target.get("legendFormat", "")] = value
    return found


async def scraped(rig, directory, token):
    """Every edge grows by the same step, so their rates have the ratios of `RATES`."""
    directory.mkdir()
    with ExitStack() as stack:
        starting = running_prometheus(directory, [rig.url], token=token)
        prometheus = await asyncio.to_thread(stack.enter_context, starting)
        for step in "count(netcost_traffic_bytes_total)", "rate(netcost_traffic_bytes_total[1m])>0":
            count_rates(rig.exporter.traffic.ledger, RATES)
            count(rig.exporter.traffic.ledger, "b1", {x: 100 * y for x, y in DETOURS.items()})
            await eventually(lambda step=step: asyncio.to_thread(prometheus.query, step))
        at = math.ceil(time.time())
        await eventually(lambda: time.time() > at)
        return [
            await asyncio.to_thread(ask, prometheus, at, **choices)
            for choices in (
                {},
                {"price": "0.5", "source": ["wiki/php"]},
                {"target": ["shop/cache"]},
                {"target": ["mail/db"]},
            )
        ]


async def test_the_panels_show_what_crosses_zones_and_names_only_with_a_token(rig, tmp_path):
    require_programs(*programs.PROMETHEUS)
    await rig.start(access=AccessSettings(token="shared"))
    for node, zone in ZONES.items():
        await rig.add(node, labels={labels.ZONE: zone})
    rates = {(x.source, x.source_node, x.target_node): y for x, y in RATES.items() if not x.is_own}
    across = rates["shop/web", "a1", "b1"] + rates["wiki/php", "c1", "b1"] + 2400
    share = across / (sum(rates.values()) + 1400)

    whole, wiki, local, mail = await scraped(rig, tmp_path / "reader", "shared")
    hidden, *_ = await scraped(rig, tmp_path / "stranger", None)

    assert [name for name, values in whole.items() if not values] == ["Cost a month"]
    assert whole["Costliest edges"].keys() == {
        *("shop/web shop/db", "wiki/php shop/db", "mail/far mail/db", "(outside) mail/db")
    }
    assert whole["From zone to zone"].keys() == {"a a", "a b", "c b", "c no zone", "no zone a"}
    assert whole["Over time"].keys() == {"all", "across zones", "netcost's own"}
    assert (whole["Unseen nodes"], whole["Workloads' names"]) == ({"": 1}, {"": 0})
    gib = wiki["All traffic"][""] / 8 * 0.4 * 730 * 3600 / 2**30
    assert wiki["GiB a month across zones"][""] == pytest.approx(gib)
    assert wiki["Cost a month"][""] == pytest.approx(gib / 2)
    assert local["GiB a month across zones"] == {"": 0}
    assert mail["Over time"]["across zones"] / mail["Over time"]["all"] == pytest.approx(
        2400 / 1400
    )
    for shown in whole, hidden:
        assert shown["Share across zones"][""] == pytest.approx(share, rel=1e-3)
    assert hidden["Busiest edges"].keys() == {"(hidden) (hidden)"}
    assert hidden["Workloads' names"] == {"": 2}
