import signal
from pathlib import Path

import pytest

from lab.waiting import wait_for
from netcost.model.units import MBIT

TESTS = "netcost_bandwidth_tests_total"


def rates(mesh):
    return {ends: x["bandwidth"]["bytes_per_second"] / MBIT for ends, x in mesh.links().items()}


def test_hosts_behind_one_uplink_each_read_all_of_it_and_no_round_trip_suffers(start_mesh):
    mesh = start_mesh(zone="a")
    hosts = [mesh.network.add_host(name, name[0]) for name in ("a1", "a2", "b1", "b2")]
    uplink = mesh.network.link("a", "b")
    uplink.delay(0.005)
    uplink.throttle("a", 100e6)
    uplink.throttle("b", 20e6)
    for host in hosts:
        host.throttle(egress=300e6)
        mesh.start_probe(host)  # With no zone labels: the round trips must show the sites.
    mesh.wait_for_all("bandwidth")

    shaped = {"aa": 300, "bb": 300, "ab": 100, "ba": 20}
    for (source, target), rate in rates(mesh).items():
        # Two tests at once would each read half.
        assert rate == pytest.approx(shaped[source[0] + target[0]], rel=0.3), (source, target)
    assert mesh.total("netcost_bandwidth_test_bytes_total", 'scope="cross_site"') > 0

    # A loaded link here queues for 50 ms.
    progress, seen = mesh.ask_to_remeasure(), []

    def done():
        seen.extend(link["latency"] for link in mesh.links().values())
        return mesh.get(progress)["state"] == "done"

    wait_for(done, "the second sweep")
    assert max(latency["rtt_seconds"] for latency in seen) < 0.015
    assert {latency["loss_ratio"] for latency in seen} == {0}


def test_a_killed_exporter_has_it_all_again_without_a_new_test(start_mesh):
    mesh = start_mesh()
    for name in "abc":
        mesh.add(name, family="ipv6").throttle(egress=100e6)
    mesh.wait_for_all("latency")
    assert mesh.remeasure()["bandwidth"]["measured"] == 6
    mesh.remeasure(pairs=[])  # Once this is answered, every probe has heard of the last test.
    before, budget = rates(mesh), mesh.total("netcost_node_bandwidth_budget_bytes", '"all"')
    memory = mesh.node("a")["memory"]

    mesh.exporter.kill()
    mesh.exporter.wait()
    mesh.start_exporter()
    mesh.wait_for_all("bandwidth")
    assert (rates(mesh), mesh.total(TESTS)) == (before, 0)
    assert mesh.total("netcost_node_bandwidth_budget_bytes", '"all"') == pytest.approx(
        budget, abs=2e7
    )
    restored = mesh.node("a")["memory"]
    assert restored["mean"] == pytest.approx(memory["mean"], abs=0.05)
    assert restored["deviation"] > 0, "a window of one sample has no deviation"


def test_a_frozen_or_killed_probe_costs_one_test_and_leaves_no_iperf3(start_mesh):
    mesh = start_mesh()
    for name in "ab":
        mesh.add(name, family="dual").throttle(egress=100e6)
    mesh.wait_for_all("bandwidth")
    before, sender = rates(mesh), mesh.probes["a"]

    mesh.probes["b"].send_signal(signal.SIGSTOP)
    progress = mesh.ask_to_remeasure(nodes=["a"], pairs=[["a", "b"]])
    children = Path(f"/proc/{sender.pid}/task/{sender.pid}/children")
    [server] = wait_for(lambda: children.read_text().split(), "the iperf3 server")
    sender.kill()
    status = Path(f"/proc/{server}/status")
    wait_for(lambda: not status.exists() or "zombie" in status.read_text(), "the server's end")
    wait_for(lambda: mesh.get(progress)["state"] == "done", "the deadline")
    assert mesh.get(progress)["bandwidth"]["skipped"] == {"the test failed": 1}
    assert rates(mesh) == before

    mesh.probes["b"].send_signal(signal.SIGCONT)
    mesh.start_probe(mesh.network.hosts["a"])
    wait_for(lambda: mesh.remeasure()["bandwidth"]["measured"] == 2, "the next test")
