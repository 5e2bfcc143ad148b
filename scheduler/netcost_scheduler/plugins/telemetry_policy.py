"""The TASPolicy that a pod names: `dontschedule` filters, and `scheduleonmetric` scores.

Unlike upstream, old values expire, `Equals` ranks all nodes alike, and a pod that names an unknown
policy is placed, with an event.
"""

from typing import ClassVar

import numpy as np

from netcost.network.pairs import Floats
from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.edges import Incoming
from netcost_scheduler.cache.telemetry import (
    DONT_SCHEDULE,
    POLICY_LABEL,
    SCHEDULE_ON_METRIC,
    TasPolicy,
)
from netcost_scheduler.events import Event, Reason
from netcost_scheduler.framework.plugin import MAX_SCORE
from netcost_scheduler.framework.policy import PolicyPlugin, missing, unanswered

_LEAD = 10
"""Of the best node over the next, at least. Upstream has it between all ranks, and goes below 0."""


class TelemetryPolicy(PolicyPlugin, frozen=True, kw_only=True):
    default_weight: ClassVar[int] = 30
    """A pod that names a policy cares more about that than about load in general."""

    def applies(self, pod: Incoming) -> bool:
        return POLICY_LABEL in pod.info.pod.metadata.labels

    def filter(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> dict[str, str]:
        if not (policy := _policy_of(pod, cluster)):
            return {}
        title = f"TASPolicy {policy.name}"
        if DONT_SCHEDULE in policy.faults:
            return dict.fromkeys(nodes.names, f"{title}: {policy.faults[DONT_SCHEDULE]}")
        if reason := unanswered(title, policy.metrics(DONT_SCHEDULE, SCHEDULE_ON_METRIC), cluster):
            return dict.fromkeys(nodes.names, reason)
        violations = policy.violations(DONT_SCHEDULE, cluster.series)
        refused = filter(violations.__contains__, nodes.names)
        return {node: f"violates {title} ({violations[node]})" for node in refused}

    def score(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> Floats:
        scores, policy = np.zeros(len(nodes)), _policy_of(pod, cluster)
        for rule in policy.rules(SCHEDULE_ON_METRIC) if policy else ():
            values = cluster.metric(rule.metricname, nodes.names)
            known = ~np.isnan(values)
            sign = {"LessThan": 1, "GreaterThan": -1, "Equals": 0}[rule.operator]
            scores[known] = _by_rank(sign * values[known])
        return scores

    def events(self, pod: Incoming, cluster: Cluster) -> list[Event]:
        if not (policy := _policy_of(pod, cluster)):
            name = pod.labels[POLICY_LABEL]
            message = f"`{POLICY_LABEL}`: namespace {pod.namespace} has no TASPolicy {name!r}"
            return [Event(Reason.UNKNOWN_POLICY, f"{message}; the label was ignored")]
        title, events = f"TASPolicy {policy.name}", []
        for kind, fault in policy.faults.items():
            outcome = "the pod waits" if kind == DONT_SCHEDULE else "that strategy was ignored"
            events.append(Event(Reason.INVALID_POLICY, f"{title}: {fault}; {outcome}"))
        for message in missing(title, policy.metrics(DONT_SCHEDULE, SCHEDULE_ON_METRIC), cluster):
            events.append(Event(Reason.METRIC_MISSING, f"{message}; its rules were not used"))
        return events


def _policy_of(pod: Incoming, cluster: Cluster) -> TasPolicy | None:
    return cluster.platform.policies.get(f"{pod.namespace}/{pod.labels[POLICY_LABEL]}")


def _by_rank(values: Floats) -> Floats:
    """The lowest gets 100, and the others even steps down. Only a node with no value gets 0."""
    distinct, ranks = np.unique(values, return_inverse=True)
    count = max(len(distinct), 2)
    second = min(MAX_SCORE * (1 - 1 / count), MAX_SCORE - _LEAD)
    return np.where(ranks == 0, MAX_SCORE, np.maximum(second * (count - ranks) / (count - 1), 1))
