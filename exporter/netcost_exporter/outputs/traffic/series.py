"""The traffic's metrics.

The largest edges have series of their own, and `(other)` is the ledger's sum less all that those
have ever shown. So each byte is in one series, and no series falls when the choice changes.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from netcost_exporter.outputs.series import Family, label, label_sets
from netcost_exporter.outputs.traffic.view import EdgeKey
from netcost_exporter.pacing import in_turns, in_worker
from netcost_exporter.traffic.ledger import EdgeAccount, Ledger, Way

OTHER, HIDDEN = "(other)", "(hidden)"

_ZONES_SHARE = 0.2
"""Of the series, the most that the sums by zones take; those of netcost's own take as many."""
_GAUGES = 2
_INCUMBENT_WEIGHT = 2
_ZONES = "source_zone", "via_zone", "target_zone"

_Rows = dict[tuple[str | None, ...], int]


class _Named(NamedTuple):
    account: EdgeAccount
    before: Mapping[Way, int]
    """What it had when it got its series. That is in `(other)`."""
    shown: dict[Way, int]


class TrafficSeries:
    def __init__(self, ledger: Ledger, *, series: int) -> None:
        self._ledger = ledger
        self._ways = int(_ZONES_SHARE * series) - 1
        self._room = series - _GAUGES
        self._named: dict[EdgeKey, _Named] = {}
        self._ever_shown = Counter[Way]()
        self._omitted = 0

    async def named(self, unseen_nodes: int) -> bytes:
        """Only one call may run at a time."""
        self._choose(await self._largest())
        # With no wait in between, or the sums would be ahead of the edges.
        rows = self._advance()
        sums = self._ledger.totals[False].items()
        rest = self._by_zones((zones, total - self._ever_shown[zones]) for zones, total in sums)
        rows |= {(OTHER, OTHER, *zones): total for zones, total in rest.items() if total}
        return await in_worker(_render, rows, self._own(), unseen_nodes, self._omitted)

    def hidden(self, unseen_nodes: int) -> bytes:
        sums = self._by_zones(self._ledger.totals[False].items())
        rows = {(HIDDEN, HIDDEN, *zones): total for zones, total in sums.items()}
        return _render(rows, self._own(), unseen_nodes, None)

    async def _largest(self) -> list[EdgeKey]:
        weights = {
            key: sum(account.totals.values()) * (_INCUMBENT_WEIGHT if key in self._named else 1)
            async for key, account in in_turns(self._ledger.edges.copy().items())
            if not key[2]
        }
        largest = await in_worker(heapq.nlargest, self._room, weights, key=weights.__getitem__)
        newcomers = (key for key in self._ledger.edges if not key[2] and key not in weights)
        return [*largest, *newcomers]

    def _choose(self, largest: Iterable[EdgeKey]) -> None:
        """An edge has all of its series or none, since a sum over some would mislead."""
        edges, named = self._ledger.edges, {}
        left = self._room - sum(min(len(x), self._ways + 1) for x in self._ledger.totals.values())
        for key in largest:
            if (account := edges.get(key)) and (left := left - len(account.totals)) >= 0:
                if (known := self._named.get(key)) and known.account is account:
                    named[key] = known
                else:
                    named[key] = _Named(account, account.totals.copy() if self._omitted else {}, {})
        self._named = named
        self._omitted = sum(not is_own for _, _, is_own in edges) - len(named)

    def _advance(self) -> _Rows:
        rows: _Rows = {}
        for (source, target, _), (account, before, shown) in self._named.items():
            for zones, total in account.totals.items():
                value = rows[source, target, *zones] = total - before.get(zones, 0)
                self._ever_shown[zones] += value - shown.get(zones, 0)
                shown[zones] = value
        return rows

    def _own(self) -> _Rows:
        return self._by_zones(self._ledger.totals[True].items())

    def _by_zones(self, totals: Iterable[tuple[Way, int]]) -> _Rows:
        """The ledger only ever appends a way, so the same ones keep their names."""
        rows = Counter[tuple[str | None, ...]]()
        for at, (zones, total) in enumerate(totals):
            rows[zones if at < self._ways else (OTHER, None, OTHER)] += total
        return rows


def _render(rows: _Rows, own: _Rows, unseen_nodes: int, omitted: int | None) -> bytes:
    families = (
        _counter(
            "traffic_bytes_total",
            "Bytes of the connections that source opened to target, in both directions.",
            ("source", "target", *_ZONES),
            rows,
        ),
        _counter("traffic_own_bytes_total", "Bytes of netcost's tests and reports.", _ZONES, own),
        Family(
            "traffic_unseen_nodes",
            "Nodes whose traffic is missing, wholly or in part.",
            [" "],
            [unseen_nodes],
        ),
        Family("traffic_edges_omitted", f"Edges that are summed as {OTHER}.", [" "], [omitted]),
    )
    return "".join(family.render() for family in families).encode()


def _counter(name: str, description: str, names: Iterable[str], rows: _Rows) -> Family:
    columns = map(label, names, zip(*rows, strict=True))
    return Family(name, description, label_sets(*columns), list(rows.values()))
