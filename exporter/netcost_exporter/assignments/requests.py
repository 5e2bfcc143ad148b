"""Requests to measure again. One measurement serves every request that waits for it."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice

from netcost.errors import RefusedError
from netcost.model.api import Remeasurement, RemeasureRequest
from netcost_exporter.assignments.choice import Pair
from netcost_exporter.assignments.request import Request
from netcost_exporter.members import MOST_REQUESTED
from netcost_exporter.settings import BandwidthSettings
from netcost_exporter.store import Store

_MERGE_SECONDS = 1.0
_DEADLINE_SECONDS = 900.0
_MOST_OPEN, _MOST_KEPT = 256, 1024


class Requests:
    """`shown` says whether the outputs hold a revision of the store: only then is one done."""

    def __init__(
        self,
        store: Store,
        bandwidth: BandwidthSettings,
        *,
        shown: Callable[[int], bool] = lambda _: True,
    ) -> None:
        self.arrived = asyncio.Event()
        self._store = store
        self._bandwidth = bandwidth
        self._shown = shown
        self._kept: dict[str, Request] = {}
        self._open: dict[str, Request] = {}
        self._refreshed_at: dict[str, float] = {}
        self._holds: Counter[Pair] = Counter()
        """How many open requests keep the second node a peer of the first."""

    @property
    def are_open(self) -> bool:
        return bool(self._open)

    def submit(self, asked: RemeasureRequest, now: float) -> Remeasurement:
        request = Request(asked, self._store, self._bandwidth, now)
        for twin in self._open.values():
            if twin.scope == request.scope and now - twin.created_at < _MERGE_SECONDS:
                # It takes its twin's place, with the stricter of their two demands.
                request.id, request.created_at = twin.id, twin.created_at
                request.since = max(request.since, twin.since)
        replaced = self._open.get(request.id)
        if not replaced and len(self._open) >= _MOST_OPEN:
            raise RefusedError(f"{_MOST_OPEN} requests are waiting already", status=429)
        self._credit_fresh_values(request)
        self._hold(request.named_pairs(), 1)
        self._hold(replaced.named_pairs() if replaced else (), -1)
        self._kept[request.id] = self._open[request.id] = request
        self._close_finished()
        self.arrived.set()
        return self.progress(request.id)

    def progress(self, request_id: str) -> Remeasurement:
        if request_id not in self._kept:
            raise RefusedError(f"there is no request {request_id!r}", status=404)
        request = self._kept[request_id]
        return request.document(done=request.revision is not None and self._shown(request.revision))

    def wanted_nodes(self, most: int) -> list[str]:
        """Small requests first, so that a pod does not wait for a sweep of the whole cluster."""
        by_size = sorted(self._open.values(), key=lambda request: len(request.nodes.waiting))
        names = (name for request in by_size for name in request.nodes.waiting)
        return list(dict.fromkeys(islice(names, most)))

    def wanted_pairs(self, most: int) -> list[Pair]:
        """In the same order. A named pair waits for its round trip, which its test needs."""
        by_size = sorted(self._open.values(), key=lambda request: len(request.pairs.waiting))
        pairs = (
            pair
            for request in by_size
            for pair in request.pairs.waiting
            if pair[0] not in request.targets or pair[0] not in request.nodes.waiting
        )
        return list(dict.fromkeys(islice(pairs, most)))

    def settle_node(self, name: str, *, began: float, skipped: str | None = None) -> None:
        if not skipped:
            self._refreshed_at[name] = began
        for request in self._open.values():
            request.settle_node(name, began=began, skipped=skipped)
        self._close_finished()

    def settle_pair(self, pair: Pair, *, began: float, skipped: str | None = None) -> None:
        for request in self._open.values():
            if began >= request.since:
                request.pairs.settle(pair, skipped)
        self._close_finished()

    def expire(self, now: float) -> None:
        for request in self._open.values():
            if now - request.created_at > _DEADLINE_SECONDS:
                for pair in list(request.pairs.waiting):
                    request.pairs.settle(pair, "its turn did not come in time")
        for name in self._refreshed_at.keys() - self._store.members.keys():
            del self._refreshed_at[name]
        self._close_finished()

    def _credit_fresh_values(self, request: Request) -> None:
        for name in request.names:
            refreshed = self._refreshed_at.get(name, -math.inf) >= request.since
            if refreshed and not request.lacks(name):
                request.nodes.settle(name)
        for source, target in list(request.pairs.waiting):
            if self._store.members[source].tested_at(target) >= request.since:
                request.pairs.settle((source, target))

    def _hold(self, pairs: Iterable[Pair], change: int) -> None:
        """Makes each pair peers while a request needs it, as far as both have room."""
        for pair in pairs:
            key = min(pair), max(pair)
            self._holds[key] += change
            if not self._holds[key]:
                del self._holds[key]
            ends = list(self._store.among(pair))
            if key not in self._holds:
                for end in ends:
                    end.peers.requested.difference_update(pair)
                self._store.outdate(pair)
            elif all(len(end.peers.requested) < MOST_REQUESTED for end in ends) and change > 0:
                for end, other in zip(ends, ends[::-1], strict=True):
                    end.peers.requested.add(other.name)
                    end.confirmed.add(other.name)
                # The source hears of it with the call to measure; the target's echo must too.
                self._store.outdate(pair[1:])

    def _close_finished(self) -> None:
        for request in [request for request in self._open.values() if not request.is_open]:
            del self._open[request.id]
            self._hold(request.named_pairs(), -1)
            request.revision = self._store.revision
            self._shown(request.revision)  # Has the outputs made ready before anybody asks.
        if len(self._kept) > _MOST_KEPT:
            del self._kept[next(key for key in self._kept if key not in self._open)]
