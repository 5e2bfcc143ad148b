"""How soon 64 real probes, each in a network namespace, have every node's latency measured.

All start at once. A node counts when it has 12 round trips each way.
"""

import time
from collections import Counter
from collections.abc import Iterator

from benchmarks.rig import Result, new_mesh, seconds_until
from netcost_exporter.assignments.choice import DEFAULT_PEERS

NODES, TARGET_SECONDS = 64, 30


def run() -> Iterator[Result]:
    with new_mesh() as mesh:
        hosts = [mesh.network.add_host(f"n{number}", "near") for number in range(NODES)]
        for number, host in enumerate(hosts):
            mesh.start_probe(host, f"--zone=zone-{number % 3}")
        began = time.monotonic()

        def fewest_round_trips() -> int:
            """From or to any node."""
            pairs = [ends for ends, x in mesh.links().items() if "rtt_seconds" in x["latency"]]
            counts = [Counter(pair[end] for pair in pairs) for end in (0, 1)]
            return min(count[host.name] for count in counts for host in hosts)

        some = seconds_until(fewest_round_trips, since=began)
        most = seconds_until(lambda: fewest_round_trips() >= 0.75 * DEFAULT_PEERS, since=began)
    cells = {
        "Probes": str(NODES),
        "Every node has a round trip each way": f"{some:.1f} s",
        f"Has at least {0.75 * DEFAULT_PEERS:.0f} each way": f"{most:.1f} s",
    }
    yield Result(cells, most <= TARGET_SECONDS)
