"""Keeps the estimator fitted, and checks its estimates against the pairs that are explored.

The error reads somewhat high, and is absent until the first rotation.
"""

import asyncio
import math
import random
import time
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
from prometheus_client.core import CounterMetricFamily, Metric

from netcost.network.estimator import fit
from netcost.network.matrix import Cells, Network, State
from netcost.network.pairs import Indices
from netcost_exporter.assignments.choice import Pair
from netcost_exporter.outputs.node_series import gauge
from netcost_exporter.pacing import in_worker
from netcost_exporter.snapshots import View, Views

_CHECKED_PAIRS = 1000
"""The most that one turn checks, and how many of the latest the error is taken over."""
_LOOK_SECONDS, _REFIT_SECONDS = 1.0, 60.0
_NOTABLE_CHANGE = 0.1
_FITTING_SHARE = 0.05


class SelfCheck:
    """An estimate is noted before its pair is measured, so the model cannot have seen it."""

    def __init__(self) -> None:
        self._predicted: dict[Pair, float] = {}
        self._errors: deque[float] = deque(maxlen=_CHECKED_PAIRS)
        self._checks = 0
        self._summary: dict[str, float] = {}

    def predict(self, network: Network, pairs: Sequence[Pair]) -> None:
        """Pairs that were measured before are left out, and so are nodes that never were."""
        pairs = random.sample(pairs, min(len(pairs), _CHECKED_PAIRS))
        forth, back = _cells(network, pairs), _cells(network, [pair[::-1] for pair in pairs])
        unseen = (forth.state == State.ESTIMATED) & (back.state == State.ESTIMATED)
        linked = {link.source for link in network.snapshot.links}
        self._predicted = {
            pair: seconds
            for pair, seconds, is_new in zip(pairs, forth.rtt_seconds.tolist(), unseen, strict=True)
            if is_new and linked.issuperset(pair)
        }

    def compare(self, view: View) -> None:
        if not (predicted := self._predicted):
            return
        pairs = list(predicted)
        cells = _cells(view.network, pairs)
        for at in np.flatnonzero(cells.state == State.MEASURED).tolist():
            measured = cells.rtt_seconds.item(at)
            self._errors.append(abs(predicted.pop(pairs[at]) - measured) / measured)
            self._checks += 1
        if self._errors:
            median, p90 = np.quantile(self._errors, [0.5, 0.9]).tolist()
            self._summary = {"median": median, "p90": p90}

    def collect(self) -> Iterator[Metric]:
        yield gauge(
            "estimate_error_ratio",
            "How far estimated round trips were from what the latest explored pairs then measured.",
            ["statistic"],
            (([statistic], ratio) for statistic, ratio in self._summary.items()),
        )
        yield CounterMetricFamily(
            "netcost_estimate_checks",
            "Estimates that were compared with a measurement.",
            self._checks,
        )


async def keep_fitted(views: Views, check: SelfCheck) -> None:
    """Fits again every minute, and sooner when nodes or many links have come or gone."""
    seen: datetime | None = None
    fitted_at, rested_at, nodes, links = -math.inf, -math.inf, 0, np.zeros(0, dtype=np.int64)
    while True:
        now = time.monotonic()
        view = views.current(now)
        snapshot = view.snapshot
        if snapshot.generated_at != seen and snapshot.links:
            seen = snapshot.generated_at
            await in_worker(check.compare, view)
            present, changes = await in_worker(_changes, view, links)
            is_notable = changes > _NOTABLE_CHANGE * len(links)
            due = is_notable or len(snapshot.nodes) != nodes or now - fitted_at > _REFIT_SECONDS
            if due and now >= rested_at:
                seconds = await in_worker(_refit, views, view)
                fitted_at, rested_at = now, now + seconds / _FITTING_SHARE
                nodes, links = len(snapshot.nodes), present
        del view, snapshot  # Two more may be made before the next look.
        await asyncio.sleep(_LOOK_SECONDS)


def _changes(view: View, before: Indices) -> tuple[Indices, int]:
    """A number for each link, and how many have come or gone. A turn of peers replaces some."""
    present = view.links.sources.astype(np.int64) * len(view.snapshot.nodes) + view.links.targets
    return present, max(len(present), len(before)) - int(np.isin(present, before).sum())


def _refit(views: Views, view: View) -> float:
    """Returns the processor time that it took."""
    began = time.thread_time()
    views.estimator = fit(view.snapshot, previous=view.snapshot.estimator)
    return time.thread_time() - began


def _cells(network: Network, pairs: Sequence[Pair]) -> Cells:
    sources, targets = ([pair[end] for pair in pairs] for end in (0, 1))
    return network.cells(network.positions(sources), network.positions(targets))
