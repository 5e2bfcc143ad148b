"""Which of one link's flows fare worse than the others. No I/O and no clock.

A network hashes each flow onto one of its paths, and every flow gets the same share of the
packets. So trouble that keeps to a few flows is a path's, and any other is the whole link's.

Lossy flows are not retested alone, so that the link's loss ratio stays true.
"""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import accumulate

from netcost_probe.latency.tail import median

FLOWS = 32
"""Source ports. They miss one bad path of 8 on one link in 5,000, and one of 32 on one in 8."""

NO_CHANCE = 1e-6
_MOST_BAD = 3 * FLOWS // 4
_NOTABLE_SECONDS, _NOTABLE_SHARE = 0.0015, 0.25
_RETESTS, _STRIKES = 6, 3
# The fewest rounds in which a single slow flow is beyond chance.
_SWEEP_PACKETS = 6 * FLOWS
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 30.0, 900.0


class Rotation:
    """Every flow once, each time in a new order, so that nothing periodic keeps hitting a few."""

    def __init__(self) -> None:
        self._left: list[int] = []

    def next(self) -> int:
        if not self._left:
            self._left = random.sample(range(FLOWS), FLOWS)
        return self._left.pop()


def standing_out(hits: Iterable[int]) -> list[int]:
    """The flows that were hit more often than chance allows, most often first."""
    ranked = Counter(hits).most_common()
    total = sum(count for _, count in ranked)
    chances = [
        (_log_chance(flows, on_them, total), flows)
        for flows, on_them in enumerate(accumulate(count for _, count in ranked[:_MOST_BAD]), 1)
    ]
    log_chance, flows = min(chances, default=(0.0, 0))
    return [flow for flow, _ in ranked[:flows]] if log_chance < math.log(NO_CHANCE) else []


def _log_chance(flows: int, on_them: int, total: int) -> float:
    """That any so many flows get that many of the hits: Chernoff's bound, for each choice."""
    share = flows / FLOWS
    parts = (on_them, share), (total - on_them, 1 - share)
    surprise = sum(hits * math.log(hits / total / due) for hits, due in parts if hits)
    return math.log(math.comb(FLOWS, flows)) - surprise


class SlowFlows:
    """A slow packet's flow is retested. If it stays slow while others are not, all are swept."""

    def __init__(self, *, on_mended: Callable[[], None]) -> None:
        self._on_mended = on_mended
        self.excess: dict[int, float] = {}
        """Of each flow that is proven slow, in seconds."""
        self.sweep_left = 0
        """How many more answers the sweep needs."""
        self._swept: list[tuple[int, float]] = []
        self._doubted = self._retests = self._strikes = 0
        self._link_is_quick = True
        self._next_sweep, self._pause = -math.inf, _FIRST_PAUSE_SECONDS

    @property
    def in_first_sweep(self) -> bool:
        return bool(self.sweep_left) and self._pause == _FIRST_PAUSE_SECONDS

    def take_retest(self) -> int | None:
        """The flow that should get an extra packet this second, if any."""
        if self._retests:
            self._retests -= 1
            return self._doubted
        return random.choice(list(self.excess)) if self.excess else None

    def sampled(self, flow: int, rtt: float, *, quickest: float, now: float) -> None:
        is_slow = self._judge(flow, rtt, quickest)
        self._link_is_quick = not is_slow
        if self.sweep_left:
            self.sweep_left -= 1
            if is_slow:
                self._swept.append((flow, rtt - quickest))
            if self.sweep_left % FLOWS == 0:
                self._conclude(now)
        elif is_slow and not (self._retests or flow in self.excess) and now >= self._next_sweep:
            self._doubted, self._retests, self._strikes = flow, _RETESTS, 0

    def retested(self, flow: int, rtt: float, *, quickest: float) -> None:
        is_slow = self._judge(flow, rtt, quickest)
        if flow != self._doubted or not self._retests:
            return
        self._strikes += is_slow and self._link_is_quick
        if self._strikes == _STRIKES:
            self.sweep_left, self._swept = _SWEEP_PACKETS, []
        if self.sweep_left or not is_slow:
            self._retests = 0

    def _judge(self, flow: int, rtt: float, quickest: float) -> bool:
        """Whether the packet was slow. One that was not clears its flow."""
        limit = _NOTABLE_SECONDS + _NOTABLE_SHARE * quickest
        is_slow = rtt - quickest > (limit / 2 if flow in self.excess else limit)
        if not is_slow and flow in self.excess:
            del self.excess[flow]
            if not self.excess:
                self._on_mended()
        return is_slow

    def _conclude(self, now: float) -> None:
        if slow := standing_out(flow for flow, _ in self._swept):
            self.excess = {x: median(by for flow, by in self._swept if flow == x) for x in slow}
            self.sweep_left, self._pause = 0, _FIRST_PAUSE_SECONDS
        elif not self.sweep_left:
            # Mere jitter would start one sweep after another.
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        self._next_sweep = now + self._pause / 2
