"""One link's losses of the last minute, and the flows that they keep to. No I/O and no clock.

Measuring loss needs many packets, so a lost one starts a burst. Loss that is even across flows is
called the link's only after enough lost packets, or time, to compare the flows.
"""

import math
from collections import Counter, deque
from itertools import islice

from netcost.model.measurements import LOSS_WINDOW_SECONDS
from netcost_probe.latency.flows import FLOWS, NO_CHANCE, standing_out

# At 5% loss, a hundred packets almost surely lose another, and so the burst goes on.
BURST_PACKETS = 100
# A few flows that lose again and again may be on one bad path of 32, which loses only 1% in all.
_LONG_BURST_PACKETS, _FEW_FLOWS = 400, 4
_FEWEST_TO_COMPARE, _ENOUGH_TO_COMPARE, _SECONDS_TO_COMPARE = 3, 32, 40.0
_ECHO_ABSENT_AFTER_LOSSES = 3
_MOST_IN_FLIGHT = 64


class Losses:
    def __init__(self, *, by_echo: bool) -> None:
        """Only echoes have flows, and only they can fail while the peer's kernel answers."""
        self.bad_flows: list[int] = []
        self._by_echo = by_echo
        self._answers: deque[float] = deque()
        self._losses: deque[tuple[float, int]] = deque()
        """When each was sent, and on which flow."""
        self._began = -math.inf
        self._answered_in_a_row = 0
        self._run_began = self._run_ended = -math.inf
        self._run_length = 0
        """The run is of the last losses that had no answered packet between them."""
        self._witnessed: deque[float] = deque(maxlen=8)

    @property
    def packets(self) -> int:
        return len(self._answers) + len(self._losses)

    @property
    def ratio(self) -> float:
        return len(self._losses) / max(self.packets, 1)

    @property
    def ratio_of_bad_flows(self) -> float:
        lost = sum(flow in self.bad_flows for _, flow in self._losses)
        return min(lost / (self._packets_to_last_loss() * len(self.bad_flows) / FLOWS), 1.0)

    def by_flow(self) -> Counter[int]:
        return Counter(flow for _, flow in self._losses)

    def are_too_new_to_compare(self, now: float) -> bool:
        few = _FEWEST_TO_COMPARE <= len(self._losses) < _ENOUGH_TO_COMPARE
        return self._by_echo and few and now - self._began < _SECONDS_TO_COMPARE

    def witnessed(self, sent_at: float) -> None:
        """The peer's kernel has answered a packet of another method."""
        self._witnessed.append(sent_at)

    def answered(self, sent_at: float, now: float) -> None:
        self._answers.append(sent_at)
        self._answered_in_a_row += 1
        if self.bad_flows and self._is_mended():
            self._losses.clear()
            self.bad_flows = []
        if self._expire(now):
            self._compare()

    def lost(self, flow: int, sent_at: float, now: float) -> int:
        """Returns how many more packets it takes to read the loss."""
        losing = self.by_flow()
        if len(self._losses) < _FEWEST_TO_COMPARE:
            self._began = now
        self._losses.append((sent_at, flow))
        self._answered_in_a_row = 0
        self.unanswered(sent_at)
        self._expire(now)
        self._compare()
        repeated = self._by_echo and flow in losing and len(losing) <= _FEW_FLOWS
        return _LONG_BURST_PACKETS if repeated or self.bad_flows else BURST_PACKETS

    def unanswered(self, sent_at: float) -> None:
        """Even a packet that is no sample may show that the losses before it were none."""
        if self._by_echo and self._is_echo_absent(sent_at):
            while self._losses and self._losses[-1][0] >= self._run_began:
                self._losses.pop()

    def _is_echo_absent(self, sent_at: float) -> bool:
        """Whether every flow fails while the peer's kernel answers, as when its probe restarts."""
        recent = islice(reversed(self._answers), _MOST_IN_FLIGHT)
        if not self._run_length or any(self._run_ended < at < sent_at for at in recent):
            self._run_began, self._run_length = sent_at, 0
        self._run_ended, self._run_length = sent_at, self._run_length + 1
        is_long = self._run_length >= _ECHO_ABSENT_AFTER_LOSSES
        return is_long and any(self._run_began <= at <= sent_at for at in self._witnessed)

    def _is_mended(self) -> bool:
        """A path that has stopped losing need not wait for its losses to leave the window."""
        passing = 1 - len(self._losses) / self._packets_to_last_loss()
        return passing**self._answered_in_a_row < NO_CHANCE

    def _packets_to_last_loss(self) -> int:
        return max(len(self._answers) - self._answered_in_a_row, 1) + len(self._losses)

    def _expire(self, now: float) -> bool:
        """Returns whether a loss has left the window."""
        start, before = now - LOSS_WINDOW_SECONDS, len(self._losses)
        while self._answers and self._answers[0] < start:
            self._answers.popleft()
        while self._losses and self._losses[0][0] < start:
            self._losses.popleft()
        return len(self._losses) < before

    def _compare(self) -> None:
        """A verdict outlasts its proof for as long as most losses agree with it."""
        flows = [flow for _, flow in self._losses]
        if self._by_echo and (proven := standing_out(flows)):
            self.bad_flows = proven
        elif 4 * sum(flow in self.bad_flows for flow in flows) <= 3 * len(flows):
            self.bad_flows = []
