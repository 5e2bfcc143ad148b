"""One run, from installing to uninstalling."""

import math
import pprint
import random
import time
from collections.abc import Sequence
from functools import partial

from chaos import observing, report
from chaos.arrivals import Arrivals
from chaos.faults import KINDS
from chaos.history import Fault, Violation
from chaos.invariants import violations
from chaos.recovery import wait_for_recovery
from chaos.soak import soak
from chaos.stage import Stage
from chaos.uninstalling import have_nodes_labelled, uninstall


def run_campaign(
    stage: Stage, kinds: Sequence[str], *, seed: int, soak_seconds: float, limit: float
) -> list[Violation]:
    """Injects these faults, soaks, and uninstalls. It prints what it finds."""
    history, arrivals, dice = stage.history, Arrivals(stage, seed), random.Random(seed)
    have_nodes_labelled(stage)
    arrivals.add_waiting()
    with observing.repeating(
        arrivals.step,
        partial(observing.look_at_pods, stage, arrivals.deleted),
        partial(observing.look_at_matrix, stage),
        partial(observing.look_at_loads, stage),
        partial(observing.keep_logs, stage),
    ):
        recovered, lacking = wait_for_recovery(stage, time.time(), 120)
        if recovered == math.inf:
            raise TimeoutError(f"before any fault, waited in vain for {lacking}")
        is_whole = all(_inject(stage, arrivals, kind, dice, limit) for kind in kinds)
        trends, found = soak(stage, soak_seconds, limit) if soak_seconds and is_whole else ([], [])
    observing.finish(stage)
    (stage.control_plane.directory / "history.txt").write_text(pprint.pformat(history))
    judged = violations(history, limit)
    if history.faults:
        print(f"\n{report.fault_table(history.faults, judged)}")
    if trends:
        print(f"\n{report.trend_table(trends)}")
    print(
        f"\nJudged {len(history.pods)} pods, {len(history.readings)} matrices"
        f" and {len(history.writes)} writes.",
        flush=True,
    )
    return [*judged, *found, *(uninstall(stage, limit) if is_whole else ())]


def _inject(stage: Stage, arrivals: Arrivals, kind: str, dice: random.Random, limit: float) -> bool:
    """Whether the cluster recovered at all."""
    arrivals.add()
    time.sleep(dice.uniform(0, 0.4))  # So the fault meets an application at any step of its start.
    stage.history.faults.append(fault := Fault(kind, began=time.time()))
    fault.detail = KINDS[kind].inject(stage, dice)
    fault.ended = time.time()
    arrivals.add()
    fault.recovered, fault.lacking = wait_for_recovery(stage, fault.ended, 4 * limit)
    print(
        f"{time.strftime('%T', time.gmtime(fault.began))} {len(stage.history.faults):3}",
        f"{kind} {fault.detail}".strip() + f": whole after {fault.recovery:.1f} s;",
        f"last waited for {fault.lacking}",
        flush=True,
    )
    return fault.recovered < math.inf
