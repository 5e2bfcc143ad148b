"""The exporter's snapshot, fetched again and again, and aged while it cannot be."""

import asyncio
import logging
from collections.abc import Callable

from netcost.client import ExporterClient
from netcost.errors import NetcostError
from netcost.model.snapshot import Snapshot
from netcost.serving import run_together
from netcost_scheduler.cluster.measurements import Measurements
from netcost_scheduler.cluster.view import Cluster
from netcost_scheduler.notices import Notice, Reason
from netcost_scheduler.sources import clock

log = logging.getLogger(__name__)

_EXPIRY_CHECK_SECONDS = 1.0


class SnapshotSource:
    def __init__(
        self,
        exporter: ExporterClient,
        cluster: Cluster,
        *,
        interval: float,
        now: Callable[[], float] = clock.now,
    ) -> None:
        self.reachable = False
        self.tried = asyncio.Event()
        """Set once the first fetch has ended, well or not."""
        self._exporter = exporter
        self._cluster = cluster
        self._interval = interval
        self._now = now
        self._snapshot: Snapshot | None = None
        self._taken_at = 0.0
        self._confirmed_at: float | None = None
        self._fetching = asyncio.Lock()
        self._fetches = 0

    @property
    def age(self) -> float | None:
        """Seconds since the snapshot in use was last known to be the newest."""
        return None if self._confirmed_at is None else self._now() - self._confirmed_at

    async def run(self) -> None:
        # Apart, so that values also expire while a fetch hangs.
        await run_together(self._keep_fetching(), self._keep_expiring())

    async def refresh(self) -> None:
        """Returns after a fetch that began after this call. Callers that queue up share one."""
        begun_before = self._fetches
        async with self._fetching:
            if self._fetches == begun_before:
                self._fetches += 1
                await self._fetch()
        self.tried.set()

    async def expire(self) -> None:
        if self._snapshot and self._now() > self._cluster.measurements.expires_at:
            await self._apply(self._snapshot)

    def notices(self) -> list[Notice]:
        if self.reachable:
            return []
        basis = "requests alone" if self._cluster.measurements.is_empty else "its last snapshot"
        message = f"the exporter cannot be reached; scheduling on {basis}"
        return [Notice(Reason.EXPORTER_UNREACHABLE, message)]

    async def _keep_fetching(self) -> None:
        while True:
            await self.refresh()
            await asyncio.sleep(self._interval)

    async def _keep_expiring(self) -> None:
        while True:
            await asyncio.sleep(_EXPIRY_CHECK_SECONDS)
            await self.expire()

    async def _fetch(self) -> None:
        asked_at = self._now()
        try:
            snapshot = await self._exporter.snapshot()
        except NetcostError as error:
            if self.reachable or not self.tried.is_set():
                log.warning("%s", error)
            self.reachable = False
            return
        if not self.reachable:
            log.info("reading snapshots from %s", self._exporter.url)
        self.reachable = True
        if snapshot.warming_up and self._has_good_snapshot():
            return
        if snapshot is not self._snapshot:
            self._snapshot, self._taken_at = snapshot, asked_at
            await asyncio.shield(self._apply(snapshot))
        self._confirmed_at = asked_at

    def _has_good_snapshot(self) -> bool:
        complete = self._snapshot is not None and not self._snapshot.warming_up
        return complete and not self._cluster.measurements.is_empty

    async def _apply(self, snapshot: Snapshot) -> None:
        measurements = await asyncio.to_thread(
            Measurements, snapshot, taken_at=self._taken_at, age=self._now() - self._taken_at
        )
        if snapshot is self._snapshot:
            self._cluster.measure(measurements)
