"""How long four nodes in two zones take to measure everything again, on the default budgets.

Three trials run at 200 Mbit/s with zones 10 ms apart, and three at 2,000 Mbit/s.
"""

import time
from collections.abc import Iterator

from benchmarks.rig import Result, new_mesh, seconds_until, spread
from lab.mesh import Mesh

TRIALS = 3
LINKS = [(200, 0.010), (2000, 0.0)]
"""Mbit/s, and the round trip between the zones."""


def run() -> Iterator[Result]:
    for rate, delay in LINKS:
        times: dict[str, list[float]] = {"latency": [], "bandwidth": []}
        for _ in range(TRIALS):
            with new_mesh() as mesh:
                for name in "near1", "near2", "far1", "far2":
                    mesh.add(name, name[:-1]).throttle(egress=rate * 1e6)
                if delay:
                    mesh.network.link("near", "far").delay(delay)
                mesh.wait_for_all("bandwidth")
                _time_one_request(mesh, times)
        links = f"{rate:,} Mbit/s" + (f", zones {delay * 1000:.0f} ms apart" if delay else "")
        for what, limit in ("latency", 2), ("bandwidth", 10):
            cells = {"Links": links, "All of": what} | spread(times[what])
            yield Result(cells, max(times[what]) <= limit)


def _time_one_request(mesh: Mesh, times: dict[str, list[float]]) -> None:
    began, path = time.monotonic(), mesh.ask_to_remeasure()
    for what, count in ("latency", 4), ("bandwidth", 12):

        def complete(what: str = what, count: int = count) -> bool:
            return bool(mesh.get(path)[what]["measured"] == count)

        times[what].append(seconds_until(complete, since=began))
