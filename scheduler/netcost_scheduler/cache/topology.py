"""What nodes' labels and taints say, as arrays that serve pod after pod."""

from collections.abc import Callable, Hashable, Iterable, Mapping

import numpy as np

from netcost.model.objects import Node
from netcost.network.pairs import Indices
from netcost_scheduler.cache.ledger import Ledger

_KEPT = 256


class TopologyDomains:
    """An array has an entry for each of the ledger's rows, which is 0 if that is no node's."""

    def __init__(self, nodes: Mapping[str, Node], ledger: Ledger) -> None:
        self._nodes, self._ledger = nodes, ledger
        self.kept: dict[Hashable, Indices] = {}
        """Copies share it, so replace it when a node comes, goes or changes labels or taints."""

    def table(self, topic: Hashable, value: Callable[[Node], int]) -> Indices:
        """`value` must rest on nothing but the topic, and the node's name, labels and taints."""
        if (found := self.kept.get(topic)) is None:
            rows = self._ledger.rows(list(self._nodes))
            found = np.zeros(rows.max(initial=0) + 2, dtype=np.int64)
            found[rows] = list(map(value, self._nodes.values()))
            if len(self.kept) >= _KEPT:
                self.kept = {}
            # A copy in another thread may have been quicker, and may number the domains otherwise.
            found = self.kept.setdefault(topic, found)
        return found

    def domains(self, key: str | None) -> Indices:
        """Numbered from 1, so 0 is for a node that lacks the label. With no key, each is one."""
        numbers: dict[str, int] = {}

        def number(node: Node) -> int:
            value = node.metadata.labels.get(key) if key else node.metadata.name
            return 0 if value is None else numbers.setdefault(value, len(numbers) + 1)

        return self.table(key, number)

    def domains_of(self, nodes: Iterable[str], key: str | None) -> Indices:
        return self.domains(key).take(self._ledger.rows(list(nodes)), mode="clip")

    def census(self, nodes: Iterable[str], key: str | None) -> Indices:
        """How many of these nodes, repeats included, each domain has."""
        return np.bincount(self.domains_of(nodes, key), minlength=self.domains(key).max() + 1)
