"""Prefer nodes that are cheap to reach from the pod's peers, and keep to the edges' limits.

An edge costs `latency_weight * (rtt + spike_delay + loss * retransmit_timeout)` plus
`bandwidth_weight * message_bytes / bandwidth`, averaged over its replicas and both directions.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np

from netcost.model.units import format_duration, format_rate
from netcost.network.pairs import Floats, Indices, Mask, fill
from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.edges import Incoming, PeerEdge
from netcost_scheduler.cache.links import HANDLING_SECONDS
from netcost_scheduler.cache.measurements import Measurements
from netcost_scheduler.cache.names import Refusals
from netcost_scheduler.cache.reach import Weights, proportions
from netcost_scheduler.events import Event, Reason
from netcost_scheduler.framework.plugin import MAX_SCORE, Plugin
from netcost_scheduler.plugins.close_endpoints import close_seconds

POINTS_PER_DOUBLING = 10


class NetworkCost(Plugin, frozen=True, kw_only=True):
    default_weight: ClassVar[int] = 30
    on_by_default: ClassVar[bool] = True
    chain_position: ClassVar[int] = 110

    def applies(self, pod: Incoming) -> bool:
        return bool(pod.edges)

    def filter(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> Mapping[str, str]:
        breaches = [x for e in _declared(pod) for x in _breaches(e, nodes, cluster.measurements)]
        return Refusals(nodes.names, breaches) if breaches else {}

    def score(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> Floats:
        """By ratio to the cheapest, so one very expensive node cannot make the rest look alike."""
        measurements = cluster.measurements

        def scores() -> Floats:
            return _scores(_mean_seconds(pod, nodes.names, nodes.positions, measurements))

        if any(edge.preference for edge in pod.edges):  # Its cost also rests on other pods.
            return scores()
        shares = proportions(weights_by_node(pod.edges, measurements))
        return nodes.selection.keep(self, scores, given=shares)

    def events(self, pod: Incoming, cluster: Cluster) -> list[Event]:
        gaps = ((edge.peer.annotation, _gap(edge, cluster.measurements)) for edge in _declared(pod))
        return [Event(Reason.NETWORK_UNMEASURED, f"`{key}`: {gap}") for key, gap in gaps if gap]


def _declared(pod: Incoming) -> Iterator[PeerEdge]:
    return (edge for edge in pod.edges if not edge.peer.is_measured)


def _scores(seconds: Floats) -> Floats:
    costs = seconds + HANDLING_SECONDS
    if np.isnan(cheapest := np.fmin.reduce(costs, initial=np.nan)):
        return np.zeros(len(costs))
    penalties = POINTS_PER_DOUBLING * np.log2(costs / cheapest)
    # The nudge keeps the most expensive node's 100 from arriving as 99.999...
    penalties *= (MAX_SCORE + 1e-9) / max(np.fmax.reduce(penalties), MAX_SCORE)
    return fill(MAX_SCORE - np.floor(penalties), 0.0)


def message_seconds(pod: Incoming, names: Sequence[str], measurements: Measurements) -> Floats:
    """The weighted mean over the pod's edges of a message's time, from each of the nodes."""
    return _mean_seconds(pod, names, measurements.positions(names), measurements)


def _mean_seconds(
    pod: Incoming, names: Sequence[str], positions: Indices, measurements: Measurements
) -> Floats:
    weights = weights_by_node(pod.edges, measurements)
    whole = sum(map(max, weights.values()))
    if not whole or not measurements.has_round_trips:
        return np.full(len(positions), math.nan)
    mean: Floats = total_seconds(pod, names, positions, measurements) / whole
    return mean


def total_seconds(
    pod: Incoming, names: Sequence[str], positions: Indices, measurements: Measurements
) -> Floats:
    """The weighted sum over the pod's edges. `positions` are those of `names`."""
    even = weights_by_node([edge for edge in pod.edges if not edge.preference], measurements)
    total = measurements.reach.weighted_seconds(even, positions)
    for edge in pod.edges:
        if edge.preference:
            weights = weights_by_node([edge], measurements)
            total += close_seconds(weights, edge.preference, names, measurements)
    return total


def weights_by_node(edges: Sequence[PeerEdge], measurements: Measurements) -> dict[str, Weights]:
    """Those of the edges, by the node at their other end."""
    weights: dict[str, Weights] = {}
    for edge in edges:
        peer = edge.peer
        for node in _ends(edge, measurements):
            (latency, bandwidth), share = weights.get(node, (0.0, 0.0)), edge.shares[node]
            weights[node] = (
                latency + peer.latency_weight * share,
                bandwidth + peer.bandwidth_weight * share,
            )
    return weights


def _ends(edge: PeerEdge, measurements: Measurements) -> list[str]:
    """One replica that is cut off must not keep a pod from those that are not."""
    heard = [node for node in edge.shares if node not in measurements.unheard_nodes]
    return [node for node in heard if node not in measurements.isolated_nodes] or heard


def _gap(edge: PeerEdge, measurements: Measurements) -> str | None:
    if not measurements.has_round_trips:
        state = "answers the probes" if measurements.has_cut_links else "is measured"
        return f"no link {state}, so peers and their limits were not used"
    if not _ends(edge, measurements):
        return f"no probe answers on the node of {edge.other_end}, so that peer was not used"
    if edge.peer.min_bytes_per_second and not measurements.has_bandwidths:
        return "no bandwidth is measured, so `minBandwidth` was not checked"
    if _has_unproven_rate(edge, measurements):
        return (
            f"some bandwidths to {edge.other_end} are only lower bounds, "
            "so `minBandwidth` was not checked on those links"
        )
    return None


def _has_unproven_rate(edge: PeerEdge, measurements: Measurements) -> bool:
    """Whether a link is known neither to keep to `minBandwidth` nor to break it."""
    min_rate = edge.peer.min_bytes_per_second
    if min_rate is None or min_rate <= measurements.least_lower_bound:
        return False
    every = np.arange(len(measurements.network.names))
    return any(
        (
            (measurements.reach.worst([end], every).bytes_per_second < min_rate)
            & ~(measurements.reach_at_best.worst([end], every).bytes_per_second < min_rate)
        ).any()
        for end in _ends(edge, measurements)
    )


def _breaches(
    edge: PeerEdge, nodes: Candidates, measurements: Measurements
) -> Iterator[tuple[Mask, str]]:
    """Which nodes break a rule, and the rule in words."""
    max_rtt, min_rate = edge.peer.max_rtt_seconds, edge.peer.min_bytes_per_second
    # If no link at all answers, it is the probes' traffic that is blocked, not the pods'.
    if not measurements.has_round_trips or not (edge.is_limited or measurements.has_cut_links):
        return
    ends, peer = _ends(edge, measurements), f"peer {edge.other_end}"
    worst = measurements.reach.worst(ends, nodes.positions)
    yield worst.cut, f"cannot reach {peer}"
    if max_rtt is not None:
        yield worst.rtt_seconds > max_rtt, f"over maxLatency {format_duration(max_rtt)} to {peer}"
    if min_rate is not None:
        # A lower bound under the limit proves nothing: the test was capped, or ended early.
        if measurements.least_lower_bound < min_rate:
            worst = measurements.reach_at_best.worst(ends, nodes.positions)
        narrow = worst.bytes_per_second < min_rate
        yield narrow, f"under minBandwidth {format_rate(min_rate)} to {peer}"
