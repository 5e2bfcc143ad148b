"""What every plugin is.

A rule between pods can give `terms` to the solver, and must set `masks_nodes = False` if placing
another pod can make it pass. Only an `InTreeFilter` may use `Platform.objects`, `Platform.keep` and
`Volumes`: the live cache does not keep those current, and the extender skips such filters.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from msgspec import Struct

from netcost.network.pairs import Floats
from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.edges import Incoming
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.events import Event
from netcost_scheduler.solver import Rule

MAX_SCORE = 100
BY_NETCOST = "netcost "
"""Begins the reasons that are not to be taken for kube-scheduler's own."""


class Resource(NamedTuple):
    """Anything that pods use up on a node."""

    requests: Sequence[int]
    """For each pod."""
    room: Sequence[int]
    """For each node."""


class Plugin(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """A filter, a score or both. The class's name is the plugin's, and its fields the arguments."""

    default_weight: ClassVar[int] = 10
    on_by_default: ClassVar[bool] = False
    chain_position: ClassVar[int] = 200
    """A node gets the reason of the first filter that refuses it."""
    masks_nodes: ClassVar[bool] = True
    """Whether the solver needs `filter`. If not, `terms` say it all."""

    @property
    def name(self) -> str:
        return type(self).__name__

    def metrics(self) -> Sequence[str]:
        """The node metrics that it reads. The scheduler keeps them fresh, as for a policy."""
        return ()

    def applies(self, pod: Incoming) -> bool:
        """Whether the other methods are worth calling. It must be cheap."""
        return True

    def filter(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> Mapping[str, str]:
        """The refused nodes, with reasons.

        A reason must hold no measured value: kube-scheduler retries at once when the text changes.
        """
        return {}

    def score(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> Floats:
        """From 0 to 100 for each node; higher wins. The chain rounds."""
        return np.zeros(len(nodes))

    def terms(
        self, pods: Sequence[PodInfo], nodes: Candidates, cluster: Cluster
    ) -> Iterable[Rule | Resource]:
        """For the solver: what `filter` demands among these waiting pods, known by position.

        A plan holds without them, since it is replayed through `filter`. They guide the search.
        """
        return ()

    def events(self, pod: Incoming, cluster: Cluster) -> list[Event]:
        """What the plugin would have used for this pod, but could not."""
        return []


class FilterPlugin(Plugin, frozen=True, kw_only=True):
    """A hard rule. It is always on, and has no weight and no settings."""


class InTreeFilter(FilterPlugin, frozen=True, kw_only=True):
    """One of kube-scheduler's own, for answers that are given without it."""


def rounded(values: Floats) -> Floats:
    """Halves go up, as in Go. The nudge keeps 44.5 from arriving as 44.4999..."""
    return np.floor(values + (0.5 + 1e-9))


def ratio(part: Floats | float, whole: Floats) -> Floats:
    """0 where there is no whole."""
    result: Floats = np.divide(part, whole, out=np.zeros(len(whole)), where=whole > 0)
    return result
