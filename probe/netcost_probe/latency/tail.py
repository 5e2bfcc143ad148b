"""The slow end of one link's round trips, which their median hides. No I/O and no clock.

A spike is a run of round trips over twice the usual plus 1 ms, or 11 ms over the usual, for at most
15 s. Spikes count once three have come in two minutes.
"""

import math
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterable
from typing import NamedTuple

from netcost.model.measurements import (
    FEWEST_SPIKES,
    LONGEST_RTT_SECONDS,
    SPIKE_WINDOW_SECONDS,
    Spikes,
)
from netcost.model.protocol import ROUND_TRIP_BOUNDS, Samples

_WINDOW_SECONDS, _SLICE_SECONDS = 300.0, 30.0
_BUCKET_WIDTH = 1.04

_USUAL_SAMPLES = 9
_PACE_SECONDS = 0.5
_NOTABLE_SECONDS = 0.001
_LONGEST_SPIKE_SECONDS = 15.0


class Tail:
    def __init__(self) -> None:
        self._slices: deque[_Slice] = deque()
        self._spikes = _SpikeCounter()
        self._unreported: Counter[int] = Counter()
        self._unreported_seconds = 0.0

    def add(self, rtt: float, *, sent_at: float) -> None:
        rtt = min(rtt, LONGEST_RTT_SECONDS)
        if not self._slices or sent_at - self._slices[-1].began >= _SLICE_SECONDS:
            self._expire(sent_at)
            self._slices.append(_Slice(sent_at))
        self._slices[-1].add(rtt)
        self._spikes.add(rtt, sent_at)
        self._unreported[bisect_left(ROUND_TRIP_BOUNDS, rtt)] += 1
        self._unreported_seconds += rtt

    def p99_and_max(self, now: float) -> tuple[float | None, float | None]:
        """Of the last five minutes. The percentile is the top of its bucket."""
        self._expire(now)
        if not self._slices:
            return None, None
        longest = max(part.longest for part in self._slices)
        above = sum(part.counts.total() for part in self._slices) // 100
        for bucket in sorted({x for part in self._slices for x in part.counts}, reverse=True):
            above -= sum(part.counts.get(bucket, 0) for part in self._slices)
            if above < 0:
                break
        return three_digits(min(_BUCKET_WIDTH**bucket, longest)), three_digits(longest)

    def spikes(self, now: float) -> Spikes | None:
        return self._spikes.report(now)

    def forget_spikes(self) -> None:
        self._spikes = _SpikeCounter()

    def take_samples(self) -> Samples | None:
        """Those that have come since the last call."""
        counts, seconds = self._unreported, self._unreported_seconds
        self._unreported, self._unreported_seconds = Counter(), 0.0
        return Samples(round(seconds, 7), dict(counts)) if counts else None

    def _expire(self, now: float) -> None:
        while self._slices and now - self._slices[0].began >= _WINDOW_SECONDS + _SLICE_SECONDS:
            self._slices.popleft()


class _Slice:
    """A histogram of half a minute. Only buckets with a sample take memory."""

    __slots__ = "began", "counts", "longest"

    def __init__(self, began: float) -> None:
        self.began, self.longest = began, 0.0
        self.counts: Counter[int] = Counter()

    def add(self, rtt: float) -> None:
        self.counts[math.ceil(math.log(rtt, _BUCKET_WIDTH))] += 1
        self.longest = max(self.longest, rtt)


class _Spike(NamedTuple):
    ended: float
    samples: int
    excess: float
    """The mean, over the usual round trip."""


class _SpikeCounter:
    """A spike is a run of slow round trips that ends. One that does not is the new usual."""

    def __init__(self) -> None:
        self._usual: deque[float] = deque(maxlen=_USUAL_SAMPLES)
        self._times: deque[float] = deque()
        self._run: list[float] = []
        self._run_began = 0.0
        self._ended: deque[_Spike] = deque()

    def add(self, rtt: float, sent_at: float) -> None:
        # A burst of packets would make one slow moment look like many.
        if self._times and abs(sent_at - self._times[-1]) < _PACE_SECONDS:
            return
        self._times.append(sent_at)
        self._expire(sent_at)
        usual = median(self._usual) if self._usual else rtt
        # Twice the round trip on a short link; on a long one, 10 ms more.
        if rtt - usual <= _NOTABLE_SECONDS + min(usual, 0.010):
            self._usual.append(rtt)
            if self._run:
                excess = sum(self._run) / len(self._run) - usual
                self._ended.append(_Spike(sent_at, len(self._run), excess))
                self._run.clear()
            return
        if not self._run:
            self._run_began = sent_at
        self._run.append(rtt)
        if len(self._run) >= _USUAL_SAMPLES and sent_at - self._run_began > _LONGEST_SPIKE_SECONDS:
            self._usual.extend(self._run)
            self._run.clear()
            self._ended.clear()

    def report(self, now: float) -> Spikes | None:
        """The highest that have come several times, so that neither strays nor noise blur them."""
        self._expire(now)
        if len(self._ended) < FEWEST_SPIKES:
            return None
        least = sorted(spike.excess for spike in self._ended)[-FEWEST_SPIKES] / 2
        spikes = [spike for spike in self._ended if spike.excess >= least]
        usual = median(self._usual)
        return Spikes(
            count=len(spikes),
            ratio=three_digits(min(sum(spike.samples for spike in spikes) / len(self._times), 1.0)),
            packets=len(self._times),
            rtt_seconds=three_digits(usual + median([spike.excess for spike in spikes])),
            usual_rtt_seconds=three_digits(usual),
            quiet_seconds=round(max(now - spikes[-1].ended, 0.0), 1),
        )

    def _expire(self, now: float) -> None:
        while self._times and self._times[0] < now - SPIKE_WINDOW_SECONDS:
            self._times.popleft()
        while self._ended and self._ended[0].ended < now - SPIKE_WINDOW_SECONDS:
            self._ended.popleft()


def median(values: Iterable[float]) -> float:
    """The lower of two middle values, so that one stray slow packet never counts."""
    ordered = sorted(values)
    return ordered[(len(ordered) - 1) // 2]


def three_digits(value: float) -> float:
    """More would be noise, which stands in the snapshot for every link and does not compress."""
    return float(f"{value:.3g}")
