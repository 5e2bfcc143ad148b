"""Measures again for a pod with the label `update: "True"`, while other pods are scheduled."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from netcost.client import ExporterClient
from netcost.errors import NetcostError
from netcost.model.api import Remeasurement, RemeasureRequest
from netcost.model.labels import UPDATE, asks_for_update
from netcost.model.objects import Pod
from netcost.model.units import format_duration
from netcost_scheduler.cluster.view import Cluster
from netcost_scheduler.controllers.pending import PendingPod, Remeasuring
from netcost_scheduler.controllers.waker import Waker
from netcost_scheduler.controllers.writer import Writer
from netcost_scheduler.metrics import Metrics
from netcost_scheduler.notices import Notice, Reason
from netcost_scheduler.plugins.profile import Profile
from netcost_scheduler.plugins.runner import Runner
from netcost_scheduler.sources import clock
from netcost_scheduler.sources.snapshots import SnapshotSource

log = logging.getLogger(__name__)

MAX_PAIRS = 12
_MAX_NODES = 64
"""Of the best candidates, and again of the peers: one pod must not stir a whole large cluster."""
_POLL_SECONDS = 0.2
_CONCURRENT_PODS = 16
# Shares of the wait. A dead probe never answers, and must leave time for the steps that follow.
_LATENCY_UNTIL, _BANDWIDTH_UNTIL = 0.4, 0.9


def pairs_to_test(candidates: Sequence[str], peers: Sequence[str]) -> list[tuple[str, str]]:
    """Both directions between the best candidates and the peers' nodes, best first."""
    pairs = (
        pair
        for node in candidates
        for peer in peers
        if peer != node
        for pair in ((node, peer), (peer, node))
    )
    return list(islice(dict.fromkeys(pairs), MAX_PAIRS))


class Remeasurer:
    def __init__(
        self,
        *,
        exporter: ExporterClient,
        snapshots: SnapshotSource,
        cluster: Cluster,
        profile: Profile,
        waker: Waker,
        writer: Writer,
        metrics: Metrics,
        wait: float,
    ) -> None:
        self._exporter = exporter
        self._snapshots = snapshots
        self._cluster = cluster
        self._profile = profile
        self._waker = waker
        self._writer = writer
        self._metrics = metrics
        self._wait = wait
        self._queue: asyncio.Queue[tuple[PendingPod, Sequence[str]]] = asyncio.Queue()
        self._turns = asyncio.Semaphore(_CONCURRENT_PODS)

    def holds(self, pending: PendingPod, offered: Sequence[str]) -> bool:
        """Whether the pod must wait. The first call starts its measurement."""
        if not self._wait or not asks_for_update(pending.pod.metadata.labels):
            return False
        if pending.remeasuring is Remeasuring.NOT_BEGUN:
            pending.remeasuring = Remeasuring.RUNNING
            self._queue.put_nowait((pending, offered))
        return pending.remeasuring is Remeasuring.RUNNING

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                group.create_task(self._serve(*await self._queue.get()))

    async def _serve(self, pending: PendingPod, offered: Sequence[str]) -> None:
        began = clock.now()
        try:
            async with asyncio.timeout(self._wait), self._turns:
                shortfall = await self._measure(pending, offered, began)
        except TimeoutError:
            shortfall = self._too_slow
        except NetcostError as error:
            log.warning("cannot measure again for pod %s: %s", pending.pod.key, error)
            shortfall = str(error)
        if shortfall:
            message = f"`{UPDATE}`: {shortfall}; going on with what is known"
            self._writer.tell(pending.pod, Notice(Reason.REMEASURE_INCOMPLETE, message))
        else:
            self._writer.tell(pending.pod, Notice(Reason.REMEASURED, f"`{UPDATE}`: measured again"))
        self._metrics.remeasurements.labels("incomplete" if shortfall else "complete").inc()
        pending.remeasuring = Remeasuring.OVER
        self._waker.wake(pending)

    async def _measure(self, pending: PendingPod, offered: Sequence[str], began: float) -> str:
        """What was not measured, in words; empty if all was."""
        if self._cluster.measurements.is_empty:
            await self._snapshots.refresh()
        candidates, peers = self._rank(pending.pod, offered)
        nodes = sorted({*candidates, *peers})
        until = began + self._wait * _LATENCY_UNTIL
        first = await self._request(pending, nodes, [], until)
        await self._snapshots.refresh()

        # Fresh round trips and load may have changed which candidates are worth a test.
        pairs = pairs_to_test(*self._rank(pending.pod, offered))
        until = began + self._wait * _BANDWIDTH_UNTIL
        last = await self._request(pending, nodes or first.nodes, pairs, until)
        await self._snapshots.refresh()
        if last.state != "done":
            return self._too_slow
        if not last.nodes:
            return "the exporter knows no node"
        skipped = sorted({*last.latency.skipped, *last.bandwidth.skipped})
        return f"not all could be measured ({', '.join(skipped)})" if skipped else ""

    async def _request(
        self, pending: PendingPod, nodes: list[str], pairs: list[tuple[str, str]], until: float
    ) -> Remeasurement:
        # What began after the pod arrived is fresh, so a second request repeats nothing.
        age = clock.now() - pending.first_seen
        request = RemeasureRequest(nodes=nodes, pairs=pairs, max_age_seconds=age)
        progress = await self._exporter.remeasure(request)
        with suppress(TimeoutError):
            async with asyncio.timeout(until - clock.now()):
                while progress.state != "done":
                    await asyncio.sleep(_POLL_SECONDS)
                    progress = await self._exporter.remeasurement(progress.id)
        return progress

    def _rank(self, pod: Pod, offered: Sequence[str]) -> tuple[list[str], list[str]]:
        """The best candidates and the peers' nodes, of those that the exporter knows.

        Filters play no part: the old value that refuses a node may be the very one that changed.
        """
        with self._cluster.with_waiting(pod):
            runner = Runner(self._profile, self._cluster, pod.key)
            ranked = [offered[at] for at in runner.score(offered).ranking()]
        known = self._cluster.measurements.network
        candidates, peers = (
            [name for name in names if name in known][:_MAX_NODES]
            for names in (ranked, runner.pod.peer_nodes())
        )
        return candidates, peers

    @property
    def _too_slow(self) -> str:
        return f"the measurement did not finish within {format_duration(self._wait)}"
