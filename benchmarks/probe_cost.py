"""A probe's CPU outside bandwidth tests, and its peak memory after a test in each direction.

CPU is over a minute. Memory leaves out iperf3's own, and NVIDIA's library.
"""

import re
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rig import Result, bare_peers, echoing, new_mesh

SECONDS = 60
LIMITS = {16: 0.004, 64: 0.016}
"""Share of a core, by the number of peers."""


def run() -> Iterator[Result]:
    for peers, limit in LIMITS.items():
        with (
            new_mesh(f"--peers={peers}") as mesh,
            bare_peers(mesh, peers - 1, "near") as others,
            echoing(others, probe := mesh.add("probe", "near")),
        ):
            for host in probe, mesh.add("other", "near"):
                host.throttle(egress=100e6)
            mesh.wait_for_all("bandwidth")
            time.sleep(15)
            pid = mesh.probes["probe"].pid
            # The clock of the whole process, ended threads included.
            clock = (~pid << 3) | 2
            before = time.clock_gettime(clock)
            time.sleep(SECONDS)
            share = (time.clock_gettime(clock) - before) / SECONDS
            [peak] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
            measured = sum(
                source == "probe" and link["latency"]["method"] == "udp"
                for (source, _), link in mesh.links().items()
            )
        cells = {
            "Peers": str(measured),
            "CPU, of a core": f"{share:.2%}",
            "Peak resident": f"{int(peak) / 1024:.1f} MiB",
        }
        yield Result(cells, measured == peers and share <= limit and int(peak) <= 45 * 1024)
