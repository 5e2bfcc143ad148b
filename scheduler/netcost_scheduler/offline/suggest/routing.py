"""Which Services should prefer close endpoints, and why the others should not."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from netcost.model.objects import Service
from netcost.model.routing import (
    MOST_SHARE,
    Closeness,
    Overload,
    other_routing,
    overload,
    service_closeness,
    shares,
    takers,
)
from netcost.model.traffic import Party
from netcost.model.units import format_duration
from netcost.network.pairs import Floats
from netcost_scheduler.cache.closeness import endpoints, zones_of
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.offline.suggest.calls import Calls
from netcost_scheduler.offline.suggest.demand import Demand, Inflow, keys_of
from netcost_scheduler.offline.suggest.figures import known
from netcost_scheduler.offline.suggest.running import Running

_FIRST_MINORS = {"PreferSameZone": 34, "PreferClose": 31}
"""From which Kubernetes each value needs no feature gate. `PreferSameNode` came with the first."""
_BY_NODE = "PreferSameNode"

_LEAST_CROSSING_SAVED = 0.02
_CLEARLY, _NOISE_SECONDS = 1.25, 0.0002
"""A cost is higher than another only by more than this factor and these seconds together."""
_NOTABLE_DELAY_SECONDS = 0.001
"""The mean delay by loss and spikes at which they decide the 99th percentile."""
_BY_NODE_LEFT, _BY_NODE_SAVED_SECONDS = 0.7, 0.00005
_NO_BUSIER = 1.05


class Route(NamedTuple):
    """The advice for one Service, and what it saves all callers. None means unknown."""

    traffic_distribution: str
    replicas: frozenset[str]
    """Services with the same ones share one saving."""
    saved_seconds: float | None
    """A call."""
    saved_cross_zone_bytes_per_second: float | None
    """Without bursts."""


class Routing(NamedTuple):
    """By the Service's key."""

    advised: Mapping[str, Route]
    held_back: Mapping[str, str]
    after_rollout: Mapping[str, str] = {}
    """The values for those that are held back only until a rollout that no patch starts."""

    @property
    def values(self) -> dict[str, str]:
        return {key: route.traffic_distribution for key, route in self.advised.items()}


class _Harm(NamedTuple):
    """Advice for this Service would overload a later one that already prefers close endpoints."""

    service: str
    reason: str


class Router:
    """For the namespace's Services that have several replicas."""

    def __init__(self, running: Running, calls: Calls, present: Cluster) -> None:
        self._present, self._demand, self._minor = present, Demand(calls, present), running.minor
        self._targets, self._ours = calls.targets, running.scheduler_names
        services = filter(None, map(present.directory.service, running.services))
        pods = ((service, keys_of(present.directory.behind(service))) for service in services)
        self._services = {s.key: (s, replicas) for s, replicas in pods if len(replicas) > 1}
        # With no version, the value that every version with the field takes.
        minor = self._minor or min(_FIRST_MINORS.values())
        self._by_zone = next((v for v, first in _FIRST_MINORS.items() if first <= minor), "")

    @property
    def at_best(self) -> dict[str, str]:
        """What may be advised, if the pods are placed to suit."""
        services = self._services.items()
        return {key: self._by_zone for key, (service, _) in services if not self._obstacle(service)}

    def advise(self, cluster: Cluster, placed: Collection[str] = ()) -> Routing:
        """For one layout. `placed` are the keys of the pods that netcost is to place."""
        barred = dict[str, str]()
        while isinstance(found := self._advise(cluster, placed, barred), _Harm):
            barred[found.service] = found.reason
        return found

    def _advise(
        self, cluster: Cluster, placed: Collection[str], barred: Mapping[str, str]
    ) -> Routing | _Harm:
        advised, held_back, busy = dict[str, Route](), dict[str, str](), dict[str, float]()
        causes = dict[str, str]()  # By pod, the last advice that changes how busy it is.
        for service, replicas in self._callers_first():
            serving = endpoints([cluster.pods[key] for key in replicas], cluster)
            nodes = {pod.key: pod.node for pod in serving}
            inflow = self._demand.of(service, replicas, cluster, busy)
            if not any(inflow.calls.values()):
                continue
            choice = _Choice(inflow, Counter(nodes.values()), cluster)
            closeness, callers = service_closeness(service), self._demand.callers(replicas)
            cause = max(filter(None, map(causes.get, callers)), default=None)
            if closeness and cause and (after := choice.overload(closeness)):
                usual = self._demand.of(service, replicas, cluster, {})
                before = _Choice(usual, Counter(nodes.values()), cluster).overload(closeness)
                if not before or after.times > _NO_BUSIER * before.times:
                    name = service.metadata.name
                    return _Harm(cause, f"it would overload {name}: {_too_busy(after)}")
            if not service.spec.traffic_distribution:
                best = choice.best(may_pin=self._may_pin(replicas | callers, cluster, placed))
                if reason := barred.get(service.key) or self._objection(service, choice, best):
                    held_back[service.key] = reason
                elif closeness := best:
                    value = _BY_NODE if best is Closeness.NODE else self._by_zone
                    advised[service.key] = Route(value, replicas, *choice.saving(best))
                    cause = service.key
            has_moved = any(node != self._present.pods[key].node for key, node in nodes.items())
            if closeness and (has_moved or cause):
                each = choice.shares(closeness)
                busy |= {key: each[node] for key, node in nodes.items()}
                causes |= dict.fromkeys(replicas, cause) if cause else {}
        return Routing(dict(sorted(advised.items())), dict(sorted(held_back.items())))

    def _may_pin(self, keys: Collection[str], cluster: Cluster, placed: Collection[str]) -> bool:
        """Another scheduler's next rollout would pile callers onto one replica's node."""
        pods = (cluster.pods[key] for key in keys)
        return self._by_zone == "PreferSameZone" and all(
            pod.key in placed or pod.is_daemon or pod.pod.spec.scheduler_name in self._ours
            for pod in pods
        )

    def _objection(self, service: Service, choice: "_Choice", best: Closeness | None) -> str | None:
        if best:
            return self._obstacle(service) or choice.objection(best)
        node = choice.unlabelled_node
        return node and f"a replica's node, {node}, has no zone label, so kube-proxy ignores zones"

    def _obstacle(self, service: Service) -> str | None:
        if owners := service.metadata.owner_references:
            return f"its {owners[0].kind} would undo a patch"
        if service.spec.traffic_distribution:
            return "it has a `trafficDistribution`"
        if not self._by_zone:
            first = min(_FIRST_MINORS.values())
            return f"it takes Kubernetes 1.{first}, and this cluster has 1.{self._minor}"
        return other_routing(service) or self._bypass(service)

    def _bypass(self, service: Service) -> str | None:
        """Counts name pods, and not the Service that led to them, so the gain may be none."""
        pod = self._present.pods[min(self._services[service.key][1])]
        services = self._present.directory.services_of(pod)
        named = [x for x in services if Party(pod.namespace, x.metadata.name) in self._targets]
        if service in named and service.metadata.name != pod.workload:
            return None
        is_stateful = any(x.kind == "StatefulSet" for x in pod.pod.metadata.owner_references)
        for other in services if is_stateful else named:
            if other.spec.cluster_ip == "None":
                return (
                    f"callers may use the headless {other.metadata.name} instead, and choose a "
                    "replica themselves"
                )
        return None

    def _callers_first(self) -> Iterator[tuple[Service, frozenset[str]]]:
        """One Service's routing changes how busy its replicas are as callers of the next."""
        left = dict(sorted(self._services.items()))
        callers = {key: self._demand.callers(pods) - pods for key, (_, pods) in left.items()}
        while left:
            undecided = {key for _, replicas in left.values() for key in replicas}
            ready = [key for key in left if callers[key].isdisjoint(undecided)]
            yield from map(left.pop, ready or [next(iter(left))])


def _too_busy(found: Overload) -> str:
    return (
        f"the replica on {found.node} would get {found.times:.3g} times its even share of calls, "
        f"and the limit is {MOST_SHARE}"
    )


class _Choice:
    """For one Service. Arrays have a row for each calling node, and a column for each called."""

    def __init__(self, inflow: Inflow, replicas: Counter[str], cluster: Cluster) -> None:
        self._inflow, self._replicas, self._zone = inflow, replicas, zones_of(cluster)
        self._callers = sorted(node for node, rate in inflow.calls.items() if rate)
        self._nodes = sorted(replicas)
        rates = np.array([inflow.calls[node] for node in self._callers])
        self._weights = rates / rates.sum()
        network = cluster.measurements.network
        forth = network.matrix(self._callers, self._nodes)
        back = network.matrix(self._nodes, self._callers)
        size = (inflow.bytes_per_second or 0) / rates.sum()
        messages = size / (network.snapshot.cost.message_bytes or 1)
        latency = (forth.latency_seconds + back.latency_seconds.T) / 2
        self._seconds = latency + messages * (forth.transfer_seconds + back.transfer_seconds.T) / 2
        self._delay = latency - (forth.rtt_seconds + back.rtt_seconds.T) / 2
        zones = [self._zone(node) for node in self._nodes]
        self._crosses = np.array(
            [[float(zone != self._zone(caller)) for zone in zones] for caller in self._callers]
        )

    @property
    def unlabelled_node(self) -> str | None:
        """One with a replica and no zone, if others have a zone."""
        has_zones = any(map(self._zone, [*self._callers, *self._nodes]))
        return next((node for node in self._nodes if has_zones and not self._zone(node)), None)

    def overload(self, closeness: Closeness) -> Overload | None:
        return overload(self._inflow.load, self._replicas, closeness, self._zone)

    def best(self, *, may_pin: bool) -> Closeness | None:
        """None if no routing gains."""
        if may_pin and self._gains_by_node():
            return Closeness.NODE
        saved = self._saved(self._crosses, Closeness.ZONE)
        return Closeness.ZONE if saved >= _LEAST_CROSSING_SAVED else None

    def objection(self, closeness: Closeness) -> str | None:
        if found := self.overload(closeness):
            return _too_busy(found)
        for values, noise in (self._seconds, _NOISE_SECONDS), (self._delay, _NOTABLE_DELAY_SECONDS):
            even, close = self._each(values, None), self._each(values, closeness)
            for row in np.flatnonzero(close > _CLEARLY * even + noise)[:1]:
                return self._bad_link(row, values, closeness)
        # A cut link makes both means infinite. Its callers must not fail more often.
        cut = np.isnan(self._seconds).astype(float)
        for row in np.flatnonzero(self._each(cut, closeness) > self._each(cut, None) + 1e-9)[:1]:
            return self._bad_link(row, cut, closeness)
        return None

    def saving(self, closeness: Closeness) -> tuple[float | None, float | None]:
        inflow, seconds = self._inflow, known(self._saved(self._seconds, closeness))
        volume = inflow.bytes_per_second
        if not (volume and all(map(self._zone, [*self._callers, *self._nodes]))):
            return seconds, None
        # Calls may stay in their zone already, by a mesh or through another Service.
        share = min(
            self._saved(self._crosses, closeness), inflow.cross_zone_bytes_per_second / volume
        )
        steady = volume - inflow.burst_bytes_per_second
        return seconds, share * steady if steady else None

    def shares(self, closeness: Closeness) -> dict[str, float]:
        return shares(self._inflow.load, self._replicas, closeness, self._zone)

    def _gains_by_node(self) -> bool:
        """With no replica busier than by zone, the loss of one overloads no other, either."""
        ways = Closeness.ZONE, Closeness.NODE
        by_zone, by_node = (self._each(self._seconds, way) for way in ways)
        if not np.isfinite(by_zone).all() or (by_node > by_zone + 1e-9).any():
            return False
        before, after = by_zone @ self._weights, by_node @ self._weights
        load, pinned_load = map(self.shares, ways)
        return bool(after <= min(_BY_NODE_LEFT * before, before - _BY_NODE_SAVED_SECONDS)) and all(
            pinned_load[node] <= _NO_BUSIER * load[node] for node in load
        )

    def _bad_link(self, row: int, values: Floats, closeness: Closeness) -> str:
        column = int(np.where(self._parts(closeness)[row] > 0, values[row], -1).argmax())
        seconds = known(self._seconds[row, column])
        cost = (
            "is cut or unknown" if seconds is None else f"costs {format_duration(seconds)} a call"
        )
        return (
            f"callers on {self._callers[row]} would be pinned behind a bad link: that to "
            f"{self._nodes[column]} {cost}"
        )

    def _saved(self, values: Floats, closeness: Closeness) -> float:
        before, after = (float(self._each(values, x) @ self._weights) for x in (None, closeness))
        return before - after if math.isfinite(before + after) else math.nan

    def _each(self, values: Floats, closeness: Closeness | None) -> Floats:
        """The mean of each calling node. Infinite if it uses a link that has no value."""
        parts = self._parts(closeness)
        means: Floats = np.where(parts > 0, parts * values, 0).sum(axis=1)
        return np.where(np.isnan(means), math.inf, means)

    def _parts(self, closeness: Closeness | None) -> Floats:
        near = (takers(caller, self._replicas, closeness, self._zone) for caller in self._callers)
        counts = np.array([[self._replicas[n] * (n in row) for n in self._nodes] for row in near])
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))
