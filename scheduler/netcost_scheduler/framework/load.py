"""What the plugins that score by measured load share.

A node is overloaded at `OVERLOADED_FROM`, or if the pod's requests would take it past 100%.

Unlike in Trimaran, all four count recently bound pods, also after a restart. They take the greater
of the mean and the last sample, and old values expire.
"""

from typing import ClassVar, NamedTuple

import numpy as np

from netcost.caching import cached_property
from netcost.network.pairs import Floats, Mask, fill
from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.edges import Incoming
from netcost_scheduler.cache.ledger import Sum
from netcost_scheduler.cache.measurements import Reading
from netcost_scheduler.events import Event, Reason
from netcost_scheduler.framework.plugin import Plugin, rounded
from netcost_scheduler.workloads.resources import CPU, MEMORY

OVERLOADED_FROM = 0.9
TOLERANCE = 0.15
"""When all nodes hover around the threshold, noise must not overrule every other score."""

_RESOURCES = CPU, MEMORY
_LEVELS = [Reading.CPU, Reading.MEMORY]
_DEVIATIONS = [Reading.CPU_DEVIATION, Reading.MEMORY_DEVIATION]
_SIZES = slice(Sum.CPU_ALLOCATABLE, Sum.MEMORY_ALLOCATABLE + 1)
_RECENT = slice(Sum.RECENT_CPU, Sum.RECENT_MEMORY + 1)


class Usage(NamedTuple):
    """One resource's row of `Loads`."""

    allocatable: Floats
    level: Floats
    deviation: Floats


class _Samples:
    """The part of `Loads` that rests on the snapshot alone."""

    def __init__(self, nodes: Candidates, worst: Floats) -> None:
        # A resource that is measured nowhere favours no node, and is left out.
        has_cpu, has_memory = (~np.isnan(worst[_LEVELS])).tolist()
        self.rows = slice(0 if has_cpu else 1, 2 if has_memory else 1)

        def table(readings: list[Reading]) -> Floats:
            return np.array([nodes.readings[reading] for reading in readings])[self.rows]

        levels = table(_LEVELS)
        self.known: Mask = ~np.isnan(levels)
        self.level = fill(levels, worst[_LEVELS][self.rows, None])
        self.deviation = fill(table(_DEVIATIONS), worst[_DEVIATIONS][self.rows, None])
        self.measured = _in_any_row(self.known)
        self.complete: Mask = self.measured & self.known.all(axis=0)


class Loads:
    """The candidates' CPU and memory, and which of them are safe to add to.

    Its tables have a row for each resource. All but `allocatable` are fractions of a node.
    """

    def __init__(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> None:
        samples = nodes.selection.keep(Loads, lambda: _Samples(nodes, cluster.measurements.worst))
        self._resources, self._known = _RESOURCES[samples.rows], samples.known
        self.measured, self.complete = samples.measured, samples.complete
        """Measured at least in part, and in every resource."""
        self.deviation = samples.deviation
        self.allocatable = nodes.sums.stacked(_SIZES)[samples.rows]
        size = np.where(self.allocatable > 0, self.allocatable, np.inf)
        self.level: Floats = samples.level + nodes.sums.stacked(_RECENT)[samples.rows] / size
        """Measured, plus recently bound pods. A gap is filled with the cluster's worst value."""
        requests = np.array([[pod.info.requests[resource]] for resource in _RESOURCES], float)
        self.with_pod: Floats = self.level + requests[samples.rows] / size
        hot = self.level >= OVERLOADED_FROM
        self._excess = (hot | (self.with_pod > 1)) & self._known
        self.hot = _in_any_row(hot & self._known)
        """Overloaded even without the pod."""
        self.overloaded = _in_any_row(self._excess)
        self.sound: Mask = self.complete & ~self.overloaded
        self._sound_count = np.count_nonzero(self.sound)

    @staticmethod
    def of(pod: Incoming, nodes: Candidates, cluster: Cluster) -> "Loads":
        """Worked out once for all plugins."""
        if (key := (Loads, pod.info)) not in nodes.worked_out:
            nodes.worked_out[key] = Loads(pod, nodes, cluster)
        loads: Loads = nodes.worked_out[key]
        return loads

    @property
    def are_all_sound(self) -> bool:
        return bool(0 < self._sound_count == len(self.sound))

    @property
    def usages(self) -> dict[str, Usage]:
        rows = map(Usage, self.allocatable, self.level, self.deviation)
        return dict(zip(self._resources, rows, strict=True))

    @cached_property
    def excused(self) -> Mask:
        """Overloaded, but only in resources in which the least busy node is not clearly better."""
        if not self.overloaded.any():
            return self.overloaded
        fullness = np.maximum.reduce(self.with_pod)
        rivals = self.sound if self._sound_count else self.measured
        least_busy = np.where(rivals, fullness, np.inf).argmin()
        behind = self.with_pod >= self.with_pod[:, least_busy, None] + TOLERANCE
        excused = self.overloaded & ~_in_any_row(behind & self._excess)
        return excused & (fullness < 1) if self._sound_count else excused

    @property
    def preferred(self) -> Mask:
        """The sound nodes or, if there is none, the least overloaded."""
        if self._sound_count:
            return self.sound
        return self.excused | (self.measured & ~self.overloaded)


def _in_any_row(table: Mask) -> Mask:
    found: Mask = np.logical_or.reduce(table)
    return found


class LoadPlugin(Plugin, frozen=True, kw_only=True):
    """A Trimaran formula, under the rule that an unmeasured or overloaded node never ranks best."""

    chain_position: ClassVar[int] = 130

    def formula(self, pod: Incoming, nodes: Candidates, loads: Loads) -> Floats:
        """Each subclass's own scores, before that rule is applied."""
        raise NotImplementedError

    def score(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> Floats:
        loads = Loads.of(pod, nodes, cluster)
        if loads.are_all_sound:
            return rounded(self.formula(pod, nodes, loads))
        if not loads.measured.any():
            return np.zeros(len(nodes))
        scores = np.where(loads.measured, rounded(self.formula(pod, nodes, loads)), 0.0)
        preferred = loads.preferred
        ceiling = max(np.where(preferred, scores, 0.0).max() - 1, 0)
        return np.where(preferred, scores, np.minimum(scores, ceiling))

    def events(self, pod: Incoming, cluster: Cluster) -> list[Event]:
        if cluster.measurements.has_load:
            return []
        message = "no node's load is measured, so nodes are compared by requests alone"
        return [Event(Reason.LOAD_UNMEASURED, message)]
