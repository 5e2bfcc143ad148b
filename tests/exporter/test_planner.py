"""Which tests run together, and what they may spend. The clock is an argument here."""

from itertools import combinations, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netcost.model.api import RemeasureRequest
from netcost.model.measurements import Bandwidth, Latency
from netcost.model.protocol import Hello
from netcost.model.selectors import parse_selector
from netcost.model.units import GIB, MIB
from netcost_exporter.assignments.budgets import Bucket, Budgets
from netcost_exporter.assignments.planner import RoundPlanner
from netcost_exporter.assignments.requests import Requests
from netcost_exporter.members import Dated
from netcost_exporter.settings import BandwidthSettings
from netcost_exporter.store import Store

DAY = 86400


class Mesh:
    """Links so fast that every test uses all the bytes that it may."""

    def __init__(self, sites, **settings):
        self.sites = {f"n{number}": site for number, site in enumerate(sites)}
        self.store, settings = Store(follows_cluster=False, now=0), BandwidthSettings(**settings)
        self.requests, self.budgets = Requests(self.store, settings), Budgets(settings, 0)
        self.planner = RoundPlanner(self.store, self.requests, self.budgets, settings)
        for number, name in enumerate(self.sites):
            address, labels = f"127.0.1.{number + 1}", {"name": name}
            hello = Hello(node=name, addresses=[address], port=1, bandwidth_port=2, labels=labels)
            self.store.join(hello, 0)
            self.store.members[name].peers.stable = self.sites.keys() - {name}

    def round(self, now, *, fail=False):
        for name, member in self.store.members.items():
            member.session.hear(now)
            latency = Dated(Latency(reachable=True, rtt_seconds=0.001), now)
            member.latencies = {other: latency for other in self.sites if other != name}
        planned = self.planner.next_round(self.sites, now)
        for test in planned.tests if planned else []:
            if not fail:
                test.source.bandwidths[test.target.name] = Dated(
                    Bandwidth(bytes_per_second=1e9), now
                )
            self.planner.note_outcome(ends(test), failed=fail, now=now)
            self.requests.settle_pair(ends(test), began=now)
        return planned

    def sweep(self, now=0):
        return list(iter(lambda: self.round(now), None))


def ends(test):
    return test.source.name, test.target.name


def all_tests(rounds):
    return [test for planned in rounds if planned for test in planned.tests]


@given(st.lists(st.integers(0, 2), min_size=1, max_size=7))
def test_the_first_sweep_tests_each_link_once_and_none_disturbs_another(sites):
    mesh = Mesh(sites)
    rounds = mesh.sweep()
    assert sorted(map(ends, all_tests(rounds))) == sorted(permutations(mesh.sites, 2))
    for planned in rounds:
        for one, other in combinations(map(ends, planned.tests), 2):
            assert not set(one) & set(other)
            crossing = {mesh.sites[name] for name in one}
            assert len(crossing) == 1 or crossing != {mesh.sites[name] for name in other}


@pytest.mark.parametrize(("sites", "rounds"), [("aaaa", 6), ("abcd", 6), ("aaab", 6), ("aabb", 10)])
def test_four_nodes_take_the_fewest_rounds_possible(sites, rounds):
    assert len(Mesh(sites).sweep()) == rounds


def test_a_round_hushes_its_nodes_and_its_crossing_and_no_other_link():
    mesh = Mesh("aaabbc", selector=parse_selector("name in (n0,n3)"))
    planned = mesh.round(0)
    quiet = {pair for pair in combinations(mesh.sites, 2) if planned.is_clear(*pair)}
    assert quiet == {("n1", "n2"), ("n1", "n5"), ("n2", "n5"), ("n4", "n5")}


@pytest.mark.parametrize("sites", ["aaaa", "aabb"])
def test_a_tenant_that_asks_in_a_loop_gets_no_more_than_the_budgets(sites):
    mesh, tests = Mesh(sites), []
    for now in range(0, DAY + 1, 600):
        asked = mesh.requests.submit(RemeasureRequest(), now)
        for name in mesh.sites:
            mesh.requests.settle_node(name, began=now)
        tests += all_tests(mesh.sweep(now))

    for name in mesh.sites:
        own = [test for test in tests if name in ends(test)]
        assert sum(test.max_bytes for test in own) <= 1.25 * 8 * GIB
        assert sum(test.max_bytes for test in own if test.crosses_sites) <= 1.25 * GIB
    assert sum(test.max_bytes for test in tests) > 8 * GIB, "the budgets did not refill"
    assert max(test.max_bytes for test in tests) == 256 * MIB
    assert mesh.requests.progress(asked.id).bandwidth.skipped["the bandwidth budget is spent"]


def test_the_cluster_has_one_budget_across_sites():
    tests = all_tests(Mesh("aabbcc", cluster_cross_site_bytes_a_day=400 * MIB).sweep())
    assert 59 * MIB < sum(test.max_bytes for test in tests if test.crosses_sites) <= 75 * MIB
    assert sum(not test.crosses_sites for test in tests) == 6


def test_routine_tests_go_on_but_leave_enough_for_a_request():
    mesh = Mesh("aaaa")
    mesh.sweep()
    routine = all_tests(mesh.round(now) for now in range(3600, 2 * DAY, 600))
    assert set(map(ends, routine)) == set(permutations(mesh.sites, 2))
    asked = mesh.requests.submit(RemeasureRequest(), 2 * DAY)
    mesh.sweep(2 * DAY)
    assert mesh.requests.progress(asked.id).bandwidth.measured == 12


def test_a_link_is_tested_again_after_the_interval():
    mesh = Mesh("aa", interval_seconds=DAY, node_bytes_a_day=1000 * GIB)
    mesh.sweep()
    assert mesh.round(DAY - 1) is None
    assert mesh.round(DAY).tests


def test_a_first_sweep_that_outruns_the_budget_leaves_enough_for_a_request():
    mesh = Mesh("abc" * 6)
    assert len(all_tests(mesh.sweep())) < 18 * 17
    asked = mesh.requests.submit(RemeasureRequest(pairs=[("n0", "n1"), ("n1", "n0")]), 0)
    for name in mesh.sites:
        mesh.requests.settle_node(name, began=0)
    mesh.sweep()
    assert mesh.requests.progress(asked.id).bandwidth.measured == 2


def test_a_request_whose_turn_does_not_come_ends():
    mesh = Mesh("aa")
    asked = mesh.requests.submit(RemeasureRequest(), 0)
    mesh.requests.expire(901)
    skipped = mesh.requests.progress(asked.id).bandwidth.skipped
    assert skipped == {"its turn did not come in time": 2}


def test_a_link_that_keeps_failing_is_tried_less_and_less():
    mesh = Mesh("aa", node_bytes_a_day=1000 * GIB)
    tried = [
        now
        for now in range(100)
        if ("n0", "n1") in map(ends, all_tests([mesh.round(now, fail=True) for _ in range(2)]))
    ]
    assert tried == [0, 5, 15, 35, 75]


@pytest.mark.parametrize(
    ("settings", "tested"),
    [({"enabled": False}, 0), ({"selector": parse_selector("name!=n2")}, 2)],
    ids=["everywhere", "by selector"],
)
def test_tests_can_be_switched_off(settings, tested):
    mesh = Mesh("aaa", **settings)
    asked = mesh.requests.submit(RemeasureRequest(), 0)
    assert len(all_tests(mesh.sweep())) == tested
    progress = mesh.requests.progress(asked.id).bandwidth
    assert (progress.total, progress.measured) == (tested, tested)


def test_a_bucket_starts_at_a_quarter_and_fills_steadily_up_to_a_day():
    bucket = Bucket(1000, 0)
    assert [bucket.balance(days * DAY) for days in (0, 0.5, 30)] == [250, 750, 1000]
    bucket.restore(900, age=0, now=0)
    assert bucket.balance(0) == 900
    for later in 100, 800:
        bucket.restore(later, age=DAY / 10, now=0)
    assert bucket.balance(0) == 200
