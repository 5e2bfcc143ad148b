"""Puts the scheduler's parts together and runs them."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress

from netcost.client import ExporterClient
from netcost.kube.api import KubeApi
from netcost.kube.lease import Leadership
from netcost.serving import listening, run_together
from netcost_scheduler.cluster.view import Cluster
from netcost_scheduler.controllers.pending import PendingPods
from netcost_scheduler.controllers.remeasurer import Remeasurer
from netcost_scheduler.controllers.waker import Waker
from netcost_scheduler.controllers.writer import Writer
from netcost_scheduler.extender.routes import extender_app, status_app
from netcost_scheduler.extender.verbs import Extender
from netcost_scheduler.metrics import Metrics
from netcost_scheduler.plugins.peaks import NO_MODEL, Peaks
from netcost_scheduler.plugins.profile import Profile
from netcost_scheduler.settings import Settings
from netcost_scheduler.sources.objects import ObjectSource
from netcost_scheduler.sources.snapshots import SnapshotSource

log = logging.getLogger(__name__)

_FIRST_SNAPSHOT_SECONDS = 2.0


class Scheduler:
    def __init__(
        self, settings: Settings, profile: Profile, api: KubeApi, exporter: ExporterClient
    ) -> None:
        if Peaks.__name__ in profile.weights and profile.plugins[Peaks.__name__] == Peaks():
            log.warning(NO_MODEL)
        cluster = Cluster()
        self._settings = settings
        self._ready = asyncio.Event()
        self._objects = ObjectSource(api, cluster)
        self._snapshots = SnapshotSource(exporter, cluster, interval=settings.snapshot_interval)
        self._writer = Writer(api, Leadership(api, *settings.lease) if settings.lease else None)
        pending = PendingPods(self._objects, settings.scheduler_names)
        self._metrics = Metrics(snapshots=self._snapshots, pending=pending, writer=self._writer)
        self._waker = Waker(cluster=cluster, profile=profile, pending=pending, writer=self._writer)
        self._remeasurer = Remeasurer(
            exporter=exporter,
            snapshots=self._snapshots,
            cluster=cluster,
            profile=profile,
            waker=self._waker,
            writer=self._writer,
            metrics=self._metrics,
            wait=settings.update_timeout,
        )
        self._extender = Extender(
            scheduler_names=settings.scheduler_names,
            profile=profile,
            cluster=cluster,
            objects=self._objects,
            snapshots=self._snapshots,
            pending=pending,
            remeasurer=self._remeasurer,
            writer=self._writer,
        )

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            app = extender_app(self._extender, self._metrics, self._ready)
            endpoint = await stack.enter_async_context(listening(app, self._settings.listen))
            log.info("the extender listens on %s", endpoint)
            if not endpoint.is_loopback:
                log.warning("anyone who reaches %s can bind pods; prefer loopback", endpoint)
            if self._settings.metrics_listen:
                app = status_app(self._metrics, self._ready)
                await stack.enter_async_context(listening(app, self._settings.metrics_listen))
            await run_together(
                self._objects.run(),
                self._snapshots.run(),
                self._writer.run(),
                self._waker.run(self._ready),
                self._remeasurer.run(),
                self._become_ready(),
            )

    async def _become_ready(self) -> None:
        """Pods need scheduling whether or not the exporter is up."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._snapshots.tried.wait(), _FIRST_SNAPSHOT_SECONDS)
        await self._objects.wait_until_synced()
        self._ready.set()
        log.info("ready")
