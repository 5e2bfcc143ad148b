"""What must hold whatever happens. Each reads the history alone, and none of netcost's code."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from chaos.history import DEFAULT_SCHEDULER, Fault, History, Pod, Violation

RECOVERY_SECONDS = 30.0
EXPIRY_SECONDS = 180.0

_SLACK_SECONDS = 2.0
"""For packets, reports and requests that are under way."""
_OLDEST_ANSWER_SECONDS = 5.0
_LEASES = "leases"

Breaches = Iterator[tuple[float, str]]


def recovers(history: History, limit: float) -> Breaches:
    for fault in history.faults:
        if fault.recovery > limit:
            yield fault.began, f"recovery took {fault.recovery:.1f} s, waiting for {fault.lacking}"


def none_partly_bound(history: History, limit: float) -> Breaches:
    """Binding takes a while, so a part may be bound for as long as a recovery may take."""
    applications: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in history.pods.values():
        if pod.application:
            applications[pod.application].append(pod)
    for name, pods in applications.items():
        first, last = min(pod.bound for pod in pods), max(pod.bound for pod in pods)
        told = min(history.excused.get(pod.name, math.inf) for pod in pods)
        if first < math.inf and not all(pod.fits for pod in pods):
            yield first, f"{name} has no room as a whole, and a part of it was bound"
        elif _longest_calm(history.faults, first, min(last, told, history.ended)) > limit:
            yield first, f"{name} stayed partly bound, and no event said so"


def none_stuck(history: History, limit: float) -> Breaches:
    for pod in history.pods.values():
        if pod.fits and pod.scheduler != DEFAULT_SCHEDULER:
            waited = _longest_calm(history.faults, pod.created, min(pod.bound, history.ended))
            if waited > limit:
                yield pod.created, f"{pod.name} had no node for {waited:.0f} s without a fault"
            if pod.vanished < math.inf:
                yield pod.vanished, f"{pod.name} was deleted"


def nothing_stale(history: History, limit: float) -> Breaches:
    """A value may be old, if its age says so."""
    for asked, generated, measured in (*history.readings, *history.loads):
        if asked - generated > _OLDEST_ANSWER_SECONDS:
            yield asked, f"an answer was made {asked - generated:.0f} s before its request"
        for (source, target), at in measured.items():
            value = f"the load of {source}" if source == target else f"{source} to {target}"
            if generated - at > EXPIRY_SECONDS + _SLACK_SECONDS:
                yield asked, f"{value} counts as measured after {generated - at:.0f} s"
            for blackout in history.blackouts:
                within = blackout.began + _SLACK_SECONDS < at < blackout.ended - _SLACK_SECONDS
                if within and (source, target) in blackout.links:
                    yield asked, f"{value} is dated {at - blackout.began:.0f} s into its blackout"


def others_unaffected(history: History, limit: float) -> Breaches:
    """Only the API server's own faults excuse a default scheduler that makes a pod wait."""
    outages = [fault for fault in history.faults if fault.kind.endswith("api-server")]
    others = {name: pod for name, pod in history.pods.items() if pod.scheduler == DEFAULT_SCHEDULER}
    for pod in others.values():
        if (waited := _longest_calm(outages, pod.created, min(pod.bound, history.ended))) > limit:
            yield pod.created, f"{pod.name} had no node for {waited:.0f} s"
        if pod.vanished < math.inf:
            yield pod.vanished, f"{pod.name} was deleted"
    for write in history.writes:
        if write.resource.startswith("pods") and write.name in others:
            yield write.at, f"{write.replica} wrote to {write.resource} {write.name}"


def one_replica_acts(history: History, limit: float) -> Breaches:
    """Only the Lease's holder succeeds in writing it, so its writes show who leads."""
    renewals = sorted(write for write in history.writes if write.resource == _LEASES)
    for write in history.writes:
        if write.resource.startswith(("pods", "nodes")):
            before = [x.replica for x in renewals if x.at < write.at - _SLACK_SECONDS]
            around = [x.replica for x in renewals if abs(x.at - write.at) <= _SLACK_SECONDS]
            if write.replica not in (*before[-1:], *around):
                yield write.at, f"{write.replica} wrote to {write.name} without the Lease"


def nothing_crashes(history: History, limit: float) -> Breaches:
    """The kubelet restarts a container so quickly that nothing else would show it."""
    for log, at in history.tracebacks.items():
        yield at, f"{log} has a traceback"


INVARIANTS: dict[str, Callable[[History, float], Breaches]] = {
    "recovery": recovers,
    "partly bound": none_partly_bound,
    "stuck": none_stuck,
    "stale": nothing_stale,
    "default scheduler": others_unaffected,
    "one replica acts": one_replica_acts,
    "crash": nothing_crashes,
}


def violations(history: History, limit: float = RECOVERY_SECONDS) -> list[Violation]:
    return sorted(
        Violation(at, name, detail)
        for name, invariant in INVARIANTS.items()
        for at, detail in invariant(history, limit)
    )


def _longest_calm(faults: Iterable[Fault], start: float, end: float) -> float:
    """The longest time between `start` and `end` in which none of the faults was going on."""
    longest = 0.0
    for fault in faults:
        if fault.began < end and fault.ended > start:
            longest, start = max(longest, fault.began - start), fault.ended
    return max(longest, end - start)
