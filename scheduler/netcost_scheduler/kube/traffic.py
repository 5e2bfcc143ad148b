"""The exporter's traffic, fetched again and again for the namespaces that have netcost's pods."""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec import Raw, Struct

from netcost.client import ExporterClient
from netcost.errors import NetcostError, RefusedError
from netcost.model.decoding import decode_json
from netcost.model.edges import TrafficEdge
from netcost.model.objects import Pod
from netcost.model.second_networks import unseen_on_pod_network
from netcost.serving import run_together
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.traffic import CallHistory, namespace_of
from netcost_scheduler.yielding import yielding

log = logging.getLogger(__name__)

_SHORTEST_SECONDS, _LONGEST_SECONDS = 15.0, 300.0
_BUSY_SHARE = 0.05
_FIRST_READING_SECONDS = 1.5
"""A namespace's first pod waits this long at most. kube-scheduler gives up after 5 s."""
_FORGET_SECONDS = 86400.0
_NAMESPACES_A_CALL = 20
"""Their names must fit in a URL, and the answer is scanned in one go."""


class _Outline(Struct):
    """Edges are decoded one by one, since all at once would hold up kube-scheduler's calls."""

    edges: list[Raw]
    unseen_nodes: frozenset[str] = frozenset()
    unseen_reasons: dict[str, str] = {}


@dataclass
class _Namespace:
    history: CallHistory
    since: float
    had_pods_at: float
    read_at: float | None = None
    tried: asyncio.Event = field(default_factory=asyncio.Event)


class TrafficPoller:
    """While the exporter gives none, the cluster keeps the peers that it has."""

    def __init__(
        self, exporter: ExporterClient, cluster: Cluster, scheduler_names: Collection[str]
    ) -> None:
        self._exporter, self._cluster, self._scheduler_names = exporter, cluster, scheduler_names
        self._namespaces: dict[str, _Namespace] = {}
        self._pods: Counter[str] = Counter()
        self._newcomer = asyncio.Event()
        self._failure: int | None = None
        """The status of the last answer, if that had no traffic; 0 for no answer."""
        self._is_quick = True

    def on_pod(self, old: Pod | None, new: Pod | None) -> None:
        for pod, change in (old, -1), (new, 1):
            if pod and pod.spec.scheduler_name in self._scheduler_names:
                self._pods[pod.metadata.namespace] += change
                self._follow(pod.metadata.namespace)

    def is_known(self, namespace: str) -> bool:
        """False only while its first reading is worth waiting for."""
        found = self._follow(namespace)
        is_late = time.monotonic() > found.since + _FIRST_READING_SECONDS
        return found.tried.is_set() or is_late or not self._is_quick or self._failure is not None

    async def wait_until_known(self, namespace: str) -> None:
        """A handover's first rollout is then already placed by the traffic."""
        if not self.is_known(namespace):
            found = self._namespaces[namespace]
            with suppress(TimeoutError):
                left = found.since + _FIRST_READING_SECONDS - time.monotonic()
                await asyncio.wait_for(found.tried.wait(), left)

    async def run(self) -> None:
        # Apart, so that a namespace's first pod need not wait for all others to be read.
        await run_together(self._keep_reading(), self._read_newcomers())

    async def read(self, namespaces: Sequence[str]) -> None:
        try:
            for at in range(0, len(namespaces), _NAMESPACES_A_CALL):
                await self._read(namespaces[at : at + _NAMESPACES_A_CALL])
        except NetcostError as error:
            status = error.status if isinstance(error, RefusedError) else 0
            if status != self._failure:
                # 404 only says that traffic is off, and the snapshot's poller tells of an absence.
                level = logging.INFO if status in (0, 404) else logging.WARNING
                log.log(level, "pods get no peers from traffic for now: %s", error)
            self._failure = status
        for name in namespaces:
            self._namespaces[name].tried.set()

    async def _keep_reading(self) -> None:
        took = 0.0
        while True:
            await asyncio.sleep(min(max(took / _BUSY_SHARE, _SHORTEST_SECONDS), _LONGEST_SECONDS))
            self._forget_deserted(began := time.monotonic())
            await self.read([name for name, x in self._namespaces.items() if x.tried.is_set()])
            took = time.monotonic() - began

    async def _read_newcomers(self) -> None:
        while await self._newcomer.wait():
            self._newcomer.clear()
            await self.read([name for name, x in self._namespaces.items() if not x.tried.is_set()])

    async def _read(self, namespaces: Sequence[str]) -> None:
        began, origin = time.monotonic(), f"the traffic from {self._exporter.url}"
        answer = await self._exporter.traffic_json(namespaces=namespaces)
        self._is_quick = time.monotonic() - began < _FIRST_READING_SECONDS
        await asyncio.sleep(0.001)  # Joining a large answer's parts was a long pause already.
        outline = decode_json(answer, _Outline, origin=origin)
        unseen = unseen_on_pod_network(outline.unseen_nodes, outline.unseen_reasons)
        edges: dict[str | None, deque[TrafficEdge]] = {name: deque() for name in namespaces}
        async for text in yielding(outline.edges):
            edge = decode_json(text, TrafficEdge, origin=origin)
            edges.get(namespace_of(edge), deque()).append(edge)
        self._failure = None
        for name in namespaces:
            found = self._namespaces[name]
            seconds = min(began - (found.read_at or began - _SHORTEST_SECONDS), _LONGEST_SECONDS)
            # Each edge is freed as it is counted. All at once would be a long pause too.
            own = (edges[name].popleft() for _ in range(len(edges[name])))
            steps = found.history.add(own, seconds=seconds, unseen=unseen)
            async for _ in yielding(steps):
                pass
            found.read_at = began
            await asyncio.sleep(0)

    def _follow(self, name: str) -> _Namespace:
        if name not in self._namespaces:
            now = time.monotonic()
            self._namespaces[name] = _Namespace(CallHistory(name, self._cluster), now, now)
            self._newcomer.set()
        return self._namespaces[name]

    def _forget_deserted(self, now: float) -> None:
        """Not at once: a Recreate rollout, or a night at no replicas, leaves a namespace empty."""
        for name, found in list(self._namespaces.items()):
            if self._pods[name]:
                found.had_pods_at = now
            elif now - found.had_pods_at > _FORGET_SECONDS:
                self._namespaces.pop(name).history.forget()
                del self._pods[name]
