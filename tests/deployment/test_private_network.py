"""The private network does what the demo and the other tests take for granted."""

import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from lab.waiting import wait_for
from netcost_cli.demo.network import INTERFACE, EmulatedNetwork
from netcost_cli.demo.processes import CommandError, run


def ping(source, target, *options):
    """The round-trip times, in seconds, of the answers to three packets."""
    command = [*source.prefix, "ping", "-c3", "-i0.01", "-W0.3", *options, target.address]
    printed = subprocess.run(command, capture_output=True, text=True).stdout
    return [float(ms) / 1000 for ms in re.findall(r"time=([\d.]+)", printed)]


def serve_iperf3(host):
    server = host.spawn("iperf3", "--server", "--one-off", "--forceflush", stdout=subprocess.PIPE)
    assert server.stdout.readline()  # It prints once it listens.
    return server


def bits_per_second(source, target):
    server = serve_iperf3(target)
    report = json.loads(source.run("iperf3", "--json", "--time=1", "--client", target.address))
    server.wait()
    return report["end"]["sum_received"]["bits_per_second"]


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_hosts_in_three_zones_reach_each_other_once(network, family):
    a, b, c = (network.add_host(name, zone=name, family=family) for name in "abc")
    assert [len(ping(*pair)) for pair in ((a, b), (b, c), (c, a))] == [3, 3, 3]


def test_no_host_has_a_way_out(network):
    host = network.add_host("a", family="dual")
    assert host.run("ip", "-4", "route", "show", "default") == ""
    assert host.run("ip", "-6", "route", "show", "default") == ""


def test_a_delay_can_be_changed(network):
    a, b = network.add_host("a", "west"), network.add_host("b", "east")
    for rtt in 0.01, 0.05:
        network.link("west", "east").delay(rtt)
        assert min(ping(a, b)) >= rtt


def test_each_throttle_limits_its_own_direction(network):
    a, b = network.add_host("a", "west"), network.add_host("b", "east")
    a.throttle(egress=20e6, ingress=80e6)
    assert bits_per_second(a, b) < 22e6 < bits_per_second(b, a) < 88e6

    a.throttle()
    network.link("west", "east").throttle("east", 20e6)
    assert bits_per_second(b, a) < 22e6 < bits_per_second(a, b)


def test_a_throttle_can_be_lowered_under_load(network):
    a, b = map(network.add_host, "ab")
    a.throttle(egress=200e6)
    serve_iperf3(b)
    a.spawn("iperf3", "--client", b.address, "--time=5", "--parallel=8", stdout=subprocess.DEVNULL)
    wait_for(lambda: a.carried_bytes(INTERFACE) > 5e6, "a full queue")

    a.throttle(egress=12e6)

    wait_for(lambda: ping(a, b), "an answer", 10)


def test_drops_hit_only_what_they_name_until_cleared(network):
    a, b, c = map(network.add_host, "abc")
    b.drop_share(1, source=a)
    b.drop_larger_than(1000)
    assert (ping(a, b), len(ping(c, b)), ping(c, b, "-s1200")) == ([], 3, [])

    b.clear_drops()
    assert len(ping(a, b, "-s1200")) == 3


def test_a_server_inside_is_reached_through_a_forwarder(network):
    host = network.add_host("a")
    with host.inside():
        server = socket.create_server((host.address, 80))
    with server, socket.create_connection(("127.0.0.1", host.forward(80))) as client:
        with server.accept()[0] as connection:
            connection.sendall(b"hello")
        assert client.makefile("rb").read() == b"hello"


def test_nothing_outlives_an_owner_that_is_killed(namespaces):
    script = """if True:
        from netcost_cli.demo.network import EmulatedNetwork
        network = EmulatedNetwork()
        host = network.add_host("a")
        print(host.pid, flush=True)
        host.spawn("sh", "-c", "sleep 60 & echo $!; wait").wait()
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as owner:
        held = [Path(f"/proc/{int(owner.stdout.readline())}/ns/net") for _ in range(2)]
        assert all(path.exists() for path in held)
        owner.kill()
    wait_for(lambda: not any(path.exists() for path in held), "the host and its grandchild to end")


def test_a_user_namespace_is_enough(namespaces):
    script = """if True:
        from netcost_cli.demo.network import EmulatedNetwork
        with EmulatedNetwork() as network:
            a, b = network.add_host("a", "west"), network.add_host("b", "east")
            network.link("west", "east").delay(0.001)
            a.throttle(egress=1e6)
            print(a.run("ping", "-c1", b.address))
    """
    assert "1 received" in run("unshare", "-Urn", sys.executable, "-c", script)


def test_a_missing_program_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(CommandError, match="unshare"):
        EmulatedNetwork()
