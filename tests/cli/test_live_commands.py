"""`matrix`, `nodes` and `remeasure` against a real exporter with real probes."""

import json
import signal

import pytest

from lab import http
from lab.plain_hosts import TOKEN, running_plain_hosts
from lab.requirements import require_programs

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    require_programs("iperf3")
    probes = {"a": ["--zone=west"], "b": ["--zone=east"]}
    with running_plain_hosts(tmp_path_factory.mktemp("hosts"), probes) as hosts:
        yield hosts


@pytest.fixture
def live(netcost, hosts):
    return lambda *arguments: netcost(*arguments, "--exporter", hosts.url)


@pytest.fixture
def token(monkeypatch):
    monkeypatch.setenv("NETCOST_TOKEN", TOKEN)


def test_matrix_json_has_the_shape_of_the_api(live, hosts):
    printed = json.loads(live("matrix", "-o", "json").out)

    assert printed.keys() == http.request("GET", f"{hosts.url}/api/v1/matrix").keys()
    assert printed["state"] == [["self", "measured"], ["measured", "self"]]


def test_nodes_lists_each_node_by_zone(live, hosts):
    rows = [line.split() for line in live("nodes").out.splitlines()]
    printed = json.loads(live("nodes", "-o", "json").out)
    served = http.request("GET", f"{hosts.url}/api/v1/nodes")

    assert [row[:3] for row in rows[1:3]] == [["b", "east", "ready"], ["a", "west", "ready"]]
    assert printed.keys() == served.keys()
    assert [node.keys() for node in printed["nodes"]] == [node.keys() for node in served["nodes"]]


@pytest.mark.usefixtures("token")
def test_remeasure_waits_until_all_is_measured(live):
    assert live("remeasure", "--wait") == (
        0,
        "Latency and load: 2 of 2 nodes measured\nBandwidth: 2 of 2 links measured\n",
        "",
    )


@pytest.mark.usefixtures("token")
def test_remeasure_can_leave_out_bandwidth_and_need_not_wait(live):
    status, out, _ = live("remeasure", "a", "--no-bandwidth", "-o", "json")
    result = json.loads(out)

    assert (status, result["state"], result["nodes"]) == (0, "running", ["a"])
    assert result["bandwidth"]["total"] == 0


@pytest.mark.usefixtures("token")
def test_remeasure_names_an_unknown_node(live):
    assert "there is no node named 'c'" in live("remeasure", "c").complaint


def test_remeasure_needs_the_token(live, write):
    assert "NETCOST_TOKEN" in live("remeasure").complaint
    assert "401" in live("remeasure", "--token", "wrong").complaint
    assert live("remeasure", "--no-bandwidth", "--token-file", write(f"{TOKEN}\n")).status == 0


@pytest.mark.usefixtures("token")
def test_remeasure_answers_no_when_time_runs_out(live, hosts):
    hosts.probes["b"].process.send_signal(signal.SIGSTOP)
    try:
        status, out, _ = live("remeasure", "b", "--no-bandwidth", "--wait", "--timeout", "300ms")
    finally:
        hosts.probes["b"].process.send_signal(signal.SIGCONT)

    assert status == 1
    assert "0 of 1 node measured" in out
    assert "Stopped waiting after 300 ms" in out
