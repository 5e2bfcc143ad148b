"""Measuring again, and carrying on after a restart."""

import asyncio

import pytest
from msgspec import Raw

from netcost import RefusedError
from netcost.model.api import Progress, RemeasureRequest
from netcost.model.protocol import Hello
from netcost.model.units import GIB, MIB
from netcost_exporter.assignments.requests import Requests
from netcost_exporter.settings import BandwidthSettings
from netcost_exporter.store import Store
from tests.support import eventually


@pytest.fixture
async def three(rig):
    await rig.start()
    for name in "abc":
        await rig.add(name)
    await rig.wait_for_links(6, "bandwidth")
    return rig


async def rates(rig):
    return {ends: x["bytes_per_second"] for ends, x in (await rig.links("bandwidth")).items()}


async def test_a_request_measures_the_links_to_and_from_its_nodes(three):
    for probe in three.probes.values():
        probe.rate = 5e6
    done = await three.finished(await three.client.remeasure(RemeasureRequest(nodes=["a"])))
    assert (done.latency, done.bandwidth) == (
        Progress(total=1, measured=1),
        Progress(total=4, measured=4),
    )
    assert {ends for ends, rate in (await rates(three)).items() if rate == 1e8} == {
        ("b", "c"),
        ("c", "b"),
    }
    assert [bool(probe.work.refresh) for probe in three.probes.values()] == [True, False, False]


async def test_overlapping_requests_share_their_measurements(three):
    requests, now = three.exporter.coordinator.requests, asyncio.get_running_loop().time()
    scopes = [[], [], ["a"], ["a", "b"], ["b", "a"]]
    accepted = [requests.submit(RemeasureRequest(nodes=nodes), now) for nodes in scopes]
    assert len({each.id for each in accepted}) == 3
    done = [await three.finished(each) for each in accepted]
    assert [each.bandwidth.measured for each in done] == [6, 6, 4, 6, 6]
    assert three.tests_run() == 6 + 6


async def test_values_that_are_fresh_enough_are_not_measured_again(three):
    asked = RemeasureRequest(pairs=[("a", "b")], max_age_seconds=3600)
    await three.finished(await three.client.remeasure(asked))
    again = await three.client.remeasure(asked)
    assert (again.state, again.latency.measured, again.bandwidth.measured) == ("done", 3, 1)
    assert three.tests_run() == 6


async def test_what_cannot_be_measured_is_skipped_with_its_reason_and_keeps_its_value(three):
    await three.kill("c")
    await three.wait_for_states(a="ready", b="ready", c="silent")
    three.probes["b"].rate = None
    done = await three.finished(await three.client.remeasure())
    assert done.latency.skipped == {"the probe did not answer": 1}
    assert done.bandwidth.skipped == {"a node or its probe is not ready": 4, "the test failed": 1}
    assert set((await rates(three)).values()) == {1e8}
    assert 'tests_total{node="a",result="failure"} 1.0' in await three.get("/metrics")


def test_a_measurement_that_began_before_a_request_does_not_answer_it():
    store = Store(follows_cluster=False, now=0)
    store.join(Hello(node="a", addresses=[], port=1), 0)
    requests = Requests(store, BandwidthSettings())
    asked = requests.submit(RemeasureRequest(), 10)
    requests.settle_node("a", began=9.9)
    assert requests.progress(asked.id).state == "running"
    requests.settle_node("a", began=10)
    assert requests.progress(asked.id).state == "done"


def test_too_many_open_requests_are_refused():
    store = Store(follows_cluster=False, now=0)
    store.join(Hello(node="a", addresses=[], port=1), 0)
    requests = Requests(store, BandwidthSettings())
    for second in range(256):
        requests.submit(RemeasureRequest(), second)
    with pytest.raises(RefusedError, match="256 requests"):
        requests.submit(RemeasureRequest(), 300)


async def test_restarts_of_a_probe_and_then_the_exporter_lose_no_rate_and_reset_no_budget(rig):
    def balances():
        budgets, now = rig.exporter.coordinator.budgets, asyncio.get_running_loop().time()
        account = budgets.accounts["a"]
        return [
            bucket.balance(now) for bucket in (account.all, account.cross_site, budgets.cluster)
        ]

    async def ledgers_are_current():
        return all(b"per_second" in bytes(probe.work.ledger) for probe in rig.probes.values())

    rig.rtt = lambda *_: 0.010
    await rig.start()
    for name in "ab":
        await rig.add(name)
    await rig.wait_for_links(2, "bandwidth")
    spent = pytest.approx([GIB * daily / 4 - 20 * MIB for daily in (8, 1, 50)], abs=8 * MIB)
    assert balances() == spent

    await rig.kill("a")
    await rig.add("a", addresses=["127.0.1.9"])
    await eventually(ledgers_are_current)
    assert balances() == spent

    tests_before = rig.tests_run()
    await rig.restart()
    await rig.wait_for_links(2, "bandwidth")
    assert (balances(), rig.tests_run()) == (spent, tests_before)


async def test_a_ledger_that_cannot_be_read_costs_only_itself(rig, caplog):
    await rig.start()
    await rig.client.hello(Hello(node="a", addresses=[], port=1, ledger=Raw(b'{"budget": "all"}')))
    await rig.wait_for_states(a="ready")
    assert "ignoring the ledger of a" in caplog.text


async def test_a_test_whose_bytes_nobody_counted_is_charged_in_full(rig):
    await rig.start()
    receiver = await rig.add("a")
    receiver.transferred_bytes = None
    await rig.add("b")
    await rig.wait_for_links(2, "bandwidth")
    assert rig.exporter.coordinator.budgets.accounts["b"].sent_bytes["same_site"] == 256 * MIB
