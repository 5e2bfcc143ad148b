"""What the chart renders, and what a real API server makes of it."""

import functools
import importlib
import json
import os
import re
import sys
import tomllib
from itertools import product

import msgspec
import pytest
import yaml

from lab import programs
from lab.release import CHART
from lab.requirements import require_programs
from netcost_cli.demo.processes import CommandError, run
from netcost_cli.installation.deployments import Deployment
from netcost_cli.installation.rights import chart_rights
from netcost_scheduler.workloads.placeholders import PRIORITY

MANIFEST = CHART.parent / "netcost.yaml"
EVERY_OPTION = {
    "image": {"registry": "registry.example.com/team", "pullSecrets": [{"name": "pull"}]},
    "bandwidth": {
        "selector": "pool notin (edge, far),!small",
        "interval": "30m",
        "cap": "500Mbit/s",
        "nodeBudget": "4Gi",
        "nodeCrossSiteBudget": "512MiB",
        "clusterCrossSiteBudget": "10GiB",
    },
    "probe": {
        "interface": "eth1",
        "networks": ["10.20.0.0/16"],
        "nvml": {"enabled": True},
        "dcgmUrl": "http://$(HOST_IP):9400/metrics",
        "settings": {"log-level": "debug"},
        "podLabels": {"team": "network"},
    },
    "exporter": {
        "settings": {"cpu-weight": 2},
        "nodeSelector": {"pool": "system"},
        "topologyLabels": True,
        "peers": 32,
        "seriesBudget": 2_000_000,
    },
    "scheduler": {
        "settings": {"log-level": "warning"},
        "replicas": 3,
        "pools": [{"name": "cloud", "nodeSelector": {"size": "010"}, "elastic": True}],
        "whenFull": "preempt",
        "quotas": False,
        "placeholderImage": "registry.example.com/pause:1",
    },
    "networkPolicy": {"readers": [{"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}]},
}


@pytest.fixture(autouse=True)
def _helm():
    require_programs("helm")


def render(values=None, *options):
    """The plain manifest's objects for these values, by kind and name."""
    return objects_in(_rendered(json.dumps(values or {}), options))


@functools.cache
def _rendered(values, options):
    environment = {**os.environ, "HELM": programs.find("helm")}
    return run(CHART.parent / "render.sh", "--values=-", *options, input=values, env=environment)


def objects_in(text):
    objects = yaml.load_all(text, yaml.CSafeLoader)
    return {f"{o['kind']}/{o['metadata']['name']}": o for o in objects if o}


def pod_spec(objects, component):
    kind = "DaemonSet" if component in ("probe", "traffic") else "Deployment"
    return objects[f"{kind}/netcost-{component}"]["spec"]["template"]["spec"]


def arguments(objects, component):
    return pod_spec(objects, component)["containers"][0]["args"]


def test_the_plain_manifest_is_current():
    assert objects_in(MANIFEST.read_text()) == render(), "run `make manifest`"


@pytest.mark.parametrize(
    ("values", "evicts", "bursts"),
    [
        ({"pools": [{"name": "own", "nodeSelector": {}}], "moving": "report"}, True, False),
        ({"preemption": False, "quotas": False, "moving": "report"}, False, False),
        ({"preemption": False, "pools": EVERY_OPTION["scheduler"]["pools"]}, True, True),
        ({"settings": {"pools": EVERY_OPTION["scheduler"]["pools"]}}, True, True),
    ],
)
def test_rights_for_a_full_cluster_follow_the_values_as_doctor_expects(values, evicts, bursts):
    objects = render({"scheduler": values})
    granted = {
        (verb, group, *resource.partition("/")[::2], namespace, only)
        for kind, namespace in (("ClusterRole", ""), ("Role", "netcost"))
        for rule in objects[f"{kind}/netcost-scheduler"]["rules"]
        for verb, group, resource in product(rule["verbs"], rule["apiGroups"], rule["resources"])
        for only in rule.get("resourceNames", [""])
    }
    scheduler = msgspec.convert(objects["Deployment/netcost-scheduler"], Deployment)
    assert set(chart_rights(scheduler)) == granted
    assert (("create", "", "pods", "eviction", "", "") in granted) == evicts
    preempts = values.get("preemption", True)
    assert (("create", "", "pods", "", "netcost", "") in granted) == (bursts or preempts)
    assert objects.get("PriorityClass/netcost-placeholder", {}).get("value") == (
        PRIORITY if bursts else None
    )


def test_the_chart_has_the_version_of_the_package():
    project = tomllib.loads((programs.REPOSITORY / "pyproject.toml").read_text())["project"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == project["version"]


@pytest.mark.slow
@pytest.mark.parametrize("values", [{}, {"scheduler": {"name": "mine", "setpodnetNames": False}}])
def test_kube_scheduler_is_configured_as_the_command_prints(values):
    objects = render(values)
    shared = [a for a in arguments(objects, "scheduler") if a.startswith(("--lease", "--sched"))]
    command = (sys.executable, "-m", "netcost_cli", "scheduler-config")

    printed = run(*command, "--extender=http://127.0.0.1:2023", *shared)

    rendered = objects["ConfigMap/netcost-scheduler"]["data"]["kube-scheduler.yaml"]
    assert yaml.safe_load(rendered) == yaml.safe_load(printed)


@pytest.mark.parametrize("component", ["probe", "traffic", "exporter", "scheduler"])
def test_each_command_accepts_its_arguments_and_settings(component, tmp_path):
    objects = render(EVERY_OPTION | {"traffic": {"enabled": True}, "networkPolicy": {}})
    settings, token = tmp_path / "settings.yaml", tmp_path / "token"
    if config_map := objects.get(f"ConfigMap/netcost-{component}"):
        settings.write_text(config_map["data"]["settings.yaml"])
    token.touch()
    name, *given = arguments(objects, component)
    in_a_pod = {
        "/etc/netcost/settings.yaml": str(settings),
        "/var/run/secrets/netcost/token": str(token),
        "/var/run/secrets/netcost/ca.crt": str(token),
        "$(NODE_NAME)": "node-1",
        "$(HOST_IP)": "127.0.0.1",
    }
    for placeholder, value in in_a_pod.items():
        given = [argument.replace(placeholder, value) for argument in given]
    command = importlib.import_module(f"netcost_cli.commands.{name}").command

    context = command.make_context(name, given)

    assert context.args == []


def test_a_scheduler_that_is_off_leaves_no_object_and_no_right():
    objects = render({"scheduler": {"enabled": False}, "serviceMonitor": {"enabled": True}})
    assert [name for name in objects if "scheduler" in name] == []
    assert "--remeasure-account=netcost/netcost-scheduler" not in arguments(objects, "exporter")


def test_the_exporter_labels_nodes_only_on_request():
    assert "--topology-labels" not in arguments(render(), "exporter")
    assert "--topology-labels" in arguments(render(EVERY_OPTION), "exporter")


@pytest.mark.parametrize("moving", ["report", "evict"])
def test_only_a_scheduler_that_moves_pods_may_read_their_owners(moving):
    objects = render({"scheduler": {"moving": moving}})
    assert f"--moving={moving}" in arguments(objects, "scheduler")
    rules = objects["ClusterRole/netcost-scheduler"]["rules"]
    gets = (rule["resources"] for rule in rules if "get" in rule["verbs"])
    assert any("replicasets" in resources for resources in gets) == (moving == "evict")
    part = msgspec.convert(objects["Deployment/netcost-scheduler"], Deployment)
    assert ("get replicasets.apps" in map(str, chart_rights(part))) == (moving == "evict")


def test_probes_run_on_every_linux_node_outside_any_mesh():
    template = render()["DaemonSet/netcost-probe"]["spec"]["template"]
    assert template["spec"]["tolerations"] == [{"operator": "Exists"}]
    assert template["spec"]["nodeSelector"] == {"kubernetes.io/os": "linux"}
    assert template["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"
    assert template["metadata"]["annotations"]["linkerd.io/inject"] == "disabled"


def test_host_network_omits_the_sysctl_that_would_stop_the_pod():
    spec = pod_spec(render({"probe": {"hostNetwork": True}}), "probe")
    assert spec["hostNetwork"]
    assert spec["dnsPolicy"] == "ClusterFirstWithHostNet"
    assert "sysctls" not in spec["securityContext"]


def test_a_probe_on_a_chosen_interface_is_not_checked_at_the_pods_address():
    (container,) = pod_spec(render(EVERY_OPTION), "probe")["containers"]
    assert "--interface=eth1" in container["args"]
    assert "readinessProbe" not in container


def test_the_exporter_learns_of_a_chosen_interface_and_its_networks():
    objects = render({"probe": {"settings": {"interface": "eth1"}, "networks": ["fd00::/64"]}})
    assert "--interface=eth1" in arguments(objects, "probe")
    assert "--probe-network=fd00::/64" in arguments(objects, "exporter")


@pytest.mark.parametrize(("config_map", "kind"), [("", "secret"), ("trust", "configMap")])
def test_clients_get_the_authority_and_only_the_exporter_the_key(config_map, kind):
    private = {"tls": {"secretName": "tls", "caConfigMap": config_map}, "readTokenSecret": "read"}
    objects = render({"exporter": private, "serviceMonitor": {"enabled": True}})
    host, source = "netcost-exporter.netcost.svc", config_map or "tls"
    for client in "probe", "scheduler":
        assert f"--exporter=https://{host}:2020" in arguments(objects, client)
        assert pod_spec(objects, client)["volumes"][-1]["projected"]["sources"][1:] == [
            {kind: {"name": source, "items": [{"key": "ca.crt", "path": "ca.crt"}]}}
        ]
    (scrape,) = objects["ServiceMonitor/netcost-exporter"]["spec"]["endpoints"]
    assert (scrape["scheme"], scrape["tlsConfig"], scrape["authorization"]) == (
        "https",
        {"serverName": host, "ca": {kind: {"name": source, "key": "ca.crt"}}},
        {"credentials": {"name": "read", "key": "token"}},
    )
    assert "scheme" not in objects["ServiceMonitor/netcost-scheduler"]["spec"]["endpoints"][0]


@pytest.mark.parametrize("tls", [{}, None, {"selfSigned": None}])
def test_every_token_goes_over_tls_by_default_and_under_old_values(tls):
    on = {"enabled": True}
    objects = render({"exporter": {"tls": tls}, "traffic": on, "serviceMonitor": on})
    for client in "probe", "traffic", "scheduler":
        assert "--exporter=https://netcost-exporter.netcost.svc:2020" in arguments(objects, client)
        (_, trusted) = pod_spec(objects, client)["volumes"][-1]["projected"]["sources"]
        assert "data" not in objects[f"ConfigMap/{trusted['configMap']['name']}"]
    (scrape,) = objects["ServiceMonitor/netcost-exporter"]["spec"]["endpoints"]
    assert scrape["tlsConfig"]["ca"] == {
        "configMap": {"name": "netcost-exporter-ca", "key": "ca.crt"}
    }
    assert "data" not in objects["Secret/netcost-exporter"]


def test_without_self_signing_nothing_of_it_is_left():
    on = {"enabled": True}
    values = {"exporter": {"tls": {"selfSigned": False}}, "traffic": on, "serviceMonitor": on}
    objects = render(values)
    assert not re.search(r"https://netcost|exporter-ca|tls-secret|tlsConfig", json.dumps(objects))
    (rule,) = objects["Role/netcost-exporter"]["rules"]
    assert rule["resourceNames"] == ["netcost-reader"]


def test_nvml_sees_every_gpu_and_requests_none():
    spec = pod_spec(render({"probe": {"nvml": {"enabled": True}}}), "probe")
    (container,) = spec["containers"]
    assert spec["runtimeClassName"] == "nvidia"
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"} in container["env"]
    assert {"name": "NVIDIA_DRIVER_CAPABILITIES", "value": "utility"} in container["env"]
    assert "nvidia.com/gpu" not in json.dumps(container["resources"])


@pytest.mark.parametrize(
    ("url", "port"),
    [
        ("http://$(HOST_IP):9400/metrics", 9400),
        ("http://[$(HOST_IP)]:9500", 9500),
        ("https://dcgm.gpu.svc/metrics", 443),
    ],
)
def test_the_policy_lets_probes_reach_dcgm_exporter(url, port):
    policy = render({"probe": {"dcgmUrl": url}})["NetworkPolicy/netcost-probe"]
    assert {"ports": [{"port": port}]} in policy["spec"]["egress"]


def test_the_policy_lets_probes_reach_each_other_on_any_port():
    """An echo's answer goes to one of 32 ports that the kernel chose, and ICMP has none."""
    spec = render({})["NetworkPolicy/netcost-probe"]["spec"]
    probes = [{"podSelector": spec["podSelector"]}]
    assert {"from": probes} in spec["ingress"]
    assert {"to": probes} in spec["egress"]


def test_bandwidth_tests_can_be_switched_off():
    assert "--no-bandwidth" in arguments(render({"bandwidth": {"enabled": False}}), "exporter")


@pytest.mark.parametrize("component", ["exporter", "scheduler"])
def test_a_service_monitor_has_the_chosen_labels_and_finds_its_service(component):
    objects = render({"serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}}})
    monitor, service = (objects[f"{k}/netcost-{component}"] for k in ("ServiceMonitor", "Service"))
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert (
        monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    )
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


@pytest.mark.parametrize(
    ("values", "field"),
    [
        ({"probe": {"hostnetwork": True}}, "hostnetwork"),
        ({"probe": {"port": 80}}, "port"),
        ({"probe": {"dcgmUrl": "node:9400"}}, "dcgmUrl"),
        ({"bandwidth": {"nodeBudget": 8}}, "nodeBudget"),
        ({"bandwidth": {"interval": "hourly"}}, "interval"),
        ({"scheduler": {"enabled": "no"}}, "enabled"),
        ({"scheduler": {"kubeScheduler": {"tag": "1.34"}}}, "tag"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, field):
    with pytest.raises(CommandError, match=f"(?s)schema.*{field}"):
        render(values)


def test_every_value_that_the_schema_does_not_require_may_be_null():
    def optional(schema, prefix=""):
        for key, child in schema.get("properties", {}).items():
            if key in schema.get("required", ()):
                yield from optional(child, f"{prefix}{key}.")
            elif prefix:
                yield prefix + key

    paths = set(optional(json.loads((CHART / "values.schema.json").read_text())))
    nulls = [f"--set={path}=null" for path in sorted(paths - {"serviceMonitor.enabled"})]
    assert {"probe.nvml", "serviceMonitor.labels", "exporter.podLabels"} <= paths

    objects = render({"serviceMonitor": {"enabled": True}}, *nulls)

    assert not re.search("<nil>|<no value>|%!", json.dumps(objects))


@pytest.mark.parametrize("path", ["probe", "probe.port", "scheduler.kubeScheduler"])
def test_a_required_value_that_is_null_is_refused_by_name(path):
    with pytest.raises(CommandError, match=f"(?s)schema.*{path.rpartition('.')[2]}"):
        render({}, f"--set={path}=null")


def test_empty_keys_in_a_values_file():
    empty = {"podLabels": None, "podAnnotations": None, "nodeSelector": None}
    assert render({"probe": empty | {"nvml": None}, "exporter": empty}) == render()


def test_numbers_where_text_is_usual():
    in_a_file = {"image": {"tag": 1234567}, "bandwidth": {"nodeCrossSiteBudget": 0}}
    flags = "--set=image.tag=1234567,bandwidth.nodeCrossSiteBudget=0"
    for objects in render(in_a_file), render({}, flags):
        assert pod_spec(objects, "exporter")["containers"][0]["image"] == "netcost:1234567"
        assert "--node-cross-site-budget=0" in arguments(objects, "exporter")


@pytest.mark.parametrize("tag", ["1.33.2", "v1.33.2"])
def test_kube_schedulers_tag_gets_its_v(tag):
    spec = pod_spec(render({"scheduler": {"kubeScheduler": {"tag": tag}}}), "scheduler")
    assert spec["containers"][1]["image"] == "registry.k8s.io/kube-scheduler:v1.33.2"


def test_the_probes_two_ports_must_differ():
    with pytest.raises(CommandError, match="bandwidthPort must differ"):
        render({}, "--set=probe.port=2022")


@pytest.mark.parametrize("registry", ["", "registry.example.com"])
def test_the_notes_warn_of_a_missing_registry(control_plane, registry):
    install = programs.find("helm"), "install", "notes", CHART, "--dry-run=client"
    kubeconfig = f"--kubeconfig={control_plane.kubeconfig}"
    printed = run(*install, kubeconfig, f"--set=image.registry={registry}")
    assert ("image.registry is empty" in printed) == (not registry)


@pytest.mark.parametrize("values", [{}, EVERY_OPTION], ids=["defaults", "every option"])
def test_the_api_server_accepts_all_objects_and_their_pods_as_restricted(control_plane, values):
    objects = render(values)
    nvidia = {"kind": "RuntimeClass", "metadata": {"name": "nvidia"}, "handler": "nvidia"}
    control_plane.apply({"apiVersion": "node.k8s.io/v1", **nvidia}, *objects.values())

    def admit(spec):
        pod = {"metadata": {"name": "trial"}, "spec": spec}
        return control_plane.request("POST", "/api/v1/namespaces/netcost/pods?dryRun=All", pod)

    for component in "probe", "exporter", "scheduler":
        admit(pod_spec(objects, component))
    with pytest.raises(OSError, match="violates PodSecurity"):
        admit(pod_spec(render({"probe": {"hostNetwork": True}}), "probe"))


@pytest.mark.parametrize(("replicas", "port"), [(1, 10259), (2, 2024)])
def test_an_extender_that_hangs_is_soon_restarted_and_a_standby_gets_its_lease(replicas, port):
    spec = pod_spec(render({"scheduler": {"replicas": replicas}}), "scheduler")
    extender, kube_scheduler = (container["livenessProbe"] for container in spec["containers"])
    noticed = extender["periodSeconds"] + extender["failureThreshold"] * extender["timeoutSeconds"]
    assert noticed + extender["terminationGracePeriodSeconds"] <= 20
    assert kube_scheduler["httpGet"]["port"] == port
    assert ("topologySpreadConstraints" in spec) == (replicas > 1)


@pytest.mark.parametrize(
    ("values", "flags"),
    [
        ({}, None),
        ({"exporter": {"topologyLabels": True}}, ["--topology"]),
        ({"scheduler": {"policies": {"nodeLabels": True}}}, ["--policies"]),
    ],
)
def test_uninstalling_runs_unlabel_only_if_there_are_labels_to_remove(values, flags):
    objects = render(values, "--no-hooks=false")
    assert "Lease/netcost-scheduler" in objects.keys() - objects_in(MANIFEST.read_text()).keys()
    job = objects.get("Job/netcost-unlabel")
    assert (job and job["spec"]["template"]["spec"]["containers"][0]["args"][1:]) == flags
