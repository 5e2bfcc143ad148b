"""One probe's round trips to 64 peers, beside iputils ping and icmplib's async_multiping.

`ping` runs beside the probe, on a bare link and on one of 10 ms. Busy cores have a spinning process
each. async_multiping shows the result without kernel timestamps.
"""

import asyncio
import os
import re
from collections.abc import Iterator
from statistics import median

import icmplib

from benchmarks.rig import Result, bare_peers, busy_cores, echoing, new_mesh
from lab.mesh import Mesh
from netcost_cli.demo.network import Host

PEERS = 64


def run() -> Iterator[Result]:
    for delay in 0.0, 0.010:
        with (
            new_mesh("--no-bandwidth", f"--peers={PEERS}") as mesh,
            bare_peers(mesh, PEERS, "far") as peers,
        ):
            if delay:
                mesh.network.link("near", "far").delay(delay)
            host = mesh.add("probe", "near")
            with echoing(peers, host):
                for cores in 0, os.cpu_count() or 1:
                    with busy_cores(cores):
                        yield _compare(mesh, host, peers, delay=delay, busy=bool(cores))


def _compare(mesh: Mesh, host: Host, peers: list[Host], *, delay: float, busy: bool) -> Result:
    # This takes longer than the probe's window plus a report, so both see the same conditions.
    printed = "".join(host.run("ping", "-c20", "-i0.2", peer.address) for peer in peers[::10])
    reference = median(map(float, re.findall(r"time=([\d.]+) ms", printed))) / 1000
    latencies = [link["latency"] for link in mesh.links().values()]
    measured = [latency["rtt_seconds"] for latency in latencies if latency["method"] == "udp"]
    with host.inside():
        addresses = [peer.address for peer in peers]
        answers = asyncio.run(
            icmplib.async_multiping(addresses, 5, concurrent_tasks=PEERS, privileged=False)
        )
    ours = median(measured)
    met = abs(ours / reference - 1) <= 0.05 if delay else ours - reference <= 25e-6
    cells = {
        "Link": f"{delay * 1000:.0f} ms" if delay else "bare",
        "Cores": "busy" if busy else "idle",
        "`ping`": f"{reference * 1e6:,.0f} µs",
        "netcost": f"{ours * 1e6:,.0f} µs",
        "Difference": f"{ours / reference - 1:+.1%}"
        if delay
        else f"{(ours - reference) * 1e6:+.0f} µs",
        "Slowest peer": f"{max(measured) * 1e6:,.0f} µs",
        "`async_multiping`": f"{1000 * median(rtt for x in answers for rtt in x.rtts):,.0f} µs",
    }
    return Result(cells, met and len(measured) == PEERS)
