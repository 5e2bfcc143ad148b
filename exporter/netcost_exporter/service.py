"""Puts the exporter together, and runs it."""

import logging
import resource
import time
from contextlib import nullcontext

from netcost.kube.api import KubeApi
from netcost.model.addresses import Endpoint
from netcost.serving import listening, run_together, shorten_pauses
from netcost.tls_listener import Tls
from netcost_exporter.assignments.coordinator import Coordinator
from netcost_exporter.assignments.peering import Peering
from netcost_exporter.auth import Gatekeeper
from netcost_exporter.certificate import Certificate
from netcost_exporter.cluster import ClusterFollower
from netcost_exporter.dcgm_pods import DcgmPods
from netcost_exporter.doctor import Doctor
from netcost_exporter.estimates import SelfCheck, keep_fitted
from netcost_exporter.garbage import collect_garbage
from netcost_exporter.http import application
from netcost_exporter.limiter import request_limiter
from netcost_exporter.outputs.api import ApiRoutes
from netcost_exporter.outputs.findings import FindingsRoutes
from netcost_exporter.outputs.link_history import LinkHistoryRoutes
from netcost_exporter.outputs.metrics import MetricsRoutes
from netcost_exporter.outputs.node_labels import NodeLabeller
from netcost_exporter.outputs.own_bytes import OwnBytes
from netcost_exporter.outputs.traffic.routes import TrafficRoutes
from netcost_exporter.outputs.watcher import WatcherRoutes
from netcost_exporter.outputs.web.routes import PageRoutes
from netcost_exporter.outputs.web.traffic_map import TrafficMapRoutes
from netcost_exporter.private_reads import private_reads
from netcost_exporter.probe_pods import ProbePods
from netcost_exporter.probe_routes import ProbeRoutes
from netcost_exporter.settings import ExporterSettings
from netcost_exporter.snapshots import Views
from netcost_exporter.store import Store
from netcost_exporter.traffic.overloads import Overloads
from netcost_exporter.traffic.tracker import TrafficTracker

log = logging.getLogger(__name__)


class Exporter:
    """With an `api` it follows that cluster's Nodes; without, nodes are the probes that join."""

    def __init__(self, settings: ExporterSettings, api: KubeApi | None = None) -> None:
        store = self.store = Store(
            follows_cluster=api is not None,
            now=time.monotonic(),
            peers=settings.peers,
            site_label=settings.site_label,
            series_budget=settings.series_budget,
        )
        views, gatekeeper = Views(store, settings), Gatekeeper(settings.access, api)
        self._views, self._check = views, SelfCheck()
        self._reader_secret = gatekeeper.reader_secret
        self.certificate = None
        if api and (secret := settings.access.tls_secret):
            self.certificate = Certificate(api, secret, settings.access.traffic_account)
        self.peering = Peering(store, views, self._check, settings)
        coordinator = self.coordinator = Coordinator(store, views, settings)
        self._follower = api and ClusterFollower(
            api, store, coordinator.requests, settings.scheduler_names
        )
        self._dcgm_pods = api and DcgmPods(api, store)
        self._probe_pods = None
        if api and (account := settings.access.probe_account):
            self._probe_pods = ProbePods(api, store, account, settings.access.probe_networks)
            store.vouches_for = self._probe_pods.vouches_for
            store.runs_probe = self._probe_pods.has_started_on
        self.labeller = (
            NodeLabeller(api, store, views, turn_seconds=settings.rotation_seconds)
            if api and settings.topology_labels
            else None
        )
        self.traffic = TrafficTracker(
            store, gatekeeper, api if settings.access.traffic_account else None
        )
        self._overloads = Overloads(self.traffic, store.members)
        self._doctor = Doctor(
            store, views, coordinator.requests, coordinator.baselines, self._overloads
        )
        traffic = TrafficRoutes(self.traffic, store, gatekeeper, settings)
        findings = FindingsRoutes(self._doctor, traffic)
        self._link_history = LinkHistoryRoutes(views)
        own_bytes = OwnBytes(coordinator.budgets)
        self._metrics = MetricsRoutes(
            views,
            coordinator.budgets,
            store.round_trips,
            [findings, self._check, own_bytes],
            traffic,
            series_budget=settings.series_budget,
        )
        self.app = application(own_bytes.count_requests, request_limiter())
        if settings.access.read_token_file:
            self.app.middlewares.append(private_reads(gatekeeper))
        for part in (
            ProbeRoutes(store, coordinator, gatekeeper, self._probe_pods),
            ApiRoutes(store, views, coordinator.requests, self.peering, gatekeeper),
            self._metrics,
            self.traffic,
            traffic,
            WatcherRoutes(store, views),
            PageRoutes(views),
            TrafficMapRoutes(traffic),
            findings,
            self._link_history,
        ):
            self.app.add_routes(part.routes())

    async def run(self) -> None:
        in_cluster = self._follower, self._probe_pods, self._dcgm_pods, self.labeller
        await run_together(
            self._views.run(),
            self.peering.run(),
            keep_fitted(self._views, self._check),
            self.coordinator.run(),
            self._doctor.run(),
            self.traffic.run(),
            self._overloads.run(),
            self._link_history.run(),
            self._metrics.run(),
            *(part.run() for part in (*in_cluster, self._reader_secret, self.certificate) if part),
        )


async def run_exporter(
    settings: ExporterSettings,
    listen: Endpoint,
    api: KubeApi | None,
    *,
    tls: Tls | None = None,
) -> None:
    _prepare_process()
    async with api or nullcontext():
        exporter = Exporter(settings, api)
        if exporter.certificate:
            tls = Tls(exporter.certificate.context, allows_plain=True)
        async with listening(exporter.app, listen, tls=tls) as endpoint:
            log.info("listening on %s%s", endpoint, " with TLS" if tls else "")
            await run_together(exporter.run(), collect_garbage())


def _prepare_process() -> None:
    # Each probe holds two connections, and the usual soft limit is 1,024 files.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    shorten_pauses()
