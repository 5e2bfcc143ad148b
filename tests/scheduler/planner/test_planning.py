"""What the planner decides."""

import gc
import itertools
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netcost.model.labels import PEERS, SPREAD, ZONE
from netcost.model.objects import Node, Pod
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.planner import routed_search
from netcost_scheduler.planner.planning import TimeLimits, plan
from netcost_scheduler.plugins.registry import profile_of
from netcost_scheduler.solver import Status, warm_up
from netcost_scheduler.workloads.submission import submit
from tests.scheduler.builders import links, measured, pod, service, snapshot
from tests.scheduler.planner.builders import (
    HOST,
    apart,
    app_group,
    claim,
    decide,
    decisions,
    gang,
    host,
    hosts,
    inventory,
    member,
    messages,
    mounting,
    near,
    nodes_of,
    passing,
    port,
    skew,
    storage_class,
    term,
    volume,
    workload,
    zoned,
)

pytestmark = pytest.mark.slow

FOUR = "a1 a2 b1 b2"
GPU = "nvidia.com/gpu"


@pytest.fixture(scope="module", autouse=True)
def compiled():
    warm_up()


def test_it_finds_the_cheapest_placement_and_its_cost():
    ms = {"a1 a2": 5, "a1 a3": 1, "a1 a4": 7, "a2 a3": 6, "a2 a4": 9, "a3 a4": 2}
    pods = [
        member("web", talks="api", cpu="3"),
        member("api", talks=" web , my-db,", cpu="3", annotations={"latency-my-db": "10"}),
        member("my-db", cpu="3"),
    ]
    decision = decide(pods, hosts("a1 a2 a3 a4"), zoned("a1 a2 a3 a4", ms=ms))
    assert nodes_of(decision) == {"web": "a4", "api": "a3", "my-db": "a1"}
    assert decision.seconds == pytest.approx(0.010 + 2 * 0.002)
    assert decision.edges[0] == ("api", "my-db", pytest.approx(0.010))
    assert decision.blind_seconds > decision.seconds


def test_no_copy_of_the_cluster_waits_for_the_garbage_collector():
    """The scheduler seldom collects, and a large cluster's copy takes tens of MiB."""

    def clusters():
        return sum(type(found) is Cluster for found in gc.get_objects())

    gc.disable()
    try:
        before = clusters()
        assert decide([member("web", talks="db"), member("db")], hosts(FOUR), zoned(FOUR)).fits
        assert clusters() == before
    finally:
        gc.enable()


def test_an_edge_to_a_service_is_shared_among_its_replica_pairs():
    back = workload(member("back", labels={"role": "api"}, cpu="3"), replicas=2)
    manifests = [member("front", talks="api"), back, service("api", {"role": "api"})]
    assert decide(manifests, hosts("a1 b1"), zoned("a1 b1")).seconds == pytest.approx(0.005)


def test_members_start_in_steps():
    ids = {"last": {}, "web": {"id": "10"}, "db": {"id": "2"}, "cache": {"id": "2"}}
    decision = decide([member(name, labels=labels) for name, labels in ids.items()], hosts("a1"))
    steps = [["default/db", "default/cache"], ["default/web"], ["default/last"]]
    assert decision.start_order == steps


def test_a_member_that_needs_a_later_one_starts_with_it():
    early = member("early", labels={"id": "1"}, affinity=near(term(HOST, {"id": "2"})))
    decision = decide([early, member("late", labels={"id": "2"})], hosts(FOUR))
    assert decision.start_order == [["default/late", "default/early"]]
    assert len(set(decision.placements.values())) == 1


class TestAllOrNothing:
    def test_two_slots_of_which_one_is_taken(self):
        cluster = [*hosts("a1 a2", cpu="1"), pod("other", on="a1", requests={"cpu": "1"})]
        decision = decide([member("a", cpu="1"), member("b", cpu="1")], cluster)
        assert (decision.placements, decision.seconds) == ({}, None)
        assert decision.refusal == (
            "default/b fits on no node beside 1 other pod of its application: "
            "a1 and 1 more: has 0m of cpu unrequested, and the pod requests 1000m"
        )

    def test_a_pod_that_fits_nowhere_is_the_one_named(self):
        pods = [member("a", cpu="3"), member("b", cpu="3"), member("c", requests={GPU: "1"})]
        refusal = decide(pods, [host("a1"), host("a2", spec={"unschedulable": True})]).refusal
        assert refusal == (
            f"default/c fits on no node: a1: has 0 of {GPU} unrequested, and the pod requests 1; "
            "a2: cordoned"
        )

    def test_missing_members(self):
        pods = [member(name, labels={"nb_pods": "5"}) for name in "abc"]
        assert decide(pods, hosts("a1")).refusal == "only 3 of its 5 pods exist"

    def test_interleaved_applications_share_16_gpus(self):
        sizes = {"eight": 8, "five": 5, "seven": 7, "three": 3, "one": 1}
        pods = [
            member(f"{app}{n}", app=app, requests={GPU: "1"})
            for n in range(8)
            for app, size in sizes.items()
            if n < size
        ]
        found = decisions(pods, hosts(FOUR, **{GPU: "4"}))
        assert [len(decision.placements) for decision in found] == [8, 5, 0, 3, 0]
        used = Counter(name for decision in found for name in decision.placements.values())
        assert set(used.values()) == {4}

    def test_an_impossible_application_holds_no_room(self):
        manifests = [workload(member("big", cpu="1"), replicas=10), member("s", app="s", cpu="4")]
        assert [decision.fits for decision in decisions(manifests, hosts("a1"))] == [False, True]

    def test_a_terminating_pod_holds_its_gpu(self):
        leaving = pod("leaving", on="a1", requests={GPU: "1"})
        leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
        cluster = [host("a1", **{GPU: "1"}), leaving]
        assert GPU in decide([member("a", requests={GPU: "1"})], cluster).refusal

    def test_pods_are_a_resource(self):
        cluster = [host("a1", pods="3"), pod("x", on="a1"), pod("y", on="a1")]
        assert "is full at 3 pods" in decide([member("a"), member("b")], cluster).refusal

    def test_amounts_beyond_64_bits(self):
        pods = [member(name, requests={"memory": "6e30"}) for name in "ab"]
        assert "memory" in decide(pods, hosts("a1", memory="1e31")).refusal

    def test_a_pod_group_needs_only_its_minimum(self):
        decision = decide(gang(5, minimum=2), hosts("a1", cpu="3"))
        assert list(nodes_of(decision)) == ["w0", "w1", "w2"]
        assert list(decision.unplaced) == ["default/w3", "default/w4"]
        assert not decide(gang(5, minimum=4), hosts("a1", cpu="3")).fits

    def test_the_minimum_has_every_workload(self):
        def part(name, cpu, replicas):
            return workload(member(name, cpu=cpu, labels={"nb_pods": "2"}), replicas=replicas)

        manifests = [part("web", "2", 3), part("db", "2", 1)]
        assert list(nodes_of(decide(manifests, hosts("a1")))) == ["web-0", "db-0"]
        for cpu in ("9", "1"):
            decision = decide([*manifests, part("third", cpu, 1)], hosts("a1"))
            assert (decision.code, decision.placements) == ("cannot_fit", {})

    def test_an_app_group_needs_every_workload(self):
        group, x, y = app_group({"x": "y"}, cpu="3")
        group["spec"]["numMembers"] = 1
        assert decide([group, x, y], hosts("a1")).code == "cannot_fit"
        assert decide([group, x], hosts("a1")).code == "incomplete"

    def test_a_pod_group_may_start_with_its_smallest_pods(self):
        group, *small = gang(3, minimum=3)
        big = member("big", app=None, cpu="4", labels=small[0]["metadata"]["labels"])
        decision = decide([group, workload(big, replicas=2), *small], hosts("a1"))
        assert list(nodes_of(decision)) == ["w0", "w1", "w2"]

    def test_a_plain_workload_runs_what_fits(self):
        web = workload(member("web", app=None, cpu="3"), replicas=5)
        decision = decide([web], hosts("a1 a2"))
        assert (len(nodes_of(decision)), len(decision.unplaced)) == (2, 3)
        assert decide([web], hosts("a1", cpu="2")).code == "cannot_fit"

    @pytest.mark.parametrize(("cpu", "placed"), [("1", ["b"]), ("9", [])])
    def test_once_it_has_started_what_fits_is_placed(self, cpu, placed):
        pods = [member("c", cpu="9"), member("b", cpu=cpu)]
        decision = decide(pods, [host("a1"), member("a", on="a1", labels={"nb_pods": "3"})])
        assert (list(nodes_of(decision)), len(decision.unplaced)) == (placed, 2 - len(placed))

    def test_a_search_that_is_cut_short_has_its_own_code(self, monkeypatch):
        solve = routed_search.solve

        def cut_short(*arguments, **options):
            found = solve(*arguments, **options)
            return SimpleNamespace(assignment=found.assignment, status=Status.OUT_OF_TIME)

        monkeypatch.setattr(routed_search, "solve", cut_short)
        assert decide([member(n, cpu="3") for n in "ab"], hosts("a1")).code == "out_of_time"

    def test_a_pod_groups_min_resources(self):
        manifests = gang(1, minimum=1, minResources={"cpu": "8"})
        assert decide(manifests, hosts("a1 a2")).fits
        assert (
            "4000m of cpu unrequested, and `minResources`" in decide(manifests, hosts("a1")).refusal
        )

    def test_too_many_members_or_pairs(self):
        many = workload(member("w"), replicas=1001)
        dense = workload(member("w", talks="w"), replicas=710)
        assert "the limit is 1,000" in decide([many], hosts("a1")).refusal
        assert "limit of 500,000" in decide([dense], hosts("a1")).refusal
        assert decide([many], hosts("a1")).code == "over_limit"


class TestSeveralApplications:
    DB = member("db", app=None, labels={"is": "db"}, nodeSelector={ZONE: "b"})

    @pytest.mark.parametrize(
        "wish",
        [
            {"talks": "db"},
            {"annotations": {PEERS: "[{name: db, maxLatency: 2ms}]"}},
            {"affinity": near(term(HOST, {"is": "db"}))},
        ],
    )
    def test_one_is_planned_after_those_that_it_names(self, wish):
        manifests = [member("front", app=None, talks="web"), member("web", app=None, **wish)]
        found = decisions([*manifests, self.DB], hosts("a1 b1"), zoned("a1 b1"))
        assert [nodes_of(one) for one in found] == [{"front": "b1"}, {"web": "b1"}, {"db": "b1"}]

    def test_a_cycle_keeps_its_order_and_all_of_its_costs(self):
        pods = [member(n, app=None, talks=other, cpu="3") for n, other in ("xy", "yz", "zx")]
        assert [one.fits for one in decisions(pods, hosts("a1 b1"))] == [True, True, False]
        found = decisions(pods, hosts("a1 b1 c1"), zoned("a1 b1 c1"))
        assert [one.seconds for one in found] == pytest.approx([0.01] * 3)
        assert [one.blind_seconds > 0 for one in found] == [True] * 3

    def test_affinity_orders_a_cycle(self):
        web = member("web", app=None, affinity=near(term(HOST, {"is": "db"})))
        db = member("db", app=None, talks="web", labels={"is": "db"})
        assert all(one.fits for one in decisions([web, db], hosts(FOUR)))


class TestConstraints:
    def test_a_selector_comes_before_cost(self):
        cluster = [*hosts("a1 a2"), host("b1", labels={"disk": "ssd"}), pod("db", on="a1")]
        web = member("web", talks="db", nodeSelector={"disk": "ssd"})
        assert nodes_of(decide([web], cluster, zoned("a1 a2 b1"))) == {"web": "b1"}

    def test_an_anti_affine_pair_takes_the_free_rack(self):
        names = "a1 a2 b1 b2 c1 c2"
        taken = [pod(f"on-{name}", on=name, requests={"cpu": "4"}) for name in ("a2", "c1")]
        rule = apart(term(HOST, {"app_ad": "shop"}))
        pair = [member(n, talks=other, cpu="1", affinity=rule) for n, other in ("xy", "yx")]
        decision = decide(pair, [*hosts(names), *taken], zoned(names))
        assert sorted(decision.placements.values()) == ["b1", "b2"]

    def test_pods_that_want_each_other_share_a_zone(self):
        rule = near(term(ZONE, {"app_ad": "shop"}))
        pods = [member(name, cpu="3", affinity=rule) for name in "xy"]
        assert sorted(decide(pods, hosts("a1 b1 b2 c1")).placements.values()) == ["b1", "b2"]

    def test_pods_that_each_wait_for_the_other_never_start(self):
        pods = [
            member(n, labels={"is": n}, affinity=near(term(HOST, {"is": o})))
            for n, o in ("xy", "yx")
        ]
        assert "no pod that its affinity names" in decide(pods, hosts(FOUR)).refusal

    def test_topology_spread_outweighs_edges(self):
        template = member("w", talks="w", topologySpreadConstraints=skew(ZONE, {"app_ad": "shop"}))
        names = "a1 a2 b1 c1"
        decision = decide([workload(template, replicas=6)], hosts(names), zoned(names))
        assert Counter(name[0] for name in decision.placements.values()) == dict.fromkeys("abc", 2)

    def test_a_pod_with_topology_spread_goes_before_those_that_it_counts(self):
        spread = skew(ZONE, {"app_ad": "shop"}, nodeAffinityPolicy="Ignore")
        pods = [
            member("plain", nodeSelector={ZONE: "a"}),
            member("strict", nodeSelector={ZONE: "a"}, topologySpreadConstraints=spread),
        ]
        assert decide(pods, hosts(FOUR)).start_order == [["default/strict", "default/plain"]]

    def test_a_host_port_keeps_peers_apart(self):
        pods = [member("x", talks="y", containers=port(80)), member("y", containers=port(80))]
        assert decide(pods, hosts(FOUR), zoned(FOUR)).seconds == pytest.approx(0.0002)

    @pytest.mark.parametrize(("mode", "nodes"), [("ReadWriteOnce", 1), ("ReadWriteMany", 2)])
    def test_a_shared_claim(self, mode, nodes):
        pods = [member(name, cpu="1", volumes=mounting("data")) for name in "xy"]
        decision = decide([claim("data", mode=mode), *pods], hosts("a1 a2"))
        assert len(set(nodes_of(decision).values())) == nodes

    def test_each_replica_gets_a_local_volume_of_its_own(self):
        disks = [volume(f"pv-{n}", at=n, storageClassName="local") for n in ("a1", "a2", "b2")]
        cluster = [*hosts(FOUR), storage_class("local"), *disks]
        spec = {
            "kind": "StatefulSet",
            "volumeClaimTemplates": [claim("d", storageClassName="local")],
        }
        three, four = (workload(member("db", talks="db"), replicas=n, **spec) for n in (3, 4))
        assert sorted(decide([three], cluster, zoned(FOUR)).placements.values()) == [
            "a1",
            "a2",
            "b2",
        ]
        assert "has no volume left" in decide([four], cluster, zoned(FOUR)).refusal

    @staticmethod
    def database(replicas, name="db", **spec):
        claims = [claim("d", storageClassName="local")]
        template = member(name, talks=name, **spec)
        return workload(
            template, replicas=replicas, kind="StatefulSet", volumeClaimTemplates=claims
        )

    @staticmethod
    def in_zones(zones):
        disks = (
            volume(f"pv{n}", key=ZONE, at=z, storageClassName="local") for n, z in enumerate(zones)
        )
        return [*hosts(FOUR), storage_class("local"), *disks]

    def test_a_free_volume_that_several_nodes_reach_serves_one_replica(self):
        decision = decide([self.database(3)], self.in_zones("abb"), zoned(FOUR))
        assert sorted(node[0] for node in decision.placements.values()) == ["a", "b", "b"]
        assert "has no volume left" in decide([self.database(3)], self.in_zones("ab")).refusal

    @pytest.mark.parametrize(("zones", "home"), [("aabbb", "b"), ("aaabb", "a")])
    def test_replicas_that_share_a_zone_go_to_the_one_with_enough_volumes(self, zones, home):
        together = self.database(3, affinity=near(term(ZONE, {"app_ad": "shop"})))
        decision = decide([together], self.in_zones(zones), zoned(FOUR))
        assert [node[0] for node in decision.placements.values()] == [home] * 3

    def test_a_free_volume_serves_one_application(self):
        one, other = (
            member(name, labels={"app_ad": name}, volumes=mounting(name)) for name in ("x", "y")
        )
        claims = [claim(name, storageClassName="local") for name in "xy"]
        found = decisions([one, other, *claims], self.in_zones("a"))
        assert [decision.fits for decision in found] == [True, False]

    @pytest.mark.parametrize("first", ["x", "y"])
    def test_no_pod_goes_where_it_would_take_the_only_volume_of_another(self, first):
        """`x` could use the large volume too, but kube-scheduler gives it the smallest."""
        large = volume("large", at="a1", storageClassName="local")
        large["spec"]["capacity"] = {"storage": "50Gi"}
        pods = [
            member(
                name,
                labels={"id": str(int(name != first))},
                volumes=mounting(name),
                nodeSelector={HOST: at},
            )
            for name, at in {"x": "a1", "y": "a2"}.items()
        ]
        manifests = [*pods, *(claim(name, storageClassName="local") for name in "xy")]
        assert "has no volume left" in decide(manifests, [*self.in_zones("a"), large]).refusal
        large["spec"]["capacity"] = {"storage": "2Gi"}
        assert decide(manifests, [*self.in_zones("a"), large]).fits

    def test_pods_that_share_a_claim_reach_the_same_free_volume(self):
        shared = {"mode": "ReadWriteMany", "storageClassName": "local"}
        disks = [volume(zone, key=ZONE, at=zone, **shared) for zone in "ab"]
        pods = [member(z, volumes=mounting("d"), nodeSelector={ZONE: z}) for z in "ab"]
        decision = decide([*pods, claim("d", **shared)], [*self.in_zones(""), *disks])
        assert "has no volume left" in decision.refusal

    def test_an_unknown_claim_is_told(self):
        decision = decide([member("a", volumes=mounting("data"))], hosts("a1"))
        assert "default/data" in messages(decision, "UnknownVolume")[0]

    def test_a_limit_on_an_edge_is_hard(self):
        caller = member("x", cpu="3", annotations={PEERS: "[{name: y, maxLatency: 5ms}]"})
        pods = [caller, member("y", cpu="3")]
        assert "over maxLatency 5 ms" in decide(pods, hosts("a1 b1"), zoned("a1 b1")).refusal
        assert decide(pods, hosts("a1 b1"), zoned("a1 b1", far=4)).fits

    def test_no_edge_is_placed_on_a_cut_link(self):
        pods = [member("x", talks="y", cpu="3"), member("y", cpu="3")]
        decision = decide(pods, hosts("a1 a2 b1"), zoned("a1 a2 b1", ms={"a1 a2": None}))
        assert "b1" in decision.placements.values()

    @pytest.mark.parametrize(
        ("limits", "words"),
        [
            ({"maxNetworkCost": 10, "minBandwidth": "100M"}, None),
            ({"maxNetworkCost": 9}, "over maxLatency 9 ms"),
            ({}, "over maxLatency 2 ms"),
            ({"maxNetworkCost": 10, "minBandwidth": "1G"}, "under minBandwidth 1 Gbit/s"),
        ],
    )
    def test_an_app_groups_limits_also_hold_for_a_running_caller(self, limits, words):
        group, caller, called = app_group({"x": "y"}, cpu="3", **limits)
        caller["spec"]["nodeName"] = "a1"
        link = snapshot(measured("a1"), measured("b1"), links=[links("a1", "b1", 10, 500)])
        decision = decide([group, called], [*hosts("a1 b1"), caller], link)
        assert words in decision.unplaced["default/y"] if words else decision.placements


class TestRedundancy:
    @staticmethod
    def decide(spread, names=FOUR, **fields):
        web = member("web", talks="db", annotations={SPREAD: spread} if spread else {}, **fields)
        cluster = [*hosts(names), pod("db", on="a1")]
        return decide([workload(web, replicas=3)], cluster, zoned(names))

    @pytest.mark.parametrize(
        ("spread", "names", "expected"),
        [(None, "a1 a2 b1", "a1 a2 b1"), ("node", FOUR, "a1 a1 a2"), (None, "a1 a2", "a1 a1 a2")],
    )
    def test_replicas_leave_the_cheapest_node(self, spread, names, expected):
        decision = self.decide(spread, names)
        assert sorted(decision.placements.values()) == expected.split()
        assert messages(decision, "NotRedundant") == []

    def test_a_warning_where_it_is_switched_off(self):
        assert messages(self.decide("none"), "NotRedundant") == [
            "all 3 replicas of web are on one node, as `netcost.io/spread: none` allows"
        ]

    def test_a_warning_where_it_cannot_be_had(self):
        (message,) = messages(self.decide("zone", nodeSelector={ZONE: "a"}), "NotRedundant")
        assert "in one zone" in message

    def test_no_search_is_blamed_for_replicas_that_run(self):
        running = [member(f"web-{n}", on="a1", owner="ReplicaSet/web") for n in range(2)]
        decision = decide([member("newcomer")], [*hosts(FOUR), *running])
        assert messages(decision, "NotRedundant") == [
            "all 2 replicas of web are on one node, where they already run"
        ]


class TestMeasurements:
    def test_nodes_that_the_matrix_lacks_are_told(self):
        pods = [member("x", talks="y", cpu="3"), member("y", cpu="3")]
        decision = decide(pods, hosts("a1 c1"), zoned("a1 b1"))
        assert "no link of c1 is" in messages(decision, "NetworkUnmeasured")[0]
        assert "name b1, but" in messages(decision, "UnknownNode")[0]
        measured_too = decide(pods, hosts("a1 b1 c1"), zoned("a1 b1"))
        assert messages(measured_too, "NetworkUnmeasured") == []

    def test_replacements_join_the_survivors_without_a_full_set(self):
        def replica(n, **fields):
            return member(f"p{n}", talks="p0", cpu="1", labels={"nb_pods": "10"}, **fields)

        survivors = [replica(n, on="b1") for n in range(4)]
        decision = decide([replica(4), replica(5)], [*hosts(FOUR), *survivors], zoned(FOUR))
        assert nodes_of(decision) == {"p4": "b2", "p5": "b2"}
        assert set(decision.running.values()) == {"b1"}

    def test_an_edge_from_another_namespace_moves_nobody(self):
        pinning = {PEERS: "[{name: web, namespace: default, maxLatency: 1ms}]"}
        stranger = pod("x", on="a1", namespace="other", annotations=pinning)
        cluster = [*hosts("a1 b1"), stranger, pod("db", on="b1")]
        assert nodes_of(decide([member("web", talks="db")], cluster, zoned("a1 b1"))) == {
            "web": "b1"
        }

    def test_an_empty_matrix_and_a_misspelt_peer_still_place(self):
        decision = decide([member("x", talks="y, zz", cpu="3"), member("y", cpu="3")], hosts(FOUR))
        assert (len(nodes_of(decision)), decision.seconds) == (2, None)
        assert "no link is measured" in messages(decision, "NetworkUnmeasured")[0]
        assert "'zz'" in messages(decision, "UnknownPeer")[0]

    def test_a_node_that_is_down_never_looks_cheap(self):
        nodes = measured("a1"), measured("a2", state="not_ready"), measured("b1")
        measurements = snapshot(*nodes, links=[links("a1", "b1", 200)])
        pods = [member("x", talks="y", cpu="3"), member("y", cpu="3")]
        assert "a2" not in decide(pods, hosts("a1 a2 b1"), measurements).placements.values()

    @pytest.mark.parametrize("cpu", [0.95, None])
    def test_an_overloaded_or_unmeasured_node_is_the_last_resort(self, cpu):
        cluster = [*hosts("a1 b1"), pod("db", on="a1")]
        decision = decide([member("web", talks="db")], cluster, zoned("a1 b1", cpu={"a1": cpu}))
        assert nodes_of(decision) == {"web": "b1"}

    @pytest.mark.parametrize("app", ["shop", None])
    def test_twenty_pods_between_two_samples_do_not_share_one_node(self, app):
        pods = [member(f"p{n}", app=app, talks="db", cpu="200m") for n in range(20)]
        cluster = [*hosts("a1 a2"), pod("db", on="a1")]
        found = decisions(pods, cluster, zoned("a1 a2", cpu={"a1": 0.4, "a2": 0.4}))
        used = Counter(name for decision in found for name in decision.placements.values())
        assert (used.total(), set(used)) == (20, {"a1", "a2"})


@pytest.mark.parametrize(
    ("manifests", "seconds"),
    [
        ([member("a")], 10),
        ([member("a", labels={"timelimit": "30"})], 30),
        ([member("a", labels={"timelimit": "3000"})], 60),
        (gang(1, minimum=1, scheduleTimeoutSeconds=4), 4),
        (gang(1, minimum=1, scheduleTimeoutSeconds=600), 10),
    ],
)
def test_the_time_limit_and_that_the_cluster_is_left_alone(monkeypatch, manifests, seconds):
    granted, solve = [], routed_search.solve

    def timed(problem, *, seconds_left, **options):
        granted.append(seconds_left())
        return solve(problem, seconds_left=seconds_left, **options)

    monkeypatch.setattr(routed_search, "solve", timed)
    objects, applications = submit(inventory(manifests), inventory(hosts("a1")))
    cluster = Cluster.of(nodes=objects[Node], pods=objects[Pod])
    options = {"profile": profile_of(), "time_limits": TimeLimits(), "clock": lambda: 0}
    (decision,) = plan(cluster, applications, objects=objects, **options)
    assert (granted, decision.fits) == ([seconds], True)
    assert ("over the limit" in str(decision.events)) == (seconds == 60)
    assert not any(info.node for info in cluster.pods.values())


_KEYS, _TEAMS = st.sampled_from([HOST, ZONE]), st.sampled_from([{"team": "x"}, {"team": "y"}])
_RULES = st.one_of(
    st.just({}),
    st.just({"containers": port(80)}),
    st.builds(lambda *args: {"affinity": apart(term(*args))}, _KEYS, _TEAMS),
    st.builds(lambda *args: {"affinity": near(term(*args))}, _KEYS, _TEAMS),
    st.builds(lambda *args: {"topologySpreadConstraints": skew(*args)}, _KEYS, _TEAMS),
)


@given(st.lists(st.tuples(_TEAMS, st.sampled_from("123"), _RULES), min_size=2, max_size=3))
def test_a_plan_can_be_bound_in_its_order_and_a_refusal_in_none(shapes):
    pods = [
        member(f"p{n}", talks="p0", labels=team, cpu=cpu, **rule)
        for n, (team, cpu, rule) in enumerate(shapes)
    ]
    by_key, cluster = {f"default/p{n}": p for n, p in enumerate(pods)}, hosts("a1 a2 b1")

    def on(name, manifest):
        return manifest | {"spec": manifest["spec"] | {"nodeName": name}}

    def can_bind(rest, placed):
        return not rest or any(
            can_bind(rest[1:], [*placed, on(name, rest[0])]) for name in passing(rest[0], placed)
        )

    decision = decide(pods, cluster, zoned("a1 a2 b1"))
    # These two can pass in one order of binds and fail in another, and not every order is tried.
    order_matters = any(
        "topologySpreadConstraints" in rule or rule.get("affinity") == near(term(key, team))
        for team, _, rule in shapes
        for key in (HOST, ZONE)
    )
    if not decision.fits and not order_matters:
        assert not any(can_bind(order, cluster) for order in itertools.permutations(pods))
    for key in itertools.chain(*decision.start_order):
        assert decision.placements[key] in passing(by_key[key], cluster)
        cluster = [*cluster, on(decision.placements[key], by_key[key])]
