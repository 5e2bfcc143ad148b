"""From which nodes the calls to a Service come, whoever makes them."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from statistics import fmean
from typing import NamedTuple

from netcost.model.edges import NODE, OUTSIDE_CLUSTER, TrafficDocument, TrafficEdge
from netcost.model.objects import Service
from netcost.model.routing import calls_by_node
from netcost.model.second_networks import unseen_on_pod_network
from netcost.model.traffic import Party, known_sum
from netcost_scheduler.cache.closeness import zones_of
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.offline.suggest.calls import Calls, pods_of

Rates = Mapping[str, float]


class _Stream(NamedTuple):
    """The calls from one source to one workload. Pods are given by their keys."""

    callers: frozenset[str]
    replicas: frozenset[str]
    requests_per_second: float
    bytes_per_second: float | None
    edge: TrafficEdge | None = None


class Inflow(NamedTuple):
    calls: Rates
    """Requests a second, by the node whose kube-proxy routes them."""
    load: Rates
    """The same, with the calls that routing gains nothing on for sure."""
    bytes_per_second: float | None
    """Of `calls`."""
    burst_bytes_per_second: float
    cross_zone_bytes_per_second: float
    """As was measured, and otherwise infinite."""


class Demand:
    """As it was seen in `present`, carried over to other layouts of the same pods."""

    def __init__(self, calls: Calls, present: Cluster) -> None:
        self._present, self._zone, self._counted = present, zones_of(present), calls.counted
        measured = self._counted and _measured(self._counted, present)
        streams = measured or _given(calls, present)
        self._streams = [stream for stream in streams if stream.callers != stream.replicas]
        self._unseen = set[str]()
        if counted := self._counted:
            self._unseen = unseen_on_pod_network(counted.unseen_nodes, counted.unseen_reasons)
        down = present.measurements.unheard_nodes
        self._nodes = [name for name, n in present.nodes.items() if n.ready and name not in down]

    def callers(self, replicas: Collection[str]) -> set[str]:
        return {key for stream in self._to(replicas) for key in stream.callers}

    def of(
        self, service: Service, replicas: Collection[str], cluster: Cluster, busy: Rates
    ) -> Inflow:
        """`busy` has the pods whose own calls are newly routed, with their shares of those."""
        nodes = [cluster.pods[key].node for key in sorted(replicas)]
        calls, others, volume = list[Rates](), list[Rates](), None
        bursts = across = 0.0
        for stream in self._to(replicas):
            part = len(stream.replicas.intersection(replicas)) / len(stream.replicas)
            rate, source = part * stream.requests_per_second, stream.edge and stream.edge.source
            if source == OUTSIDE_CLUSTER and not _enters_everywhere(service):
                others.append(_shared(rate, Counter(self._entries(service, nodes))))
            elif _is_health_check(stream):
                others.append(_shared(rate, Counter(nodes)))
            else:
                calls.append(_shared(rate, self._origins(stream, cluster, busy)))
                volume = known_sum(
                    volume, stream.bytes_per_second and part * stream.bytes_per_second
                )
                bursts += part * stream.edge.burst_bytes_per_second if stream.edge else 0
                measured = stream.edge.cross_zone_bytes_per_second if stream.edge else None
                across += math.inf if measured is None else part * measured
        known = _summed(calls)
        if not self._counted and service.spec.type in ("NodePort", "LoadBalancer"):
            # Unknown is not zero: as many again may come from outside.
            others.append(_shared(sum(known.values()), Counter(self._entries(service, nodes))))
        return Inflow(known, _summed([known, *others]), volume, bursts, across)

    def _to(self, replicas: Collection[str]) -> Iterator[_Stream]:
        return (stream for stream in self._streams if not stream.replicas.isdisjoint(replicas))

    def _entries(self, service: Service, replicas: list[str]) -> list[str]:
        """The nodes that take calls from outside."""
        if _enters_everywhere(service):
            return self._nodes
        if service.spec.type == "NodePort" and service.spec.external_traffic_policy != "Local":
            # They may all use one node's port, and at worst that is where replicas are fewest.
            zones = Counter(map(self._zone, replicas))
            return [min(replicas, key=lambda node: zones[self._zone(node)])]
        return replicas

    def _origins(self, stream: _Stream, cluster: Cluster, busy: Rates) -> Rates:
        keys = sorted(stream.callers)
        now, then = ([each.pods[key].node for key in keys] for each in (self._present, cluster))
        measured: Rates = {}
        if stream.edge and self._unseen.isdisjoint(now):
            measured = calls_by_node(stream.edge, now or self._nodes, self._zone)
        if not any(measured.values()):
            measured = Counter(now or self._nodes)
        if sorted(now) == sorted(then) and stream.callers.isdisjoint(busy):
            return measured
        # A pod calls as it is called. What a zone sends beyond that, as a leader's does, stays.
        sent = self._by_zone(measured)
        taken = self._taken(stream.callers) or self._by_zone(Counter(now))
        pods = Counter(map(self._zone, then))
        shares = _shared(1, {key: busy.get(key, 1) for key in keys})
        return _summed(
            {node: max(shares[key] + (sent.get(zone, 0) - taken.get(zone, 0)) / pods[zone], 0)}
            for key, node, zone in zip(keys, then, map(self._zone, then), strict=True)
        )

    def _by_zone(self, by_node: Rates) -> dict[str | None, float]:
        zones = defaultdict[str | None, float](float)
        for node, share in _shared(1, by_node).items():
            zones[self._zone(node)] += share
        return zones

    def _taken(self, replicas: Collection[str]) -> dict[str | None, float]:
        """Each zone's measured share of the calls to these pods."""
        zones = defaultdict[str | None, float](float)
        for stream in self._to(replicas):
            for part in stream.edge.zones if stream.edge and not _is_health_check(stream) else ():
                zones[part.target_zone] += part.estimated_requests_per_second or 0
        total = sum(zones.values())
        return {zone: rate / total for zone, rate in zones.items()} if total else {}


def keys_of(pods: Iterable[PodInfo]) -> frozenset[str]:
    return frozenset(pod.key for pod in pods if pod.node)


def _given(calls: Calls, cluster: Cluster) -> Iterator[_Stream]:
    for call in calls.edges:
        callers, replicas = (keys_of(pods_of(end, cluster)) for end in call.flow[:2])
        yield _Stream(callers, replicas, call.latency_weight, call.flow.bytes_per_second)


def _measured(document: TrafficDocument, cluster: Cluster) -> Iterator[_Stream]:
    def pods(end: str) -> frozenset[str]:
        namespace, _, name = end.partition("/")
        return keys_of(cluster.directory.measured_as(Party(namespace, name)))

    edges = [edge for edge in document.edges if edge.bytes_per_second != 0]
    usual = fmean([*filter(None, (edge.estimated_requests_per_second for edge in edges))] or [1])
    size = fmean([edge.bytes_per_second for edge in edges if edge.bytes_per_second] or [1]) / usual
    for edge in edges:
        # With no request, its bytes tell a stream from an idle connection's keepalives.
        volume = edge.bytes_per_second
        rate = edge.estimated_requests_per_second or (volume / size if volume else usual)
        yield _Stream(pods(edge.source), pods(edge.target), rate, volume, edge)


def _enters_everywhere(service: Service) -> bool:
    return service.spec.type == "LoadBalancer" and service.spec.external_traffic_policy != "Local"


def _is_health_check(stream: _Stream) -> bool:
    """A kubelet calls the pods on its node, and not their Service."""
    edge = stream.edge
    return bool(edge and edge.source == NODE and edge.cross_zone_bytes_per_second == 0)


def _shared(rate: float, weights: Rates) -> Rates:
    total = sum(weights.values()) or 1
    return {key: rate * weight / total for key, weight in weights.items()}


def _summed(parts: Iterable[Rates]) -> Rates:
    total = defaultdict[str, float](float)
    for part in parts:
        for node, rate in part.items():
            total[node] += rate
    return total
