"""How soon real probes name one bad path of several between two racks that have no labels.

Two Linux routers join six probes. One path is 5 ms slower, is dead, or drops 20%. A trial counts if
`faulty_path` is the first finding, with the right groups, within 2 minutes.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.paths import LIMIT_SECONDS, Outcome, result
from benchmarks.rig import Result, new_mesh
from lab.racks import PATH_FAULTS, RACKS, TwoRacks
from lab.waiting import wait_for

LABS = {8: 10, 16: 2, 32: 2}
"""By the number of paths. Each tries every fault twice."""
_LABS_AT_ONCE, _STARTS_APART_SECONDS = 7, 5.0


def run() -> Iterator[Result]:
    labs = [paths for paths, count in LABS.items() for _ in range(count)]
    outcomes: defaultdict[tuple[int, str], list[Outcome]] = defaultdict(list)
    with ThreadPoolExecutor(_LABS_AT_ONCE) as pool:
        for paths, trials in zip(labs, pool.map(_lab, labs, range(len(labs))), strict=True):
            for fault, outcome in trials:
                outcomes[paths, fault].append(outcome)
    for (paths, fault), found in outcomes.items():
        yield result(paths, fault, found)


def _lab(paths: int, seed: int) -> list[tuple[str, Outcome]]:
    time.sleep(seed % _LABS_AT_ONCE * _STARTS_APART_SECONDS)
    trials = []
    with new_mesh("--no-bandwidth") as mesh:
        racks = TwoRacks(mesh, paths=paths, seed=seed)
        for path, (fault, inject) in zip(racks.paths, [*PATH_FAULTS.items()] * 2, strict=False):
            wait_for(racks.is_sound, "the last fault to clear", 180)
            inject(path)
            trials.append((fault, _watch(racks)))
            path.delay(0) if fault == "5 ms slower" else path.drop_share(0)
    return trials


def _watch(racks: TwoRacks) -> Outcome:
    outcome, began = Outcome(), time.monotonic()
    while (seconds := time.monotonic() - began) < LIMIT_SECONDS:
        found = [(x["kind"], x["groups"], x["flow_ratio"]) for x in racks.findings()]
        if outcome.note(found, RACKS, seconds):
            break
        time.sleep(1)
    return outcome
