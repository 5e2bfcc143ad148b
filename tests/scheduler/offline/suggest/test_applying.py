"""`netcost suggest`, then `kubectl apply -k`, on the real API server."""

import json

import pytest

from netcost.model.labels import ZONE
from netcost_cli.demo.processes import CommandError
from tests.scheduler.offline.suggest.builders import MATRIX, NODES, running, service

pytestmark = pytest.mark.slow

PORTS = [{"name": "http", "port": 80}, {"name": "metrics", "port": 9090}]


def deploy(cluster):
    """No controller runs, so the pods stay as they are given."""
    for name in NODES:
        cluster.add_node(name, labels={ZONE: name[0]})
    cluster.kubectl("create", "namespace", "shop")
    cluster.kubectl("create", "serviceaccount", "default", "-n", "shop")
    for name in "web", "api", "db":
        workload, *pods = running(name, "a1", "b1")
        cluster.apply(workload)
        for pod in pods:
            pod["metadata"]["ownerReferences"][0] |= {"apiVersion": "apps/v1", "uid": name}
            cluster.request("POST", "/api/v1/namespaces/shop/pods", pod)
    cluster.apply({"apiVersion": "v1"} | service("api", type="LoadBalancer", ports=PORTS))
    cluster.kubectl(
        "patch", "-n", "shop", "service/api", '-p={"spec":{"sessionAffinity":"ClientIP"}}'
    )
    # As Helm would: with no record of a last apply.
    cluster.request("POST", "/api/v1/namespaces/shop/services", service("db", ports=PORTS))


def test_routing_changes_one_field_and_later_runs_keep_it(control_plane, netcost, write, tmp_path):
    def specs():
        listed = control_plane.kubectl("get", "services,deployments", "-n", "shop", "-o", "json")
        return {(x["kind"], x["metadata"]["name"]): x["spec"] for x in json.loads(listed)["items"]}

    def advised(rows):
        counts = write(f"source,target,requests_per_second\n{rows}", "traffic.csv")
        files = "--matrix", write(MATRIX), "--traffic", counts, "--patches", out
        live = "--kubeconfig", control_plane.kubeconfig
        outcome = netcost("suggest", "-n", "shop", *live, *files, "-o", "json")
        assert outcome.status == 0, outcome.err
        return {x["service"]: x["traffic_distribution"] for x in json.loads(outcome.out)["routing"]}

    deploy(control_plane)
    out, expected, minor = tmp_path / "out", specs(), control_plane.minor_version
    if minor < 31:
        assert advised("web,api,10") == {}
        return
    value = "PreferSameZone" if minor >= 34 else "PreferClose"

    # A release that comes between the advice and its apply is not undone.
    released = {"apiVersion": "v1"} | service("api", type="LoadBalancer", ports=PORTS)
    released["spec"]["selector"] |= {"app": "next"}
    advised("web,api,10")
    control_plane.apply(released)
    with pytest.raises(CommandError, match="the object has been modified"):
        control_plane.kubectl("apply", "-n", "shop", "-k", out)
    assert specs()["Service", "api"]["selector"] == {"app": "next"}
    released["spec"]["selector"] |= {"app": "api"}
    control_plane.apply(released)

    for rows, name in ("web,api,10", "api"), ("web,api,10\napi,db,10", "db"):
        assert advised(rows) == {f"shop/{name}": value}
        control_plane.kubectl("apply", "-n", "shop", "-k", out)
        expected["Service", name]["trafficDistribution"] = value
        assert specs() == expected
    assert advised(rows) == {}
    # An overlay that lists the component still gets the first run's patch.
    assert (out / "routing/kustomization.yaml").read_text().count(value) == 2
    # The owner's next apply removes the `resourceVersion` from what was last applied.
    control_plane.apply(released)
    assert "trafficDistribution" not in specs()["Service", "api"]
