"""From the collectors' counts to routes: whose bytes they are, who counts them, and their rates."""

import time
from datetime import UTC, datetime
from itertools import pairwise
from types import SimpleNamespace

import msgspec
import pytest

from netcost.errors import RefusedError
from netcost.model.edges import NODE, OUTSIDE_CLUSTER, UNKNOWN
from netcost.model.second_networks import ATTACHMENTS, UNSEEN_REASON
from netcost.model.traffic_protocol import (
    OUTSIDE,
    CollectorCall,
    PairCount,
    TrafficReading,
    bucket_of,
)
from netcost_exporter.store import Store
from netcost_exporter.traffic import ledger as ledger_module
from netcost_exporter.traffic.addresses import AddressBook, End
from netcost_exporter.traffic.attribution import Attribution, Route
from netcost_exporter.traffic.informers import Informers, _Pod
from netcost_exporter.traffic.ledger import CollectorRecord, Ledger

NODES = {"a": "10.0.0.1", "b": "10.0.0.2", "c": "10.0.0.3"}
A, B, C = NODES.values()
WEB, CACHE, DB, PROBE = "10.1.0.1", "10.1.0.2", "10.2.0.1", "10.2.0.2"
PODS = {WEB: End("web", "a"), CACHE: End("cache", "a"), DB: End("db", "b")}
BRIDGE, NODE_PORT = "172.17.0.1", 30000


def count(client, server, port=80, *, udp=False, translated=False, size=1000):
    return PairCount(client, server, port, udp, translated, size, 1, 10)


def reading(*counts, number=1, seconds=10, **more):
    return TrafficReading(number=number, seconds=seconds, counts=list(counts), **more)


@pytest.fixture
def book():
    book = AddressBook()
    for node, address in NODES.items():
        book.put_node(node, [address, BRIDGE], "collector")
    for address, end in (PODS | {PROBE: End("probe", "b", is_own=True)}).items():
        book.give(address, end, pod=end.workload, since=0, now=0)
    book.forwarded.update([(None, (NODE_PORT, False)), ("b", (8080, False))])
    book.listeners["b", (9100, False)] = {"uid": End("agent", "b")}
    return book


def test_a_pod_from_while_the_exporter_was_away_may_have_had_a_predecessor():
    book = AddressBook()
    book.known_since = 100
    for address, since in (WEB, 10), (DB, 70), (CACHE, 105):
        book.give(address, End(address, "a"), pod=address, since=since, now=max(since, 100))
    assert [book.pod_at(x, 50, 110).workload for x in (WEB, DB, CACHE)] == [WEB, UNKNOWN, CACHE]
    assert book.pod_at(DB, 110, 120).workload == DB


# What each node sees of one connection, and the one route that must come of it.
SIGHTINGS = {
    "pod to pod": ({"a": count(WEB, DB), "b": count(WEB, DB)}, ("web", "db", "a", "b")),
    "the same node": ({"a": count(WEB, CACHE)}, ("web", "cache", "a", "a")),
    "a ClusterIP": (
        {"a": count(WEB, DB, translated=True), "b": count(WEB, DB)},
        ("web", "db", "a", "b"),
    ),
    "a ClusterIP, masqueraded": (
        {"a": count(WEB, DB, translated=True), "b": count(A, DB)},
        ("web", "db", "a", "b"),
    ),
    "a NodePort of a third node": (
        {"a": count(WEB, C, NODE_PORT), "c": count(WEB, DB, translated=True), "b": count(C, DB)},
        ("web", "db", "a", "b"),
    ),
    "a host port": (
        {"a": count(WEB, B, 8080), "b": count(WEB, DB, translated=True)},
        ("web", "db", "a", "b"),
    ),
    "from outside by a NodePort": (
        {"c": count(OUTSIDE, DB, translated=True), "b": count(C, DB)},
        (OUTSIDE_CLUSTER, "db", None, "b"),
    ),
    "from outside, routed through a node": (
        {"c": count(OUTSIDE, DB), "b": count(OUTSIDE, DB)},
        (OUTSIDE_CLUSTER, "db", None, "b"),
    ),
    "to outside": ({"a": count(WEB, OUTSIDE, 0)}, ("web", OUTSIDE_CLUSTER, "a", None)),
    "to a pod on the host's network": (
        {"a": count(WEB, B, 9100), "b": count(WEB, B, 9100)},
        ("web", "agent", "a", "b"),
    ),
    "to a kubelet": (
        {"a": count(WEB, B, 10250), "b": count(WEB, B, 10250)},
        ("web", NODE, "a", "b"),
    ),
    "from a bridge that every node has": ({"a": count(BRIDGE, WEB)}, (NODE, "web", "a", "a")),
}


def counted(book, sightings, *, follows_cluster=True):
    store = SimpleNamespace(follows_cluster=follows_cluster, members={})
    return [
        route
        for node, seen in sightings.items()
        for route, _ in Attribution(
            book, store, node=node, addresses={NODES[node], BRIDGE}, exporter=("10.3.0.1", 2020)
        ).routes(reading(seen), now=100)
    ]


@pytest.mark.parametrize(("sightings", "route"), SIGHTINGS.values(), ids=SIGHTINGS)
def test_one_node_counts_a_connection(book, sightings, route):
    assert counted(book, sightings) == [Route(*route, is_own=False)]


@pytest.mark.parametrize("server", [OUTSIDE, B], ids=["a container", "another port"])
def test_what_a_plain_host_redirects_counts_once(book, server):
    sightings = {"a": count(A, B), "b": count(A, server, 7001, translated=True)}

    assert counted(book, sightings, follows_cluster=False) == [Route("a", "b", "a", "b", False)]


def test_a_tunnels_outer_packets_are_not_counted_again(book):
    assert counted(book, dict.fromkeys("ab", count(A, B, 8472, udp=True))) == []


def test_netcosts_own_traffic_is_marked(book):
    assert [x.is_own for x in counted(book, {"a": count(WEB, PROBE)})] == [True]


@pytest.mark.parametrize(
    ("began", "ended", "workload"), [(80, 90, "db"), (95, 115, UNKNOWN), (111, 121, "next")]
)
def test_a_reused_address_is_its_holders_at_the_time(book, began, ended, workload):
    book.take(DB, pod="db", now=100)
    book.give(DB, End("next", "b"), pod="next", since=108, now=110)

    assert book.pod_at(DB, began, ended).workload == workload


def test_an_address_that_stays_with_a_workload_keeps_its_name(book):
    book.give(DB, End("db", "b"), pod="second", since=100, now=101)
    book.take(DB, pod="db", now=105)  # The first pod's end is learnt late.

    assert [book.pod_at(DB, x, x + 10) for x in (95, 200)] == [End("db", "b")] * 2
    assert book.pods_on["b"] == 2


def test_an_ended_pods_address_is_unknown_and_later_forgotten(book):
    book.take(DB, pod="db", now=100)
    assert book.pod_at(DB, 110, 120).workload == UNKNOWN

    book.tidy(1000, nodes={"a", "b"})

    assert book.pod_at(DB, 990, 1000) is None
    assert book.in_buckets(map(bucket_of, (DB, C, WEB, B))) == [WEB, B]


def test_public_addresses_give_the_networks_to_tell_apart(book):
    book.put_node("a", ["198.51.100.7", "2001:db8:1:2::7", "fd00::1"], "collector")

    assert set(book.public_networks) == {"198.51.0.0/16", "2001:db8:1::/48"}


def test_an_address_that_a_node_gave_up_is_forgotten_with_its_network(book):
    old, new, pods = "198.51.100.7", "203.0.113.7", "10.0.0.9"
    book.put_node("a", [pods], "pods")
    for addresses in [old, BRIDGE], [new]:
        book.put_node("a", addresses, "collector")

    book.tidy(0, NODES)
    assert book.nodes[old] == "a"  # A reading may be on its way.
    book.tidy(60, NODES)

    assert book.nodes.keys() == {new, pods, B, C, BRIDGE}
    assert book.in_buckets([bucket_of(old)]) == []
    assert set(book.public_networks) == {"203.0.0.0/16"}


def test_a_job_that_shows_its_address_only_when_it_has_finished_is_named(book):
    informers, now = Informers(None, book), time.time()

    def job(phase, address=None, age=5):
        created = datetime.fromtimestamp(now - age, UTC)
        pod = {
            "metadata": {"name": "job", "namespace": "n", "creationTimestamp": created},
            "spec": {"nodeName": "a"},
            "status": {"phase": phase, "podIPs": [{"ip": address}] if address else []},
        }
        return msgspec.json.decode(msgspec.json.encode(pod), type=_Pod)

    informers._pods.synced.set()
    informers._pod_changed(job("Pending"), job("Succeeded", "10.1.0.9"))
    informers._pod_changed(None, job("Failed", WEB, age=86400))
    informers._pod_changed(job("Failed", WEB, age=86400), None)

    names = [book.pod_at(x, now - 10, now).workload for x in ("10.1.0.9", WEB)]
    assert (names, book.pods_on["a"]) == (["n/job", "web"], 2)
    book.tidy(now + 1000, NODES)
    assert book.pod_at("10.1.0.9", now, now) is None


@pytest.fixture
def ledger():
    ledger = Ledger(lambda node: f"zone-{node}")
    ledger.collectors = {node: CollectorRecord() for node in NODES}
    return ledger


def record(ledger, node, now, size, target="db"):
    route = Route("web", target, node, "b", is_own=False)
    ledger.record(node, reading(), [(route, count("", "", size=size))] if size else [], now)


def rate(ledger):
    return sum(x.bytes_per_second for node in NODES for x in ledger.rates(node))


def test_a_steady_rate_is_right_from_the_first_reading_and_when_a_pod_moves(ledger):
    for now in range(10, 900, 10):
        record(ledger, "a", now, 5000 * (now < 300))
        record(ledger, "c", now, 5000 * (now >= 300))
        assert rate(ledger) == pytest.approx(500)

    totals = ledger.edges["web", "db", False].totals
    assert totals == {("zone-a", None, "zone-b"): 29 * 5000, ("zone-c", None, "zone-b"): 60 * 5000}


@pytest.mark.parametrize(
    ("sizes", "steady"),
    [
        ([5, 9, 4, 6, 8, 5], True),
        ([9, 0, 0, 0, 0, 0] * 10, True),
        ([5, 5], False),
        ([9, 9, 9, 9, 0, 0], False),
        ([5] * 12 + [0] * 10, False),
        ([1] * 60 + [1000, 1, 1], False),
        ([1] * 60 + [1000] + [1] * 120, True),
    ],
    ids=["new", "each minute", "too new", "one-off", "ceased", "a burst", "long after a burst"],
)
def test_only_bytes_that_keep_coming_are_steady(ledger, sizes, steady):
    for at, size in enumerate(sizes):
        record(ledger, "a", 10 * at, size * 1000)

    assert [x.is_steady for x in ledger.rates("a")] == [steady]


def test_an_idle_route_fades_and_its_total_outlasts_it(ledger):
    record(ledger, "a", 10, 5000)
    for now in range(20, 2000, 10):
        record(ledger, "a", now, 0)
    ledger.tidy(2000)
    assert (rate(ledger), len(ledger.edges)) == (0, 1)

    ledger.tidy(100_000)
    assert (ledger.edges, ledger.totals[False]) == ({}, {("zone-a", None, "zone-b"): 5000})


def test_past_the_most_routes_the_node_has_a_problem_and_known_routes_count_on(ledger, monkeypatch):
    monkeypatch.setattr(ledger_module, "MOST_ROUTES", 1)
    record(ledger, "a", 10, 5000)

    record(ledger, "c", 10, 5000, target="cache")
    record(ledger, "a", 20, 5000)

    assert "takes no more" in ledger.collectors["c"].problem
    assert (ledger.collectors["a"].problem, rate(ledger)) == (None, pytest.approx(500))


@pytest.fixture
async def call(rig, monkeypatch):
    """As the collector of the plain host `app`, which talks to `db`."""
    monkeypatch.setattr(Store, "is_warming_up", lambda *_: False)
    await rig.start()
    app, db = [(await rig.add(name)).hello.addresses[0] for name in ("app", "db")]

    async def call(number=None, run="first", node="app", **more):
        sent = number and reading(count(app, db), number=number, **more)
        await rig.client.report_traffic(
            CollectorCall(node=node, run=run, addresses=[app], reading=sent)
        )

    return call


async def test_a_reading_that_is_sent_twice_counts_once_but_a_new_runs_first_counts(rig, call):
    for number, run in (1, "first"), (1, "first"), (2, "first"), (1, "first"), (1, "second"):
        await call(number, run)

    assert rig.exporter.traffic.ledger.edges["app", "db", False].totals == {
        (None, None, None): 3000
    }


async def test_a_node_is_unseen_until_a_whole_reading_and_when_it_falls_silent(rig, call):
    def reason(later=0):
        return rig.exporter.traffic.unseen(time.monotonic() + later).get("app")

    assert reason() == "no traffic collector has reported"
    await call()
    assert reason() == "its traffic collector has just started"
    await call(1, problem="it is full")
    assert reason() == "it is full"
    await call(2)
    assert (reason(), reason(later=60)) == (None, "its traffic collector has stopped reporting")


@pytest.mark.parametrize(
    ("annotations", "limits", "is_unseen"),
    [
        ({ATTACHMENTS: "sriov-net"}, {}, True),
        ({}, {"rdma/hca_shared": "1"}, True),
        ({}, {"vpc.amazonaws.com/efa": "4"}, True),
        ({ATTACHMENTS: "[]"}, {"rdma/hca_shared": "0", "nvidia.com/gpu": "1"}, False),
        ({"k8s.v1.cni.cncf.io/network-status": '[{"default": true}]'}, {}, False),
    ],
)
async def test_a_node_is_unseen_while_a_pod_has_a_second_network(
    rig, call, annotations, limits, is_unseen
):
    def pod(phase):
        spec = {"nodeName": "app", "containers": [{"resources": {"limits": limits}}]}
        whole = {"metadata": {"annotations": annotations}, "spec": spec, "status": {"phase": phase}}
        return msgspec.convert(whole, _Pod)

    tracker = rig.exporter.traffic
    informers, reasons = Informers(None, tracker._book), []
    await call(1)
    for old, new in pairwise([None, pod("Pending"), pod("Running"), pod("Succeeded"), None]):
        informers._pod_changed(old, new)
        reasons.append(tracker.unseen(time.monotonic()).get("app"))
    assert reasons == [UNSEEN_REASON if is_unseen else None] * 2 + [None] * 2


async def test_a_collector_of_no_known_node_is_told_to_wait(call):
    with pytest.raises(RefusedError, match="no probe reports for it") as refusal:
        await call(1, node="stranger")

    assert refusal.value.status == 503
