"""Whether `latency_spikes` ends with the spikes, and stays away from a healthy, busy network.

It uses the six probes of `diagnosis_lab`.
"""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.rig import Result, busy_cores, new_mesh, seconds_until
from lab.faults import FAULTS, TwoZones
from netcost_cli.demo.network import Host

HEALTHY_SECONDS = 240
_BUDGETS = ("--node-budget=1TiB", "--node-cross-site-budget=1TiB", "--bandwidth-interval=1m")
_HEALTHY = {
    "ICMP": (Host.drop_udp, ["--no-bandwidth"]),
    "UDP": (Host.drop_icmp, ["--no-bandwidth"]),
    "UDP, with bandwidth tests all along": (Host.drop_icmp, _BUDGETS),
}


def run() -> Iterator[Result]:
    with ThreadPoolExecutor(len(_HEALTHY) + 1) as pool:
        ending = pool.submit(_seconds_to_end)
        with busy_cores(2 * len(os.sched_getaffinity(0))):
            watched = pool.map(lambda case: _watch(case[0], *case[1]), _HEALTHY.values())
            for name, (found, longest) in zip(_HEALTHY, watched, strict=True):
                text = f"{found} findings; longest round trip {longest * 1000:.0f} ms"
                yield Result({"Case": f"Healthy, busy cores, {name}", "Result": text}, not found)
        seconds = ending.result()
        yield Result({"Case": "The spikes stop", "Result": f"{seconds:.0f} s"}, seconds <= 90)


def _watch(bar: Callable[[Host], None], *options: str) -> tuple[int, float]:
    """With one method barred: how many findings of spikes came, and the longest round trip."""
    with new_mesh(*options) as mesh:
        zones, found = TwoZones(mesh), set[str]()
        for host in zones.hosts.values():
            bar(host)
        zones.start()
        end = time.monotonic() + HEALTHY_SECONDS
        while time.monotonic() < end:
            found |= {str(x.nodes) for x in zones.named() if x.kind == "latency_spikes"}
            time.sleep(2)
        return len(found), max(x["latency"]["rtt_max_seconds"] for x in mesh.links().values())


def _seconds_to_end() -> float:
    with new_mesh("--no-bandwidth") as mesh:
        zones, fault = TwoZones(mesh), FAULTS["Spikes at a node"]
        zones.start()
        fault.inject(zones)
        time.sleep(120)
        if fault.named not in zones.named():
            return float("inf")
        zones.hosts[fault.named.nodes[0]].spike(0)
        return seconds_until(lambda: not zones.named(), since=time.monotonic(), limit=180)
