"""Placements by a real kube-scheduler, with the extender reading a real exporter."""

import json
from collections import Counter

import pytest

from lab import http, programs
from lab.daemons import free_port
from lab.waiting import wait_for
from netcost_cli.demo.processes import run
from tests.scheduler.builders import gpus, load, pod
from tests.scheduler.rig import NETCOST, Rig, start_kube_scheduler

SMALL = {"cpu": "100m", "memory": "64Mi"}
WHOLE_NODE = {"cpu": "4"}
CALLS_DB = {"communication-with": "db"}
UPDATE = {"update": "True"}


@pytest.fixture(scope="module")
def kube_scheduler(control_plane):
    return start_kube_scheduler(control_plane)


@pytest.fixture
def rig(control_plane, kube_scheduler):
    rig = Rig(control_plane, *kube_scheduler)
    yield rig
    rig.stop()


def test_a_pod_avoids_a_node_with_free_requests_but_high_measured_cpu(rig):
    rig.start({"busy": 0.85, "booked": 0.1, "unmeasured": None})
    rig.run_peer(pod("idle", on="booked", requests={"cpu": "2", "memory": "4Gi"}))
    assert rig.place(pod("first", requests=SMALL)) == "booked"

    # A peer does not draw it to an overloaded node, but the pod's own preference does.
    rig.probes["busy"].cpu = 0.97
    rig.publish()
    rig.run_peer(pod("db", on="busy"))
    on_busy = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["busy"]}
    liking = [{"weight": 100, "preference": {"matchExpressions": [on_busy]}}]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": liking}}
    assert rig.place(pod("web", annotations=CALLS_DB)) == "booked"
    assert rig.place(pod("fond", affinity=affinity)) == "busy"

    # Constraints come first, and an overloaded node still takes a pod that has no other.
    assert rig.place(pod("pinned", nodeSelector={"kubernetes.io/hostname": "busy"})) == "busy"


def test_among_many_nodes_a_shortlist_keeps_the_best_and_spares_preferences(rig):
    spare = [f"spare-{number}" for number in range(130)]
    rig.start({"idle": 0.1, "busy": 0.97} | dict.fromkeys(spare))
    asking = {"Pod": pod("asking"), "NodeNames": ["idle", "busy", *spare]}
    assert len(rig.call("shortlist", asking)["NodeNames"]) == 25
    assert len(rig.call("filter", asking)["NodeNames"]) == 132
    assert rig.place(pod("plain", requests=SMALL)) == "idle"

    def on(operator, *names):
        host = {"key": "kubernetes.io/hostname", "operator": operator, "values": names}
        return {"matchExpressions": [host]}

    for name in spare[:10]:
        liking = {
            "requiredDuringSchedulingIgnoredDuringExecution": {
                "nodeSelectorTerms": [on("NotIn", "idle")]
            },
            "preferredDuringSchedulingIgnoredDuringExecution": [
                {"weight": 1, "preference": on("In", name)}
            ],
        }
        assert rig.place(pod(name, affinity={"nodeAffinity": liking})) == name


def test_twenty_pods_between_two_samples_do_not_land_on_one_node(rig):
    rig.start({"a": 0.10, "b": 0.25, "c": 0.25})
    names = [rig.create(pod(f"web-{n}", requests={"cpu": "150m"})) for n in range(20)]
    counts = Counter(map(rig.node_of, names))
    assert counts.keys() == {"a", "b", "c"}
    assert counts["a"] <= 12


def test_a_pod_goes_near_the_peers_that_it_names_and_that_name_it(rig):
    rig.start({"home": 0.1, "near": 0.2, "farther": 0.1, "remote": 0.1})
    rig.set_link("home", "farther", ms=2)
    rig.set_link("home", "remote", ms=300)
    rig.publish()
    rig.run_peer(pod("db", on="home", annotations={"communication-with": "backup"}))
    rig.run_peer(pod("filler", on="near", requests={"cpu": "500m"}))

    assert rig.place(pod("tiny", annotations=CALLS_DB)) == "home"
    rig.control_plane.request("PATCH", "/api/v1/nodes/home", {"spec": {"unschedulable": True}})
    rig.create(pod("witness", nodeSelector={"kubernetes.io/hostname": "home"}))
    rig.wait_until_refused("witness", "unschedulable")
    assert rig.place(pod("web", requests=SMALL, annotations=CALLS_DB)) == "near"
    assert rig.place(pod("backup", requests=SMALL)) == "near"

    live = (f"--kubeconfig={rig.control_plane.kubeconfig}", f"--exporter={rig.exporter_url}")
    nodes = json.loads(run(*NETCOST, "explain", "web", *live, "-o", "json"))["nodes"]
    assert list(nodes) == ["near", "farther", "remote", "home"]
    assert nodes["home"]["refused"] == "cordoned"


def test_a_pod_that_asks_for_a_gpu_goes_where_gpus_are_idle(rig):
    rig.start({"busy": 0.1, "idle": 0.3, "unreadable": 0.1}, resources={"nvidia.com/gpu": "2"})
    for name, ratios in {"busy": (0.9, 0.8), "idle": (0, 0.1), "unreadable": (None, None)}.items():
        rig.probes[name].gpus = gpus(*ratios)
    rig.publish()
    rig.run_peer(pod("tenant", on="unreadable", limits={"nvidia.com/gpu": "1"}))
    assert rig.place(pod("training", limits={"nvidia.com/gpu": "1"})) == "idle"
    assert rig.place(pod("web")) != "idle"


def test_with_the_exporter_down_it_uses_the_last_snapshot_and_then_requests_alone(rig):
    rig.start({"busy": 0.95, "booked": 0.1})
    rig.run_peer(pod("idle", on="booked", requests={"cpu": "2", "memory": "8Gi"}))
    rig.exporter.stop()
    wait_for(lambda: rig.metrics()["exporter_up"] == 0, "the outage to be noticed")
    assert rig.place(pod("first", requests=SMALL)) == "booked"
    assert "its last snapshot" in rig.event("first", "ExporterUnreachable")

    rig.extender.stop()
    rig.start_extender()
    assert "snapshot_age_seconds" not in rig.metrics()
    assert rig.place(pod("second", requests=SMALL, labels=UPDATE)) == "busy"
    assert "requests alone" in rig.event("second", "ExporterUnreachable")
    assert "cannot reach the exporter" in rig.event("second", "RemeasureIncomplete")


def test_the_last_word_of_a_dead_probe_expires(rig):
    rig.start({"a": 0.95, "b": 0.97})
    body = {"Pod": pod(), "NodeNames": ["a", "b", "unmeasured"]}

    def scores():
        found = {entry["Host"]: entry["Score"] for entry in rig.call("prioritize", body)}
        return [found.get(name, 0) for name in body["NodeNames"]]

    assert scores()[0] < scores()[2]
    rig.probes["a"].cpu = load(0.95, age=179)
    rig.probes["a"].report()
    wait_for(lambda: scores()[0] >= scores()[2], "the load to become unknown")


def test_what_cannot_be_used_is_named_in_an_event_and_the_pod_is_placed(rig):
    rig.start({"only": None})
    rig.create(pod("db", on="only"))
    annotations = {
        "communication-with": "db, dbb",
        "latency-db": "50",
        "netcost.io/peers": "[{name: db, maxLatency: 5}]",
        "netcost.io/sprad": "none",
    }
    assert rig.place(pod("web", annotations=annotations)) == "only"
    assert "'dbb'" in rig.event("web", "UnknownPeer")
    assert "`communication-with`: no link is measured" in rig.event("web", "NetworkUnmeasured")
    assert "requests alone" in rig.event("web", "LoadUnmeasured")
    problems = " ".join(rig.events("web", "InvalidAnnotation"))
    assert "`latency-db`" in problems
    assert "`maxLatency`" in problems
    assert "did you mean `netcost.io/spread`?" in problems


def test_a_pod_refused_by_a_limit_is_woken_when_the_link_recovers_and_not_before(rig):
    rig.start({"home": 0.1, "other": 0.1})
    rig.set_link("home", "other", ms=20)
    rig.publish()
    rig.run_peer(pod("db", on="home", requests=WHOLE_NODE))
    limit = {"netcost.io/peers": "[{name: db, maxLatency: 5ms}]"}
    rig.create(pod("web", requests=SMALL, annotations=limit))
    rig.wait_until_refused("web", "over maxLatency 5 ms to peer db")

    assert rig.place(pod("bystander")) in ("home", "other")
    for ms in range(12, 6, -1):
        rig.set_link("home", "other", ms=ms)
        rig.publish()
    assert "netcost.io/retry" not in rig.control_plane.pod("web")["metadata"]["annotations"]
    assert rig.metrics()["request_duration_seconds_count filter"] < 10
    assert rig.metrics()["waiting_pods refused"] == 1

    rig.set_link("home", "other", ms=1)
    rig.publish()
    assert rig.node_of("web") == "other"


def test_a_refused_pod_is_woken_by_a_restarted_extender(rig):
    rig.start({"home": 0.1, "other": 0.1})
    rig.set_link("home", "other", ms=20)
    rig.publish()
    rig.run_peer(pod("db", on="home", requests=WHOLE_NODE))
    limit = {"netcost.io/peers": "[{name: db, maxLatency: 5ms}]"}
    rig.create(pod("web", requests=SMALL, annotations=limit))
    rig.wait_until_refused("web", "over maxLatency")

    rig.extender.stop()
    rig.start_extender()
    wait_for(lambda: rig.metrics()["waiting_pods refused"] == 1, "the pod to be tried again")
    assert "netcost.io/retry" in rig.control_plane.pod("web")["metadata"]["annotations"]
    rig.set_link("home", "other", ms=1)
    rig.publish()
    assert rig.node_of("web") == "other"


def test_nobody_is_evicted_from_a_node_that_is_too_far_away(rig):
    priority = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 100}
    rig.control_plane.apply(priority | {"metadata": {"name": "urgent"}})
    rig.start({"home": 0.1, "far": 0.1, "far-but-free": 0.1})
    rig.set_link("home", "far-but-free", ms=20)
    rig.set_link("home", "far", ms=20)
    rig.publish()
    rig.run_peer(pod("db", on="home", requests=WHOLE_NODE, priorityClassName="urgent"))
    rig.run_peer(pod("batch", on="far", requests=WHOLE_NODE))
    limit = {"netcost.io/peers": "[{name: db, maxLatency: 5ms}]"}
    rig.create(pod("web", requests=SMALL, annotations=limit, priorityClassName="urgent"))

    def batch_is_evicted():
        return "deletionTimestamp" in rig.control_plane.pod("batch")["metadata"]

    rig.wait_until_refused("web", "Insufficient cpu")
    assert rig.metrics()["request_duration_seconds_count preempt"] > 0
    assert not batch_is_evicted()

    rig.set_link("home", "far", ms=1)
    rig.publish()
    wait_for(batch_is_evicted, "preemption")


def test_an_update_pod_is_placed_by_a_fresh_measurement_while_others_go_ahead(rig):
    rig.start({"home": 0.1, "left": 0.1, "right": 0.2}, update_timeout="30s")
    rig.run_peer(pod("db", on="home", requests=WHOLE_NODE))
    matrix = f"{rig.exporter_url}/api/v1/matrix"

    def tested_links():
        return sum(row.count("measured") for row in http.request("GET", matrix)["bandwidth_state"])

    wait_for(lambda: tested_links() == 6, "the first bandwidth tests")
    rig.set_link("home", "left", mbps=20)
    rig.publish()
    assert rig.place(pod("unaware", requests=SMALL, annotations=CALLS_DB)) == "left"

    rig.probes["right"].answering.clear()
    rig.create(pod("web", requests=SMALL, annotations=CALLS_DB, labels={"update": "tRUE"}))
    rig.wait_until_refused("web", "waiting for a fresh measurement")
    assert rig.place(pod("bystander", labels={"update": "False"}))
    assert rig.control_plane.node_of("web") is None
    assert rig.metrics()["waiting_pods remeasuring"] == 1

    rig.probes["right"].answering.set()
    assert rig.node_of("web") == "right"
    assert "measured again" in rig.event("web", "Remeasured")


def test_an_update_pod_does_not_wait_for_ever_for_a_probe(rig):
    rig.start({"a": 0.1, "stuck": 0.5}, update_timeout="1s")
    rig.probes["stuck"].answering.clear()
    assert rig.place(pod("web", labels=UPDATE)) == "a"
    assert "did not finish within 1 s" in rig.event("web", "RemeasureIncomplete")
    assert rig.metrics()["remeasurements_total incomplete"] == 1


def test_a_wrong_request_gets_an_error_that_names_the_field(rig):
    rig.start({"a": 0.1})
    binding = {"PodName": "web", "PodNamespace": "default", "PodUID": "u", "Node": "a"}
    for verb, body, field in [
        ("filter", [], "`object`"),
        ("filter", {"NodeNames": ["a"]}, "`Pod`"),
        ("filter", {"Pod": pod()}, "`NodeNames`"),
        ("filter", {"Pod": pod(requests={"cpu": "lots"}), "NodeNames": ["a"]}, "`cpu`"),
        ("prioritize", {"Pod": pod(), "NodeNames": [1]}, "NodeNames[0]"),
        ("shortlist", {"Pod": pod(), "NodeNames": "a"}, "`$.NodeNames`"),
        ("preempt", {"Pod": pod(), "NodeNameToMetaVictims": []}, "NodeNameToMetaVictims"),
        ("bind", binding | {"PodName": "../web"}, "PodName"),
        ("bind", None, "truncated"),
    ]:
        with pytest.raises(http.HttpError) as failure:
            rig.call(verb, body)
        assert failure.value.status == 400
        assert field in json.loads(failure.value.body)["Error"]
    assert "not found" in rig.call("bind", binding)["Error"]
    assert rig.metrics()["request_errors_total filter"] == 5  # With the shortlist call.

    assert rig.call("filter", {"Pod": pod(), "NodeNames": []}) == {"NodeNames": []}
    assert rig.call("prioritize", {"Pod": pod(), "NodeNames": []}) == []
    whole_nodes = {"items": [{"metadata": {"name": "a"}}]}
    (passed,) = rig.call("filter", {"Pod": pod(), "Nodes": whole_nodes})["Nodes"]["items"]
    assert passed["metadata"]["name"] == "a"
    foreign = {"Pod": pod(schedulerName="other", labels=UPDATE), "NodeNames": ["a", "b"]}
    assert rig.call("filter", foreign) == {"NodeNames": ["a", "b"]}
    assert rig.call("prioritize", foreign) == []
    assert rig.place(pod()) == "a"


def test_an_extender_beside_a_standby_binds_nothing_and_its_metrics_port_only_reads(rig):
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
    lease |= {"metadata": {"name": "netcost-scheduler", "namespace": "kube-system"}}
    rig.control_plane.apply(lease | {"spec": {"holderIdentity": "another-host_1"}})
    status = f"127.0.0.1:{free_port()}"
    rig.start({"a": 0.1}, lease="kube-system/netcost-scheduler", metrics_listen=status)

    rig.create(pod("web"))
    rig.wait_until_refused("web", "does not hold the Lease")
    assert rig.metrics()["leader"] == 0
    with pytest.raises(http.HttpError, match="404"):
        http.request("POST", f"http://{status}/bind", {})
    text = http.request("GET", f"http://{status}/metrics")
    assert run(programs.find("promtool"), "check", "metrics", input=text) == ""


def test_in_a_large_cluster_limits_are_confirmed_and_links_in_use_are_measured(rig):
    rig.start({f"n{number}": 0.1 for number in range(40)}, peers=8)

    def state(one, other):
        link = http.request("GET", f"{rig.exporter_url}/api/v1/links/{one}/{other}")
        return link["rtt_seconds"]["state"]

    def only(*nodes):
        wanted = {"key": "kubernetes.io/hostname", "operator": "In", "values": nodes}
        terms = {"nodeSelectorTerms": [{"matchExpressions": [wanted]}]}
        return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}

    guessed = [name for name in rig.probes if state("n0", name) == state(name, "n0") == "estimated"]
    slow, good, also_slow, also_good, used = guessed[:5]
    for name in slow, also_slow:
        rig.set_link("n0", name, ms=20)
    rig.probes[good].cpu = rig.probes[also_good].cpu = 0.7
    rig.publish()
    rig.run_peer(pod("db", on="n0"))
    limit = {"netcost.io/peers": "[{name: db, maxLatency: 5ms}]"}
    application = {"app_ad": "shop", "nb_pods": "1", "update": "False"}
    # As one that waits for its volume, this pod is bound long after it has passed the filter.
    late = pod("late", annotations=limit, nodeSelector={"no": "node"})
    late = rig.control_plane.request("POST", "/api/v1/namespaces/default/pods", late)
    assert rig.call("filter", {"Pod": late, "NodeNames": [slow]}) == {"NodeNames": [slow]}
    rig.create(pod("single", annotations=limit, affinity=only(slow, good)))
    rig.create(
        pod("member", annotations=limit, affinity=only(also_slow, also_good), labels=application)
    )
    rig.create(pod("unlimited", annotations=CALLS_DB, affinity=only(used)))
    assert (rig.node_of("single"), rig.node_of("member")) == (good, also_good)
    for name in slow, good, also_slow, also_good:
        assert "measured" in (state("n0", name), state(name, "n0"))
    binding = {"PodName": "late", "PodNamespace": "default", "PodUID": late["metadata"]["uid"]}
    assert "broke a limit" in rig.call("bind", binding | {"Node": slow})["Error"]

    def is_measured():
        rig.publish()
        return "measured" in (state("n0", used), state(used, "n0"))

    wait_for(is_measured, "the link that `unlimited` uses to be measured")
