"""The CPU time of one diagnosis of 5,000 nodes, against that of decoding their snapshot.

The simulated cluster has 80,000 links, and is diagnosed healthy and with four faults.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.rig import Result
from benchmarks.simulation.cluster import SimulatedCluster
from benchmarks.simulation.faults import inject, watch
from netcost.model.snapshot import Snapshot
from netcost.network.diagnosis.analysis import diagnose

NODES = 5700
"""An eighth of them are idle."""


def run() -> Iterator[Result]:
    cluster = SimulatedCluster(seed=4, size=NODES)
    history, _ = watch(cluster)
    for faults in (), ("lossy_node", "slow_zones", "throttled_node", "unreachable_link"):
        for fault in faults:
            inject(cluster, fault)
        cluster.test_share(1)
        snapshot = cluster.snapshot()
        seconds = _cpu_seconds(partial(diagnose, snapshot, history))
        decoding = _cpu_seconds(partial(Snapshot.from_json, snapshot.to_json()))
        cells = {
            "Faults": str(len(faults)),
            "Findings": str(len(diagnose(snapshot, history).document.findings)),
            "Probes": f"{len(cluster.working):,}",
            "Links": f"{len(cluster.pairs):,}",
            "CPU": f"{seconds * 1000:.0f} ms",
            "Against decoding": f"{seconds / decoding:.1f}x",
        }
        yield Result(cells, None)


def _cpu_seconds(work: Callable[[], object]) -> float:
    """The least of three runs."""
    times = []
    for _ in range(3):
        began = time.thread_time()
        work()
        times.append(time.thread_time() - began)
    return min(times)
