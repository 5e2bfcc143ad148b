"""Decides which links to test next: requested ones, then new ones, then the oldest."""

import math
from collections.abc import Callable, Mapping

from netcost_exporter.assignments.budgets import Budgets
from netcost_exporter.assignments.requests import Pair, Requests
from netcost_exporter.assignments.rounds import Round, obstacle
from netcost_exporter.settings import BandwidthSettings
from netcost_exporter.store import BANDWIDTH_EXPIRY_SECONDS, Store

# A round pauses latency on the links that it loads, so routine rounds are kept apart.
_ROUTINE_PAUSE_SECONDS = 10.0
# The share of a day's budget that a test must leave, so that requests find something.
_RESERVE_OF_NEW, _RESERVE_OF_ROUTINE = 1 / 16, 1 / 2
_UNAFFORDABLE_PAUSE_SECONDS = 10.0
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 5.0, 3600.0


class Planner:
    def __init__(
        self, store: Store, requests: Requests, budgets: Budgets, settings: BandwidthSettings
    ) -> None:
        self._store = store
        self._requests = requests
        self._budgets = budgets
        self._settings = settings
        self._last_round_at = -math.inf
        self._unaffordable_at = -math.inf
        self._failures: dict[Pair, tuple[float, float]] = {}
        """When the link's last test failed, and how long to leave it alone."""

    def next_round(self, sites: Callable[[], Mapping[str, int]], now: float) -> Round | None:
        requested = self._possible_requests(now)
        # Looking at every link is dear, and budgets refill slowly.
        resting = now - self._unaffordable_at < _UNAFFORDABLE_PAUSE_SECONDS
        new, old = ([], []) if resting else self._due(now)
        if not (requested or new or old):
            return None
        planned = Round(sites(), self._budgets, now)
        for pair in self._fill(planned, requested, reserve=0):
            self._requests.settle_pair(pair, began=now, skipped="the bandwidth budget is spent")
        # Links between sites go first, since they have the fewest turns.
        new.sort(key=lambda pair: not planned.crosses_sites(*pair))
        self._fill(planned, new, reserve=_RESERVE_OF_NEW)
        self._fill(planned, old, reserve=_RESERVE_OF_ROUTINE)
        if not planned.tests:
            self._unaffordable_at = now if new or old else self._unaffordable_at
            return None
        self._last_round_at = now
        return planned

    def note_outcome(self, pair: Pair, *, failed: bool, now: float) -> None:
        _, pause = self._failures.pop(pair, (now, _FIRST_RETRY_SECONDS / 2))
        if failed:
            self._failures[pair] = now, min(2 * pause, _LONGEST_RETRY_SECONDS)

    def forget_the_departed(self) -> None:
        members = self._store.members.keys()
        self._failures = {pair: kept for pair, kept in self._failures.items() if members >= {*pair}}

    def _fill(self, planned: Round, pairs: list[Pair], *, reserve: float) -> list[Pair]:
        """Adds those that fit in. Returns those that would have, if the budgets could pay."""
        members, unpaid = self._store.members, []
        for source, target in pairs:
            clear = planned.is_clear(source, target)
            if clear and not planned.add(members[source], members[target], reserve=reserve):
                unpaid.append((source, target))
        return unpaid

    def _possible_requests(self, now: float) -> list[Pair]:
        """The others are answered at once, with the reason."""
        possible = []
        for pair in self._requests.wanted_pairs():
            if reason := self._obstacle(pair, now):
                self._requests.settle_pair(pair, began=now, skipped=reason)
            else:
                possible.append(pair)
        return possible

    def _due(self, now: float) -> tuple[list[Pair], list[Pair]]:
        """Links without a value, and those whose value is old, oldest first."""
        new: list[Pair] = []
        old: list[tuple[float, Pair]] = []
        routine_allowed = now - self._last_round_at >= _ROUTINE_PAUSE_SECONDS
        for source in self._store.members.values() if self._settings.enabled else []:
            for target in source.latencies:
                tested, pair = source.bandwidths.get(target), (source.name, target)
                if tested is None or now - tested.at > BANDWIDTH_EXPIRY_SECONDS:
                    new.append(pair)
                elif routine_allowed and now - tested.at >= self._settings.interval_seconds:
                    old.append((tested.at, pair))
        return (
            [pair for pair in new if self._may_try(pair, now)],
            [pair for _, pair in sorted(old) if self._may_try(pair, now)],
        )

    def _may_try(self, pair: Pair, now: float) -> bool:
        failed_at, pause = self._failures.get(pair, (-math.inf, 0.0))
        return now >= failed_at + pause and not self._obstacle(pair, now)

    def _obstacle(self, pair: Pair, now: float) -> str | None:
        source, target = (self._store.members.get(name) for name in pair)
        if source is None or target is None:
            return "a node has left"
        return obstacle(source, target, self._settings, now)
