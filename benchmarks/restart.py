"""How long after `kill -9` a new exporter has every link and load window again.

There are six nodes, and no new test may be needed. The exporter is down for 0 s and for 20 s, three
times each.
"""

import time
from collections.abc import Iterator

from benchmarks.rig import Result, new_mesh, seconds_until, spread
from lab.mesh import Mesh

NODES, TRIALS = 6, 3


def run() -> Iterator[Result]:
    with new_mesh() as mesh:
        for number in range(NODES):
            mesh.add(f"n{number}", "near").throttle(egress=100e6)
        mesh.wait_for_all("bandwidth")
        rates = _rates(mesh)
        # After a long outage the probes try again at their slowest pace.
        for outage in 0, 20:
            seconds, tests = [], 0.0
            for _ in range(TRIALS):
                time.sleep(2)
                mesh.exporter.kill()
                mesh.exporter.wait()
                time.sleep(outage)
                began = time.monotonic()
                mesh.start_exporter()
                seconds.append(seconds_until(lambda: _rates(mesh) == rates, since=began))
                loads = mesh.get("/watcher")["data"]["NodeMetricsMap"]
                tests += mesh.total("netcost_bandwidth_tests_total")
            cells = {"Down for": f"{outage} s"} | spread(seconds) | {"New tests": f"{tests:.0f}"}
            yield Result(cells, max(seconds) <= 15 and not tests and len(loads) == NODES)


def _rates(mesh: Mesh) -> dict[tuple[str, str], float | None]:
    return {
        ends: x.get("bandwidth", {}).get("bytes_per_second") for ends, x in mesh.links().items()
    }
