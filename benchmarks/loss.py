"""What a probe reads two minutes after some of its links begin to drop 5%, beside ping.

There are 8 lossy links, and ping sends 5,000 packets. Clean links must read 0.
"""

import re
import subprocess
import time
from collections.abc import Iterator

from benchmarks.rig import Result, bare_peers, echoing, new_mesh

LOSSY, CLEAN = 8, 8


def run() -> Iterator[Result]:
    with (
        new_mesh("--no-bandwidth") as mesh,
        bare_peers(mesh, LOSSY + CLEAN, "near") as peers,
        echoing(peers, host := mesh.add("probe", "near")),
    ):
        time.sleep(60)  # A window full of clean packets is the harder start.
        began, groups = time.monotonic(), {0.05: peers[:LOSSY], 0.0: peers[LOSSY:]}
        for peer in groups[0.05]:
            peer.drop_share(0.05)
        pings = {
            share: host.spawn(
                "ping",
                "-q",
                "-c5000",
                "-i0.02",
                group[0].address,
                stdout=subprocess.PIPE,
                text=True,
            )
            for share, group in groups.items()
        }
        time.sleep(began + 120 - time.monotonic())
        links = mesh.links()
        for share, group in groups.items():
            read = [links["probe", peer.name]["latency"]["loss_ratio"] for peer in group]
            [reference] = re.findall(r"([\d.]+)% packet loss", pings[share].communicate()[0])
            cells = {
                "Injected": f"{share:.0%}",
                "`ping`, 5,000 packets": f"{float(reference):.1f}%",
                f"netcost, {len(group)} links": f"{min(read):.1%} to {max(read):.1%}",
            }
            yield Result(cells, min(read) >= 0.03 and max(read) <= 0.07 if share else not any(read))
