"""Which of the regular reports a probe may leave out. No I/O and no clock."""

import math
from collections.abc import Callable

from netcost.model.measurements import Latency
from netcost.model.protocol import REPORT_SECONDS, Receipt, Report

_NOTABLE_LOAD = 0.1
# Both are well under what a finding takes.
_NOTABLE_RTT_FACTOR, _NOTABLE_RTT_SECONDS = 1.1, 0.0002


class Pace:
    def __init__(self) -> None:
        self._sent = Report()
        self._due_at = -math.inf

    def note(self, sent: Report, receipt: Receipt, now: float) -> None:
        self._sent, self._due_at = sent, now + REPORT_SECONDS + receipt.grace_seconds

    def is_due(self, draft: Callable[[], Report], now: float) -> bool:
        """Whether to report now, and not at the next regular time."""
        return now + REPORT_SECONDS >= self._due_at or _has_news(self._sent, draft())


def _has_news(old: Report, new: Report) -> bool:
    before = {(link.name, link.address): link.latency for link in old.links}
    if not all(_is_steady(before.get((x.name, x.address)), x.latency) for x in new.links):
        return True
    was, loads = _loads(old), _loads(new)
    if was.keys() != loads.keys() or any(abs(loads[x] - was[x]) > _NOTABLE_LOAD for x in loads):
        return True
    return _errors(old) != _errors(new)


def _is_steady(old: Latency | None, new: Latency) -> bool:
    if not (old and old.rtt_seconds and new.rtt_seconds) or old.method != new.method:
        return False
    for x in old, new:
        if x.loss_ratio or x.spikes or x.bad_flows or x.comparing_paths or x.mtu_black_hole:
            return False
    low, high = sorted((old.rtt_seconds, new.rtt_seconds))
    return high <= _NOTABLE_RTT_FACTOR * low + _NOTABLE_RTT_SECONDS


def _loads(report: Report) -> dict[tuple[str, str], float]:
    """Those that are known, from 0 to 1."""
    loads = {
        ("", "cpu"): report.cpu.latest if report.cpu else None,
        ("", "memory"): report.memory.latest if report.memory else None,
    }
    for gpu in report.gpus:
        loads[gpu.id, "listed"], loads[gpu.id, "busy"] = 1, gpu.utilization_ratio
        if gpu.memory_used_bytes is not None and gpu.memory_total_bytes:
            loads[gpu.id, "memory"] = gpu.memory_used_bytes / gpu.memory_total_bytes
    return {key: load for key, load in loads.items() if load is not None}


def _errors(report: Report) -> dict[str, str | None]:
    return {name: status.error for name, status in report.collectors.items()}
