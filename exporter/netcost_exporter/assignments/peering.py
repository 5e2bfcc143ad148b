"""Keeps every node's peers chosen, and tells the probes whose peers have changed.

Beside the chosen peers, a node measures up to 16 that applications use, up to 32 whose links are
faulty, until they heal, and up to 128 while a request waits. All but rotating and requested peers
are long-term peers. Only those have metrics and routine bandwidth tests.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice

from netcost.model.api import USED_PAIRS_SECONDS
from netcost.model.snapshot import Snapshot
from netcost.serving import run_together, wait_and_clear
from netcost_exporter.assignments.choice import (
    Choice,
    Pair,
    Reason,
    choose_across_families,
    choose_peers,
)
from netcost_exporter.estimates import SelfCheck
from netcost_exporter.members import NodeRecord
from netcost_exporter.pacing import in_turns, in_worker, rest_after
from netcost_exporter.settings import ExporterSettings
from netcost_exporter.snapshots import Views
from netcost_exporter.store import Store

_ARRIVAL_SECONDS = 60.0
"""After a start, for so long every Node is expected to have a probe."""
EARLY_TURNS, _EARLY_TURN_SECONDS = 12, 60.0
"""Racks are found only as peers rotate, and are forgotten in a restart."""
_MOST_HURRIED_NODES = 2000
"""A turn wakes every probe."""
QUICK_SECONDS, _QUICK_TURN_SECONDS, _FEWEST_QUICK_NODES = 120.0, 10.0, 100
"""The very first turns are shorter still. Fewer nodes find their racks soon enough without."""
_CHOOSING_SHARE = 0.1
_WAKES_AT_ONCE, _WAKE_PAUSE_SECONDS = 6, 0.02


class Peering:
    def __init__(
        self, store: Store, views: Views, check: SelfCheck, settings: ExporterSettings
    ) -> None:
        self._store = store
        self._views = views
        self._check = check
        self._settings = settings
        self._arrived_at = time.monotonic() + _ARRIVAL_SECONDS
        self._unhurried_at = time.monotonic() + EARLY_TURNS * _EARLY_TURN_SECONDS
        self._quick_until = time.monotonic() + QUICK_SECONDS
        self._choice: Choice = {}
        self._turn = self._turn_now()
        # Both are as the turn found them, so that a node that joins later changes little.
        self._round_trips: dict[Pair, float] | None = None
        self._previous: Choice = {}
        self._inputs: object = None
        self._used_until = math.inf
        self._choosing = asyncio.Lock()

    async def run(self) -> None:
        await run_together(self._keep_choosing(), self._keep_telling())

    async def use(self, pairs: Iterable[Pair]) -> int:
        """Replaces the pairs in use, and says how many are taken: the first that have room."""
        members, most = self._store.members, self._settings.peers
        used: dict[str, set[str]] = defaultdict(set)
        async for one, other in in_turns(pairs):
            known = one != other and one in members and other in members
            if known and max(len(used[one]), len(used[other])) < most:
                used[one].add(other)
                used[other].add(one)
        self._used_until = time.monotonic() + USED_PAIRS_SECONDS if used else math.inf
        for member in members.values():
            if member.peers.used != (wanted := used.get(member.name, set())):
                before, member.peers.used = member.peers.all(), wanted
                self._note_change(member, before)
        return sum(map(len, used.values())) // 2

    async def choose(self, now: float) -> None:
        """One call at a time: a second would take the first one's unfinished choice as made."""
        async with self._choosing:
            await self._choose(now)

    async def _choose(self, now: float) -> None:
        zones, peers = self._zones(now), self._settings.peers
        if len(zones) <= peers + 1:
            self._turn, self._inputs = self._turn_now(), None
            choice = choose_peers(zones, peers=peers)
        else:
            choice = await self._choose_among_many(zones, now)
        self._store.measures_every_pair = len(zones) <= peers + 1
        async for member in in_turns(list(self._store.members.values())):
            self._assign(member, choice.get(member.name, {}))
        self._choice = choice

    async def _keep_choosing(self) -> None:
        while True:
            changed = await wait_and_clear(self._store.nodes_changed, 1.0)
            now = time.monotonic()
            if now >= self._arrived_at:
                changed, self._arrived_at = True, math.inf
            if now >= self._used_until:
                await self.use([])
            if changed or self._turn != self._turn_now():
                await self.choose(now)
                if not self._store.measures_every_pair:
                    await rest_after(now, share=_CHOOSING_SHARE, longest=3.0)

    async def _keep_telling(self) -> None:
        """A few at a time, since a new turn concerns every probe."""
        store = self._store
        while True:
            await store.work_outdated.wait()
            store.work_outdated.clear()
            while names := list(islice(store.outdated, _WAKES_AT_ONCE)):
                for name in names:
                    del store.outdated[name]
                store.revise_work(names)
                await asyncio.sleep(_WAKE_PAUSE_SECONDS if store.outdated else 0)

    async def _choose_among_many(self, zones: Mapping[str, str | None], now: float) -> Choice:
        view, turn = self._views.current(now), self._turn_now()
        is_new, self._turn = turn != self._turn, turn
        if is_new and not view.snapshot.warming_up:
            # The first turn may end before all probes have reported.
            known = {} if self._round_trips else self._close_before_restart()
            known |= await in_worker(_round_trips, view.snapshot)
            self._round_trips, self._previous = known, self._choice
        versions = self._mixed_ip_versions(zones)
        inputs = zones, turn, self._round_trips or self._close_before_restart(), versions
        if inputs == self._inputs:
            return self._choice
        self._inputs = inputs
        choice = await in_worker(
            choose_across_families,
            zones,
            versions,
            peers=self._settings.peers,
            turn=turn,
            round_trips=inputs[2],
            previous=self._previous,
            surveying=self._is_hurried,
        )
        if is_new:
            await in_worker(lambda: self._check.predict(view.network, _explored(choice)))
        return choice

    def _zones(self, now: float) -> dict[str, str | None]:
        """Of the nodes to choose among. A cordoned one stays, since it goes on sending."""
        ready = [member for member in self._store.members.values() if member.absence != "not_ready"]
        probed = [member for member in ready if member.has_probe]
        # Those yet to say hello count too, or a restart would deal everybody's peers anew.
        arriving = now < self._arrived_at < math.inf and len(probed) > self._settings.peers + 1
        return {member.name: self._store.zone_of(member) for member in (probed, ready)[arriving]}

    def _mixed_ip_versions(self, names: Iterable[str]) -> dict[str, frozenset[int]]:
        """Empty if all can reach each other, so that a probe's hello is no cause to choose anew."""
        versions = {member.name: member.ip_versions for member in self._store.among(names)}
        return versions if {frozenset([4]), frozenset([6])} <= set(versions.values()) else {}

    def _close_before_restart(self) -> dict[Pair, float]:
        return {
            (member.name, peer): 0.0
            for member in self._store.members.values()
            for peer in member.close_before_restart
        }

    def _assign(self, member: NodeRecord, chosen: Mapping[str, Reason]) -> None:
        peers, before = member.peers, member.peers.all()
        by_reason: dict[Reason, set[str]] = {"stable": set(), "close": set(), "rotating": set()}
        for name, reason in chosen.items():
            by_reason[reason].add(name)
        peers.stable, peers.close, peers.rotating = by_reason.values()
        self._note_change(member, before)

    def _note_change(self, member: NodeRecord, before: set[str]) -> None:
        self._store.revision += 1
        if member.peers.all() != before:
            self._store.outdate([member.name])

    @property
    def _is_hurried(self) -> bool:
        is_early = time.monotonic() < self._unhurried_at
        return is_early and len(self._store.members) <= _MOST_HURRIED_NODES

    def _turn_now(self) -> int:
        """By the wall clock, so that an exporter that keeps restarting still explores."""
        seconds = self._settings.rotation_seconds
        if self._is_hurried:
            is_large = len(self._store.members) >= _FEWEST_QUICK_NODES
            is_quick = is_large and time.monotonic() < self._quick_until
            seconds = min(seconds, _QUICK_TURN_SECONDS if is_quick else _EARLY_TURN_SECONDS)
        return int(time.time() // seconds)


def _round_trips(snapshot: Snapshot) -> dict[Pair, float]:
    return {
        (link.source, link.target): link.latency.rtt_seconds
        for link in snapshot.links
        if link.latency and link.latency.rtt_seconds
    }


def _explored(choice: Choice) -> list[Pair]:
    return [
        (name, peer)
        for name, peers in choice.items()
        for peer, reason in peers.items()
        if reason == "rotating" and name < peer
    ]
