"""The checks of rights and rivals, on a real API server that holds the chart."""

import json
from datetime import UTC, datetime

import msgspec
import pytest

from lab.release import CHART
from lab.requirements import require_programs
from lab.waiting import wait_for
from netcost_cli.installation.deployments import Deployment
from netcost_cli.installation.rights import chart_rights
from tests.doctor.networks import network

RBAC = "/apis/rbac.authorization.k8s.io/v1"
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
PROFILES = """kind: KubeSchedulerConfiguration
profiles:
  # - schedulerName: setpod-scheduler
  - schedulerName: "{}"
"""


@pytest.fixture(scope="module")
def manifest(control_plane):
    require_programs("helm")
    options = (
        f"--kube-version=1.{control_plane.minor_version}",
        "--set=exporter.topologyLabels=true,traffic.enabled=true",
    )
    return control_plane.helm(
        "template", "net", CHART, "--namespace=default", "--no-hooks", *options
    )


@pytest.fixture
def installed(control_plane, manifest):
    control_plane.request("DELETE", DEPLOYMENTS)
    control_plane.clear()
    control_plane.kubectl("apply", "--filename=-", stdin=manifest)
    return control_plane


@pytest.fixture
def check(netcost, write, control_plane):
    """One check's state and detail, and its finding if it has one."""
    snapshot = write(network().to_json())

    def check(name, kubeconfig=control_plane.kubeconfig):
        result = netcost("doctor", "--from", snapshot, "--kubeconfig", kubeconfig, "-o", "json")
        document = json.loads(result.out)
        assert result.status == bool(document["findings"])
        found = [x for x in (*document["checks"], *document["findings"]) if name in x.values()]
        return {key: value for part in found for key, value in part.items()}

    return check


def deployment(name, *args, config_map=None, replicas=1):
    pod = {"containers": [{"name": "main", "image": "main", "args": args}]}
    pod["volumes"] = [{"name": "config", "configMap": {"name": config_map}}] if config_map else []
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"metadata": {"name": name}, "spec": spec}


def test_a_cluster_without_netcost_passes_nothing(control_plane, check):
    control_plane.request("DELETE", DEPLOYMENTS)
    assert check("rbac")["state"] == check("rival_scheduler")["state"] == "skipped"


def test_the_chart_passes_and_grants_exactly_what_is_checked(installed, check):
    wait_for(lambda: check("rbac")["state"] == "passed", "the roles to take effect")
    assert check("rival_scheduler")["state"] == "passed"
    roles = json.loads(installed.kubectl("get", "clusterroles,roles", "--output=json"))["items"]
    for name in "net-exporter", "net-scheduler":
        granted = {
            (verb, group, *resource.partition("/")[::2], only)
            for role in roles
            if role["metadata"]["name"] == name
            for rule in role["rules"]
            for verb in rule["verbs"]
            for group in rule["apiGroups"]
            for resource in rule["resources"]
            for only in rule.get("resourceNames", [""])
        }
        part = msgspec.convert(installed.request("GET", f"{DEPLOYMENTS}/{name}"), Deployment)
        assert {(*right[:4], right.name) for right in chart_rights(part)} == granted


def test_a_kube_scheduler_that_the_cluster_does_not_support_is_a_fault(installed, check):
    assert check("version_skew")["state"] == "passed"
    newer = f"1.{installed.minor_version + 1}"
    image = f"kube-scheduler=registry.k8s.io/kube-scheduler:v{newer}.0"
    installed.kubectl("set", "image", "deployment/net-scheduler", image)
    (line,) = check("version_skew")["evidence"]
    assert line.startswith(f"default/net-scheduler: kube-scheduler is {newer}, but")


def test_missing_rights_are_named(installed, check):
    rules = [{"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list", "watch"]}]
    installed.request("PATCH", f"{RBAC}/clusterroles/net-exporter", {"rules": rules})
    installed.request("DELETE", f"{RBAC}/clusterrolebindings/net-scheduler-volumes")
    expected = [
        "default/net-exporter may not create tokenreviews.authentication.k8s.io, patch nodes, "
        "list services, watch services",
        "default/net-scheduler may not update persistentvolumes",
    ]
    wait_for(lambda: check("rbac").get("evidence") == expected, "the roles to take effect")
    assert check("rbac")["kind"] == "installation"


def test_a_user_without_rights_is_told_so(installed, check):
    installed.kubectl("create", "serviceaccount", "reader")
    reader = installed.kubeconfig_for("default", "reader")
    assert "cannot list resource" in check("rbac", reader)["detail"]
    installed.kubectl("create", "clusterrole", "reader", "--verb=list", "--resource=deployments")
    installed.kubectl(
        "create",
        "clusterrolebinding",
        "reader",
        "--clusterrole=reader",
        "--group=system:authenticated",
    )
    wait_for(lambda: "subjectaccessreviews" in check("rbac", reader)["detail"], "the role")
    assert check("rbac", reader)["state"] == check("rival_scheduler", reader)["state"] == "skipped"


def test_rivals_are_found_by_name_option_and_configuration(installed, check):
    maps = "/api/v1/namespaces/default/configmaps"
    for name in "netcost-scheduler", "other-scheduler":
        installed.request(
            "POST", maps, {"metadata": {"name": name}, "data": {"c": PROFILES.format(name)}}
        )
    for harmless in (
        deployment("other", "kube-scheduler", config_map="other-scheduler"),
        deployment("stopped", "--scheduler-name=netcost-scheduler", replicas=0),
    ):
        installed.request("POST", DEPLOYMENTS, harmless)
    assert check("rival_scheduler")["state"] == "passed"

    for rival in (
        deployment("setpodnet-scheduler"),
        deployment("by-option", "--scheduler-name", "setpod-scheduler"),
        deployment("by-file", "kube-scheduler", config_map="netcost-scheduler"),
    ):
        installed.request("POST", DEPLOYMENTS, rival)
    assert check("rival_scheduler")["evidence"] == [
        "the Deployments default/by-file and default/net-scheduler answer to netcost-scheduler",
        "the Deployments default/by-option and default/net-scheduler answer to setpod-scheduler",
        "the Deployments default/net-scheduler and default/setpodnet-scheduler answer to "
        "setpodnet-scheduler",
    ]


def test_the_workloads_that_name_the_scheduler_are_listed(installed, check, netcost, write):
    def uninstall_check():
        options = "--deployment=default/net-scheduler", f"--kubeconfig={installed.kubeconfig}"
        return netcost("uninstall-check", *options)

    assert check("workloads")["workloads"] == []
    assert uninstall_check().status == 0

    def template(scheduler="netcost-scheduler", **spec):
        spec |= {"schedulerName": scheduler, "containers": [{"name": "c", "image": "c"}]}
        return {"metadata": {"labels": {"app": "x"}}, "spec": spec}

    def add(path, name, spec, owner=None, labels=None):
        owners = (
            [{"apiVersion": "v1", "kind": owner[0], "name": owner[1], "uid": "1"}] if owner else []
        )
        metadata = {"name": name, "ownerReferences": owners, "labels": labels}
        root, _, plural = path.rpartition("/")
        body = {"metadata": metadata, "spec": spec}
        installed.request("POST", f"{root}/namespaces/default/{plural}", body)

    apps, pods, selector = "/apis/apps/v1", "/api/v1/pods", {"matchLabels": {"app": "x"}}
    ours = {"selector": selector, "template": template()}
    theirs = {"selector": selector, "template": template("default-scheduler")}
    job = {"spec": {"template": template("setpodnet-scheduler", restartPolicy="Never")}}
    add(f"{apps}/deployments", "scaled-down", ours | {"replicas": 0})
    add(f"{apps}/deployments", "web", ours)
    add(f"{apps}/replicasets", "web-1", ours, owner=("Deployment", "web"))
    add(pods, "web-1-a", template()["spec"], owner=("ReplicaSet", "web-1"))
    add(f"{apps}/deployments", "has-left", theirs)
    add(f"{apps}/replicasets", "former", ours | {"replicas": 0}, owner=("Deployment", "has-left"))
    add("/apis/batch/v1/cronjobs", "nightly", {"schedule": "@daily", "jobTemplate": job})
    add(pods, "trainer-0", template()["spec"], owner=("PyTorchJob", "trainer"))
    add(pods, "bare", template()["spec"])
    add(pods, "placed-for-good", template(nodeName="a")["spec"])
    add(pods, "leaving", template(nodeName="a")["spec"], owner=("ReplicaSet", "former"))
    installed.request("DELETE", "/api/v1/namespaces/default/pods/leaving")
    add(pods, "foreign", theirs["template"]["spec"])
    add(pods, "placeholder", template()["spec"], labels={"netcost.io/placeholder": "x"})

    expected = [
        "CronJob default/nightly",
        "Deployment default/scaled-down",
        "Deployment default/web",
        "Pod default/bare",
        "PyTorchJob default/trainer",
    ]
    found = check("workloads")
    assert (found["state"], found["workloads"]) == ("passed", expected)
    snapshot = write(network().to_json())
    table = netcost("doctor", "--from", snapshot, "--kubeconfig", installed.kubeconfig).out
    assert [line.strip() for line in table.splitlines()[-5:]] == expected

    refusal = uninstall_check()
    lines = [line.strip() for line in refusal.out.splitlines()]
    assert (refusal.status, lines[1:6]) == (1, expected)
    installed.kubectl(*lines[-1].split()[1:])
    assert uninstall_check().status == 0


def test_unlabel_removes_just_the_labels_that_it_is_asked_to(installed, netcost):
    own = {"team": "violating", "topology.kubernetes.io/zone": "a"}
    topology = {"topology.netcost.io/rack": "rack-1"}
    policies = {"calm": "violating", "telemetry.aware.scheduling.calm/hot": "yes"}
    installed.add_node("plain")
    installed.add_node("marked", labels=own | topology | policies)
    installed.kubectl("annotate", "node", "marked", "netcost.io/violated-policies=calm")

    def unlabel(*flags):
        result = netcost("unlabel", "--kubeconfig", installed.kubeconfig, *flags)
        metadata = installed.request("GET", "/api/v1/nodes/marked")["metadata"]
        left = {*metadata["labels"], *metadata.get("annotations", ())}
        return result.out, left - {"kubernetes.io/hostname", "kubernetes.io/os"}

    assert netcost("unlabel").status == 2
    assert unlabel("--policies") == ("Removed labels from 1 node.\n", {*own, *topology})
    assert unlabel("--policies", "--topology") == ("Removed labels from 1 node.\n", {*own})


def test_a_real_rival_outside_the_cluster_is_found_by_its_events(installed, check):
    own = {
        "metadata": {"name": "own"},
        "involvedObject": {"namespace": "default"},
        "eventTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "action": "Binding",
        "reason": "Scheduled",
        "reportingComponent": "netcost-scheduler",
        "reportingInstance": "netcost-scheduler-net-scheduler-5d8f7-x2x9z",
    }
    installed.request("POST", "/api/v1/namespaces/default/events", own)
    assert check("rival_scheduler")["state"] == "passed"

    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(installed.kubeconfig)},
        "leaderElection": {"leaderElect": False},
        "profiles": [{"schedulerName": "netcost-scheduler"}],
    }
    installed.start_scheduler(json.dumps(config))
    installed.add_node("node")
    spec = {"schedulerName": "netcost-scheduler", "containers": [{"name": "c", "image": "c"}]}
    installed.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec})
    (line,) = wait_for(lambda: check("rival_scheduler").get("evidence"), "the rival's event")
    assert line.endswith("has lately placed pods as netcost-scheduler")
