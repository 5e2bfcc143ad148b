"""The traffic collector's CPU and memory, what it does past its limit, and its cost to iperf3.

The node has 110 pods' interfaces and runs conntrack, as it would for kube-proxy.

It has 10,000 flows and 200 new connections a second, and CPU is over 90 s. The cost follows the
number of pairs. iperf3 is counted at both ends in 30 trials, limited by the link or by one core for
both ends.
"""

import itertools
import json
import resource
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from statistics import median, quantiles
from typing import Any, NamedTuple

from benchmarks.rig import Result, new_mesh, peak_bytes, processor_seconds
from lab import http
from lab.mesh import TOKEN, Mesh
from lab.waiting import wait_for
from netcost.model.units import MIB
from netcost_cli.demo.network import EmulatedNetwork, Host
from netcost_probe.traffic.meter import Meter

FLOWS, NEW_A_SECOND, TALK_SECONDS = 10_000, 200, 5
PAIRS = 1000, FLOWS
"""Distinct triples of client, server and port: some ten for each pod, and the worst case."""
FLOOD_PAIRS = 100_000
WARM_SECONDS, SECONDS = 45, 90
MOST_CORES, MOST_BYTES, MOST_SLOWING = 0.01, 50 * MIB, 0.02
TRIALS, LINK_BITS_PER_SECOND = 30, 1e9

_CHART_LIMIT_BYTES = 192 * MIB
_PODS, _FIRST_PORT = 110, 10_000
_SERVERS = [f"10.78.0.{number}" for number in range(1, 51)]
_CONNTRACK = "table inet other { chain c { type filter hook output priority 0; ct state new; }; }"
_ECHO = """
import selectors, socket, sys
ready = selectors.DefaultSelector()
for port in sys.argv[1:]:
    ready.register(socket.create_server(("", int(port)), backlog=1024), selectors.EVENT_READ, True)
while True:
    for (end, _, _, listens), _ in ready.select():
        if listens:
            ready.register(end.accept()[0], selectors.EVENT_READ)
        elif request := end.recv(200):
            end.send(request)
        else:
            ready.unregister(end).fileobj.close()
"""


class Rig(NamedTuple):
    mesh: Mesh
    node: Host
    peer: Host
    pid: int
    """The node's collector."""

    def traffic(self) -> Any:
        return http.request("GET", f"{self.mesh.url}/api/v1/traffic", token=TOKEN)


def run() -> Iterator[Result]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for pairs in PAIRS:
        with _rig() as rig, _flows(rig, pairs) as act:
            cores, peak, reason = _measure(rig, act)
        is_met = cores <= MOST_CORES and peak <= MOST_BYTES and not reason
        yield Result(_cells(pairs, cores, peak, reason), is_met)
    with _rig() as rig, _flood(rig) as act:
        cores, peak, reason = _measure(rig, act)
    yield Result(
        _cells(FLOOD_PAIRS, cores, peak, reason), bool(reason) and peak < _CHART_LIMIT_BYTES
    )
    yield iperf3(LINK_BITS_PER_SECOND)
    yield iperf3(None)


def _cells(pairs: int, cores: float, peak: int, reason: str) -> dict[str, str]:
    return {
        "Pairs": f"{pairs:,}",
        "CPU, of a core": f"{cores:.2%}",
        "Peak resident": f"{peak / MIB:.1f} MiB",
        "Unseen because": reason,
    }


@contextmanager
def _rig() -> Iterator[Rig]:
    with new_mesh("--no-bandwidth") as mesh:
        node, peer = (mesh.network.add_host(name, "near") for name in ("node", "peer"))
        peer.ip(*(f"address add {address}/32 dev lo" for address in _SERVERS))
        node.ip(
            *(f"route add {address} via {peer.address}" for address in _SERVERS),
            *(f"link add pod{n} up type veth peer name end{n}" for n in range(_PODS // 2)),
        )
        node.run("nft", _CONNTRACK)
        mesh.start_probe(peer, "--traffic")
        mesh.start_probe(node)
        mesh.start_probe(node, "--traffic-only")
        rig = Rig(mesh, node, peer, mesh.probes["node"].pid)
        wait_for(lambda: rig.traffic()["unseen_nodes"] == [], "the collectors", 90)
        yield rig


def _measure(rig: Rig, act: Callable[[], None]) -> tuple[float, int, str]:
    """`act` does one second's work."""

    def keep_acting(seconds: int) -> float:
        began, spent = time.monotonic(), processor_seconds(rig.pid)
        for second in range(1, seconds + 1):
            act()
            time.sleep(max(began + second - time.monotonic(), 0))
        return (processor_seconds(rig.pid) - spent) / (time.monotonic() - began)

    keep_acting(WARM_SECONDS)
    cores, document = keep_acting(SECONDS), rig.traffic()
    if ("node", "peer") not in {(x["source"], x["target"]) for x in document["edges"]}:
        raise RuntimeError("the flows were not counted")
    return cores, peak_bytes(rig.pid), document["unseen_reasons"].get("node", "")


@contextmanager
def _flows(rig: Rig, pairs: int) -> Iterator[Callable[[], None]]:
    """Each flow has a request and an answer every few seconds. New ones replace the oldest."""
    ports = range(_FIRST_PORT, _FIRST_PORT + pairs // len(_SERVERS))
    rig.peer.spawn(sys.executable, "-c", _ECHO, *map(str, ports))
    wait_for(lambda: f":{ports[-1]}" in rig.peer.run("ss", "--listening", "-tn"), "the servers")
    targets = itertools.cycle(itertools.product(_SERVERS, ports))
    shares = itertools.cycle(range(TALK_SECONDS))
    flows: list[socket.socket] = []

    def connect(count: int) -> None:
        with rig.node.inside():
            flows.extend(socket.create_connection(x, 10) for x in itertools.islice(targets, count))

    def disconnect(count: int) -> None:
        for flow in flows[:count]:
            flow.close()
        del flows[:count]

    def act() -> None:
        disconnect(NEW_A_SECOND)
        connect(NEW_A_SECOND)
        talking = flows[next(shares) :: TALK_SECONDS]
        for flow in talking:
            flow.send(bytes(200))
        for flow in talking:
            flow.recv(200)

    try:
        connect(FLOWS)
        yield act
    finally:
        disconnect(len(flows))


@contextmanager
def _flood(rig: Rig) -> Iterator[Callable[[], None]]:
    """One datagram for each pair in ten seconds, as from a scanner."""
    ports = range(_FIRST_PORT, _FIRST_PORT + FLOOD_PAIRS // len(_SERVERS))
    targets = itertools.cycle(itertools.product(_SERVERS, ports))
    with rig.node.inside():
        sender = socket.socket(type=socket.SOCK_DGRAM)

    def act() -> None:
        for target in itertools.islice(targets, FLOOD_PAIRS // 10):
            sender.sendto(b"", target)

    with sender:
        yield act


def iperf3(limit: float | None) -> Result:
    """With no limit, one core for both ends is the limit, so each packet's cost shows in the rate.

    That rate is for a second of the core's time, which other programs then do not lower.
    """
    with EmulatedNetwork() as network:
        client, server = hosts = [network.add_host(name) for name in ("client", "server")]
        for host in hosts:
            host.run("nft", _CONNTRACK)
        client.throttle(egress=limit)
        options = ["--time=1"] if limit else ["--bytes=1G", "--affinity=0,0"]
        server.spawn("iperf3", "--server", "--logfile=/dev/null")

        def rate(*, is_counted: bool) -> float:
            with ExitStack() as meters:
                for host in hosts if is_counted else ():
                    with host.inside():
                        meters.enter_context(closing(Meter()))
                command = "iperf3", "--client", server.address, "--json", *options
                end = json.loads(client.run(*command))["end"]
            busy = end["cpu_utilization_percent"]
            cores = 1 if limit else (busy["host_total"] + busy["remote_total"]) / 100
            return float(end["sum_received"]["bits_per_second"] / cores)

        wait_for(lambda: server.run("ss", "--no-header", "--listening", "--tcp"), "iperf3")
        orders = [(True, False), (False, True)] * (TRIALS // 2)
        trials = [{x: rate(is_counted=x) for x in order} for order in orders]
    low, change, high = quantiles((x[True] / x[False] - 1 for x in trials), n=4)
    cells = {
        "iperf3 is limited by": "The link" if limit else "One core",
        "Not counted": f"{median(x[False] for x in trials) / 1e9:.2f} Gbit/s",
        "Counted at both ends, median": f"{change:+.1%}",
        "Quartiles": f"{low:+.1%} to {high:+.1%}",
    }
    return Result(cells, change >= -MOST_SLOWING)
