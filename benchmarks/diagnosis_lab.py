"""How long the exporter takes to name each kind of fault in a real network.

Six probes are in two zones 20 ms apart, at 100 Mbit/s. Spikes add 300 ms for 2 s in every 10. A
throttle is to 15 Mbit/s, and is timed from asking for one test. Several labs run at once.
"""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.rig import Result, new_mesh, seconds_until, spread
from lab.faults import FAULTS, Fault, TwoZones

TRIALS = 2
_LABS_AT_ONCE = 4
_BUDGETS = ("--node-budget=1TiB", "--node-cross-site-budget=1TiB")


def run() -> Iterator[Result]:
    with ThreadPoolExecutor(_LABS_AT_ONCE) as pool:
        trials = {
            name: [pool.submit(trial, fault) for _ in range(TRIALS)]
            for name, fault in FAULTS.items()
        }
        for name, futures in trials.items():
            seconds = [future.result() for future in futures]
            met = max(seconds) <= FAULTS[name].within_seconds
            yield Result({"Fault": name} | spread(seconds), met)


def trial(fault: Fault) -> float:
    """Seconds until it is the only finding; infinite if there was one before it."""
    with new_mesh(*(_BUDGETS if fault.next_test else ["--no-bandwidth"])) as mesh:
        zones = TwoZones(mesh)
        zones.start()
        if fault.next_test:
            mesh.wait_for_all("bandwidth", timeout=180)
        else:
            # A new link is tried with a full-size packet within 10 s, which would flatter.
            time.sleep(10 + random.uniform(0, 10))
        if zones.named():
            return float("inf")
        began = time.monotonic()
        fault.inject(zones)
        if fault.next_test:
            mesh.ask_to_remeasure(nodes=fault.next_test[:1], pairs=[fault.next_test])
        return seconds_until(
            lambda: zones.named() == [fault.named], since=began, limit=2 * fault.within_seconds
        )
