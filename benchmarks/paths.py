"""How soon one bad path of several is named, and whether a healthy day has a finding. Simulated.

The probe's own code runs on a simulated network, with six probes in two unlabelled racks. A trial
counts if `faulty_path` is the first finding, with the right groups, within 2 minutes.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from statistics import median

from benchmarks.rig import Result
from benchmarks.simulation.fabric import Fabric
from benchmarks.simulation.probes import SimulatedMesh
from lab.racks import RACKS

LIMIT_SECONDS = 120
SEEDS = range(1000, 1020)
"""The rules were worked out on seeds below 1,000. Keep it so."""
FAULTS = {"5 ms slower": ("delay", 0.005), "Dead": ("loss", 1.0), "Drops 20%": ("loss", 0.2)}
NODES = dict.fromkeys(name for rack in RACKS for name in rack)


@dataclass
class Outcome:
    seconds: float = inf
    """Until `faulty_path` was the first finding, with every node in its right group."""
    flow_ratio: float | None = None
    misled: bool = False
    """A finding of another kind came first."""

    def note(
        self, findings: Sequence[tuple[str, object, float | None]], racks: object, seconds: float
    ) -> bool:
        """Takes each finding's kind, groups and share of flows. Returns whether that is all."""
        for kind, groups, flow_ratio in findings[:1]:
            self.misled |= kind != "faulty_path"
            if (kind, groups) == ("faulty_path", racks):
                self.seconds, self.flow_ratio = seconds, flow_ratio
        return self.seconds < inf


def result(paths: int, fault: str, outcomes: Sequence[Outcome]) -> Result:
    seconds = sorted(x.seconds for x in outcomes if x.seconds < inf)
    shares = [x.flow_ratio for x in outcomes if x.flow_ratio]
    cells = {
        "Paths": str(paths),
        "Fault of one": fault,
        "Named within 2 min": f"{len(seconds)} of {len(outcomes)}",
        "Median, worst": f"{median(seconds):.0f} s, {seconds[-1]:.0f} s" if seconds else "",
        "Another kind first": str(sum(x.misled for x in outcomes)),
        "Flows hit": f"{1 - (1 - 1 / paths) ** 2:.0%}",
        "Said": f"{min(shares):.0%} to {max(shares):.0%}" if shares else "",
    }
    return Result(cells, len(seconds) >= 0.95 * len(outcomes) if paths == 8 else None)


def run() -> Iterator[Result]:
    for paths in 8, 16, 32:
        for fault in FAULTS:
            yield result(paths, fault, [trial(paths, fault, seed) for seed in SEEDS])


def trial(paths: int, fault: str, seed: int) -> Outcome:
    random.seed(seed)
    fabric, outcome = Fabric(paths, seed), Outcome()
    with SimulatedMesh(NODES, fabric) as mesh:
        mesh.run(20)
        setattr(fabric, *FAULTS[fault])
        for seconds in range(2, LIMIT_SECONDS + 1, 2):
            if outcome.note(
                [(x.kind, x.groups, x.flow_ratio) for x in mesh.run(2)], RACKS, seconds
            ):
                break
    return outcome
