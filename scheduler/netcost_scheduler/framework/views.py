"""What a plugin of one's own may rely on in its three arguments.

They are the objects that built-in plugins get, so nothing is copied for each node.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

from netcost.network.pairs import Floats


class PodView(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def namespace(self) -> str: ...

    @property
    def labels(self) -> Mapping[str, str]: ...

    @property
    def annotations(self) -> Mapping[str, str]: ...

    @property
    def requests(self) -> Mapping[str, int]:
        """Of the whole pod: millicores of `cpu`, and bytes or whole units of all else."""


class NodesView(Protocol):
    @property
    def names(self) -> Sequence[str]:
        """Of the candidates, in the order in which scores are expected."""


class ClusterView(Protocol):
    """A node that is not known has no labels, no resources and no pods."""

    def labels(self, node: str) -> Mapping[str, str]: ...

    def allocatable(self, node: str) -> Mapping[str, int]:
        """In the units of a pod's requests."""

    def pods_on(self, node: str) -> Sequence[PodView]:
        """With those that are only planned for it, such as the rest of the pod's application."""

    def metric(self, name: str, nodes: Sequence[str]) -> Floats:
        """A value for each node, NaN where it is unknown. `Plugin.metrics` must list the name."""
