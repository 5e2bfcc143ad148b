"""One running probe, as the exporter knows it."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress

from netcost.model.protocol import POLL_SECONDS, REPORT_SECONDS, Fetch, Hello, Report, Serve

_SILENT_AFTER_SECONDS = 3 * REPORT_SECONDS
_IDLE_POLLS_A_SECOND = 40
_LONGEST_POLL_SECONDS = 120.0
_SESSIONS_A_SKIP, _MOST_SKIPS = 1500, 2
"""Of regular reports in a row. With a third left out, links would get too old to diagnose."""


class Session:
    def __init__(self, hello: Hello, now: float) -> None:
        self.id = secrets.token_hex(16)
        self.node = hello.node
        self.pod_uid: str | None = None
        """Of the pod that its token is bound to."""
        self.addresses = hello.addresses
        self.port = hello.port
        self.bandwidth_port = hello.bandwidth_port
        self.mtu = hello.mtu
        self.heard_at = now
        self.grace_seconds = self._granted_seconds = 0.0
        """How much longer than usual it may now go unheard."""
        self.hung_up = False
        """Its poll for work broke off, as when its process ends."""
        self.report = Report()
        self.revision = 1
        self.refresh = 0
        self.task: Serve | Fetch | None = None
        self.poll_seconds = POLL_SECONDS
        self._heard, self._revised = asyncio.Event(), asyncio.Event()

    def is_silent(self, now: float) -> bool:
        return self.hung_up or now - self.heard_at - self.grace_seconds > _SILENT_AFTER_SECONDS

    def hear(self, now: float, report: Report | None = None) -> None:
        self.heard_at, self.hung_up, self.grace_seconds = now, False, self._granted_seconds
        if report:
            self.report = report
            _wake(self._heard)

    def pace_reports(self, sessions: int, *, is_watched: bool) -> None:
        """Among many, a probe may leave out some, if its peers would tell that it has frozen."""
        skips = min(sessions // _SESSIONS_A_SKIP, _MOST_SKIPS) if is_watched else 0
        self.grace_seconds = self._granted_seconds = skips * REPORT_SECONDS

    def doubt(self, now: float) -> None:
        """Ends its grace. A probe that runs polls again at once, and is thereby heard."""
        if (used := max(now - self.heard_at - REPORT_SECONDS, 0.0)) < self.grace_seconds:
            self.grace_seconds = used
            self.revise_work()

    def hang_up(self) -> None:
        self.hung_up = True
        _wake(self._heard)
        _wake(self._revised)

    def revise_work(self) -> None:
        self.revision += 1
        _wake(self._revised)

    def pace_polls(self, sessions: int) -> None:
        """Among many they are held longer, since one that ends idle costs more than a report."""
        wanted = max(sessions / _IDLE_POLLS_A_SECOND, POLL_SECONDS)
        self.poll_seconds = min(wanted, _LONGEST_POLL_SECONDS)

    async def wait_for_work(self, seen: str | None) -> None:
        """Until the revision is another than `seen`, for as long as a poll may be held."""
        await self._wait(self._revised, lambda: str(self.revision) != seen, self.poll_seconds)

    async def wait_until(self, condition: Callable[[], object], seconds: float) -> bool:
        """Whether a report made `condition` true in time."""
        return await self._wait(self._heard, condition, seconds)

    async def _wait(
        self, event: asyncio.Event, condition: Callable[[], object], seconds: float
    ) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition() and not self.hung_up:
                    await event.wait()
        return bool(condition())


def _wake(event: asyncio.Event) -> None:
    event.set()
    event.clear()
