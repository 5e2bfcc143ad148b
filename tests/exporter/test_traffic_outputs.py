"""Traffic as the API, the metrics and the commands give it, and to whom."""

import asyncio
import json
import random
import re
import time
from collections import Counter

import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from netcost.errors import RefusedError
from netcost.model import labels
from netcost.model.findings import Finding
from netcost.model.traffic_protocol import PairCount, TrafficReading
from netcost.model.units import GIB
from netcost_cli.commands import doctor, traffic
from netcost_exporter.doctor import Doctor
from netcost_exporter.outputs.traffic.series import TrafficSeries
from netcost_exporter.outputs.traffic.view import take_view
from netcost_exporter.settings import AccessSettings
from netcost_exporter.traffic.attribution import Route
from netcost_exporter.traffic.ledger import CollectorRecord, Ledger

ZONES = {"a1": "a", "a2": "a", "b1": "b", "c1": "c"}
READER = {"Authorization": "Bearer shared"}
GIB_AN_HOUR = GIB / 3600
RATES = {
    Route("shop/web", "shop/db", "a1", "b1", False): GIB_AN_HOUR,
    Route("shop/web", "shop/db", "a1", "a2", False): GIB_AN_HOUR,
    Route("shop/web", "shop/cache", "a1", "a1", False): 9e6,
    Route("wiki/php", "shop/db", "c1", "b1", False): 2000,
    Route("wiki/php", "(outside)", "c1", None, False): 3000,
    Route("netcost/probe", "netcost/probe", "b1", "a1", True): 5000,
}


def count(ledger, node, sizes, seconds=100):
    """One reading, of so many bytes for each route."""
    now = time.monotonic()
    ledger.collectors.setdefault(node, CollectorRecord()).heard_at = now + 3600
    routes = [
        (x, PairCount("", "", 80, False, False, size, 0, 7 * seconds)) for x, size in sizes.items()
    ]
    ledger.record(node, TrafficReading(number=1, seconds=seconds, counts=[]), routes, now)


def count_rates(ledger, rates):
    for node in {route.source_node for route in rates}:
        count(ledger, node, {x: round(100 * rates[x]) for x in rates if x.source_node == node})


def samples(text, name="netcost_traffic_bytes_total"):
    found = [x for family in text_string_to_metric_families(text) for x in family.samples]
    keys = (tuple(v for k, v in x.labels.items() if v or k != "via_zone") for x in found)
    return {key: x.value for key, x in zip(keys, found, strict=True) if x.name == name}


async def run(command, *arguments):
    return await asyncio.to_thread(
        CliRunner().invoke, command.command, arguments, catch_exceptions=False
    )


@pytest.fixture
async def counted(rig):
    await rig.start(access=AccessSettings(token="shared"))
    for node, zone in ZONES.items():
        await rig.add(node, labels={labels.ZONE: zone})
    count_rates(rig.exporter.traffic.ledger, RATES)
    return rig


@pytest.fixture
def faults(monkeypatch):
    """What the exporter's doctor finds."""
    found, real = [], Doctor.findings
    monkeypatch.setattr(Doctor, "findings", lambda *given: replace(real(*given), findings=found))
    return lambda kind, nodes, **more: found.append(
        Finding(kind=kind, nodes=nodes, summary="It is bad", remedy="Mend it.", **more)
    )


async def read(rig, path, headers=READER):
    async with rig.http.get(path, headers=headers) as response:
        return response.status, await response.text()


async def test_no_route_names_a_workload_without_a_token(counted, faults):
    faults("slow_link", ["a1", "b1"])
    routes = {x.resource.canonical for x in counted.exporter.app.router.routes()}
    paths = [re.sub(r"{\w+}", "a1", route.replace("{target}", "b1")) for route in routes]

    async def naming(headers):
        return {x for x in paths if "shop/" in (await read(counted, x, headers))[1]}

    assert await naming(READER) >= {
        "/metrics",
        "/api/v1/findings",
        "/api/v1/traffic",
        "/api/v1/links/a1/b1/traffic",
    }
    for headers in {}, {"Authorization": "Bearer wrong"}:
        assert await naming(headers) == set()
        assert (await read(counted, "/api/v1/traffic", headers))[0] == 401
        assert json.loads((await read(counted, "/api/v1/findings", headers))[1])["workloads_hidden"]


async def test_without_a_token_metrics_have_the_same_sums_by_zones(counted):
    named, hidden = [(await read(counted, "/metrics", x))[1] for x in (READER, {})]
    sums = Counter()
    for (_, _, *zones), value in samples(named).items():
        sums["(hidden)", "(hidden)", *zones] += value

    assert samples(named)["wiki/php", "shop/db", "c", "b"] == 200_000
    assert samples(hidden) == sums
    for text in named, hidden:
        assert samples(text, "netcost_traffic_own_bytes_total") == {("b", "a"): 500_000}
        assert samples(text, "netcost_traffic_unseen_nodes") == {(): 1}


async def test_an_exporter_that_counts_nothing_says_so_before_it_asks_for_a_token(rig):
    await rig.start(access=AccessSettings(token="shared"))
    with pytest.raises(RefusedError, match=r"404: traffic is not counted: .* --traffic"):
        await (await rig.client_with(None)).traffic()
    assert "netcost_traffic" not in await rig.get("/metrics")


async def test_a_namespace_keeps_edges_with_either_end_there_and_a_limit_keeps_the_sums(counted):
    wiki = await counted.client.traffic(namespaces=["wiki"])
    shop = await counted.client.traffic(namespaces=["shop"], limit=1)

    assert [x.target for x in wiki.edges] == ["shop/db", "(outside)"]
    assert (wiki.bytes_per_second, wiki.own_edges) == (pytest.approx(5000), [])
    assert ([x.source for x in shop.edges], shop.omitted_edges) == (["shop/web"], 2)
    assert shop.cross_zone_bytes_per_second == pytest.approx(GIB_AN_HOUR + 2000)
    assert (await counted.client.traffic(namespaces=["sho"])).edges == []
    assert (await read(counted, "/api/v1/traffic?limit=-1"))[0] == 400


async def test_a_long_list_is_whole_json_and_keeps_its_names(counted):
    names = [f'big/"edges":[{number}\\' for number in range(1100)]
    sizes = {Route(name, "big/db", "a2", "b1", False): 1 for name in names}
    count(counted.exporter.traffic.ledger, "a2", sizes)

    document = await counted.client.traffic(namespaces=["big"])

    assert [edge.source for edge in document.edges] == names


@pytest.mark.parametrize(
    ("kind", "nodes", "more", "expected"),
    [
        ("slow_link", ["b1", "a1"], {}, [("shop/web", GIB_AN_HOUR)]),
        ("lossy_link", ["a1", "c1"], {}, []),
        ("lossy_link", ["a2", "c1"], {}, None),
        ("lossy_node", ["a1"], {}, [("shop/web", 2 * GIB_AN_HOUR)]),
        ("slow_node", ["b1"], {}, [("shop/web", GIB_AN_HOUR), ("wiki/php", 2000)]),
        ("slow_zones", ["a1", "a2", "b1"], {"zones": ["a", "b"]}, [("shop/web", GIB_AN_HOUR)]),
        ("partition", ["a1", "a2"], {"zones": ["a"]}, [("shop/web", GIB_AN_HOUR)]),
        ("faulty_path", ["c1"], {"groups": [["c1"], ["a1", "b1"]]}, [("wiki/php", 2000)]),
        ("silent_probe", ["a1"], {}, None),
    ],
)
async def test_a_fault_names_the_workloads_whose_bytes_cross_it(
    counted, faults, kind, nodes, more, expected
):
    faults(kind, nodes, **more)
    (finding,) = (await counted.client.findings()).findings
    users = finding.workloads and [(x.source, x.bytes_per_second) for x in finding.workloads]
    assert users == (expected and [(name, pytest.approx(rate)) for name, rate in expected])


async def test_a_link_has_its_workloads_in_either_direction(counted):
    _, text = await read(counted, "/api/v1/links/a2/a1/traffic")
    user = {"source": "shop/web", "target": "shop/db"}
    assert json.loads(text) == {
        "workloads": [user | {"bytes_per_second": pytest.approx(GIB_AN_HOUR)}],
        "unseen_nodes": ["a2"],
    }
    assert (await read(counted, "/api/v1/links/a2/nowhere/traffic"))[0] == 404


@pytest.mark.parametrize("zones", ["ab", "abcdef"])
async def test_within_a_budget_each_byte_is_in_one_series_and_none_falls(zones):
    dice, ledger = random.Random(1), Ledger(zone_of=lambda node: node)
    series, sent, shown, last = TrafficSeries(ledger, series=50), 0, Counter(), {}
    for step in range(30):
        sizes = {
            Route(f"n/{dice.randrange(3 + 4 * step)}", "n/db", *dice.choices(zones, k=2), False): (
                dice.randrange(1, 100 * 2**step)
            )
            for _ in range(8)
        }
        for route, size in sizes.items():
            count(ledger, route.source_node, {route: size})
        sent += sum(sizes.values())
        text = (await series.named(0)).decode()

        now = samples(text)
        assert len(re.findall("^netcost", text, re.M)) <= 50
        assert all(value >= last.get(key, 0) for key, value in now.items())
        shown.update({key: value - last.get(key, 0) for key, value in now.items()})
        assert shown.total() == sent
        last = now
        if step % 10 == 9:
            ledger.edges.pop((next(iter(now))[0], "n/db", False))
    assert samples(text, "netcost_traffic_edges_omitted")[()] > 0
    assert max(sizes, key=sizes.get).source in {key[0] for key in now}


async def test_the_command_lists_gib_a_month_and_money_only_with_a_price(counted):
    access = f"--exporter={counted.url}", "--token=shared"
    plain = (await run(traffic, *access)).output
    priced = (await run(traffic, *access, "--cross-zone-price=0.02", "--limit=1")).output
    document = json.loads((await run(traffic, *access, "--cross-zone-price=2", "-ojson")).output)

    assert "No traffic of shpo has" in (await run(traffic, *access, "-nshpo")).output
    assert "COST" not in plain
    assert re.search(r"\(outside\) +24 kbit/s +\? +\? ", plain)
    assert re.search(r"shop/cache +72 Mbit/s +0% +0\.0 ", plain)
    assert re.search(r"shop/web +shop/db +4\.77 Mbit/s +50% +730\.0 +14\.60 +14\.0\n3 more", priced)
    assert "at least 734.9 GiB a month cross zones, and cost 14.70." in priced
    assert "Not included: 488 KiB" in priced
    assert "a2: no traffic collector has reported" in priced
    assert document["edges"][0]["cross_zone_cost_per_month"] == pytest.approx(1460)
    assert (len(document["edges"]), document["unseen_nodes"]) == (4, ["a2"])


async def test_a_one_off_transfer_is_shown_as_it_is_and_not_projected(counted):
    backup = Route("jobs/backup", "jobs/store", "a2", "b1", False)
    count(counted.exporter.traffic.ledger, "a2", {backup: 2 * GIB}, seconds=10)
    access = f"--exporter={counted.url}", "--token=shared", "--cross-zone-price=0.02"

    whole, alone = [(await run(traffic, *access, *more)).output for more in ([], ["-njobs"])]
    document = json.loads((await run(traffic, *access, "-njobs", "-ojson")).output)

    assert re.search(r"jobs/store +1\.72 Gbit/s +100% +\(2 GiB so far\) +- ", whole)
    assert "734.9 GiB a month cross zones, and cost 14.70." in whole
    assert "no month is projected.\nWith bursts and new edges, 2 GiB have crossed" in alone
    assert document["cross_zone_cost_per_month"] is None


async def test_without_zones_the_command_claims_no_zero(rig):
    await rig.start()
    for node in "a1", "b1":
        await rig.add(node)
    count_rates(rig.exporter.traffic.ledger, {Route("web", "db", "a1", "b1", False): 1000})

    output = (await run(traffic, f"--exporter={rig.url}", "--cross-zone-price=1")).output

    assert re.search(r"8 kbit/s +\? +\? +\? ", output)
    assert "GiB a month" not in output
    assert "For 1 edge the bytes across zones are unknown" in output


async def test_doctor_names_workloads_or_says_how_to_see_them(
    counted, faults, monkeypatch, tmp_path
):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    faults("slow_link", ["b1", "c1"])
    url = f"--exporter={counted.url}"

    assert (
        "used by   wiki/php -> shop/db, 16 kbit/s"
        in (await run(doctor, url, "--token=shared")).output
    )
    assert "set NETCOST_TOKEN to a reader's token" in (await run(doctor, url)).output


@pytest.mark.parametrize(
    ("source", "via", "target", "zones", "crossings"),
    [
        ("a1", "b1", "a2", ("a", "b", "a"), 2),
        ("a1", "b1", "c1", ("a", "b", "c"), 2),
        ("a1", "a2", "b1", ("a", "b"), 1),
        ("a1", "b1", None, ("a", "b", ""), 1),
        (None, "b1", "a1", ("", "b", "a"), 1),
        (None, "a2", "a1", ("", "a"), 0),
    ],
)
async def test_the_metrics_count_a_node_ports_detour_once_as_the_api_does(
    counted, source, via, target, zones, crossings
):
    ledger, route = counted.exporter.traffic.ledger, Route("n/far", "n/db", source, target, False)
    series = TrafficSeries(ledger, series=1000)
    for total in 1000, 2000:
        count(ledger, via, {route: 1000})
        shown = samples((await series.named(0)).decode())
        own = {key: value for key, value in shown.items() if {"n/far", "(other)"} & {*key}}
        assert own == {("n/far", "n/db", *zones): total}
    edges = (await take_view(counted.exporter.traffic, time.monotonic())).document.edges
    for text in await series.named(0), series.hidden(0):
        assert sum(samples(text.decode()).values()) == sum(edge.bytes_total for edge in edges)
    (edge,) = (found for found in edges if found.source == "n/far")
    assert edge.cross_zone_bytes_per_second == pytest.approx(crossings * edge.bytes_per_second)
    assert (edge.bytes_total, edge.cross_zone_bytes_total) == (2000, crossings * 2000)
