"""Trimaran's Peaks: prefer the node whose power draw the pod raises least.

A node with no model or no capacity scores 0, where upstream ranks it best.
"""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field

from netcost.network.pairs import Floats
from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.edges import Incoming
from netcost_scheduler.cache.ledger import Sum
from netcost_scheduler.cache.measurements import Reading
from netcost_scheduler.events import Event, Reason
from netcost_scheduler.framework.load import LoadPlugin, Loads
from netcost_scheduler.framework.plugin import MAX_SCORE, ratio
from netcost_scheduler.workloads.resources import CPU

NO_MODEL = "Peaks has no power model for any node; give `NodePowerModel` or NODE_POWER_MODEL"

_Watts = Annotated[float, Meta(ge=-1e9, le=1e9)]


class PowerModel(Struct, frozen=True, forbid_unknown_fields=True):
    """Power is k0 + k1 * e^(k2 * CPU percent)."""

    k0: _Watts = 0.0
    k1: _Watts = 0.0
    k2: Annotated[float, Meta(ge=-5, le=5)] = 0.0


class Peaks(LoadPlugin, frozen=True, kw_only=True):
    node_power_model: dict[str, PowerModel] = field(default={}, name="NodePowerModel")

    def formula(self, pod: Incoming, nodes: Candidates, loads: Loads) -> Floats:
        jumps = self.power_jumps(pod, nodes)
        ranked = ~np.isnan(jumps)
        # Power curves flatten, so an overloaded node would set the scale for the others.
        if (preferred := ranked & loads.preferred).any():
            ranked = preferred
        scores = np.zeros(len(nodes))
        scores[ranked] = lowest_wins(jumps[ranked])
        return scores

    def events(self, pod: Incoming, cluster: Cluster) -> list[Event]:
        events = super().events(pod, cluster)
        if any(name in cluster.nodes for name in self.node_power_model):
            return events
        return [*events, Event(Reason.NO_POWER_MODEL, NO_MODEL)]

    def power_jumps(self, pod: Incoming, nodes: Candidates) -> Floats:
        """Upstream's raw score; NaN where it says 0 for lack of a model, a reading or room."""
        models = map(self.node_power_model.get, nodes.names)
        k1, k2 = np.array([(m.k1, m.k2) if m else (np.nan, np.nan) for m in models]).T
        capacity = nodes.sums[Sum.CPU_CAPACITY]
        before = 100 * (nodes.readings[Reading.CPU] + ratio(nodes.sums[Sum.RECENT_CPU], capacity))
        after = before + 100 * ratio(pod.info.requests[CPU], capacity)
        before, after = np.where(after.round(9) <= 100, [before, after], np.nan)
        jumps: Floats = np.trunc(1e15 * k1 * (np.exp(k2 * after) - np.exp(k2 * before)))
        return jumps


def lowest_wins(costs: Floats) -> Floats:
    if not costs.any():
        return np.zeros(len(costs))
    span = np.ptp(costs) or 1.0
    scores: Floats = MAX_SCORE - np.trunc(MAX_SCORE * ((costs - costs.min()) / span))
    return scores
