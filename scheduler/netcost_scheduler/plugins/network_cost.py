"""Prefer nodes that are cheap to reach from the pod's peers, and keep to the edges' limits."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from netcost.model.units import format_duration, format_rate
from netcost.network.matrix import Matrix, State
from netcost.network.pairs import Floats, fill
from netcost_scheduler.cluster.edges import Edge, Incoming
from netcost_scheduler.cluster.measurements import Measurements
from netcost_scheduler.cluster.view import Candidates, Cluster
from netcost_scheduler.notices import Notice, Reason
from netcost_scheduler.plugins.base import MAX_SCORE, Plugin

HANDLING_SECONDS = 0.0005
"""Added to every cost before they are compared: next to it, microseconds of noise vanish."""
POINTS_PER_DOUBLING = 10
_BLOCK = 64
"""How many peer nodes are looked up at once, which bounds the memory of one request."""


class NetworkCost(Plugin, frozen=True, kw_only=True):
    default_weight: ClassVar[int] = 30

    def applies(self, pod: Incoming) -> bool:
        return bool(pod.edges)

    def filter(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> dict[str, str]:
        refused: dict[str, str] = {}
        for edge in pod.edges:
            for breaks, reason in _breaches(edge, nodes.names, cluster.measurements):
                for at in np.flatnonzero(breaks.any(axis=0)).tolist():
                    refused.setdefault(nodes.names[at], reason)
        return refused

    def score(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> Floats:
        """By ratio to the cheapest, so one very dear node cannot make the rest look alike."""
        costs = message_seconds(pod, nodes.names, cluster.measurements) + HANDLING_SECONDS
        if np.isnan(costs).all():
            return np.zeros(len(nodes))
        penalties = POINTS_PER_DOUBLING * np.log2(costs / np.nanmin(costs))
        penalties *= MAX_SCORE / max(np.nanmax(penalties), MAX_SCORE)
        return fill(MAX_SCORE - np.floor(penalties), 0.0)

    def notices(self, pod: Incoming, cluster: Cluster) -> list[Notice]:
        gaps = ((edge.peer.annotation, _gap(edge, cluster.measurements)) for edge in pod.edges)
        return [Notice(Reason.NETWORK_UNMEASURED, f"`{key}`: {gap}") for key, gap in gaps if gap]


def message_seconds(pod: Incoming, names: Sequence[str], measurements: Measurements) -> Floats:
    """The weighted mean over the pod's edges of a message's time, from each of the nodes."""
    weights = weights_by_node(pod, measurements)
    whole = sum(pair.max() for pair in weights.values())
    if not whole or not measurements.has_round_trips:
        return np.full(len(names), math.nan)
    mean: Floats = weighted_seconds(weights, names, measurements) / whole
    return mean


def weights_by_node(pod: Incoming, measurements: Measurements) -> dict[str, Floats]:
    """The latency and bandwidth weights of the pod's edges, by the node at their other end."""
    weights: dict[str, Floats] = {}
    for edge in pod.edges:
        both = np.array([edge.peer.latency_weight, edge.peer.bandwidth_weight])
        for node in _ends(edge, measurements):
            weights[node] = weights.get(node, 0.0) + both * edge.shares[node]
    return weights


def weighted_seconds(
    weights: Mapping[str, Floats], names: Sequence[str], measurements: Measurements
) -> Floats:
    total = np.zeros(len(names))
    for forth, back in _blocks(list(weights), names, measurements):
        latency, bandwidth = np.array([weights[node] for node in forth.sources]).T[:, :, None]
        costs = latency * (forth.latency_seconds + back.latency_seconds.T)
        costs += bandwidth * (forth.transfer_seconds + back.transfer_seconds.T)
        total += costs.sum(axis=0) / 2
    return total


def _ends(edge: Edge, measurements: Measurements) -> list[str]:
    """One replica that is cut off must not keep a pod from those that are not."""
    heard = [node for node in edge.shares if node not in measurements.unheard_nodes]
    return [node for node in heard if node not in measurements.isolated_nodes] or heard


def _gap(edge: Edge, measurements: Measurements) -> str | None:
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


def _has_unproven_rate(edge: Edge, measurements: Measurements) -> bool:
    """Whether a link is known neither to keep to `minBandwidth` nor to break it."""
    min_rate = edge.peer.min_bytes_per_second
    if min_rate is None or min_rate <= measurements.least_lower_bound:
        return False
    blocks = _blocks(_ends(edge, measurements), measurements.network.names, measurements)
    return any(
        ((_rate(forth, back) < min_rate) & ~_too_narrow(forth, back, min_rate, measurements)).any()
        for forth, back in blocks
    )


def _rate(forth: Matrix, back: Matrix) -> Floats:
    rate: Floats = np.fmin(forth.bandwidth_bytes_per_second, back.bandwidth_bytes_per_second.T)
    return rate


def _too_narrow(
    forth: Matrix, back: Matrix, min_rate: float, measurements: Measurements
) -> NDArray[np.bool_]:
    """A lower bound under the limit proves nothing: the test was capped, or ended early."""
    if measurements.least_lower_bound < min_rate:
        at_best = measurements.network_at_best
        forth, back = (at_best.matrix(block.sources, block.targets) for block in (forth, back))
    return _rate(forth, back) < min_rate


def _blocks(
    ends: Sequence[str], names: Sequence[str], measurements: Measurements
) -> Iterator[tuple[Matrix, Matrix]]:
    for start in range(0, len(ends), _BLOCK):
        block = ends[start : start + _BLOCK]
        yield measurements.network.matrix(block, names), measurements.network.matrix(names, block)


def _breaches(
    edge: Edge, names: Sequence[str], measurements: Measurements
) -> Iterator[tuple[NDArray[np.bool_], str]]:
    """Which pairs break a rule, with a row for each peer node, and the rule in words."""
    max_rtt, min_rate = edge.peer.max_rtt_seconds, edge.peer.min_bytes_per_second
    # If no link at all answers, it is the probes' traffic that is blocked, not the pods'.
    if not measurements.has_round_trips:
        return
    if max_rtt is None and min_rate is None and not measurements.has_cut_links:
        return
    for forth, back in _blocks(_ends(edge, measurements), names, measurements):
        cut = (forth.state == State.UNREACHABLE) | (back.state.T == State.UNREACHABLE)
        yield cut, f"cannot reach peer {edge.other_end}"
        if max_rtt is not None:
            slow = np.fmax(forth.rtt_seconds, back.rtt_seconds.T) > max_rtt
            yield slow, f"over maxLatency {format_duration(max_rtt)} to peer {edge.other_end}"
        if min_rate is not None:
            narrow = _too_narrow(forth, back, min_rate, measurements)
            yield narrow, f"under minBandwidth {format_rate(min_rate)} to peer {edge.other_end}"
