"""The Services whose close routing gives some replicas far more calls than the others.

A replica must be overloaded for a minute. A Service is not judged while its replicas or callers
roll out, or if they run on an unseen node.
"""

import asyncio
import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from netcost.model import routing
from netcost.model.findings import Check, Finding
from netcost.model.objects import Service
from netcost.model.phrases import abridged
from netcost.model.second_networks import unseen_on_pod_network
from netcost_exporter.pacing import in_turns, in_worker, rest_after
from netcost_exporter.traffic.informers import Replica
from netcost_exporter.traffic.ledger import RouteRates
from netcost_exporter.traffic.tracker import TrafficTracker

log = logging.getLogger(__name__)

UNNAMED = "a Service"
"""In a summary. Only a reader of the traffic gets the name in its place."""

_PAUSE_SECONDS, _CORE_SHARE = 10.0, 0.02
_READING_SECONDS = 10.0
"""The least that a collector counts over."""
_LEAST_CALLS_PER_SECOND = 5.0
"""Of an overloaded replica."""
_ROLLOUT_SECONDS = 600.0
"""A Deployment's default deadline for progress."""
_MOST_UNSEEN_SHARE = 0.05
"""A large cluster always has an unseen node, and callers that only such nodes run."""


class Verdict(NamedTuple):
    findings: Sequence[Finding] = ()
    checks: Sequence[Check] = ()


class Overloads:
    """Goes by the last readings. A mean of minutes would blame a rollout that is over."""

    def __init__(self, tracker: TrafficTracker, nodes: Collection[str]) -> None:
        self.verdict = Verdict()
        self._tracker, self._nodes = tracker, nodes

    async def run(self) -> None:
        while True:
            began = time.monotonic()
            try:
                self.verdict = await self._judge(began)
            except Exception:  # Measuring and scheduling go on without these findings.
                log.exception("the Services' routing could not be judged")
                self.verdict = Verdict()
            await rest_after(began, share=_CORE_SHARE, longest=60)
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _judge(self, now: float) -> Verdict:
        tracker, informers = self._tracker, self._tracker.informers
        if not informers or not (services := informers.close_services()):
            return Verdict()
        namespaces = {service.metadata.namespace for service in services}
        calls = defaultdict[str, list[RouteRates]](list)
        async for node, record in in_turns(list(tracker.ledger.collectors.items())):
            if node in tracker.ledger.collectors and not tracker.is_silent(record, now):
                for rates in tracker.ledger.rates(node):
                    target = rates.route.target
                    if rates.latest_requests_per_second and target.partition("/")[0] in namespaces:
                        calls[target].append(rates)
        reasons = tracker.unseen(now)
        scene = Scene(
            calls, unseen_on_pod_network(reasons, reasons), len(self._nodes), tracker.zone_of
        )
        return await in_worker(judge, services, informers.replicas(), scene, time.time())


class Scene(NamedTuple):
    calls: Mapping[str, Sequence[RouteRates]]
    """By the workload that is called."""
    unseen: Collection[str]
    node_count: int
    zone: routing.ZoneOf


def judge(
    services: Iterable[Service], pods: Iterable[Replica], scene: Scene, now: float
) -> Verdict:
    """`now` is in Unix seconds."""
    by_namespace, by_workload = defaultdict(list), defaultdict(list)
    for pod in pods:
        by_namespace[pod.workload.partition("/")[0]].append(pod)
        by_workload[pod.workload].append(pod)
    rolling = {name for name, own in by_workload.items() if _is_rolling_out(own, now)}
    hidden = {name for name, own in by_workload.items() if any(x.node in scene.unseen for x in own)}
    is_blind = len(scene.unseen) > _MOST_UNSEEN_SHARE * scene.node_count

    found, unjudged = [], 0
    for service in services:
        wanted = service.spec.selector.items()
        selected = [
            x for x in by_namespace[service.metadata.namespace] if wanted <= x.labels.items()
        ]
        workloads = {pod.workload for pod in selected}
        replicas = Counter(pod.node for pod in selected if pod.is_ready)
        calls = [
            rates
            for workload in workloads
            for rates in scene.calls.get(workload, ())
            if rates.route.target_node in replicas
            # `Local` keeps calls from outside on their node, whatever the Service prefers.
            and (rates.route.source_node or service.spec.external_traffic_policy != "Local")
        ]
        involved = workloads | {rates.route.source for rates in calls}
        if is_blind or involved & hidden:
            unjudged += 1
        elif not involved & rolling and (x := _overload(service, replicas, calls, scene.zone)):
            found.append(x)
    detail = (
        f"{unjudged} of the Services that prefer close endpoints cannot be judged, "
        f"since the traffic of {abridged(sorted(scene.unseen), 3)} is unseen"
    )
    return Verdict(
        [finding for _, finding in sorted(found, key=lambda pair: -pair[0])],
        [Check(name="close_routing", state="skipped", detail=detail)] if unjudged else [],
    )


def _is_rolling_out(pods: Sequence[Replica], now: float) -> bool:
    """A canary that stays, or a pod that never gets ready, is how things are."""
    young = [pod for pod in pods if now - pod.created_at < _ROLLOUT_SECONDS]
    is_mixed = len({pod.revision for pod in pods}) > 1
    return any(is_mixed or not pod.is_ready for pod in young)


def _overload(
    service: Service, replicas: Counter[str], calls: Sequence[RouteRates], zone: routing.ZoneOf
) -> tuple[float, Finding] | None:
    """The routing must predict it, and the replicas must show it.

    Calls may bypass the Service, and a few long connections are uneven under any routing.
    """
    sent, closeness = defaultdict[str, float](float), routing.service_closeness(service)
    for rates in calls:
        sent[rates.via] += rates.latest_requests_per_second
    if not (worst := routing.overload(sent, replicas, closeness, zone)):
        return None
    nodes = routing.takers(worst.node, replicas, closeness, zone)
    count, total = sum(replicas[node] for node in nodes), sum(sent.values())
    taken = sum(x.latest_requests_per_second for x in calls if x.route.target_node in nodes)
    times = taken / count / (total / replicas.total())
    if taken / count < _LEAST_CALLS_PER_SECOND or times <= routing.MOST_SHARE * _noise(taken):
        return None
    its_zone = zone(worst.node) if closeness is routing.Closeness.ZONE else None
    place = f"in zone {its_zone}" if its_zone else f"on {worst.node}"
    return times, Finding(
        kind="overloaded_replicas",
        service=service.key,
        nodes=sorted(nodes),
        zones=[its_zone] if its_zone else [],
        summary=f"Close routing overloads the replicas of {UNNAMED} {place}: "
        f"{times:.1f} times their even share",
        evidence=[
            f"ready replicas {place}: {count} of {replicas.total()}, "
            f"with {taken / total:.0%} of about {total:,.0f} calls a second",
            f"`trafficDistribution: {service.spec.traffic_distribution}` keeps calls near their "
            "callers, however few the replicas there",
        ],
        remedy=f"Spread the callers as the replicas are spread, or add replicas {place}. "
        "To end it at once, remove `trafficDistribution` from the Service.",
    )


def _noise(calls_per_second: float) -> float:
    """Small counts of pods often give exactly the limit, and chance must not tip that over."""
    return 1.02 + 1 / math.sqrt(calls_per_second * _READING_SECONDS)
