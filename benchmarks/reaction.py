"""How long a fault takes to show in the API, with the network quiet and during bandwidth tests.

Four nodes are in zones 3 ms apart. A link is cut, or its round trip grows tenfold, five times each.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import permutations

from benchmarks.rig import Result, new_mesh, seconds_until, spread
from lab.mesh import Mesh

TRIALS = 5
RTT = 0.003


def run() -> Iterator[Result]:
    with new_mesh("--node-budget=1TiB", "--node-cross-site-budget=1TiB") as mesh:
        a, b = mesh.add("a", "near"), mesh.add("b", "far")
        for host in a, b, mesh.add("c", "near"), mesh.add("d", "far"):
            host.throttle(egress=50e6)
        link = mesh.network.link("near", "far")
        link.delay(RTT)
        mesh.wait_for_all("bandwidth")

        def rtt() -> float:
            return float(mesh.latency("a", "b").get("rtt_seconds", "inf"))

        def mend() -> None:
            a.clear_drops()
            b.clear_drops()
            link.delay(RTT)
            seconds_until(lambda: rtt() < 2 * RTT, since=time.monotonic())
            mesh.remeasure(pairs=[])
            time.sleep(5)  # The window of round trips fills again, and the last sweep ends.

        faults: dict[str, tuple[Callable[[], None], Callable[[], bool]]] = {
            "Cut link": (partial(a.cut, b), lambda: not mesh.latency("a", "b")["reachable"]),
            "Tenfold round trip": (partial(link.delay, 10 * RTT), lambda: 9 * RTT < rtt() < 1),
        }
        for name, (inject, shows) in faults.items():
            for sweeping in False, True:
                seconds = []
                for trial in range(TRIALS):
                    mend()
                    seconds.append(_trial(mesh, inject, shows, trial / TRIALS, sweeping=sweeping))
                during = "back-to-back bandwidth tests" if sweeping else "no tests"
                yield Result(
                    {"Fault": name, "During": during} | spread(seconds), max(seconds) <= 10
                )


def _trial(
    mesh: Mesh,
    inject: Callable[[], None],
    shows: Callable[[], bool],
    wait: float,
    *,
    sweeping: bool,
) -> float:
    # Only `c` measures its latency again, so the link from `a` gets no extra packets.
    every_link = list(permutations(mesh.probes, 2))
    sweep = partial(mesh.ask_to_remeasure, nodes=["c"], pairs=every_link)
    progress = sweep() if sweeping else None

    def shows_while_sweeping() -> bool:
        nonlocal progress
        if progress and mesh.get(progress)["state"] == "done":
            progress = sweep()
        return shows()

    time.sleep(1 + wait)  # Each trial meets the probe's one-second cycle at another point.
    began = time.monotonic()
    inject()
    return seconds_until(shows_while_sweeping, since=began)
