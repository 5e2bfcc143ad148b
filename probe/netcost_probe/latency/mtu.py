"""Looks for an MTU black hole on one link. No I/O and no clock.

Between sites most large packets are cut to `MEDIUM_BYTES`, to save paid traffic. A black hole that
passes those takes 250 s to find on one link, or 2 minutes on all links between two sites of three
nodes or more.
"""

import math
import random
from collections.abc import Collection
from typing import Literal

from netcost_probe.latency.flows import FLOWS, NO_CHANCE

Check = Literal["full", "medium", "control"]
"""A packet of the link's MTU; one of at most `MEDIUM_BYTES`; a small one on the same flow."""

MEDIUM_BYTES = 1501
"""Just too large for a hop that carries no jumbo frames, which is what most black holes are."""

_CHECK_SECONDS = 20.0
"""A black hole takes 5 s more to prove, and is to be named within 30 s."""
_CROSS_SITE_FULL_EVERY = 12
_PROVEN_CHECK_SECONDS = 10.0
_FEWEST_LOSSES = 5


class MtuCheck:
    def __init__(self, now: float) -> None:
        self.flow = 0
        """Kept while its large packets are lost, since the hole may be on its path alone."""
        self._size: Check = "full"
        self._lost = 0
        self._last_sent = self._last_lost = self._void_until = -math.inf
        self._due_at = now + random.uniform(1, 10)
        self._until_full: int | None = None

    def hurry(self, now: float) -> None:
        """Has the next check come at once, and at full size."""
        self._due_at, self._until_full = now, None

    def is_black_hole(self, loss_ratio: float) -> bool:
        """Whether more large packets in a row were lost than the link's loss can explain."""
        return self._lost >= _FEWEST_LOSSES and loss_ratio**self._lost < NO_CHANCE

    def take(
        self, now: float, *, loss_ratio: float, lossy: Collection[int], cross_site: bool
    ) -> list[Check]:
        """The packets that are due."""
        if self._lost and self._last_lost >= self._last_sent and not self.is_black_hole(loss_ratio):
            self._last_sent = now
            return [*[self._size] * (_FEWEST_LOSSES - 1), "control"]
        if now < self._due_at:
            return []
        if not self._lost:
            self._choose(lossy, cross_site=cross_site)
        # Checks come only with a turn, which is up to a second away.
        self._due_at = now + (_PROVEN_CHECK_SECONDS if self._lost else _CHECK_SECONDS) - 0.5
        self._last_sent = now
        return [self._size]

    def lost(self, sent_at: float) -> None:
        if sent_at > self._void_until:
            self._lost, self._last_lost = self._lost + 1, sent_at

    def forget_losses(self, until: float) -> None:
        """Of the packets that were sent until then, known or not."""
        self._lost, self._void_until = 0, until

    def start_over(self, since: float) -> None:
        """After an outage, or with another method: what was not yet proven is checked again."""
        if self._last_sent > self._void_until:
            self._due_at = since
        if self._lost < _FEWEST_LOSSES:
            self.forget_losses(since)

    def try_another_flow(self, now: float) -> None:
        """This one has lost a small packet too."""
        if self._lost:
            self._lost, self._due_at = 0, now

    def _choose(self, lossy: Collection[int], *, cross_site: bool) -> None:
        self.flow = random.choice([flow for flow in range(FLOWS) if flow not in lossy])
        # Bytes between sites cost money, and a jumbo frame is six times the size.
        self._size = "medium" if cross_site and self._until_full else "full"
        if self._until_full is None:  # So that links which begin together take turns.
            self._until_full = random.randrange(_CROSS_SITE_FULL_EVERY)
        else:
            self._until_full = (self._until_full - 1) % _CROSS_SITE_FULL_EVERY
