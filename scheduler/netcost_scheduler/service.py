"""Puts the scheduler's parts together and runs them."""

import asyncio
import logging
import secrets
from contextlib import AsyncExitStack, suppress

from netcost.client import ExporterClient
from netcost.kube.api import KubeApi
from netcost.kube.lease import Leadership
from netcost.serving import listening, run_together, shorten_pauses
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.controllers.deletion_costs import DeletionCosts
from netcost_scheduler.controllers.descheduler.descheduler import Descheduler
from netcost_scheduler.controllers.descheduler.replacements import Replacements
from netcost_scheduler.controllers.gang.annotation import Signer
from netcost_scheduler.controllers.gang.deciding import Decider
from netcost_scheduler.controllers.gang.precompiling import precompile
from netcost_scheduler.controllers.gang.scheduler import GangScheduler
from netcost_scheduler.controllers.layouts import LayoutKeeper
from netcost_scheduler.controllers.measurer import Measurer
from netcost_scheduler.controllers.metrics import Metrics
from netcost_scheduler.controllers.nominated_placeholders import NominatedPlaceholders
from netcost_scheduler.controllers.own_pod import OwnPod
from netcost_scheduler.controllers.pending import PendingPods
from netcost_scheduler.controllers.placeholders import PlaceholderKeeper
from netcost_scheduler.controllers.plugin_failures import report_failures
from netcost_scheduler.controllers.pod_groups import PodGroupKeeper
from netcost_scheduler.controllers.policy_keeper import PolicyKeeper
from netcost_scheduler.controllers.remeasurer import Remeasurer
from netcost_scheduler.controllers.requeue import Requeuer
from netcost_scheduler.controllers.scale_down import ScaleDownGuard
from netcost_scheduler.controllers.singles import Singles
from netcost_scheduler.controllers.used_pairs import UsedPairsTeller
from netcost_scheduler.extender.preempt import VictimReview
from netcost_scheduler.extender.routes import extender_routes, status_app
from netcost_scheduler.extender.verbs import Extender
from netcost_scheduler.framework.profile import Profile
from netcost_scheduler.kube.context import OptionalInformers
from netcost_scheduler.kube.layouts import LayoutStore
from netcost_scheduler.kube.objects import CoreInformers
from netcost_scheduler.kube.policies import PolicyInformers
from netcost_scheduler.kube.roster import ApplicationInformer
from netcost_scheduler.kube.signing_key import signing_key
from netcost_scheduler.kube.snapshots import SnapshotPoller
from netcost_scheduler.kube.traffic import TrafficPoller
from netcost_scheduler.kube.writer import Writer
from netcost_scheduler.plugins.peaks import NO_MODEL, Peaks
from netcost_scheduler.settings import Settings
from netcost_scheduler.threads import YieldingThreads
from netcost_scheduler.workloads.placeholders import Make

log = logging.getLogger(__name__)

_FIRST_SNAPSHOT_SECONDS = 2.0


class Scheduler:
    def __init__(
        self, settings: Settings, profile: Profile, api: KubeApi, exporter: ExporterClient
    ) -> None:
        if Peaks.__name__ in profile.weights and profile.plugins[Peaks.__name__] == Peaks():
            log.warning(NO_MODEL)
        cluster, names, policy = Cluster(), settings.scheduler_names, settings.gangs.policy
        cluster.platform.pools = policy.pools or ()
        objects = CoreInformers(api, cluster)
        context = OptionalInformers(api, cluster, quotas=policy.quotas)
        roster = ApplicationInformer(api, objects, context, names)
        policies = PolicyInformers(
            api, cluster, objects, settings.policies, plugins_metrics=profile.metrics()
        )
        snapshots = SnapshotPoller(exporter, cluster, interval=settings.snapshot_interval)
        traffic = TrafficPoller(exporter, cluster, names)
        objects.pod_listeners.append(traffic.on_pod)
        writer = Writer(api, Leadership(api, *settings.lease) if settings.lease else None)
        pending = PendingPods(objects, names)
        metrics = Metrics(snapshots=snapshots, pending=pending, writer=writer)
        report_failures(profile, metrics, writer)
        requeuer = Requeuer(cluster=cluster, profile=profile, pending=pending, writer=writer)
        measurer = Measurer(
            exporter=exporter,
            snapshots=snapshots,
            cluster=cluster,
            metrics=metrics,
            wait=settings.update_timeout,
        )
        remeasurer = Remeasurer(
            measurer=measurer, cluster=cluster, profile=profile, requeuer=requeuer, writer=writer
        )
        make = Make(names[0], settings.placeholder_class, settings.placeholder_image)
        nominated = NominatedPlaceholders(
            api,
            secret=settings.plan_secret,
            make=make,
            scheduler_names=names,
            cluster=cluster,
            objects=objects,
            roster=roster,
            writer=writer,
            preemption=policy.preemption,
        )
        placeholders = PlaceholderKeeper(
            api,
            namespace=settings.plan_secret.namespace,
            make=make,
            cluster=cluster,
            objects=objects,
            context=context,
            writer=writer,
        )
        metrics.placeholders.set_function(placeholders.__len__)
        decider = Decider(
            cluster=cluster,
            context=context,
            profile=profile,
            settings=settings.gangs,
            measurer=measurer,
            metrics=metrics,
        )
        gangs = GangScheduler(
            settings=settings.gangs,
            profile=profile,
            cluster=cluster,
            objects=objects,
            context=context,
            roster=roster,
            pending=pending,
            requeuer=requeuer,
            decider=decider,
            placeholders=placeholders,
            nominated_placeholders=nominated,
            signer=Signer(secrets.token_bytes(32)),
            writer=writer,
            metrics=metrics,
        )
        replacements = Replacements(cluster, objects, profile, requeuer)
        store = LayoutStore(api, settings.layouts, cluster, writer)
        layouts = LayoutKeeper(
            settings=settings.moves,
            scheduler_names=names,
            profile=profile,
            api=api,
            cluster=cluster,
            objects=objects,
            context=context,
            store=store,
            requeuer=requeuer,
            solver_ready=decider.compiled,
            writer=writer,
        )
        singles = Singles(
            cluster=cluster,
            objects=objects,
            context=context,
            roster=roster,
            pending=pending,
            requeuer=requeuer,
            gates=(gangs, replacements, layouts),
            writer=writer,
            preemption=policy.preemption,
        )
        review = VictimReview(
            profile=profile,
            cluster=cluster,
            context=context,
            roster=roster,
            gangs=gangs,
            singles=singles,
            writer=writer,
        )
        deletion_costs = DeletionCosts(cluster, writer, names)
        objects.pod_listeners.append(deletion_costs.on_pod)
        self._extender = Extender(
            scheduler_names=names,
            profile=profile,
            cluster=cluster,
            objects=objects,
            snapshots=snapshots,
            traffic=traffic,
            pending=pending,
            gates=(gangs, replacements, layouts, remeasurer),
            gangs=gangs,
            review=review,
            deletion_costs=deletion_costs,
            measurer=measurer,
            writer=writer,
        )
        self._api, self._settings, self._snapshots = api, settings, snapshots
        self._metrics, self._signer, self._decider = metrics, gangs.signer, decider
        self._watchers = (objects, context, roster, policies, placeholders, nominated, store)
        self._from_the_start = (*self._watchers, snapshots, writer)
        keeper = PodGroupKeeper(roster=roster, context=context, writer=writer)
        teller = UsedPairsTeller(
            exporter=exporter, cluster=cluster, writer=writer, scheduler_names=names
        )
        policy_keeper = PolicyKeeper(
            cluster=cluster,
            source=policies,
            writer=writer,
            writes_labels=settings.policies.policy_labels,
        )
        descheduler = Descheduler(
            settings=settings.moves,
            policy=policy,
            profile=profile,
            api=api,
            cluster=cluster,
            objects=objects,
            context=context,
            roster=roster,
            replacements=replacements,
            measurer=measurer,
            snapshots=snapshots,
            solver_ready=decider.compiled,
            writer=writer,
            metrics=metrics,
        )
        guard = ScaleDownGuard(
            policy.pools or (),
            cluster=cluster,
            objects=objects,
            roster=roster,
            writer=writer,
        )
        self._own_pod = OwnPod(
            api, settings.plan_secret.namespace, cluster=cluster, objects=objects
        )
        metrics.unsupported_skew.set_function(lambda: bool(self._own_pod.skew))
        self._once_synced = (
            self._own_pod,
            traffic,
            guard,
            deletion_costs,
            gangs,
            singles,
            requeuer,
            remeasurer,
            keeper,
            teller,
            policy_keeper,
            descheduler,
            layouts,
        )
        self._synced, self._ready = asyncio.Event(), asyncio.Event()

    async def run(self) -> None:
        shorten_pauses()
        asyncio.get_running_loop().set_default_executor(threads := YieldingThreads())
        async with AsyncExitStack() as stack:
            app = status_app(self._metrics, self._why_unready)
            app.add_routes(extender_routes(self._extender, self._metrics, self._synced, threads))
            endpoint = await stack.enter_async_context(listening(app, self._settings.listen))
            log.info("the extender listens on %s", endpoint)
            if not endpoint.is_loopback:
                log.warning("anyone who reaches %s can bind pods; prefer loopback", endpoint)
            if self._settings.metrics_listen:
                app = status_app(self._metrics, self._why_unready)
                await stack.enter_async_context(listening(app, self._settings.metrics_listen))
            loops = (part.run() for part in self._from_the_start)
            await run_together(*loops, self._serve(), self._become_ready())

    def _why_unready(self) -> str | None:
        if not self._ready.is_set():
            return "still reading the cluster, or compiling the solver"
        return self._own_pod.objection()

    async def _serve(self) -> None:
        """Pods need scheduling whether or not the exporter is up."""
        signer = self._signer
        signer.key = await signing_key(self._api, self._settings.plan_secret, instead=signer.key)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._snapshots.tried.wait(), _FIRST_SNAPSHOT_SECONDS)
        for watcher in self._watchers:
            await watcher.wait_until_synced()
        self._synced.set()
        await run_together(*(part.run() for part in self._once_synced))

    async def _become_ready(self) -> None:
        """Single pods are served meanwhile. A rollout keeps the old replica until this is done."""
        await precompile()
        await self._synced.wait()
        await self._own_pod.checked.wait()
        await self._decider.compile()
        shorten_pauses()
        self._ready.set()
        log.info("ready")
