"""What the packets to one peer have shown so far. No I/O and no clock."""

import math
from collections import deque
from itertools import pairwise
from typing import NamedTuple

from netcost.model.measurements import Latency, Method
from netcost_probe.latency.flows import FLOWS, SlowFlows
from netcost_probe.latency.loss import BURST_PACKETS, Losses
from netcost_probe.latency.mtu import MtuCheck
from netcost_probe.latency.tail import Tail, median, three_digits

METHODS: tuple[Method, ...] = ("udp", "icmp", "tcp")
"""Best first. Only UDP tries several paths."""

FEWEST_RTT_SAMPLES = 3

_RTT_SAMPLES = 9
_SILENT_AFTER_LOSSES = 8
_UNREACHABLE_AFTER_SECONDS = 5.0
_NOTABLE_RTT_SECONDS, _SETTLING_SECONDS = 0.0002, 5.0


class Worse(NamedTuple):
    """The flows that fare worse than the others, worst first, and by how much."""

    flows: list[int]
    loss_ratio: float | None = None
    excess_seconds: float | None = None


class Path:
    def __init__(self, method: Method, now: float) -> None:
        self.tail = Tail()
        self._heard_at = self._measured_at = now
        self._reported: Latency | None = None
        self._reported_worse = False
        self._moved_at = self._refused_at = -math.inf
        self.mtu = MtuCheck(now)
        self._start_over(method, now)

    def _start_over(self, method: Method, since: float) -> None:
        self.method = method
        self._counts_from = since
        self._cut = False
        self.burst = 0
        """Extra packets to send, since loss takes hundreds of them to read."""
        self.lost_in_a_row = 0
        self.mtu.start_over(since)
        # What looked like spikes was that path, and must not be told once it is mended.
        self.slow = SlowFlows(on_mended=self.tail.forget_spikes)
        self.losses = Losses(by_echo=method == "udp")
        self._last_answered = -1.0
        """When the newest packet that was answered had been sent."""
        self._rtts: deque[tuple[float, float]] = deque(maxlen=_RTT_SAMPLES)

    @property
    def silent(self) -> bool:
        return self.lost_in_a_row >= _SILENT_AFTER_LOSSES

    @property
    def is_cut(self) -> bool:
        return self._cut

    def would_prefer(self, method: Method) -> bool:
        return METHODS.index(method) < METHODS.index(self.method)

    def answered(
        self, method: Method, flow: int, rtt: float | None, *, sent_at: float, now: float
    ) -> None:
        self._heard_at = now
        if method != self.method and not self._should_change_to(method):
            self.losses.witnessed(sent_at)
            return
        # An echo ignores a new peer until it has been told of it too.
        is_first_echo = method == "udp" and self._last_answered < 0
        if method != self.method or self._cut or is_first_echo:
            # An outage or a filter says nothing of the loss on a working link.
            self._start_over(method, sent_at)
            self.burst = FEWEST_RTT_SAMPLES
        self.alive(sent_at=sent_at, now=now)
        self.losses.answered(sent_at, now)
        if rtt is not None:
            if method == "udp" and self._rtts:
                self.slow.sampled(flow, rtt, quickest=self._quickest(), now=now)
            # A slow path would make the median jump. The tail keeps it.
            if flow not in self.slow.excess:
                self._rtts.append((sent_at, rtt))
            self.tail.add(rtt, sent_at=sent_at)
            # An answer may be read late, even minutes late by a probe that was frozen.
            self._measured_at = min(now, max(self._measured_at, sent_at + rtt))

    def retested(self, flow: int, rtt: float | None) -> None:
        """An answer to an extra packet, which is no sample: its flow was not chosen by chance."""
        if rtt is not None and self._rtts:
            self.slow.retested(flow, rtt, quickest=self._quickest())
            self.burst = max(self.burst, self.slow.sweep_left)

    def alive(self, *, sent_at: float, now: float) -> None:
        """An answer that is no sample."""
        self._heard_at, self.lost_in_a_row = now, 0
        self._last_answered = max(self._last_answered, sent_at)

    def refused(self, sent_at: float) -> None:
        """No proof of a working link, since a firewall may refuse in the peer's name."""
        self._refused_at = sent_at
        self.losses.witnessed(sent_at)

    def is_refused(self, now: float) -> bool:
        return self._cut and now - self._refused_at < _UNREACHABLE_AFTER_SECONDS

    def lost(
        self, method: Method, flow: int, *, sent_at: float, now: float, sample: bool = True
    ) -> None:
        if method != self.method or sent_at < self._counts_from:
            return
        if sample:
            wanted = self.losses.lost(flow, sent_at, now)
        else:
            self.losses.unanswered(sent_at)
            wanted = BURST_PACKETS
        # A loss is known only at its timeout, when later packets may have been answered.
        if sent_at > self._last_answered:
            self.lost_in_a_row += 1
        if sample or self.lost_in_a_row:
            self.burst = 0 if self.silent else max(self.burst, wanted)
        if self.silent and now - self._heard_at >= _UNREACHABLE_AFTER_SECONDS:
            self._mark_cut(now)

    def conclude(self, began: float, now: float) -> None:
        """After measuring again: the new round trips replace the old, or their absence does."""
        while self.measured_since(began) and self._rtts[0][0] < began:
            self._rtts.popleft()
        if self.silent and self._rtts and self._heard_at < began:
            self._mark_cut(now)

    def measured_since(self, moment: float) -> bool:
        return sum(sent_at >= moment for sent_at, _ in self._rtts) >= FEWEST_RTT_SAMPLES

    def report(self, now: float) -> Latency | None:
        """None until enough is known."""
        age = round(now - self._measured_at, 3)
        if self._cut:
            self._reported = Latency(reachable=False, loss_ratio=1.0, age_seconds=age)
        elif rtt := self._rtt():
            steps = [abs(later - earlier) for (_, earlier), (_, later) in pairwise(self._rtts)]
            p99, longest = self.tail.p99_and_max(now)
            self._reported = Latency(
                reachable=True,
                rtt_seconds=rtt,
                rtt_p99_seconds=p99,
                rtt_max_seconds=longest,
                spikes=self.tail.spikes(now),
                jitter_seconds=three_digits(median(steps)),
                loss_ratio=self.losses.ratio,
                packets=self.losses.packets,
                method=self.method,
                mtu_black_hole=self._is_black_hole(),
                comparing_paths=self._is_comparing(now),
                age_seconds=age,
            )
        else:
            return None
        self._reported_worse = self._has_bad_flows()
        return self._reported

    def worse(self) -> Worse | None:
        if self._cut:
            return None
        if lossy := self.losses.bad_flows:
            return Worse(lossy, loss_ratio=round(self.losses.ratio_of_bad_flows, 3))
        if excess := self.slow.excess:
            slowest = sorted(excess, key=lambda flow: -excess[flow])
            return Worse(slowest, excess_seconds=round(median(excess.values()), 6))
        return None

    def sound_flow(self) -> int:
        losses = self.losses.by_flow()
        return min(range(FLOWS), key=lambda flow: (losses[flow], flow in self.slow.excess))

    def has_news(self, now: float) -> bool:
        """Whether the state has changed so much since `report` that it should not wait."""
        rtt, old = self._rtt(), self._reported
        if rtt is None:
            return self._cut and (old is None or old.reachable)
        if old is None or old.rtt_seconds is None:
            return True
        low, high = sorted((rtt, old.rtt_seconds))
        # A packet that was under way during a change makes the median stop halfway for a moment.
        factor = 1.25 if now - self._moved_at < _SETTLING_SECONDS else 2
        if moved := high > factor * low and high - low > _NOTABLE_RTT_SECONDS:
            self._moved_at = now if factor == 2 else self._moved_at
        return (
            moved
            or old.method != self.method
            or old.mtu_black_hole != self._is_black_hole()
            or old.comparing_paths != self._is_comparing(now)
            or self._reported_worse != self._has_bad_flows()
        )

    def _is_black_hole(self) -> bool:
        """TCP sends no large packet, so it could never show one to be mended."""
        return self.method != "tcp" and self.mtu.is_black_hole(self.losses.ratio)

    def _has_bad_flows(self) -> bool:
        return bool(self.losses.bad_flows or self.slow.excess)

    def _is_comparing(self, now: float) -> bool:
        """Whether there is trouble that may yet turn out to be one path's."""
        is_new = self.losses.are_too_new_to_compare(now) or self.slow.in_first_sweep
        return is_new and not self._has_bad_flows()

    def _should_change_to(self, method: Method) -> bool:
        """Asked when `method`, which is not ours, has got an answer."""
        never_worked = self._last_answered < 0 and self.lost_in_a_row > 0
        return self.would_prefer(method) or self.silent or never_worked

    def _mark_cut(self, now: float) -> None:
        self._rtts.clear()
        self._cut, self._measured_at = True, now

    def _rtt(self) -> float | None:
        if len(self._rtts) < FEWEST_RTT_SAMPLES:
            return None
        return median([rtt for _, rtt in self._rtts])

    def _quickest(self) -> float:
        return min([rtt for _, rtt in self._rtts])
