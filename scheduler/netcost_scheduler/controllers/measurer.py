"""Has the exporter measure again, and reads the result, within a time limit."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from netcost.client import ExporterClient
from netcost.errors import NetcostError
from netcost.model.api import Remeasurement, RemeasureRequest
from netcost.model.labels import UPDATE
from netcost.model.units import format_duration
from netcost_scheduler import clock
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.limits import Limits, in_force
from netcost_scheduler.cache.links import UsedLink
from netcost_scheduler.cache.measurements import Measurements
from netcost_scheduler.controllers.metrics import Metrics
from netcost_scheduler.events import Event, Reason, some
from netcost_scheduler.kube.snapshots import SnapshotPoller

log = logging.getLogger(__name__)

MAX_PAIRS = 12
MAX_NODES = 64
"""One tenant must not stir a whole large cluster."""

_POLL_SECONDS, _POLLS_A_SECOND = 0.2, 50
"""For one request, and at most for all together."""
_APART_SECONDS = 0.005
"""Between those who waited for one snapshot. All at once would hold up kube-scheduler's calls."""
_CONFIRM_SECONDS = 20.0
_MOST_TIMED, _MOST_TESTED = 2000, 48
"""Pairs whose round trip and whose bandwidth are measured for the limits of one placement."""
_CONCURRENT_UPDATES = 16
# Shares of the wait. A dead probe never answers, and must leave time for the steps that follow.
_LATENCY_UNTIL, _BANDWIDTH_UNTIL = 0.4, 0.9


class Wanted(NamedTuple):
    nodes: list[str]
    """Whose round trips and load."""
    pairs: list[tuple[str, str]]
    """Whose bandwidth."""


def unconfirmed(limits: Limits) -> list[Event]:
    pairs = [f"{source} to {target}" for source, target in (*limits.untimed, *limits.untested)]
    message = f"{some(pairs)} could not be measured, so a limit there rests on an estimate"
    return [Event(Reason.LIMIT_UNCONFIRMED, message)] if pairs else []


def _guessed(links: Sequence[UsedLink], measurements: Measurements) -> list[UsedLink]:
    """Those with a limit that rests on an estimate."""
    limits = Limits(in_force(links, measurements), measurements.network)
    pairs = {frozenset(pair) for pair in (*limits.untimed, *limits.untested)}
    return [link for link in links if frozenset(link.directions[0]) in pairs]


def worth_measuring(
    links: Sequence[UsedLink], nodes: Iterable[str], measurements: Measurements
) -> Wanted:
    """A placement's nodes, its busiest links and first tests, as far as the exporter knows."""
    known = measurements.network
    pairs = [pair for link in links for pair in link.directions]
    pairs = [pair for pair in pairs if pair[0] in known and pair[1] in known]
    linked = list(dict.fromkeys(node for pair in pairs for node in pair))[:MAX_NODES]
    used = [node for node in dict.fromkeys([*linked, *nodes]) if node in known]
    first = _first_tests(linked, pairs[:MAX_PAIRS], measurements)
    return Wanted(sorted(used[:MAX_NODES]), list(dict.fromkeys(pairs[:MAX_PAIRS] + first)))


def _first_tests(
    nodes: list[str], asked: list[tuple[str, str]], measurements: Measurements
) -> list[tuple[str, str]]:
    """A ring through the nodes that no test covers, since any of them may be throttled."""
    covered = {source for source, _ in asked} & {target for _, target in asked}
    ring = [x for x in nodes if x not in covered and x not in measurements.tested_nodes]
    sites = measurements.network.sites[measurements.network.positions(nodes)].tolist()
    site_of = dict(zip(nodes, sites, strict=True))
    if len(ring) == 1:
        others = (node for node in nodes if node not in ring)
        ring.append(max(others, key=lambda node: site_of[node] == site_of[ring[0]]))
    # Tests between two sites run one at a time, and are paid for.
    ring.sort(key=site_of.__getitem__)
    return list(zip(ring, ring[1:] + ring[:1], strict=True))


class Measurer:
    def __init__(
        self,
        *,
        exporter: ExporterClient,
        snapshots: SnapshotPoller,
        cluster: Cluster,
        metrics: Metrics,
        wait: float,
    ) -> None:
        self.wait = wait
        """0 if nobody is to wait for a measurement."""
        self._exporter = exporter
        self._snapshots = snapshots
        self._cluster = cluster
        self._metrics = metrics
        self._turns = asyncio.Semaphore(_CONCURRENT_UPDATES)
        self._polling = 0
        self._going_on = asyncio.Lock()

    def wanted_for(self, links: Sequence[UsedLink], nodes: Iterable[str]) -> Wanted:
        return worth_measuring(links, nodes, self._cluster.measurements)

    async def update(
        self, first: Callable[[], list[str]], then: Callable[[], Awaitable[Wanted]], *, since: float
    ) -> Event:
        """Refreshes the `first` nodes, and `then` what looks worth a test in their light.

        A measurement that began after `since` counts as fresh, so nothing is repeated.
        """
        began = clock.now()
        try:
            async with asyncio.timeout(self.wait), self._turns:
                if self._cluster.measurements.is_empty:
                    await self._snapshots.refresh()
                await self._measure(Wanted(first(), []), since, began + self.wait * _LATENCY_UNTIL)
                until = began + self.wait * _BANDWIDTH_UNTIL
                shortfall = self._shortfall(await self._measure(await then(), since, until))
        except TimeoutError:
            shortfall = self._too_slow
        except NetcostError as error:
            log.warning("cannot measure again: %s", error)
            shortfall = str(error)
        self._metrics.remeasurements.labels("incomplete" if shortfall else "complete").inc()
        if shortfall:
            message = f"`{UPDATE}`: {shortfall}; going on with what is known"
            return Event(Reason.REMEASURE_INCOMPLETE, message)
        return Event(Reason.REMEASURED, f"`{UPDATE}`: measured again")

    async def confirm(
        self, links: Sequence[UsedLink], chosen_on: Measurements | None = None
    ) -> Limits | None:
        """Measures the links whose limits rested on estimates when chosen, as far as time allows.

        Returns how those links stand afterwards; None if there are none.
        """
        # No local may name the measurements: many binds wait here, and each would keep its own.
        if not (links := _guessed(links, chosen_on or self._cluster.measurements)):
            return None
        before = Limits(links, self._cluster.measurements.network)
        until = clock.now() + _CONFIRM_SECONDS
        steps = (before.untimed[:_MOST_TIMED], False), (before.untested[:_MOST_TESTED], True)
        try:
            async with asyncio.timeout(2 * _CONFIRM_SECONDS):
                for pairs, bandwidth in (step for step in steps if step[0]):
                    sources = sorted({source for source, _ in pairs})
                    await self._ask(
                        RemeasureRequest(nodes=sources, pairs=pairs, bandwidth=bandwidth), until
                    )
        except (TimeoutError, NetcostError) as error:
            log.warning("cannot confirm a limit: %s", str(error) or "no answer in time")
        return Limits(links, self._cluster.measurements.network)

    async def confirm_all(self, links: Sequence[UsedLink]) -> Limits:
        """Like `confirm`, but a link that was measured already must hold too."""
        links = in_force(links, self._cluster.measurements)
        await self.confirm(links)
        return Limits(links, self._cluster.measurements.network)

    async def _measure(self, wanted: Wanted, since: float, until: float) -> Remeasurement | None:
        """None if nothing is wanted. To the exporter no nodes mean all, as many as they may be."""
        if not wanted.nodes and len(self._cluster.measurements.network.names) > MAX_NODES:
            return None
        request = RemeasureRequest(
            nodes=wanted.nodes, pairs=wanted.pairs, max_age_seconds=clock.now() - since
        )
        return await self._ask(request, until)

    async def _ask(self, request: RemeasureRequest, until: float) -> Remeasurement:
        progress = await self._exporter.remeasure(request)
        self._polling += 1
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(until - clock.now()):
                    while progress.state != "done":
                        await asyncio.sleep(max(_POLL_SECONDS, self._polling / _POLLS_A_SECOND))
                        progress = await self._exporter.remeasurement(progress.id)
        finally:
            self._polling -= 1
        await self._snapshots.refresh()
        async with self._going_on:
            await asyncio.sleep(_APART_SECONDS)
        return progress

    def _shortfall(self, progress: Remeasurement | None) -> str | None:
        if progress is None or not progress.nodes:
            return "the exporter knows no node to measure"
        if progress.state != "done":
            return self._too_slow
        skipped = sorted({*progress.latency.skipped, *progress.bandwidth.skipped})
        return f"not all could be measured ({', '.join(skipped)})" if skipped else None

    @property
    def _too_slow(self) -> str:
        return f"the measurement did not finish within {format_duration(self.wait)}"
