"""The loop that hands out the work: fresh latency where asked, then a round of bandwidth tests."""

import asyncio
import itertools
import logging
import secrets
import time

from netcost.model.protocol import Work
from netcost.network.sites import group_into_sites
from netcost.serving import wait_and_clear
from netcost_exporter.assignments.budgets import Budgets
from netcost_exporter.assignments.handshake import conduct
from netcost_exporter.assignments.ledger import write_ledger
from netcost_exporter.assignments.peers import peers_of
from netcost_exporter.assignments.planner import Planner
from netcost_exporter.assignments.requests import Requests
from netcost_exporter.assignments.rounds import BandwidthTest, Round
from netcost_exporter.sessions import Session
from netcost_exporter.settings import ExporterSettings
from netcost_exporter.snapshots import Views
from netcost_exporter.store import Dated, Store

log = logging.getLogger(__name__)

_IDLE_SECONDS = 1.0
_REFRESH_SECONDS = 4.0
_DRAIN_SECONDS = 0.05
"""For the queues that a round has filled to empty."""
_QUIET_SECONDS, _QUIET_EVERY_SECONDS = 0.2, 2.0
"""A gap between rounds, for the probes to sample the round trips that the rounds have hushed."""


class Coordinator:
    def __init__(self, store: Store, views: Views, settings: ExporterSettings) -> None:
        self.requests = Requests(store, settings.bandwidth)
        self.budgets = Budgets(settings.bandwidth, time.monotonic())
        self._store = store
        self._views = views
        self._settings = settings
        self._planner = Planner(store, self.requests, self.budgets, settings.bandwidth)
        self._round: Round | None = None
        self._quiet_at = 0.0
        # A random start, so that no probe takes a restarted exporter's number for an old one.
        self._refresh_numbers = itertools.count(1 + secrets.randbits(48))

    def work_for(self, session: Session, now: float) -> Work:
        node, running = session.node, self._round
        member = self._store.members[node]
        peers = peers_of(member, self._store)
        return Work(
            revision=session.revision,
            peers=peers,
            hushed=[p.name for p in peers if running and not running.is_clear(node, p.name)],
            refresh=session.refresh,
            task=session.task,
            load_window_seconds=self._settings.load_window_seconds,
            ledger=write_ledger(member, self.budgets, now),
        )

    async def run(self) -> None:
        while True:
            self._tidy(time.monotonic())
            await asyncio.gather(*map(self._refresh, self.requests.wanted_nodes()))
            if planned := self._planner.next_round(self._sites, time.monotonic()):
                await self._run_round(planned)
            else:
                await wait_and_clear(self.requests.arrived, _IDLE_SECONDS)

    def _tidy(self, now: float) -> None:
        self._store.forget_the_departed(now, after_seconds=self._settings.forget_after_seconds)
        self.budgets.keep_only(self._store.members)
        self._planner.forget_the_departed()
        self.requests.expire(now)

    def _sites(self) -> dict[str, int]:
        return group_into_sites(self._views.current(time.monotonic()).snapshot)

    async def _refresh(self, node: str) -> None:
        began, member = time.monotonic(), self._store.members.get(node)
        session = member.session if member else None
        skipped = "the node has no probe"
        if session:
            skipped = "the probe did not answer"
            if not session.is_silent(began):
                number = session.refresh = next(self._refresh_numbers)
                session.revise_work()
                if await session.wait_until(
                    lambda: session.report.refreshed == number, _REFRESH_SECONDS
                ):
                    skipped = ""
        self.requests.settle_node(node, began=began, skipped=skipped or None)

    async def _run_round(self, planned: Round) -> None:
        self._round = planned
        self._store.revise_all_work()
        await asyncio.gather(*map(self._run_test, planned.tests))
        await asyncio.sleep(_DRAIN_SECONDS + max(test.rtt_seconds for test in planned.tests))
        self._round = None
        self._store.revise_all_work()
        overdue = time.monotonic() - self._quiet_at > _QUIET_EVERY_SECONDS
        if overdue and not self.requests.wanted_nodes():
            await asyncio.sleep(_QUIET_SECONDS)
            self._quiet_at = time.monotonic()

    async def _run_test(self, test: BandwidthTest) -> None:
        began, pair = time.monotonic(), (test.source.name, test.target.name)
        account = self.budgets.account(test.source.name, began)
        cap = self._settings.bandwidth.cap_bytes_per_second
        status = await conduct(test, cap_bytes_per_second=cap)
        now = time.monotonic()

        # Bytes that nobody counted are taken to be all that the test was allowed.
        counted = status.transferred_bytes
        spent = test.max_bytes if counted is None else min(counted, test.max_bytes)
        for bucket in test.payers:
            bucket.spend(spent - test.max_bytes, now)
        account.sent_bytes["cross_site" if test.crosses_sites else "same_site"] += spent
        account.tests["success" if status.bandwidth else "failure"] += 1

        if status.bandwidth:
            test.source.bandwidths[test.target.name] = Dated(status.bandwidth, began)
        else:
            log.warning("the bandwidth test from %s to %s failed: %r", *pair, status.error)
        self._store.revision += 1
        self._planner.note_outcome(pair, failed=not status.bandwidth, now=now)
        skipped = None if status.bandwidth else "the test failed"
        self.requests.settle_pair(pair, began=began, skipped=skipped)
