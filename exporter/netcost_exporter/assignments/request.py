"""One request to measure again: what it still waits for."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain, zip_longest
from typing import Generic, TypeVar

from netcost.errors import InputError
from netcost.model.api import Progress, Remeasurement, RemeasureRequest
from netcost_exporter.assignments.choice import Pair
from netcost_exporter.assignments.peers import address_between
from netcost_exporter.settings import BandwidthSettings
from netcost_exporter.store import Store

K = TypeVar("K", bound=Hashable)

MOST_SWEPT_LINKS = 1000
"""In a large cluster, how many of its nodes' links a request tests that names no pairs."""

_TRIES = 3
"""A new peer that does not answer is known to be unreachable only at the second."""


class Checklist(Generic[K]):
    def __init__(self, items: Iterable[K]) -> None:
        self.waiting = dict.fromkeys(items)
        self._total = len(self.waiting)
        self._skipped: Counter[str] = Counter()

    def settle(self, item: K, skipped: str | None = None) -> None:
        if item in self.waiting:
            del self.waiting[item]
            if skipped:
                self._skipped[skipped] += 1

    def progress(self) -> Progress:
        measured = self._total - len(self.waiting) - self._skipped.total()
        return Progress(total=self._total, measured=measured, skipped=dict(self._skipped))


class Request:
    def __init__(
        self, asked: RemeasureRequest, store: Store, bandwidth: BandwidthSettings, now: float
    ) -> None:
        named = asked.pairs or []
        for name in chain(asked.nodes, *named):
            store.member(name)
        if any(source == target for source, target in named):
            raise InputError("`pairs` holds a link from a node to itself")
        self.id = secrets.token_hex(8)
        self.scope = frozenset(asked.nodes), asked.pairs, asked.bandwidth
        self.created_at = self.asked_at = now
        self.since = now - asked.max_age_seconds
        """A measurement counts if it began at this time or later."""
        self.revision: int | None = None
        """Of the store, once that holds all the results."""
        self.targets = _targets(named, store)
        """The round trips that are asked for by name, by source."""
        everybody = store.members if store.measures_every_pair or not named else ()
        self.names = sorted({*(asked.nodes or everybody), *self.targets})
        self.nodes = Checklist(self.names)
        self._store = store
        self._tries: Counter[str] = Counter()

        wanted = _links_of(self.names, store) if asked.pairs is None else named
        pairs = list(wanted) if asked.bandwidth else []
        # A link whose tests are switched off is not asked for, and so is no shortfall.
        included = {x.name for x in store.among({*chain(*pairs)}) if bandwidth.includes(x.labels)}
        self.pairs = Checklist(filter(included.issuperset, pairs))
        if asked.pairs is None and not store.measures_every_pair:
            for pair in list(self.pairs.waiting)[MOST_SWEPT_LINKS:]:
                self.pairs.settle(pair, f"a request tests at most {MOST_SWEPT_LINKS:,} links")

    @property
    def is_open(self) -> bool:
        return bool(self.nodes.waiting or self.pairs.waiting)

    def named_pairs(self) -> Iterator[Pair]:
        return ((source, target) for source, targets in self.targets.items() for target in targets)

    def lacks(self, name: str) -> list[str]:
        """The node's named round trips that are not fresh enough."""
        member = self._store.members.get(name)
        known = member.latencies if member else {}
        targets = self.targets.get(name, ())
        return [x for x in targets if x not in known or known[x].at < self.since]

    def settle_node(self, name: str, *, began: float, skipped: str | None) -> None:
        if began < self.since or name not in self.nodes.waiting:
            return
        if not skipped and (missing := self.lacks(name)):
            if began < self.asked_at:
                return  # The probe did not know of the pairs yet.
            self._tries[name] += 1
            if self._tries[name] < _TRIES and any(self._is_measured(name, x) for x in missing):
                return
            skipped = "a pair's round trip could not be measured"
        self.nodes.settle(name, skipped)

    def document(self, *, done: bool) -> Remeasurement:
        return Remeasurement(
            id=self.id,
            state="done" if done else "running",
            nodes=self.names,
            latency=self.nodes.progress(),
            bandwidth=self.pairs.progress(),
        )

    def _is_measured(self, *pair: str) -> bool:
        ends = list(self._store.among(pair))
        return len(ends) == 2 and pair[1] in ends[0].peers.all() and bool(address_between(*ends))


def _targets(pairs: Iterable[Pair], store: Store) -> dict[str, set[str]]:
    targets = defaultdict(set)
    for source, target in pairs:
        # Nobody sends to a cordoned node, but the round trip from it is the same one.
        if store.members[target].absence == "drained":
            targets[target].add(source)
        else:
            targets[source].add(target)
    return dict(targets)


def _links_of(names: list[str], store: Store) -> Iterator[Pair]:
    """To and from their lasting peers: each node's first, then each one's second, and so on."""
    probed = {name for name, member in store.members.items() if member.session}
    sources = [name for name in names if name in probed]
    if not store.measures_every_pair:
        sources = sources[:MOST_SWEPT_LINKS]
    peers = (sorted(store.members[name].peers.lasting() & probed) for name in sources)
    for rank in zip_longest(*peers):
        for name, other in zip(sources, rank, strict=True):
            if other:
                yield from ((name, other), (other, name))
