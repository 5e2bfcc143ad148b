"""What an application's calls cost in one layout, and how much of them crosses zones.

An edge's time is `requests * (rtt + spike_delay + loss * retransmit_timeout) + bytes / bandwidth`.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from netcost.model.traffic import known_sum
from netcost_scheduler.cache.closeness import closeness_of, zones_of
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.events import Event, Reason, some
from netcost_scheduler.offline.suggest.calls import Call, pods_of
from netcost_scheduler.planner.graph import Graph
from netcost_scheduler.planner.rebalance.traffic import Traffic
from netcost_scheduler.workloads.model import Declaration

_UNEXPLAINED_RATIO = 0.2
"""Of an edge's bytes. Less may come from callers that are not equally busy."""


class EdgeFigures(NamedTuple):
    seconds: float
    """That its requests of one second spend on the network. NaN where a link has no value."""
    cross_zone_ratio: float
    """NaN if it uses a link of which a node has no zone."""

    def cross_zone_bytes_per_second(self, call: Call) -> float | None:
        rate = call.flow.bytes_per_second
        return rate and known(rate * self.cross_zone_ratio)

    def steady_cross_zone_bytes_per_second(self, call: Call) -> float | None:
        rate = call.flow.steady_bytes_per_second
        return rate and known(rate * self.cross_zone_ratio)


class Figures(NamedTuple):
    """Of the whole application. None means unknown."""

    edges: list[EdgeFigures]
    seconds: float | None
    cross_zone_requests_ratio: float | None
    cross_zone_bytes_ratio: float | None
    cross_zone_bytes_per_second: float | None
    """Of the edges for which it is known."""
    steady_cross_zone_bytes_per_second: float | None
    """The same without bursts, and None if only bursts cross."""
    nodes: set[str]
    """Those whose links are used."""
    traffic: Traffic
    """As a move is judged: with no cost if one of those nodes is not measured."""
    requests_per_second: float

    @property
    def call_seconds(self) -> float | None:
        """The mean of one call."""
        return self.seconds and self.seconds / (self.requests_per_second or 1)

    @staticmethod
    def of(calls: Sequence[Call], cluster: Cluster, present: Cluster | None = None) -> "Figures":
        """An edge that is placed and routed as in `present` crosses zones as was measured.

        One that ignores its routing does so only in `present`, since its callers are to reconnect.
        """
        graphs = [_graph(call, cluster) for call in calls]
        edges = [_figures(graph, cluster) for graph in graphs]
        for at, call in enumerate(calls):
            volume, across = call.flow.bytes_per_second, call.flow.cross_zone_bytes_per_second
            is_measured = present and _layout(call, cluster) == _layout(call, present)
            if is_measured and volume and across is not None:
                # By way of a NodePort, a byte may cross twice.
                measured = edges[at]._replace(cross_zone_ratio=min(across / volume, 1))
                if not (unrouted := _partly_unrouted(call, edges[at], measured, cluster)):
                    edges[at] = measured
                elif cluster is present:
                    edges[at] = unrouted

        def crossing(weights: list[float]) -> float | None:
            across = sum(w * edge.cross_zone_ratio for w, edge in zip(weights, edges, strict=True))
            return known(across / sum(weights)) if sum(weights) else None

        traffic = Traffic.total([Traffic.along(graph, cluster, {}) for graph in graphs])
        has_bytes = any(call.flow.bytes_per_second for call in calls)
        total = known_sum(*map(EdgeFigures.cross_zone_bytes_per_second, edges, calls))
        steady = known_sum(*map(EdgeFigures.steady_cross_zone_bytes_per_second, edges, calls))
        return Figures(
            edges,
            known(math.fsum(edge.seconds for edge in edges)) if edges else None,
            crossing([call.latency_weight for call in calls]),
            crossing([call.bandwidth_weight for call in calls]) if has_bytes else None,
            total,
            total and (steady or None),
            {end for link in traffic.links for end in link.directions[0]},
            traffic,
            sum(call.latency_weight for call in calls),
        )


def unused_routing(calls: Sequence[Call], measured: Figures, cluster: Cluster) -> Iterator[Event]:
    """kube-proxy routes only new connections, so applied advice may long have no effect."""
    names = [
        " -> ".join(end.title(call.flow.source.namespace) for end in call.flow[:2])
        for call, edge in zip(calls, measured.edges, strict=True)
        if _partly_unrouted(call, _figures(_graph(call, cluster), cluster), edge, cluster)
    ]
    if names:
        yield Event(
            Reason.ROUTING_UNUSED,
            f"more calls of {some(names)} cross zones than `trafficDistribution` would send. Open "
            "connections keep their replica: if this lasts over five minutes, restart the callers "
            "to get what is reachable, unless they bypass kube-proxy",
        )


def with_routing(cluster: Cluster, values: Mapping[str, str]) -> Cluster:
    """A copy whose Services, by their keys, have these values of `trafficDistribution`."""
    routed = cluster.copy()
    for key, value in values.items():
        if service := cluster.directory.service(key):
            spec = structs.replace(service.spec, traffic_distribution=value)
            routed.put_service(structs.replace(service, spec=spec))
    return routed


def known(value: float) -> float | None:
    return None if math.isnan(value) else value


def _partly_unrouted(
    call: Call, routed: EdgeFigures, measured: EdgeFigures, cluster: Cluster
) -> EdgeFigures | None:
    """With as many calls going to any replica as explain what crosses zones. None if few do."""
    if not (excess := measured.cross_zone_ratio - routed.cross_zone_ratio) > _UNEXPLAINED_RATIO:
        return None
    services = cluster.directory.services_for(call.peer, call.flow.source.namespace)
    plain = with_routing(cluster, {service.key: "" for service in services})
    even = _figures(_graph(call, plain), plain)
    if not (most := even.cross_zone_ratio - routed.cross_zone_ratio) > 1e-9:
        return None
    seconds = routed.seconds + min(excess / most, 1) * (even.seconds - routed.seconds)
    return measured._replace(seconds=seconds)


def _layout(call: Call, cluster: Cluster) -> object:
    nodes = [sorted(pod.node for pod in pods_of(end, cluster)) for end in call.flow[:2]]
    return nodes, closeness_of(call.peer, call.flow.source.namespace, cluster)


def _graph(call: Call, cluster: Cluster) -> Graph:
    """As if the callers declared this edge and no other."""
    declaration = Declaration((call.peer,))
    callers = pods_of(call.flow.source, cluster)
    return Graph([replace(pod, declaration=declaration) for pod in callers], cluster)


def _figures(graph: Graph, cluster: Cluster) -> EdgeFigures:
    def crosses(*ends: str) -> float:
        one, other = map(zones_of(cluster), ends)
        return float(one != other) if (one and other) or ends[0] == ends[1] else math.nan

    shares = graph.shares({})
    if not shares:  # No probe answers on the nodes of one end.
        return EdgeFigures(math.nan, math.nan)
    across = sum(share * crosses(*ends) for ends, share in shares.items()) / sum(shares.values())
    return EdgeFigures(sum(edge.seconds for edge in graph.costs({})), across)
