"""When to send what to one peer. No I/O and no clock."""

import random
from collections.abc import Sequence
from typing import Literal

from netcost.model.measurements import Method
from netcost.model.protocol import Peer
from netcost_probe.latency.path import Path

Purpose = Literal["regular", "large"]

INTERVAL_SECONDS = 1.0
QUICK_PACKETS = 5

_CHECK_SECONDS = 30.0
_MOST_OWED_SECONDS = 2.0


class Schedule:
    """A packet a second; now and then a full-size one, and a try of the other methods."""

    def __init__(self, peer: Peer, methods: Sequence[Method], now: float) -> None:
        self.peer = peer
        self.path = Path(methods[0], now)
        self.quick = QUICK_PACKETS
        """Packets to send as soon as possible: to a new peer, or to measure again."""
        self.due = now + random.uniform(0, INTERVAL_SECONDS)
        self.last_sent = now
        self._methods = methods
        self._next_check = now + random.uniform(1, 10)

    def take_regular(self, now: float) -> list[tuple[Method, Purpose]]:
        """The packets of one turn. Turns missed during a bandwidth test are made up, in part."""
        self.due = max(self.due, now - _MOST_OWED_SECONDS) + INTERVAL_SECONDS
        path = self.path
        checking = now >= self._next_check
        if checking:
            self._next_check = now + _CHECK_SECONDS * random.uniform(0.8, 1)

        if path.lost_in_a_row:
            return [(method, "regular") for method in self._methods]
        tried = self._methods[: self._methods.index(path.method)] if checking else []
        packets: list[tuple[Method, Purpose]] = [(m, "regular") for m in (*tried, path.method)]
        # A handshake cannot be padded.
        if path.method != "tcp" and (checking or path.large_lost_in_a_row):
            packets.append((path.method, "large"))
        return packets
