"""How often the first finding is right, over simulated faults; and what a diagnosis costs.

There are 25 clusters of 6 to 500 nodes for each of 19 kinds of fault, on seeds that the rules were
not worked out on. They have up to three regions and nine zones, racks, mixed network cards, noise
and idle nodes, and 40% have no zone labels. Peers are the exporter's own choice.

Each is diagnosed three times while healthy, then gets one fault: 3 to 100 ms more (on links and
zones, also one to four round trips), 5 to 50% loss, 65 s of spikes (50 ms to 1 s high, for 15 to
30% of every 5 to 20 s), or 2 to 25% of the rate. A throttle starts from one test, followed by those
that the analysis asks for. A finding is right if its kind, nodes and direction are. One snapshot
with no history never shows a throttle between zones.

Then each of 500 clusters gets two faults. One hides the other if it leaves no link on which to
measure it, as with loss on a link that is cut. Most other misses lie on the same links, such as a
throttle on a lossy path, and get one finding.
"""

from collections.abc import Iterator, Sequence

from benchmarks.rig import Result
from benchmarks.simulation.faults import FAULTS, PairTrial, Trial, run_pair, run_trial
from netcost.model.findings import Finding

SEEDS = range(1000, 1025)
PAIR_SEEDS = range(1000, 1500)
"""The rules were worked out on seeds below 1,000. Keep it so."""


def run() -> Iterator[Result]:
    every: list[Trial] = []
    for fault in FAULTS:
        trials = [run_trial(fault, seed) for seed in SEEDS]
        every += trials
        yield Result(_cells(fault, trials), None)
    right = sum(_is_right(trial, trial.watched) for trial in every)
    quiet = not any(trial.false_alarms for trial in every)
    yield Result(_cells("All", every), right >= 0.95 * len(every) and quiet)
    yield from two_at_once()


def two_at_once() -> Iterator[Result]:
    trials = [run_pair(seed) for seed in PAIR_SEEDS]
    shown = [trial for trial in trials if not trial.is_hidden]
    for title, chosen in ("Any", trials), ("Neither hides the other", shown):
        right = sum(map(_names_both, chosen))
        cells = {
            "Two faults": title,
            "Clusters": str(len(chosen)),
            "Both among the first three": str(right),
        }
        yield Result(cells, right >= 0.95 * len(chosen))


def _names_both(trial: PairTrial) -> bool:
    return all(any(map(truth.is_named_by, trial.findings[:3])) for truth in trial.truths)


def _is_right(trial: Trial, findings: Sequence[Finding]) -> bool:
    return bool(findings) and trial.truth.is_named_by(findings[0])


def _cells(name: str, trials: Sequence[Trial]) -> dict[str, str]:
    return {
        "Fault": name,
        "Clusters": str(len(trials)),
        "With a finding while healthy": str(sum(bool(x.false_alarms) for x in trials)),
        "First finding right": str(sum(_is_right(x, x.watched) for x in trials)),
        "And the only one": str(sum(_is_right(x, x.watched) for x in trials if not x.watched[1:])),
        "Right from one snapshot": str(sum(_is_right(x, x.cold) for x in trials)),
    }
