"""Rollouts fill target layouts, with the real controllers and kube-scheduler."""

import asyncio
import json
from unittest.mock import Mock

import pytest

from lab.waiting import wait_for
from netcost.kube.api import KubeApi
from netcost.model.labels import PEERS, SCHEDULE, ZONE
from netcost_cli.demo.processes import run
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.kube.layouts import LayoutStore
from netcost_scheduler.kube.writer import Writer
from netcost_scheduler.settings import ObjectName
from tests.scheduler.builders import pod, target
from tests.scheduler.controllers.stage import NODES, PATHS, workload
from tests.scheduler.framework.scenarios import soft_spread
from tests.scheduler.rig import NETCOST

OURS = {"spec": {"template": {"spec": {"schedulerName": "netcost-scheduler"}}}}
STORE = "/api/v1/namespaces/default/configmaps/netcost-scheduler-layouts"
# Two pairs that each talk far more within than to the other, so no one pod gains by moving.
TRAFFIC = "source,target,requests_per_second\nweb,cache,100\napi,db,100\nweb,api,40\n"
POOR = {"web": "a1", "cache": "a1", "api": "b1", "db": "b1"}


def deployment(name, replicas=1, **fields):
    fields = {"requests": {"cpu": "400m"}, "terminationGracePeriodSeconds": 0} | fields
    template = pod(name, labels={"app": name}, **fields)
    return {"apiVersion": "apps/v1"} | workload("Deployment", template, replicas=replicas)


def settle(stage, count, *, but=()):
    """Acts as the kubelets until the rollouts have ended. Returns each pod's node."""

    def rolled_out():
        pods = stage.pods()
        for name, found in pods.items():
            if "nodeName" in found["spec"] and found["status"]["phase"] == "Pending":
                stage.set_phase(name, ready=True)
        running = {n: p for n, p in pods.items() if p["status"]["phase"] == "Running"}
        old = [name for name in pods if name in but]
        return len(running) == len(pods) == count and not old and stage.placed()

    return wait_for(rolled_out, f"{count} new pods")


def racks(placed):
    return {name.partition("-")[0]: node[0] for name, node in placed.items()}


def deploy_poorly(stage):
    """No scheduler places them: the test binds each pod."""
    stage.add_nodes("a1", "b1")
    manifests = [deployment(name, schedulerName="default-scheduler") for name in POOR]
    manifests[0]["spec"]["template"]["spec"]["containers"][0] |= {
        "env": [{"name": "PORT", "value": "010"}, {"name": "DEBUG", "value": "no"}],
        "args": ["1e3", "two\nlines ", "$(PORT)", 'é "quoted"'],
    }
    manifests[0]["spec"]["strategy"] = {"type": "RollingUpdate"}
    stage.control_plane.apply(*manifests[:3])
    stage.add(manifests[3])  # As Helm would: with no record of a last apply.
    for name in wait_for(lambda: len(pods := stage.pods()) == len(POOR) and pods, "the pods"):
        binding = {"metadata": {"name": name}, "target": {"name": POOR[name.partition("-")[0]]}}
        stage.request("POST", f"{PATHS['Pod']}/{name}/binding", binding)
    return settle(stage, len(POOR))


def suggest(stage, tmp_path):
    (tmp_path / "traffic.csv").write_text(TRAFFIC)
    inputs = (f"--kubeconfig={stage.control_plane.kubeconfig}", f"--exporter={stage.exporter_url}")
    files = (f"--traffic={tmp_path}/traffic.csv", f"--patches={tmp_path}/patches")
    return json.loads(run(*NETCOST, "suggest", *inputs, *files, "--move-min-gain=100us", "-ojson"))


def deployments(stage):
    return {d["metadata"]["name"]: d for d in stage.request("GET", PATHS["Deployment"])["items"]}


def test_the_patches_leave_a_layout_that_no_one_pod_gains_by_leaving(stage, tmp_path):
    first = deploy_poorly(stage)
    kubectl = stage.control_plane.kubectl
    # What others changed since the last apply must outlive the next.
    drift = {"revisionHistoryLimit": 3, "strategy": {"rollingUpdate": {"maxSurge": 2}}}
    stage.request("PATCH", f"{PATHS['Deployment']}/web", {"spec": drift})

    def at_rest():
        """The patches are refused if a status changes after `suggest` has read it."""
        found = deployments(stage)
        states = [(x["metadata"]["generation"], x["status"]) for x in found.values()]
        rests = (x.get("observedGeneration") == n and x.get("availableReplicas") for n, x in states)
        return all(rests) and found

    before = wait_for(at_rest, "the Deployments' status")
    suggestion = suggest(stage, tmp_path)
    assert {n: d["spec"] for n, d in deployments(stage).items()} == {
        n: d["spec"] for n, d in before.items()
    }
    assert suggestion["present"]["cross_zone_requests_ratio"] == pytest.approx(40 / 240)
    assert suggestion["reachable"]["cross_zone_requests_ratio"] == 0

    kubectl("apply", "-k", tmp_path / "patches")
    second = settle(stage, len(POOR), but=first)
    assert len(set(racks(second).values())) == 1

    for name, found in deployments(stage).items():
        template, earlier = found["spec"]["template"], before[name]["spec"]["template"]
        assert template["metadata"].pop("annotations", {}).keys() <= {PEERS}
        assert template["spec"]["schedulerName"] == "netcost-scheduler"
        template["spec"]["schedulerName"] = earlier["spec"]["schedulerName"]
        assert found["spec"] == before[name]["spec"]
    stage.control_plane.apply(deployment("cache"))  # Its owner can still apply it.


def stored(stage):
    text = stage.request("GET", STORE).get("data", {}).get("layouts.json", "{}")
    found = json.loads(text).get("workloads", {})
    return {key.removeprefix("default/"): [x for x, _ in places] for key, places in found.items()}


def layout(placed):
    found = {}
    for name, node in sorted(placed.items(), key=lambda item: item[1]):
        found.setdefault(name.partition("-")[0], []).append(node)
    return found


async def test_a_replica_that_stands_by_follows_the_leaders_layouts(stage):
    name = ObjectName("default", "followed")
    async with KubeApi(stage.control_plane.kubeconfig) as api:
        first, second = Cluster(), Cluster()
        leader = LayoutStore(api, name, first, Writer(api, None))
        standby = LayoutStore(api, name, second, Mock(leading=False))
        watching = asyncio.gather(leader.run(), standby.run())
        try:
            await leader.wait_until_synced()
            for nodes in "a1", "b1 c1":
                first.targets = target("web", nodes)
                async with asyncio.timeout(30):
                    while second.targets != first.targets:
                        await leader.save()
                        await asyncio.sleep(0.05)
        finally:
            watching.cancel()
            await asyncio.gather(watching, return_exceptions=True)
            stage.control_plane.kubectl("delete", "configmap", name.name)


def test_the_first_pod_of_a_labelled_namespace_goes_where_its_whole_group_should(stage):
    """A changed template stands in for the admission policy."""
    stage.add_nodes("a1", "b1")
    stage.run_peer(pod("disk", on="a1", terminationGracePeriodSeconds=0))
    for name, peer, weight in ("api", "cache", "10"), ("cache", "disk", "1"):
        calls = {"communication-with": peer, f"latency-{peer}": weight}
        stage.add(deployment(name, schedulerName="default-scheduler", annotations=calls))
    for name in wait_for(lambda: len(x := stage.pods()) == 3 and x.keys() - {"disk"}, "the pods"):
        binding = {"metadata": {"name": name}, "target": {"name": "b1"}}
        stage.request("POST", f"{PATHS['Pod']}/{name}/binding", binding)
    old = min(settle(stage, 3))
    stage.control_plane.kubectl("label", "namespace", "default", f"{SCHEDULE}=true")
    try:
        stage.request("PATCH", f"{PATHS['Deployment']}/api", OURS)
        assert layout(settle(stage, 3, but=[old]))["api"] == ["a1"]
        wait_for(lambda: stored(stage) == {"api": ["a1"], "cache": ["a1"]}, "the stored layout")
    finally:
        stage.control_plane.kubectl("label", "namespace", "default", f"{SCHEDULE}-")


def test_a_rollout_that_removes_old_pods_first_gets_a_place_for_each_replica(stage):
    stage.add_nodes(*NODES)
    stage.run_peer(pod("disk", on="a1", terminationGracePeriodSeconds=0))
    calls = {"communication-with": "disk"}
    manifest = deployment("api", 4, schedulerName="default-scheduler", annotations=calls)
    manifest["spec"]["strategy"] = {"rollingUpdate": {"maxUnavailable": 2, "maxSurge": 0}}
    stage.add(manifest)
    for name in wait_for(lambda: len(x := stage.pods()) == 5 and x.keys() - {"disk"}, "the pods"):
        binding = {"metadata": {"name": name}, "target": {"name": "b1"}}
        stage.request("POST", f"{PATHS['Pod']}/{name}/binding", binding)
    settle(stage, 5)
    stage.request("PATCH", f"{PATHS['Deployment']}/api", OURS)
    # No new pod turns ready, so the rollout stays at two old pods and two new.
    wait_for(lambda: len(stored(stage).get("api", ())) == 4, "a layout of four places")


def test_one_rollout_leaves_slow_nodes_and_its_layout_outlasts_the_scheduler(stage):
    """No label tells a1 and b2 from the others. Pods that shared them would call for nothing."""
    stage.add_nodes(*NODES)
    for slow in "a1", "b2":
        for other in set(NODES) - {slow}:
            stage.set_link(slow, other, ms=30)
    stage.publish()
    for name, calls in ("web", "api"), ("api", None):
        close = {"selector": {"app": name}, "ports": [{"port": 80}]}
        close["trafficDistribution"] = "PreferClose"
        stage.control_plane.apply(
            {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": close}
        )
        fields = {"annotations": {"communication-with": calls} if calls else {}}
        fields["topologySpreadConstraints"] = [soft_spread(ZONE, name, 1)]
        stage.add(deployment(name, 3, schedulerName="default-scheduler", **fields))
    for at, name in enumerate(sorted(wait_for(lambda: len(x := stage.pods()) == 6 and x, "pods"))):
        binding = {"metadata": {"name": name}, "target": {"name": ("a1", "b2", "c1")[at % 3]}}
        stage.request("POST", f"{PATHS['Pod']}/{name}/binding", binding)
    try:
        first = settle(stage, 6)
        for name in "api", "web":
            stage.request("PATCH", f"{PATHS['Deployment']}/{name}", OURS)
        second = settle(stage, 6, but=first)
        reached = layout(second)
        assert [nodes[:2] for nodes in reached.values()] == [["a2", "b1"]] * 2
        wait_for(lambda: stored(stage) == reached, "the stored layout")

        where = f"--kubeconfig={stage.control_plane.kubeconfig}", f"--exporter={stage.exporter_url}"
        shown = run(*NETCOST, "explain", max(second), *where)
        assert f"target layout: {', '.join(reached['web'])}." in shown

        # The next scheduler knows only what is stored, and no score would choose these nodes.
        stage.extender.stop()
        places = [[node, node[0]] for node in ("a1", "b2", "c1")]
        text = json.dumps({"format": 1, "workloads": {"default/web": places}})
        stage.request("PATCH", STORE, {"data": {"layouts.json": text}})
        stage.restart()
        (gone,) = (x for x, node in second.items() if x.startswith("web") and node == "a2")
        stage.delete(gone)
        third = settle(stage, 6, but=[gone])
        assert layout(third)["web"][0] == "a1"

        stage.extender.stop()
        stage.request("PATCH", STORE, {"data": {"layouts.json": text[:-9]}})
        stage.restart()
        stage.wait_until_ready()
        stage.control_plane.kubectl("rollout", "restart", "deployment")
        reached = layout(settle(stage, 6, but=third))
        assert [nodes[:2] for nodes in reached.values()] == [["a2", "b1"]] * 2
        wait_for(lambda: stored(stage) == reached, "a layout in place of the damaged one")
    finally:
        stage.control_plane.kubectl("delete", "service", "web", "api")
        stage.wait_until_ready()
