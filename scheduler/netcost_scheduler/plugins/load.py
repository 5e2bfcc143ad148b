"""What the plugins that score by measured load share."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from netcost.network.pairs import Floats, fill
from netcost_scheduler.cluster.edges import Incoming
from netcost_scheduler.cluster.ledger import Sum
from netcost_scheduler.cluster.measurements import Reading
from netcost_scheduler.cluster.resources import CPU, MEMORY
from netcost_scheduler.cluster.view import Candidates, Cluster
from netcost_scheduler.notices import Notice, Reason
from netcost_scheduler.plugins.base import Plugin, ratio, rounded

Mask = NDArray[np.bool_]

OVERLOADED_FROM = 0.9

_COLUMNS = {
    CPU: (Reading.CPU, Reading.CPU_DEVIATION, Sum.CPU_ALLOCATABLE, Sum.RECENT_CPU),
    MEMORY: (Reading.MEMORY, Reading.MEMORY_DEVIATION, Sum.MEMORY_ALLOCATABLE, Sum.RECENT_MEMORY),
}


@dataclass(frozen=True)
class Usage:
    """One resource of the candidates. All but `allocatable` are fractions of a node."""

    resource: str
    allocatable: Floats
    known: Mask
    level: Floats
    """Measured, plus recently bound pods. A gap is filled with the cluster's worst value."""
    deviation: Floats
    request: Floats
    """What the incoming pod adds."""


class Loads:
    """The candidates' CPU and memory, and which of them are safe to add to."""

    def __init__(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> None:
        worst = cluster.measurements.worst
        # A resource that is measured nowhere favours no node, and is left out.
        self.usages = {
            resource: Usage(
                resource,
                allocatable=nodes.sums[size],
                known=~np.isnan(nodes.readings[level]),
                level=fill(nodes.readings[level], worst[level])
                + ratio(nodes.sums[recent], nodes.sums[size]),
                deviation=fill(nodes.readings[deviation], worst[deviation]),
                request=ratio(pod.info.requests[resource], nodes.sums[size]),
            )
            for resource, (level, deviation, size, recent) in _COLUMNS.items()
            if not np.isnan(worst[level])
        }
        self.measured: Mask = np.zeros(len(nodes), dtype=bool)
        """At least in part."""
        self.overloaded: Mask = np.zeros(len(nodes), dtype=bool)
        self.fullness: Floats = np.zeros(len(nodes))
        """Of the fuller resource, with the pod added."""
        gaps = np.zeros(len(nodes), dtype=bool)
        for usage in self.usages.values():
            with_pod = usage.level + usage.request
            self.measured |= usage.known
            self.overloaded |= usage.known & ((usage.level >= OVERLOADED_FROM) | (with_pod > 1))
            self.fullness = np.maximum(self.fullness, with_pod)
            gaps |= ~usage.known
        self.sound: Mask = self.measured & ~gaps & ~self.overloaded


class LoadPlugin(Plugin, frozen=True, kw_only=True):
    """A Trimaran formula, under the rule that an unmeasured or overloaded node never ranks best."""

    def formula(self, pod: Incoming, nodes: Candidates, loads: Loads) -> Floats:
        raise NotImplementedError

    def score(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> Floats:
        loads = Loads(pod, nodes, cluster)
        if not loads.measured.any():
            return np.zeros(len(nodes))
        scores = np.where(loads.measured, rounded(self.formula(pod, nodes, loads)), 0.0)
        if loads.sound.any():
            ceiling = max(scores[loads.sound].max() - 1, 0)
            scores = np.where(loads.sound, scores, np.minimum(scores, ceiling))
        return scores

    def notices(self, pod: Incoming, cluster: Cluster) -> list[Notice]:
        if cluster.measurements.has_load:
            return []
        message = "no node's load is measured, so nodes are compared by requests alone"
        return [Notice(Reason.LOAD_UNMEASURED, message)]
