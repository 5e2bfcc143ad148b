"""Which Services `netcost suggest` routes by zone or by node, and what placement adds to that."""

import itertools
import json
import re
from collections import Counter

import msgspec
import pytest

from netcost.formats.yaml import format_documents
from netcost.model.labels import HANDED_OVER, SCHEDULE, ZONE
from netcost.model.second_networks import UNSEEN_REASON
from tests.scheduler.builders import node
from tests.scheduler.offline.suggest.builders import notices, planned, running, service
from tests.scheduler.traffic import edge, traffic

pytestmark = pytest.mark.slow

NODES = ("a1", "a2", "b1", "b2", "c1", "c2")
EVEN, LOPSIDED = ("a1", "b1", "c1"), ("a1", "a2", "b1")
THIRDS = dict.fromkeys("abc", 1 / 3)
FIXED = {"spec": {"paused": True}}
"""No placement is advised for such a workload."""
BY_ZONE = "PreferSameZone"


@pytest.fixture
def advise(netcost, write):
    """Zones are 1.5 ms apart. `edges` are netcost's counts, or the rows of a CSV file."""

    def run(
        objects, edges="web,api,100,100000", *options, version="v1.34.3", links=None, unlabelled=()
    ):
        labels = {name: {} if name in unlabelled else {ZONE: name[0]} for name in NODES}
        nodes = [node(name, labels=labels[name], resources={"cpu": "4"}) for name in NODES]
        for found in nodes if version else ():
            found["status"]["nodeInfo"] = {"kubeletVersion": version}
        matrix = "source,target,rtt_ms,loss_ratio,bandwidth_mbps\n"
        for a, b in itertools.combinations(NODES, 2):
            usual = f"{0.2 if a[0] == b[0] else 1.5},0,1000"
            matrix += f"{a},{b},{(links or {}).get(a + b, usual)}\n"
        if isinstance(edges, str):
            counts = write(f"source,target,requests_per_second,bytes_per_second\n{edges}", "t.csv")
        else:
            counts = write(msgspec.json.encode(edges).decode(), "t.json")
        cluster = write(format_documents([*nodes, *objects]), "cluster.yaml")
        files = "--cluster", cluster, "--matrix", write(matrix), "--traffic", counts
        outcome = netcost("suggest", "-n", "shop", *files, *options, "-o", "json")
        assert outcome.status != 2, outcome.err
        return json.loads(outcome.out)

    return run


def shop(web=EVEN, api=EVEN, *, spec=None, metadata=None, **fields):
    front = service("api-svc", app="api", **(spec or {}))
    front["metadata"] |= metadata or {}
    return [*running("web", *web, **fields), *running("api", *api, **fields), front]


def counted(source, target, requests=100.0, zones=THIRDS, across=2 / 3, to=None):
    """`to` has the share that each zone's replicas got, if that was not as `zones` sent."""
    found = edge(
        source if "(" in source or "/" in source else f"shop/{source}",
        f"shop/{target}",
        requests,
        zones=zones,
    )
    if to:
        parts = [
            msgspec.structs.replace(
                part,
                target_zone=zone,
                estimated_requests_per_second=share * part.estimated_requests_per_second,
            )
            for part in found.zones
            for zone, share in to.items()
        ]
        found = msgspec.structs.replace(found, zones=parts)
    return msgspec.structs.replace(found, cross_zone_bytes_per_second=across * requests * 1000)


def routes(found):
    return {x["service"].removeprefix("shop/"): x["traffic_distribution"] for x in found["routing"]}


def zones(found, name):
    return Counter(at[0] for at, count in planned(found)[name].items() for _ in range(count))


def test_an_even_application_gets_routing_alone_and_then_no_more_advice(advise, tmp_path):
    found = advise(shop(), "web,api,100,100000", "--cross-zone-price=0.02")
    assert found["routing"] == [{"service": "shop/api-svc", "traffic_distribution": BY_ZONE}]
    assert (found["restarts"], found["workloads"]) == (0, [])
    assert found["reachable"]["cross_zone_bytes_per_second"] == 0
    gib = 2 / 3 * 100_000 * 730 * 3600 / 2**30
    assert found["gains"]["routing"] == {
        "call_seconds": pytest.approx(2 / 3 * (0.0015 + 1000 / 125e6)),
        "cross_zone_gib_per_month": pytest.approx(gib),
        "cross_zone_cost_per_month": pytest.approx(0.02 * gib),
    }
    assert set(found["gains"]["placement"].values()) == {0}
    taken = shop(spec={"trafficDistribution": BY_ZONE})
    again = advise(taken, "web,api,100,100000", "--patches", tmp_path / "out")
    assert (again["routing"], again["held_back"], again["patches"]) == ([], {}, None)
    assert (
        again["present"]
        == again["reachable"]
        == {k: found["reachable"][k] for k in again["present"]}
    )


@pytest.mark.parametrize(
    ("routing", "api", "across", "is_named"),
    [
        (BY_ZONE, EVEN, 2 / 3, True),
        (BY_ZONE, EVEN, 0.05, False),
        (BY_ZONE, ("a1",), 2 / 3, False),
        (None, EVEN, 1, False),
    ],
)
def test_routing_that_open_connections_ignore_is_named(advise, routing, api, across, is_named):
    objects = shop(api=api, spec={"trafficDistribution": routing})
    found = advise(objects, traffic(counted("web", "api", across=across)))
    assert ("web -> api" in notices(found).get("RoutingUnused", "")) == is_named


@pytest.mark.parametrize("part", [1, 0.5])
@pytest.mark.parametrize("fields", [{}, FIXED])
def test_calls_that_ignore_routing_cost_and_save_as_unrouted_ones_do(advise, part, fields):
    objects = [*running("web", *EVEN, **fields), *running("api", *EVEN, **fields)]
    unrouted = advise([*objects, service("api")], traffic(counted("web", "api")))
    objects.append(service("api", trafficDistribution=BY_ZONE))
    found = advise(objects, traffic(counted("web", "api", across=part * 2 / 3)))
    assert found["reachable"] == unrouted["reachable"]
    assert found["present"]["cross_zone_bytes_ratio"] == pytest.approx(part * 2 / 3)
    for key, saved in unrouted["gains"]["routing"].items():
        assert found["gains"]["routing"][key] == pytest.approx(part * saved)
        assert saved > 0


@pytest.mark.parametrize(
    ("version", "value"),
    [
        (None, "PreferClose"),
        ("v1.30.9", None),
        ("v1.31.0-eks-a737599", "PreferClose"),
        ("v1.33.5+k3s1", "PreferClose"),
        ("v1.35.0", BY_ZONE),
    ],
)
def test_the_value_is_one_that_the_version_takes_with_no_feature_gate(advise, version, value):
    found = advise(shop(), version=version)
    assert routes(found).get("api-svc") == value
    assert ("1.31" in found["held_back"].get("shop/api-svc", "")) == (value is None)


def fixed(web=EVEN, api=EVEN, **spec):
    return [*running("web", *web, **FIXED), *running("api", *api, **FIXED), service("api", **spec)]


@pytest.mark.parametrize(
    ("own", "words"),
    [
        ({"spec": {"clusterIP": "None"}}, "no cluster IP"),
        ({"spec": {"internalTrafficPolicy": "Local"}}, "internalTrafficPolicy"),
        ({"metadata": {"annotations": {"service.kubernetes.io/topology-mode": "Auto"}}}, "mode"),
        ({"metadata": {"ownerReferences": [{"kind": "Kafka", "name": "k"}]}}, "its Kafka"),
        ({"spec": {"type": "NodePort"}}, "even share"),
    ],
)
def test_a_service_that_decides_otherwise_is_left_alone(advise, own, words):
    found = advise(shop(**own))
    assert found["routing"] == []
    assert words in found["held_back"]["shop/api-svc"]


GATEWAY = list(running("gateway", "a2", namespace="edge"))


@pytest.mark.parametrize(
    ("edges", "spec", "times"),
    [
        ([counted("web", "api")], {}, None),
        ([counted("web", "api", zones={"a": 0.5, "b": 0.3, "c": 0.2})], {}, None),
        ([counted("web", "api", zones={"a": 0.6, "b": 0.2, "c": 0.2})], {}, 1.8),
        ([counted("web", "api"), counted("edge/gateway", "api", zones={"a": 1})], {}, 2),
        ([counted("web", "api"), counted("(node)", "api", zones={"a": 1})], {}, 2),
        ([counted("web", "api"), counted("(outside)", "api", zones={})], {"type": "NodePort"}, 2),
        (
            [counted("web", "api", zones={"a": 1}), counted("(outside)", "api", 900, zones={})],
            {"type": "LoadBalancer"},
            None,
        ),
    ],
)
def test_every_caller_counts_by_what_each_zone_was_seen_to_send(advise, edges, spec, times):
    found = advise([*fixed(**spec), *GATEWAY], traffic(*edges))
    if times:
        assert f"a1 would get {times} times" in found["held_back"]["shop/api"]
    assert routes(found) == ({} if times else {"api": BY_ZONE})


@pytest.mark.parametrize(("size", "is_advised"), [(10, True), (10**7, False)])
def test_a_caller_with_no_request_weighs_as_its_bytes_do(advise, size, is_advised):
    silent = counted("edge/gateway", "api", 0, zones={})
    counts = traffic(counted("web", "api"), msgspec.structs.replace(silent, bytes_per_second=size))
    assert bool(routes(advise([*fixed(), *GATEWAY], counts))) == is_advised


def test_a_zone_that_was_not_counted_is_not_taken_for_idle(advise):
    counts = traffic(counted("web", "api", zones={"a": 1}), unseen_nodes=["b1", "c1"])
    assert routes(advise(fixed(), counts)) == {"api": BY_ZONE}
    # A second network hides no call to a Service, so there the zones are idle.
    reasons = dict.fromkeys(counts.unseen_nodes, UNSEEN_REASON)
    assert routes(advise(fixed(), msgspec.structs.replace(counts, unseen_reasons=reasons))) == {}


def test_callers_are_as_busy_as_the_new_routing_makes_them(advise):
    # Lasting connections have all ended at one replica of web, which so makes all calls.
    entry = counted("(node)", "web", to={"a": 1})
    counts = traffic(entry, counted("web", "api", zones={"a": 1}))
    assert routes(advise([*fixed(), service("web")], counts)) == {"api": BY_ZONE, "web": BY_ZONE}
    # Neither Service is overloaded by its own routing, but api is by both.
    entry = counted("(node)", "web", zones={"a": 0.46, "b": 0.27, "c": 0.27}, to=THIRDS)
    objects = [*fixed(api=(*EVEN, "b2")), service("web")]
    found = advise(objects, traffic(entry, counted("web", "api")))
    assert routes(found) == {"web": BY_ZONE}
    assert "1.84 times" in found["held_back"]["shop/api"]


@pytest.mark.parametrize("through", [(), ("cart",)])
def test_advice_overloads_no_later_service_that_already_routes_by_zone(advise, through):
    def held_back(zones):
        chain = ["web", *through, "api"]
        edges = [counted(*ends, across=0) for ends in itertools.pairwise(chain)]
        objects = [*fixed(api=(*EVEN, "b2"), trafficDistribution=BY_ZONE), service("web")]
        for name in through:
            objects += *running(name, *EVEN, **FIXED), service(name, trafficDistribution=BY_ZONE)
        found = advise(objects, traffic(counted("(node)", "web", zones=zones, to=THIRDS), *edges))
        assert routes(found) == ({} if found["held_back"] else {"web": BY_ZONE})
        return found["held_back"].get("shop/web", "")

    assert held_back(THIRDS) == ""
    assert "overload api: the replica on a1 would get 1.84 times" in held_back(
        {"a": 0.46, "b": 0.27, "c": 0.27}
    )


@pytest.mark.parametrize(("steady", "warns"), [(None, True), (6000, True), (60_000, False)])
def test_a_month_has_no_bursts(advise, steady, warns):
    rates = {"steady_cross_zone_bytes_per_second": steady, "cross_zone_bytes_total": 10**6}
    counts = traffic(msgspec.structs.replace(counted("web", "api"), **rates))
    found, gib = advise(fixed(), counts), steady and pytest.approx(steady * 730 * 3600 / 2**30)
    assert routes(found) == {"api": BY_ZONE}
    assert found["present"]["cross_zone_bytes_per_second"] == pytest.approx(2 / 3 * 100_000)
    assert found["present"]["cross_zone_gib_per_month"] == gib
    assert found["gains"]["routing"]["cross_zone_gib_per_month"] == gib
    assert ("shop/web -> shop/api" in notices(found).get("TrafficUnmeasured", "")) == warns


@pytest.mark.parametrize(
    ("kind", "called", "is_advised"),
    [
        ("Deployment", "api", True),
        ("Deployment", "peers", False),
        ("StatefulSet", "api", False),
        ("StatefulSet", "api-svc", True),
    ],
)
def test_no_gain_is_promised_for_calls_that_may_use_a_headless_service(
    advise, kind, called, is_advised
):
    objects = [*running("web", *EVEN), *running("api", *EVEN, kind=kind)]
    objects += service("api-svc", app="api"), service("peers", app="api", clusterIP="None")
    found = advise(objects, f"web,{called},100,100000")
    assert routes(found) == ({"api-svc": BY_ZONE} if is_advised else {})
    assert ("headless peers" in found["held_back"].get("shop/api-svc", "")) != is_advised


@pytest.mark.parametrize(("across", "gib"), [(0.5, "122.4"), (0.1, "24.5")])
def test_services_of_one_workload_share_one_saving_of_at_most_what_crosses(
    suggest, write, across, gib
):
    objects = [*fixed(("a1", "b1"), ("a1", "b1")), service("admin", app="api")]
    counts = msgspec.json.encode(traffic(counted("web", "api", zones={}, across=across)))
    printed = suggest.run(objects, "--traffic", write(counts, "t.json")).out
    assert re.search(rf"admin, api +PreferClose .* {gib}\n", printed)


def test_a_namespace_that_is_only_called_from_others_gets_routing(advise):
    objects = [*running("web", *EVEN, namespace="edge"), *running("api", *EVEN), service("api")]
    found = advise(objects, traffic(counted("edge/web", "api")))
    assert (routes(found), found["restarts"], found["edges"]) == ({"api": BY_ZONE}, 0, [])
    assert found["gains"]["routing"]["call_seconds"] is None


def test_a_replica_on_a_node_with_no_zone_is_named(advise):
    assert "c1, has no zone label" in advise(fixed(), unlabelled=["c1"])["held_back"]["shop/api"]


def test_with_no_zones_placement_allows_routing_by_node(advise):
    found = advise(shop(), unlabelled=NODES)
    assert (routes(found), found["held_back"]) == ({"api-svc": "PreferSameNode"}, {})
    assert planned(found)["web"] == planned(found)["api"]


def test_health_checks_are_no_reason_to_route(advise):
    counts = traffic(counted("(node)", "web", across=0), counted("web", "api"))
    assert routes(advise([*fixed(), service("web")], counts)) == {"api": BY_ZONE}


@pytest.mark.parametrize("link", ["8,0,1000", "0.2,0.05,1000", "0.2,0,1", ",1,1000"])
def test_callers_are_not_pinned_behind_a_slow_lossy_throttled_or_cut_link(advise, link):
    found = advise(fixed(api=("a2", "b2", "c2")), links={"b1b2": link})
    assert found["routing"] == []
    assert "callers on b1 would be pinned behind a bad link" in found["held_back"]["shop/api"]


def test_placement_takes_pods_off_a_bad_link_and_so_allows_routing(advise):
    found = advise(shop(api=("a2", "b2", "c2")), links={"b1b2": "8,0,1000"})
    assert "bad link" in found["needs_placement"]["shop/api-svc"]
    assert (routes(found), found["held_back"]) == ({"api-svc": BY_ZONE}, {})
    assert planned(found)["web"] == planned(found)["api"]


def test_routing_that_needs_an_even_spread_is_a_gain_of_placement(advise, tmp_path):
    counts, out = traffic(counted("web", "api", zones={"a": 2 / 3, "b": 1 / 3})), tmp_path / "out"
    found = advise(shop(web=LOPSIDED), counts, "--patches", out)
    assert "2 times" in found["needs_placement"]["shop/api-svc"]
    assert (routes(found), found["restarts"]) == ({"api-svc": BY_ZONE}, 6)
    assert zones(found, "web") == zones(found, "api") == Counter("abc")
    assert found["gains"]["routing"]["call_seconds"] == 0
    assert found["gains"]["placement"]["call_seconds"] > 0.0009
    assert found["reachable"]["cross_zone_bytes_ratio"] == 0
    written = "".join(path.read_text() for path in out.rglob("*.yaml"))
    assert "schedulerName: netcost-scheduler" in written
    assert set(re.findall(r"\w+", written)).isdisjoint(["annotations", *NODES])


@pytest.mark.parametrize(
    ("fields", "labels"), [({"schedulerName": "netcost-scheduler"}, {}), ({}, {SCHEDULE: "true"})]
)
def test_routing_waits_for_a_rollout_that_no_patch_starts(advise, tmp_path, fields, labels):
    namespace = {"kind": "Namespace", "metadata": {"name": "shop", "labels": labels}}
    counts = traffic(counted("web", "api", zones={"a": 2 / 3, "b": 1 / 3}))
    found = advise([*shop(web=LOPSIDED, **fields), namespace], counts, "--patches", tmp_path / "o")
    assert (found["routing"], found["patches"]) == ([], None)
    assert "after the rollout" in found["held_back"]["shop/api-svc"]
    assert zones(found, "web") == Counter("abc")
    assert found["reachable"]["cross_zone_bytes_ratio"] == 0


@pytest.mark.parametrize(
    ("policies", "labels", "needed"),
    [(1, {}, True), (0, {}, False), (1, {SCHEDULE: "true"}, False)],
)
def test_routing_alone_comes_with_the_label_that_keeps_zones_even(advise, policies, labels, needed):
    namespace = {"kind": "Namespace", "metadata": {"name": "shop", "labels": labels}}
    metadata = {"name": "netcost-handover", "annotations": {HANDED_OVER: "netcost-scheduler"}}
    policy = {"kind": "MutatingAdmissionPolicy", "metadata": metadata}
    found = advise([*shop(), namespace, *[policy] * policies])
    assert found["routing"]
    assert (found["restarts"], found["needs_label"]) == (0, needed)


@pytest.mark.parametrize(
    ("web", "scheduler", "version", "value"),
    [
        (NODES, "netcost-scheduler", "v1.34.0", "PreferSameNode"),
        (NODES, "netcost-scheduler", "v1.33.0", "PreferClose"),
        (NODES, "default-scheduler", "v1.34.0", BY_ZONE),
        ((*NODES, "a1"), "netcost-scheduler", "v1.34.0", BY_ZONE),
    ],
)
def test_by_node_only_if_pods_stay_paired_and_no_replica_gets_busier(
    advise, web, scheduler, version, value
):
    own = FIXED | {"schedulerName": scheduler}
    objects = [*running("web", *web, **own), *running("api", *NODES, **own), service("api")]
    assert routes(advise(objects, version=version)) == {"api": value}


def test_an_unready_replica_is_not_counted_on(advise):
    def with_unready(objects):
        last = [x for x in objects if x["kind"] == "Pod"][-1]
        last["status"] = {"conditions": [{"type": "Ready", "status": "False"}]}
        return objects

    web, api = ("a1", "b1", "b2"), ("a1", "a2", "b1", "b2")
    assert advise(shop(web, api))["routing"]
    found = advise(with_unready(shop(web, api)))
    assert "would get 2 times" in (found["held_back"] | found["needs_placement"])["shop/api-svc"]
    # A restart would not make it ready, so it is no reason for one.
    routed = shop(spec={"trafficDistribution": BY_ZONE})
    assert not advise(with_unready(routed))["restarts"]
