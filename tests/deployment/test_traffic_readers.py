"""Who may read the traffic, with the chart's accounts and a real API server's tokens."""

import base64
import json
import re
import sys
from dataclasses import dataclass

import pytest

from lab import http
from lab.daemons import free_port
from lab.release import apply_chart
from lab.requirements import require_programs
from lab.waiting import wait_for
from netcost.client import ExporterClient
from netcost.errors import NetcostError
from netcost.kube.api import KubeApi
from netcost_cli.demo.processes import CommandError, run
from netcost_cli.inputs.traffic import log_in
from netcost_exporter.reader_secret import ReaderSecret
from tests.deployment.test_chart import arguments, pod_spec, render

ON = {"traffic": {"enabled": True}}
NETCOST = sys.executable, "-m", "netcost_cli"


@dataclass
class Installed:
    cluster: object
    url: str

    def status(self, token, path="traffic", method="GET"):
        try:
            http.request(method, f"{self.url}/api/v1/{path}", token=token)
        except http.HttpError as error:
            return error.status
        return 200

    def traffic(self, kubeconfig):
        options = f"--exporter={self.url}", f"--kubeconfig={kubeconfig}", "--output=json"
        return json.loads(run(*NETCOST, "traffic", *options))


@pytest.fixture(scope="module")
def installed(control_plane):
    """The exporter runs here, with the arguments and the rights that the chart gives it."""
    require_programs("helm")
    control_plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": "netcost"}})
    apply_chart(control_plane, ON)
    address = f"127.0.0.1:{free_port()}"
    accounts = [x for x in arguments(render(ON), "exporter") if "-account=" in x or "-secret=" in x]
    kubeconfig = control_plane.kubeconfig_for("netcost", "netcost-exporter")
    options = f"--listen={address}", f"--kubeconfig={kubeconfig}", *accounts
    exporter = control_plane.start("exporter", *NETCOST, "exporter", *options)
    exporter.wait_until(lambda: http.request("GET", f"http://{address}/healthz"), "the exporter")
    return Installed(control_plane, f"http://{address}")


@pytest.mark.parametrize(
    ("account", "status"),
    [
        ("reader", 200),
        ("exporter", 200),
        ("operator", 200),
        ("scheduler", 200),
        ("probe", 403),
        ("traffic", 403),
    ],
)
def test_which_accounts_may_read_and_none_with_a_token_for_the_api_server(
    installed, account, status
):
    for audience, expected in ("netcost", status), (None, 401):
        token = installed.cluster.token("netcost", f"netcost-{account}", audience=audience)
        assert installed.status(token) == expected


def test_a_reader_only_reads_and_its_name_alone_opens_nothing(installed):
    cluster = installed.cluster
    token = cluster.token("netcost", "netcost-reader", audience="netcost")
    assert installed.status(token, "remeasure", "POST") == 403
    assert installed.status(token.rpartition(".")[0] + ".unsigned") == 401
    assert installed.status(cluster.token("netcost", "netcost-reader", audience="vault")) == 401
    assert installed.status("") == 401


def test_the_service_monitors_secret_has_a_token_that_only_reads_from_the_exporter(installed):
    objects = render(ON | {"serviceMonitor": {"enabled": True}})
    (scrape,) = objects["ServiceMonitor/netcost-exporter"]["spec"]["endpoints"]
    name, key = map(scrape["authorization"]["credentials"].get, ("name", "key"))
    assert "data" not in objects[f"Secret/{name}"]

    def filled():
        secret = installed.cluster.request("GET", f"/api/v1/namespaces/netcost/secrets/{name}")
        return base64.b64decode(secret.get("data", {}).get(key, "")).decode()

    token = wait_for(filled, "the token", 60)
    wait_for(lambda: installed.status(token) == 200, "the exporter to take it")
    assert installed.status(token, "remeasure", "POST") == 403
    with pytest.raises(http.HttpError, match="401"):
        installed.cluster.request("GET", "/api", token=token)
    assert "\nnetcost_traffic_edges_omitted 0" in http.request(
        "GET", f"{installed.url}/metrics", token=token
    )


def test_the_token_comes_before_the_service_monitor_and_outlasts_an_upgrade(installed):
    def by_helm():
        manifest = installed.cluster.helm("get", "manifest", "netcost", "--namespace=netcost")
        (token,) = re.findall(r'^  token: "(.+)"$', manifest, re.MULTILINE)
        return base64.b64decode(token).decode()

    first = by_helm()
    wait_for(lambda: installed.status(first) == 200, "the exporter to take it")
    apply_chart(installed.cluster, ON)
    assert by_helm() == first
    rendered = render(ON | {"serviceMonitor": {"enabled": True}})
    assert "data" not in rendered["Secret/netcost-reader"]
    annotations = rendered["ServiceMonitor/netcost-exporter"]["metadata"]["annotations"]
    assert annotations == {"argocd.argoproj.io/sync-wave": "1"}


async def test_the_secrets_token_outlasts_a_restart_until_it_is_emptied_or_deleted(installed):
    cluster, path = installed.cluster, "/api/v1/namespaces/netcost/secrets/netcost-reader"
    async with KubeApi(cluster.kubeconfig_for("netcost", "netcost-exporter")) as api:
        first, second = (ReaderSecret(api, "netcost/netcost-reader") for _ in range(2))
        await first.read()
        await second.read()
        assert first.token == second.token != b""
        cluster.request("PATCH", path, {"data": None})
        await second.read()
        assert second.token not in (first.token, b"")
        cluster.request("DELETE", path)
        await second.read()
        assert second.token == b""


def test_a_command_in_the_exporters_pod_has_a_token():
    spec = pod_spec(render(ON), "exporter")
    ((_, variable), (_, mount)) = map(spec["containers"][0].get, ("env", "volumeMounts"))
    (source,) = spec["volumes"][-1]["projected"]["sources"]
    path = f"{mount['mountPath']}/{source['serviceAccountToken']['path']}"
    assert variable == {"name": "NETCOST_TOKEN_FILE", "value": path}


def test_a_kubeconfig_is_enough_if_it_may_create_the_readers_tokens(installed):
    cluster = installed.cluster
    assert installed.traffic(cluster.kubeconfig)["edges"] == []

    kubectl = "--namespace=netcost", "create"
    cluster.kubectl(*kubectl, "serviceaccount", "analyst")
    for role, *rule in (
        ("finds", "--verb=list", "--resource=services"),
        ("reads", "--verb=create", "--resource=sa/token", "--resource-name=netcost-reader"),
    ):
        with pytest.raises(CommandError, match=r"NETCOST_TOKEN.*gave none.*forbidden"):
            installed.traffic(cluster.kubeconfig_for("netcost", "analyst"))
        cluster.kubectl(*kubectl, "role", role, *rule)
        cluster.kubectl(
            *kubectl, "rolebinding", role, f"--role={role}", "--serviceaccount=netcost:analyst"
        )
    assert installed.traffic(cluster.kubeconfig_for("netcost", "analyst"))["edges"] == []


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("https://exporter.invalid:2020", r"has no exporter at exporter\.invalid"),
        ("http://netcost-exporter.netcost.svc:2020", "as plain HTTP"),
    ],
)
async def test_no_token_is_issued_for_another_host_or_for_plain_http(installed, url, reason):
    client = ExporterClient(url)
    with pytest.raises(NetcostError, match=reason):
        await log_in(client, installed.cluster.kubeconfig)
    assert not client.has_token
