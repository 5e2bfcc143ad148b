"""From the exporter's traffic to measured peers: which calls count, and what each weighs.

The means are kept in memory, so a restarted scheduler starts from the exporter's five minutes.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from heapq import nlargest
from itertools import islice
from typing import TypeVar

from netcost.model.edges import NODE, OUTSIDE_CLUSTER, TrafficDocument, TrafficEdge
from netcost.model.traffic import Flow, Party
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.workloads.model import Measured, Peer

_Key = TypeVar("_Key")
_Rates = defaultdict[str, dict[tuple[Party, bool], float]]
"""By caller: to each workload, requests (False) and messages' worth of bytes (True) a second."""
_Zones = defaultdict[str, dict[str, float]]
"""By the workload that is called: requests a second from each zone."""

MOST_PEERS = 20
"""Of one workload. Every peer costs time while other pods wait."""
_MEAN_SECONDS = 3600.0
_CLEAR_CHANGE = 0.2
_NEGLIGIBLE = 1e-6


def flow_of(edge: TrafficEdge) -> Flow | None:
    """None if it is idle, or an end is no workload, like `(outside)`."""
    if edge.bytes_per_second == 0 or "/" not in edge.source or "/" not in edge.target:
        return None
    return Flow(
        Party(*edge.source.split("/", 1)),
        Party(*edge.target.split("/", 1)),
        edge.estimated_requests_per_second,
        edge.bytes_per_second,
        edge.cross_zone_bytes_per_second,
        edge.burst_bytes_per_second,
    )


def is_to_platform(flow: Flow, cluster: Cluster) -> bool:
    """Every pod calls DNS and its node's agents, which says nothing of where it should run."""
    if flow.target.namespace == "kube-system" != flow.source.namespace:
        return True
    called = cluster.directory.measured_as(flow.target)
    if flow.cross_zone_bytes_per_second or not any(pod.is_daemon for pod in islice(called, 1)):
        return False
    callers = {pod.node for pod in cluster.directory.measured_as(flow.source) if pod.node}
    return callers <= {pod.node for pod in called}


def namespace_of(edge: TrafficEdge) -> str | None:
    """The only one whose pods the edge may move: anyone can send to a pod."""
    end = edge.target if edge.source in (OUTSIDE_CLUSTER, NODE) else edge.source
    return end.partition("/")[0] if "/" in end else None


def use_traffic(cluster: Cluster, document: TrafficDocument) -> None:
    """Gives the cluster's pods the peers that one reading shows."""
    edges = defaultdict[str | None, list[TrafficEdge]](list)
    for edge in document.edges:
        edges[namespace_of(edge)].append(edge)
    for namespace in filter(None, edges):
        for _ in CallHistory(namespace, cluster).add(edges[namespace], seconds=1.0):
            pass


class CallHistory:
    """The mean rates of one namespace's calls, over about an hour of its usual traffic.

    Time passes only as fast as calls come, so a quiet night does not erase the day.
    """

    def __init__(self, namespace: str, cluster: Cluster) -> None:
        self._namespace, self._cluster = namespace, cluster
        self._seconds = 0.0
        self._rates, self._zones = _Rates(dict), _Zones(dict)
        self._total = 0.0

    def add(
        self, edges: Iterable[TrafficEdge], *, seconds: float, unseen: Collection[str] = ()
    ) -> Iterator[None]:
        """Takes a reading into the cluster, in short steps. `unseen` nodes' calls are missing."""
        rates, zones = _Rates(dict), _Zones(dict)
        total = 0.0
        for edge in edges:
            yield
            total += self._count(edge, rates, zones)
        if self._total:
            seconds *= min(total / self._total, 1.0)
            self._seconds = self._seconds * math.exp(-seconds / _MEAN_SECONDS) + seconds
        else:
            self._seconds = seconds
        step = seconds / self._seconds
        # What is counted of a caller that runs on an unseen node is only a lower bound.
        hidden = set[str]()
        for name in self._rates.keys() | rates.keys() if unseen else ():
            yield
            pods = self._cluster.directory.measured_as(Party(self._namespace, name))
            if any(pod.node in unseen for pod in pods):
                hidden.add(name)
        heaviest, self._total = 0.0, 0.0
        for name in self._rates.keys() | rates.keys():
            yield
            means = _blend(self._rates.get(name, {}), rates[name], step, rising=name in hidden)
            self._rates[name] = means
            heaviest = max(heaviest, *means.values(), 0.0)
            self._total += sum(means.values())
        for name in self._zones.keys() | zones.keys():
            yield
            if not hidden:  # Or a zone that is not seen would look idle.
                self._zones[name] = _blend(self._zones[name], zones[name], step, rising=False)
            self._total += sum(self._zones[name].values())
        for name in self._rates.keys() | self._zones.keys():
            yield
            self._publish(name, heaviest)

    def forget(self) -> None:
        for name in self._rates.keys() | self._zones.keys():
            self._cluster.use_measured(Party(self._namespace, name), Measured())

    def _count(self, edge: TrafficEdge, rates: _Rates, zones: _Zones) -> float:
        """Gives the sum of what it adds."""
        added = 0.0
        namespace, _, called = edge.target.partition("/")
        if namespace == self._namespace and edge.source != edge.target:
            for part in edge.zones:
                if zone := part.source_zone or part.target_zone:
                    requests = part.estimated_requests_per_second or 0.0
                    zones[called][zone] = zones[called].get(zone, 0.0) + requests
                    added += requests
        flow = flow_of(edge)
        if not flow or flow.source == flow.target or is_to_platform(flow, self._cluster):
            return added
        own = rates[flow.source.name]
        message = self._cluster.measurements.network.snapshot.cost.message_bytes or 1
        own[flow.target, False] = flow.requests_per_second or 0.0
        own[flow.target, True] = (flow.bytes_per_second or 0.0) / message
        return added + own[flow.target, False] + own[flow.target, True]

    def _publish(self, name: str, heaviest: float) -> None:
        """Only a clear change reaches the cluster, so noise moves nothing and costs nothing."""
        party = Party(self._namespace, name)
        old = new = self._cluster.measured.get(party, Measured())
        rates, calls = self._rates.get(name, {}), self._zones.get(name, {})
        if max(rates.values(), default=0.0) <= _NEGLIGIBLE * heaviest:
            self._rates.pop(name, None)
            rates = {}
        if sum(calls.values()) <= _NEGLIGIBLE:
            self._zones.pop(name, None)
            calls = {}
        peers = self._peers({key: rate / heaviest for key, rate in rates.items()})
        if _differ(_weights(old.peers), _weights(peers)):
            new = new._replace(peers=peers)
        shares = {zone: rate / sum(calls.values()) for zone, rate in calls.items()}
        if _differ(old.zones, shares):
            new = new._replace(zones=shares)
        if new is not old:
            self._cluster.use_measured(party, new)

    def _peers(self, weights: Mapping[tuple[Party, bool], float]) -> tuple[Peer, ...]:
        def both(target: Party) -> tuple[float, float]:
            return weights.get((target, False), 0.0), weights.get((target, True), 0.0)

        targets = sorted({target for target, _ in weights})
        return tuple(
            Peer(
                annotation="",
                title=target.title(self._namespace),
                name=target.name,
                namespace=target.namespace,
                latency_weight=both(target)[0],
                bandwidth_weight=both(target)[1],
            )
            for target in nlargest(MOST_PEERS, targets, key=lambda target: sum(both(target)))
        )


def _blend(
    means: Mapping[_Key, float], reading: Mapping[_Key, float], step: float, *, rising: bool
) -> dict[_Key, float]:
    """If `rising`, no mean falls. One that has faded to nothing beside the others is dropped."""
    blended = {}
    for key in means.keys() | reading.keys():
        mean = means.get(key, 0.0)
        change = step * (reading.get(key, 0.0) - mean)
        blended[key] = mean + (max(change, 0.0) if rising else change)
    least = _NEGLIGIBLE * max(blended.values(), default=0.0)
    return {key: mean for key, mean in blended.items() if mean > least}


def _weights(peers: Iterable[Peer]) -> dict[tuple[str, bool], float]:
    return {
        (peer.title, is_bytes): peer.bandwidth_weight if is_bytes else peer.latency_weight
        for peer in peers
        for is_bytes in (False, True)
    }


def _differ(old: Mapping[_Key, float], new: Mapping[_Key, float]) -> bool:
    change = sum(abs(old.get(key, 0.0) - new.get(key, 0.0)) for key in old.keys() | new.keys())
    return change > _CLEAR_CHANGE * sum(old.values())
