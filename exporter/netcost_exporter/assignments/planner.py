"""Decides which links to test next: requested ones, then new ones, then the oldest.

Requested tests may empty a budget. Tests of new links leave a sixteenth, and routine tests leave
half. A failed test keeps the old value.
"""

import math
from collections.abc import Mapping

from netcost_exporter.assignments.budgets import Budgets
from netcost_exporter.assignments.choice import Pair
from netcost_exporter.assignments.requests import Requests
from netcost_exporter.assignments.rounds import Crossing, Round, obstacle
from netcost_exporter.members import BANDWIDTH_EXPIRY_SECONDS
from netcost_exporter.pacing import Rota
from netcost_exporter.settings import BandwidthSettings
from netcost_exporter.store import Store

# A round pauses latency on the links that it loads, so routine rounds are kept apart.
_ROUTINE_PAUSE_SECONDS = 10.0
# The share of a day's budget that a test must leave, so that requests find something.
_RESERVE_OF_NEW, _RESERVE_OF_ROUTINE = 1 / 16, 1 / 2
_UNAFFORDABLE_PAUSE_SECONDS = 10.0
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 5.0, 3600.0
_NODES_AT_ONCE, _REQUESTED_AT_ONCE = 32, 512


class RoundPlanner:
    def __init__(
        self, store: Store, requests: Requests, budgets: Budgets, settings: BandwidthSettings
    ) -> None:
        self._store = store
        self._requests = requests
        self._budgets = budgets
        self._settings = settings
        self._rota = Rota(store.members)
        self._crossed_at: dict[Crossing, float] = {}
        self._last_round_at = -math.inf
        self._unaffordable_at = -math.inf
        self._failures: dict[Pair, tuple[float, float]] = {}
        """When the link's last test failed, and how long to leave it alone."""

    def next_round(self, sites: Mapping[str, int], now: float) -> Round | None:
        requested = self._possible_requests(now)
        # Looking at every link is expensive, and budgets refill slowly.
        resting = now - self._unaffordable_at < _UNAFFORDABLE_PAUSE_SECONDS
        new, old = ([], []) if resting else self._due(now)
        if not (requested or new or old):
            return None
        planned = Round(sites, self._budgets, now)
        for pair in self._fill(planned, requested, reserve=0):
            self._requests.settle_pair(pair, began=now, skipped="the bandwidth budget is spent")
        new, old = (self._rested(planned, pairs, now) for pairs in (new, old))
        # Links between sites go first, since they have the fewest turns.
        new.sort(key=lambda pair: not planned.crosses_sites(*pair))
        self._fill(planned, new, reserve=_RESERVE_OF_NEW)
        self._fill(planned, old, reserve=_RESERVE_OF_ROUTINE)
        if not planned.tests:
            if (new or old) and len(self._store.members) <= _NODES_AT_ONCE:
                self._unaffordable_at = now
            return None
        self._last_round_at = now
        for test in planned.tests:
            if test.crosses_sites and not self._store.measures_every_pair:
                self._crossed_at[planned.crossing(test.source.name, test.target.name)] = now
        return planned

    def note_outcome(self, pair: Pair, *, failed: bool, now: float) -> None:
        _, pause = self._failures.pop(pair, (now, _FIRST_RETRY_SECONDS / 2))
        if failed:
            self._failures[pair] = now, min(2 * pause, _LONGEST_RETRY_SECONDS)

    def forget_old_failures(self, now: float) -> None:
        """Of links that are no longer tried: their nodes have left, or are no longer peers."""
        self._failures = {
            pair: (at, pause)
            for pair, (at, pause) in self._failures.items()
            if now - at < 2 * _LONGEST_RETRY_SECONDS
        }

    def _rested(self, planned: Round, pairs: list[Pair], now: float) -> list[Pair]:
        """Between large sites other links are not hushed, so they must see few tests."""
        self._crossed_at = {
            crossing: at
            for crossing, at in self._crossed_at.items()
            if now - at < _ROUTINE_PAUSE_SECONDS
        }
        return [
            pair
            for pair in pairs
            if all(map(planned.has_site, pair)) and planned.crossing(*pair) not in self._crossed_at
        ]

    def _fill(self, planned: Round, pairs: list[Pair], *, reserve: float) -> list[Pair]:
        """Adds those that fit in. Returns those that would have, if the budgets could pay."""
        members, unpaid = self._store.members, []
        for source, target in pairs:
            if planned.is_full:
                break
            clear = planned.is_clear(source, target) and all(
                map(planned.has_site, (source, target))
            )
            if clear and not planned.add(members[source], members[target], reserve=reserve):
                unpaid.append((source, target))
        return unpaid

    def _possible_requests(self, now: float) -> list[Pair]:
        """The others are answered at once, with the reason."""
        possible = []
        for pair in self._requests.wanted_pairs(_REQUESTED_AT_ONCE):
            if reason := self._obstacle(pair, now):
                self._requests.settle_pair(pair, began=now, skipped=reason)
            else:
                possible.append(pair)
        return possible

    def _due(self, now: float) -> tuple[list[Pair], list[Pair]]:
        """Lasting links without a value, and those with an old one, of the next few nodes."""
        new: list[Pair] = []
        old: list[tuple[float, Pair]] = []
        interval = self._settings.interval_seconds
        routine_allowed = now - self._last_round_at >= _ROUTINE_PAUSE_SECONDS
        names = self._rota.next(_NODES_AT_ONCE) if self._settings.enabled else []
        for source in self._store.among(names):
            lasting = source.peers.lasting()
            for target in filter(lasting.__contains__, source.latencies):
                tested, pair = source.bandwidths.get(target), (source.name, target)
                if tested is None or now - tested.at > BANDWIDTH_EXPIRY_SECONDS:
                    new.append(pair)
                elif routine_allowed and now - source.tested_at(target) >= interval:
                    old.append((source.tested_at(target), pair))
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
