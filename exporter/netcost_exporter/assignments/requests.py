"""Requests to measure again. One measurement serves every request that waits for it."""

import asyncio
import math
import secrets
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, TypeVar

from netcost.errors import InputError, RefusedError
from netcost.model.api import Progress, Remeasurement, RemeasureRequest
from netcost_exporter.settings import BandwidthSettings
from netcost_exporter.store import Store

K = TypeVar("K", bound=Hashable)
Pair = tuple[str, str]

_MERGE_SECONDS = 1.0
_DEADLINE_SECONDS = 900.0
_MOST_OPEN, _MOST_KEPT = 256, 1024


class Checklist(Generic[K]):
    def __init__(self, items: Iterable[K]) -> None:
        self.waiting = dict.fromkeys(items)
        self._total = len(self.waiting)
        self._skipped: Counter[str] = Counter()

    def settle(self, item: K, skipped: str | None = None) -> None:
        if item in self.waiting:
            del self.waiting[item]
            if skipped:
                self._skipped[skipped] += 1

    def progress(self) -> Progress:
        measured = self._total - len(self.waiting) - self._skipped.total()
        return Progress(total=self._total, measured=measured, skipped=dict(self._skipped))


class Request:
    def __init__(
        self, asked: RemeasureRequest, store: Store, bandwidth: BandwidthSettings, now: float
    ) -> None:
        self.id = secrets.token_hex(8)
        self.scope = frozenset(asked.nodes), asked.pairs
        self.created_at = now
        self.since = now - asked.max_age_seconds
        """A measurement counts if it began at this time or later."""
        self.names = sorted(set(asked.nodes) or store.members)
        for name in (*self.names, *(name for pair in asked.pairs or [] for name in pair)):
            store.member(name)
        if any(source == target for source, target in asked.pairs or []):
            raise InputError("`pairs` holds a link from a node to itself")
        pairs = _links_of(self.names, store) if asked.pairs is None else asked.pairs
        # A link whose tests are switched off is not asked for, and so is no shortfall.
        included = {name for name, node in store.members.items() if bandwidth.includes(node.labels)}
        self.nodes = Checklist(self.names)
        self.pairs = Checklist(pair for pair in pairs if included.issuperset(pair))

    @property
    def is_open(self) -> bool:
        return bool(self.nodes.waiting or self.pairs.waiting)

    def document(self) -> Remeasurement:
        return Remeasurement(
            id=self.id,
            state="running" if self.is_open else "done",
            nodes=self.names,
            latency=self.nodes.progress(),
            bandwidth=self.pairs.progress(),
        )


def _links_of(names: list[str], store: Store) -> Iterator[Pair]:
    probed = [name for name, member in store.members.items() if member.session]
    for name in names:
        for other in probed if store.members[name].session else []:
            if other != name:
                yield from ((name, other), (other, name))


class Requests:
    def __init__(self, store: Store, bandwidth: BandwidthSettings) -> None:
        self.arrived = asyncio.Event()
        self._store = store
        self._bandwidth = bandwidth
        self._kept: dict[str, Request] = {}
        self._open: dict[str, Request] = {}
        self._refreshed_at: dict[str, float] = {}

    def submit(self, asked: RemeasureRequest, now: float) -> Remeasurement:
        request = Request(asked, self._store, self._bandwidth, now)
        self._tidy()
        for twin in self._open.values():
            if twin.scope == request.scope and now - twin.created_at < _MERGE_SECONDS:
                # It takes its twin's place, with the stricter of their two demands.
                request.id, request.created_at = twin.id, twin.created_at
                request.since = max(request.since, twin.since)
        if request.id not in self._open and len(self._open) >= _MOST_OPEN:
            raise RefusedError(f"{_MOST_OPEN} requests are waiting already", status=429)
        self._credit_fresh_values(request)
        self._kept[request.id] = self._open[request.id] = request
        self.arrived.set()
        return request.document()

    def progress(self, request_id: str) -> Remeasurement:
        if request_id not in self._kept:
            raise RefusedError(f"there is no request {request_id!r}", status=404)
        return self._kept[request_id].document()

    def wanted_nodes(self) -> set[str]:
        return {name for request in self._open.values() for name in request.nodes.waiting}

    def wanted_pairs(self) -> list[Pair]:
        """Small requests first, so that a pod does not wait for a sweep of the whole cluster."""
        by_size = sorted(self._open.values(), key=lambda request: len(request.pairs.waiting))
        return list({pair: None for request in by_size for pair in request.pairs.waiting})

    def settle_node(self, name: str, *, began: float, skipped: str | None = None) -> None:
        if not skipped:
            self._refreshed_at[name] = began
        for request in self._open.values():
            if began >= request.since:
                request.nodes.settle(name, skipped)

    def settle_pair(self, pair: Pair, *, began: float, skipped: str | None = None) -> None:
        for request in self._open.values():
            if began >= request.since:
                request.pairs.settle(pair, skipped)

    def expire(self, now: float) -> None:
        for request in self._open.values():
            if now - request.created_at > _DEADLINE_SECONDS:
                for pair in list(request.pairs.waiting):
                    request.pairs.settle(pair, "its turn did not come in time")
        for name in self._refreshed_at.keys() - self._store.members.keys():
            del self._refreshed_at[name]
        self._tidy()

    def _credit_fresh_values(self, request: Request) -> None:
        for name in request.names:
            if self._refreshed_at.get(name, -math.inf) >= request.since:
                request.nodes.settle(name)
        for source, target in list(request.pairs.waiting):
            tested = self._store.members[source].bandwidths.get(target)
            if tested and tested.at >= request.since:
                request.pairs.settle((source, target))

    def _tidy(self) -> None:
        self._open = {key: request for key, request in self._open.items() if request.is_open}
        if len(self._kept) > _MOST_KEPT:
            del self._kept[next(key for key in self._kept if key not in self._open)]
