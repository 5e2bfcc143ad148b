"""Edges from the traffic that netcost counts: a real exporter and API server, and saved files."""

import json
import sys
import time

import msgspec
import pytest

from lab import http
from lab.daemons import free_port
from lab.release import apply_chart
from lab.requirements import require_programs
from lab.waiting import wait_for
from netcost.model.labels import ZONE
from netcost.model.traffic_protocol import OUTSIDE, ROUTE, CollectorCall, PairCount, TrafficReading
from tests.deployment.test_chart import arguments, render
from tests.scheduler.builders import pod
from tests.scheduler.offline.suggest.builders import (
    MATRIX,
    NODES,
    notices,
    planned,
    rates,
    running,
    service,
)

pytestmark = pytest.mark.slow

ON = {"traffic": {"enabled": True}}
NAMES_DB = {"env": [{"name": "DB_HOST", "value": "db"}]}
SHOP = [
    *running("web", "a1", container=NAMES_DB),
    *running("db", "b1", kind="StatefulSet"),
    *running("quiet", "b2"),
    *running("gateway", "a2", namespace="edge"),
    *running("coredns", "a2", namespace="kube-system"),
    pod("backup-29000000-x", on="a2", namespace="shop", owner="Job/backup-29000000"),
    *(pod(f"pg-{n}", on=f"b{n}", namespace="shop", owner="Cluster/pg") for n in (1, 2)),
    pod("prober", on="b1", namespace="shop", labels={"app.kubernetes.io/name": "netcost"}),
    service("db", ports=[{"port": 80}]),
]
PODS = {x["metadata"]["name"].removesuffix("-7d4-0"): x for x in SHOP if x["kind"] == "Pod"}
ADDRESSES = {name: f"10.244.0.{n}" for n, name in enumerate(PODS, 1)}
ADDRESSES |= {name: f"10.0.0.{n}" for n, name in enumerate(NODES, 1)} | {"outside": OUTSIDE}
SECONDS = 1

# Requests and bytes a second.
SENT = {
    ("web", "db-0"): (200, 400_000),
    ("web", "pg-1"): (10, 1000),
    ("backup-29000000-x", "db-0"): (1, 5000),
    ("gateway", "web"): (9000, 9_000_000),
    ("outside", "web"): (5, 500),
    ("web", "outside"): (5, 500),
    ("a1", "web"): (1, 100),
    ("web", "coredns"): (2, 200),
    ("prober", "web"): (3, 300),
    ("pg-2", "pg-1"): (4, 400),
}


def create(cluster, found):
    """No controller runs, so the pods stay as they are given."""
    found, metadata = json.loads(json.dumps(found)), found["metadata"]
    for owner in found["metadata"].get("ownerReferences", []):
        owner |= {"apiVersion": "v1", "uid": owner["name"]}
    group = "apis/apps/v1" if found.get("apiVersion") == "apps/v1" else "api/v1"
    path = f"/{group}/namespaces/{metadata['namespace']}/{found['kind'].lower()}s"
    cluster.request("POST", path, found)
    if found["kind"] == "Pod":
        address = ADDRESSES[metadata["name"].removesuffix("-7d4-0")]
        status = {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}
        cluster.request("PATCH", f"{path}/{metadata['name']}/status", {"status": status})


def start_exporter(cluster, name, *options):
    url = f"http://127.0.0.1:{free_port()}"
    command = sys.executable, "-m", "netcost_cli", "exporter", "--token=sesame"
    listen = f"--listen={url.removeprefix('http://')}"
    exporter = cluster.start(name, *command, listen, f"--kubeconfig={cluster.kubeconfig}", *options)
    exporter.wait_until(lambda: http.request("GET", f"{url}/healthz"), "the exporter", 60)
    return url


def report(url, node):
    """What the node's collector sees, at either end. A repeat only keeps the node seen."""
    here = {node, *(name for name, x in PODS.items() if x["spec"]["nodeName"] == node)}
    counts = [
        PairCount(*map(ADDRESSES.get, ends), 80, False, False, size * SECONDS, 1, calls * SECONDS)
        for ends, (calls, size) in SENT.items()
        if here.intersection(ends)
    ]
    reading = TrafficReading(number=1, seconds=SECONDS, counts=counts, pod_interfaces=len(here))
    call = CollectorCall(node=node, run="one", addresses=[ADDRESSES[node]], reading=reading)
    return http.request("POST", url + ROUTE, msgspec.to_builtins(call), token="sesame")


@pytest.fixture(scope="module")
def exporter(control_plane):
    require_programs("helm")
    for name in NODES:
        control_plane.add_node(name, labels={ZONE: name[0]})
    for name in "netcost", "shop", "edge":
        control_plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    for name in "shop", "edge", "kube-system":
        path = f"/api/v1/namespaces/{name}/serviceaccounts"
        control_plane.request("POST", path, {"metadata": {"name": "default"}})
    for found in SHOP:
        create(control_plane, found)
    created = time.time()
    accounts = [x for x in arguments(render(ON), "exporter") if "-account=" in x]
    url = start_exporter(control_plane, "exporter", *accounts)
    apply_chart(control_plane, ON)
    wait_for(lambda: time.time() > created + SECONDS, "the pods to be older than the reading")
    wait_for(lambda: report(url, "a1"), "the exporter to know the cluster", 60)
    return url


@pytest.fixture
def live(netcost, write, control_plane, exporter):
    """No source of edges and no token is given. b2's collector never reports."""

    def run(*options, url=exporter):
        for node in "a1", "a2", "b1":
            report(exporter, node)
        where = f"--exporter={url}", f"--kubeconfig={control_plane.kubeconfig}"
        outcome = netcost("suggest", "-n", "shop", *where, "--matrix", write(MATRIX), *options)
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out) if "--output=json" in options else outcome.out

    return run


def test_with_no_option_the_edges_are_those_that_the_exporter_counted(live):
    found = live("--output=json", "--cross-zone-price=0.02")
    assert (found["edges_from"], found["requests_estimated"]) == ("netcost", True)
    assert rates(found) == {
        ("web", "db"): pytest.approx((200, 400_000)),
        ("web", "pg"): pytest.approx((10, 1000)),
        ("backup", "db"): pytest.approx((1, 5000)),
    }
    assert found["present"]["cross_zone_bytes_per_second"] == pytest.approx(406_000)
    # One second says nothing of a month.
    assert found["present"]["cross_zone_cost_per_month"] is None
    assert found["reachable"]["cross_zone_bytes_per_second"] == pytest.approx(5000)
    # The gateway sends more than all others, from the other zone.
    assert planned(found) == {"web": {"b1": 1}}
    assert notices(found)["UnknownPeer"].startswith("calls from edge/gateway move no pod")
    assert notices(found)["TrafficUnmeasured"] == (
        "calls from pg-2, quiet may be missing or too low, for lack of the traffic of b2 "
        "(b2: no traffic collector has reported)"
    )
    lines = [" ".join(line.split()) for line in live().splitlines()]
    assert "Bytes across zones 100% 1%" in lines
    assert "MOST EXPENSIVE EDGES EST. REQUESTS RATE CROSS-ZONE NOW REACHABLE" in lines
    assert any(line.startswith("web -> db 200/s 3.2 Mbit/s 100% -> 0%") for line in lines)


def test_a_saved_answer_gives_the_same_and_any_file_wins(live, netcost, write, exporter):
    found = live("--output=json")
    saved = netcost("traffic", f"--exporter={exporter}", "--token=sesame", "--output=json").out
    assert live("--output=json", "--traffic", write(saved.encode("utf-16"), "saved")) == found
    table = write("source,target,rps\nquiet,web,1", "traffic.csv")
    assert rates(live("--output=json", "--traffic", table)) == {("quiet", "web"): (1, None)}


def test_when_traffic_is_off_or_refused_one_line_has_the_fix(live, control_plane):
    for url, options, fix in (
        (start_exporter(control_plane, "plain"), (), "--set traffic.enabled=true"),
        (None, ("--token=stale",), "NETCOST_TOKEN"),
    ):
        printed = live(*options, **({"url": url} if url else {}))
        assert "1 edge, from the Service names" in printed
        (line,) = [x for x in printed.splitlines() if x.startswith("TrafficUnmeasured")]
        assert fix in line


def test_the_token_is_from_the_context_that_was_chosen(live, control_plane, write):
    kubeconfig = json.loads(control_plane.kubectl("config", "view", "--raw", "--output=json"))
    context, kubeconfig["current-context"] = kubeconfig["current-context"], "gone"
    chosen = "--kubeconfig", write(json.dumps(kubeconfig), "config"), "--context", context
    assert live("--output=json", *chosen)["edges_from"] == "netcost"


def edge(source, target, size=1000, across=None):
    ends = {"source": source, "target": target}
    return {
        end: name if "/" in name or "(" in name else f"shop/{name}" for end, name in ends.items()
    } | {
        "bytes_total": 1,
        "bytes_per_second": size,
        "cross_zone_bytes_per_second": across,
        "connections_per_second": size and 1,
        "estimated_requests_per_second": size and size / 10,
        "zones": [],
    }


@pytest.fixture
def saved(write):
    def options(*edges, **more):
        document = {"generated_at": "2026-03-02T09:00:00Z", "edges": edges} | more
        return "--traffic", write(json.dumps(document), "traffic.json")

    return options


def owned(name, owner, on="b1", **labels):
    return pod(name, on=on, namespace="shop", owner=owner, labels=labels)


@pytest.mark.parametrize(
    ("objects", "shares"),
    [
        (running("x", "b1", "b2"), {"x": 1}),
        (running("x", "b1", "b2", kind="StatefulSet"), {"x": 1}),
        (running("x", "b1", "b2", kind="DaemonSet"), {"x": 1}),
        ([owned("x", None)], {"x": 1}),
        ([owned("x-b1", "Node/b1"), owned("x-b2", "Node/b2", "b2")], {"x-b1": 0.5, "x-b2": 0.5}),
        ([owned("p", "Job/x")], {"x": 1}),
        ([owned("p", "Job/x-29000000"), owned("q", "Job/x-29000001")], {"x": 1}),
        ([owned("p", "ReplicaSet/x-5f", **{"rollouts-pod-template-hash": "5f"})], {"x": 1}),
        ([owned("p", "ReplicationController/x-3", deploymentconfig="x")], {"x": 1}),
        ([owned("p", "CloneSet/x")], {"x": 1}),
        ([owned("p", "Cluster/x"), owned("q", "Cluster/x")], {"x": 1}),
        # As a peer's name, `x` would mean other pods than those that were counted.
        ([owned("p", "Cluster/x"), *running("y", "a2"), service("x", app="y")], {"p": 1}),
        ([owned("p", "Job/x-29000000"), *running("x", "b2")], {"x": 0.5, "x-29000000": 0.5}),
        ([*running("y", "a2"), service("x", app="y")], {}),
    ],
)
def test_a_name_stands_for_the_pods_that_the_exporter_gave_it(suggest, saved, objects, shares):
    objects = [*running("web", "a1"), *running("db", "b1"), *objects]
    found = rates(suggest(objects, *saved(edge("web", "db"), edge("web", "x"), edge("x", "db"))))
    expected = {("web", "db"): (100, 1000)}
    for name, share in shares.items():
        expected["web", name] = expected[name, "db"] = 100 * share, 1000 * share
    assert found == expected


def test_what_crosses_zones_now_is_what_was_measured(suggest, saved):
    """Only a database's primary takes calls. An edge whose pods stay keeps its share."""
    primary = running("db", "a1", "b1", kind="StatefulSet", spec={"paused": True})
    objects = [*running("web", "a1"), *running("cart", "b1"), owned("cli", None, "a2"), *primary]
    found = suggest(objects, *saved(edge("web", "cart", 9000, 9000), edge("cli", "db", 1000, 0)))
    assert found["present"]["cross_zone_bytes_ratio"] == pytest.approx(0.9)
    assert found["reachable"]["cross_zone_bytes_per_second"] == 0


def test_a_call_to_the_nodes_own_agent_or_an_idle_edge_is_none(suggest, saved):
    objects = [*running("web", "a1"), *running("db", "b1"), *running("lone", "a2")]
    objects += running("agent", *NODES, kind="DaemonSet", namespace="apm")
    edges = edge("web", "db"), edge("web", "gone", 0), edge("lone", "(unknown)")
    found = suggest(objects, *saved(*edges, edge("lone", "apm/agent", across=0)))
    assert (list(rates(found)), found["without_edges"]) == ([("web", "db")], ["lone"])
    assert "UnknownPeer" not in notices(found)
    found = suggest(objects, *saved(*edges, edge("lone", "apm/agent", across=500)))
    assert ("lone", "apm/agent") in rates(found)


def test_an_unseen_edge_is_not_idle_and_other_nodes_do_not_matter(suggest, saved):
    objects = [*running("web", "a1"), *running("db", "b1")]
    found = suggest(objects, *saved(edge("web", "db", None), unseen_nodes=["a1", "b2"]))
    assert rates(found) == {("web", "db"): (None, None)}
    assert found["present"]["cross_zone_bytes_per_second"] is None
    assert "from web may be missing" in notices(found)["TrafficUnmeasured"]
    found = suggest(objects, *saved(edge("web", "db"), unseen_nodes=["b2"]))
    assert "TrafficUnmeasured" not in notices(found)
    found = suggest(objects, *saved(edge("web", "db"), omitted_edges=7))
    assert "lacks 7 of the edges" in notices(found)["TrafficUnmeasured"]


def test_a_bad_file(suggest, saved, write):
    objects = [*running("web", "a1"), *running("db", "b1")]
    assert "is not from 0 to" in suggest.run(objects, *saved(edge("web", "db", -1))).complaint
    assert "has no edge" in suggest.run(objects, *saved(edge("edge/in", "web"))).complaint
    for text in '{"nodes": []}', '{"edges": [', '{"a":' * 100_000:
        complaint = suggest.run(objects, "--traffic", write(text, "other.json")).complaint
        assert "other.json is not from `netcost traffic -o json`" in complaint
