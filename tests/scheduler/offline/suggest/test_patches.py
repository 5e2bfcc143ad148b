"""The folder that `netcost suggest` writes, as the real Kustomize builds it."""

import json
import shlex

import pytest
import yaml

from lab import programs
from lab.requirements import require_programs
from netcost.formats.yaml import parse_typed_documents
from netcost.model.labels import LAST_APPLIED, PEERS
from netcost_cli.demo.processes import run
from netcost_scheduler.workloads import native
from tests.scheduler.offline.suggest.builders import running, service

pytestmark = pytest.mark.slow

TRAFFIC = "web,db,20,65536\nedge/gateway,web,5,\n"


def shop(**web):
    gateway = running("gateway", "a2", namespace="edge")
    return [*running("web", "a1", **web), *running("db", "b1"), *gateway]


def built(folder):
    require_programs("kubectl")
    objects = parse_typed_documents(run(programs.find("kubectl"), "kustomize", folder), origin="")
    return {found["metadata"]["name"]: found for found in objects}


def annotations(workload):
    return workload["spec"]["template"]["metadata"]["annotations"]


def test_each_edge_is_declared_once_and_declared_peers_stay_as_they_are(suggest, tmp_path):
    earlier = {PEERS: "[{name: db, latency: 3, maxLatency: 50ms}, {selector: {id: 010}}]"}
    suggest(shop(annotations=earlier), "--patches", tmp_path / "out", traffic=TRAFFIC)
    found = built(tmp_path / "out")
    assert found.keys() == {"web", "db"}
    assert "metadata" not in found["db"]["spec"]["template"]
    db, selected, gateway = native.parse(annotations(found["web"])).peers
    assert (db.latency_weight, db.bandwidth_weight, db.max_rtt_seconds) == (3, 1, 0.05)
    assert selected.selector.match_labels == {"id": "010"}
    assert (gateway.namespace, gateway.latency_weight, gateway.bandwidth_weight) == (
        "edge",
        5,
        0.25,
    )
    assert "a2" not in (tmp_path / "out/peers/kustomization.yaml").read_text()


def test_the_patches_give_the_name_that_the_scheduler_was_installed_with(suggest, tmp_path):
    suggest(shop(), "--patches", tmp_path / "out", "--scheduler-name=near", traffic=TRAFFIC)
    templates = (found["spec"]["template"] for found in built(tmp_path / "out").values())
    assert [template["spec"]["schedulerName"] for template in templates] == ["near", "near"]


def test_the_live_copy_has_what_was_last_applied_with_todays_values(suggest, tmp_path):
    awkward = [
        "010",
        "no",
        "y",
        "1e3",
        "0o7",
        "12:30",
        "~",
        "=",
        " a: b #",
        "é\n\x1b",
        "a \nb\n",
        "'\"\t",
    ]
    variables = [{"name": "OLD", "value": "true"}, {"name": "ADDED", "value": "1"}]
    container = {"image": "web:2", "args": awkward, "env": variables, "stdin": True}
    ports = {"ports": [{"containerPort": 53, "protocol": name} for name in ("TCP", "UDP")]}
    web, *rest = shop(container=container | ports | {"imagePullPolicy": "Always"})
    applied = {"name": "main", "image": "web:1", "args": [], "env": variables[:1], "stdin": True}
    applied |= ports
    spec = {"replicas": 9, "minReadySeconds": 5, "template": {"spec": {"containers": [applied]}}}
    web["metadata"] |= {"labels": {"team": "x", "added": "y"}, "resourceVersion": "7"}
    metadata = {"labels": {"team": "w"}, "resourceVersion": "1"}
    web["metadata"]["annotations"] = {
        LAST_APPLIED: json.dumps({"metadata": metadata, "spec": spec})
    }
    suggest([web, *rest], "--patches", tmp_path / "out", traffic=TRAFFIC)
    found = built(tmp_path / "out")
    assert found["web"]["metadata"] == {
        "name": "web",
        "namespace": "shop",
        "labels": {"team": "x"},
        "resourceVersion": "7",
    }
    assert found["web"]["spec"].keys() == {"replicas", "template"}
    assert found["web"]["spec"]["replicas"] == 1
    assert found["web"]["spec"]["template"]["spec"]["containers"] == [
        applied | {"image": "web:2", "args": awkward}
    ]
    assert found["db"]["spec"]["template"]["spec"] == {
        "schedulerName": "netcost-scheduler",
        "containers": [{"name": "main"}],
    }
    assert (tmp_path / "out/live.yaml").stat().st_mode & 0o077 == 0


def test_an_object_that_was_never_applied_may_change_before_its_patch(suggest, tmp_path):
    """As when an autoscaler scales Helm's Deployment. The copy has nothing that could undo that."""
    web, *rest = shop()
    web["metadata"]["resourceVersion"] = "7"
    suggest([web, *rest], "--patches", tmp_path / "out", traffic=TRAFFIC)
    found = built(tmp_path / "out")["web"]
    assert found["metadata"] == {"name": "web", "namespace": "shop"}
    assert found["spec"].keys() == {"selector", "template"}


@pytest.mark.parametrize("settings", ["", "namespace: shop\n"])
def test_an_overlay_on_the_users_own_base(suggest, tmp_path, settings):
    base = tmp_path / "my base"
    base.mkdir()
    own = [next(running(name, "a1")) for name in ("web", "db", "web-2")]
    for found in own:
        del found["metadata"]["namespace"]
    (base / "all.yaml").write_text(yaml.safe_dump_all(own))
    (base / "kustomization.yaml").write_text(f"resources: [all.yaml]\n{settings}")
    suggest(shop(), "--patches", tmp_path / "out", traffic=TRAFFIC)
    suggest(shop(), "--patches", tmp_path / "out", "--base", base, traffic=TRAFFIC)
    pods = {
        name: found["spec"]["template"]["spec"] for name, found in built(tmp_path / "out").items()
    }
    assert pods["web"] == own[0]["spec"]["template"]["spec"] | {
        "schedulerName": "netcost-scheduler"
    }
    assert pods["web-2"]["schedulerName"] == "default-scheduler"
    assert not (tmp_path / "out/live.yaml").exists()
    inside = suggest.run(shop(), "--patches", base / "out", "--base", base, traffic=TRAFFIC)
    assert "within its base" in inside.complaint


def test_the_commands_that_it_prints_name_the_namespace(suggest, tmp_path):
    lines = suggest.run(shop(), "--patches", tmp_path / "my out", traffic=TRAFFIC).out.splitlines()
    commands = [shlex.split(line) for line in lines if line.startswith("kubectl")]
    arguments = ["-n", "shop", "-k", str(tmp_path / "my out")]
    assert commands == [["kubectl", "diff", *arguments], ["kubectl", "apply", *arguments]]


def test_no_file_of_the_users_is_overwritten(suggest, write, tmp_path):
    own = write("resources: []", "kustomization.yaml")
    assert "not netcost's" in suggest.run(shop(), "--patches", tmp_path, traffic=TRAFFIC).complaint
    assert own.read_text() == "resources: []"


def test_an_overlay_that_was_applied_outlasts_a_run_with_no_advice(suggest, tmp_path):
    def both(**spec):
        return [*running("web", "a1", "b1"), *running("db", "a1", "b1"), service("db", **spec)]

    base, out = tmp_path / "base", tmp_path / "out"
    base.mkdir()
    own = {"apiVersion": "v1"} | service("db", ports=[{"port": 80}])
    (base / "db.yaml").write_text(yaml.safe_dump(own))
    (base / "kustomization.yaml").write_text("resources: [db.yaml]\n")
    for live in both(), both(trafficDistribution="PreferClose"):
        suggest(live, "--patches", out, "--base", base, traffic="web,db,1,")
        assert built(out)["db"]["spec"] == own["spec"] | {"trafficDistribution": "PreferClose"}
    suggest(both(clusterIP="None"), "--patches", out, "--base", base, traffic="web,db,1,")
    assert not (out / "kustomization.yaml").exists()
