"""Diagnoses the network again and again, and asks for the tests that settle a doubt.

The network is not judged while the exporter starts, for up to 15 s after a probe starts, for 10 s
after the exporter has stood still, when most nodes have no fresh link, while a possible fault is
being confirmed, and when the diagnosis is overdue.
"""

import asyncio
import logging
import math
import time
from datetime import UTC, datetime

from msgspec.structs import replace

from netcost.errors import NetcostError
from netcost.model.api import RemeasureRequest
from netcost.model.findings import FindingsDocument
from netcost.model.units import format_duration
from netcost.network.diagnosis.analysis import Diagnosis, Key, diagnose, warming_up
from netcost.network.diagnosis.history import History
from netcost.network.diagnosis.timeline import Timeline, looking_back
from netcost.serving import run_together
from netcost_exporter.assignments.requests import Requests
from netcost_exporter.baselines import Baselines
from netcost_exporter.pacing import in_worker
from netcost_exporter.snapshots import View, Views
from netcost_exporter.stalls import Stalls
from netcost_exporter.store import Store
from netcost_exporter.traffic.overloads import Overloads

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 1.0
_CORE_SHARE = 0.03
_OVERDUE_SECONDS = 30.0
# These tests may use up a budget, so a rate that comes and goes must not keep causing them.
_ASK_AGAIN_SECONDS = 600.0
_MOST_ASKED = 20


class Doctor:
    def __init__(
        self,
        store: Store,
        views: Views,
        requests: Requests,
        baselines: Baselines,
        overloads: Overloads,
    ) -> None:
        self._document = warming_up(datetime.now(UTC))
        self._stale_at = math.inf
        self._store = store
        self._views = views
        self._requests = requests
        self._overloads = overloads
        self._baselines = baselines
        self._timeline = Timeline()
        self._stalls = Stalls()
        self._asked_at: dict[Key, float] = {}

    def findings(self, since_seconds: float = 0.0) -> FindingsDocument:
        document = looking_back(self._document, since_seconds)
        if self._stalls.is_catching_up() and not (document.current or document.not_judged):
            document = replace(document, not_judged="the exporter has just stood still")
        if time.monotonic() < self._stale_at:
            return document
        age = format_duration(round(time.time() - document.generated_at.timestamp()))
        return replace(document, links=0, not_judged=f"the last diagnosis is {age} old")

    async def run(self) -> None:
        await run_together(self._keep_diagnosing(), self._stalls.run())

    async def _keep_diagnosing(self) -> None:
        while True:
            now, pause = time.monotonic(), _PAUSE_SECONDS
            view = self._views.current(now)
            is_early = any(x.awaits_first_answers(now) for x in self._store.members.values())
            try:
                history = self._baselines.history_for(view.snapshot, now)
                diagnosis, cpu_seconds = await in_worker(
                    self._examine, view, history, now, is_early
                )
                if changed := self._baselines.keep(diagnosis.history):
                    self._store.outdate(changed)
                pause = max(pause, cpu_seconds / _CORE_SHARE)
                self._stale_at = time.monotonic() + pause + _OVERDUE_SECONDS
                self._ask(diagnosis, time.monotonic())
            except Exception:  # Measuring and scheduling go on without findings.
                log.exception("the diagnosis failed, and the findings stay as they were")
                pause *= 30
            examined = view.snapshot.generated_at
            del view  # The pause may outlast it.
            await asyncio.sleep(pause)
            # In a large cluster this saves work, and finds what the next view shows sooner.
            while self._views.current(time.monotonic()).snapshot.generated_at == examined:  # noqa: ASYNC110
                await asyncio.sleep(_PAUSE_SECONDS / 4)

    def _examine(
        self, view: View, history: History, now: float, is_early: bool
    ) -> tuple[Diagnosis, float]:
        began, snapshot = time.thread_time(), view.snapshot
        diagnosis = diagnose(snapshot, history, table=view.links)
        document, overloads = diagnosis.document, self._overloads.verdict
        if not document.warming_up:
            document = replace(
                document,
                findings=[*document.findings, *overloads.findings],
                checks=[*document.checks, *overloads.checks],
            )
        document = self._timeline.follow(document, snapshot, now)
        if is_early and not (document.current or document.not_judged):
            document = replace(document, not_judged="a probe has just started")
        self._document = document
        return diagnosis, time.thread_time() - began

    def _ask(self, diagnosis: Diagnosis, now: float) -> None:
        """Once for each doubt, for as long as it lasts."""
        doubts = {key: RemeasureRequest(nodes=x, pairs=[]) for key, x in diagnosis.rechecks.items()}
        for key, pairs in diagnosis.doubts.items():
            doubts[key] = RemeasureRequest(nodes=[*pairs[0]], pairs=pairs)
        self._asked_at = {
            key: at
            for key, at in self._asked_at.items()
            if key in doubts or now - at < _ASK_AGAIN_SECONDS
        }
        for key, request in doubts.items():
            if key not in self._asked_at and len(self._asked_at) < _MOST_ASKED:
                self._asked_at[key] = now
                try:
                    self._requests.submit(request, now)
                except NetcostError as error:
                    log.warning("not looking further into %s: %s", " ".join(key[:3]), error)
