"""Sums the routes up into edges between workloads, in turns, so that reports need not wait."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from netcost.model.edges import TrafficDocument, TrafficEdge, ZoneEdge
from netcost_exporter.pacing import in_turns, in_worker
from netcost_exporter.traffic.ledger import EdgeAccount, RouteRates, ZonePair, hops
from netcost_exporter.traffic.tracker import TrafficTracker

EdgeKey = tuple[str, str, bool]

_EDGES_A_PIECE = 500


class _Sums(msgspec.Struct, gc=False):
    cross_zone: float | None = 0.0
    steady_cross_zone: float = 0.0
    connections: float = 0.0
    bytes: dict[ZonePair, float] = {}
    requests: dict[ZonePair, float] = {}


@dataclass(frozen=True)
class TrafficView:
    document: TrafficDocument

    def select(self, namespaces: Collection[str] = (), limit: int | None = None) -> TrafficDocument:
        """The first edges that have an end in one of these namespaces, or in any."""
        edges, own = self.document.edges, self.document.own_edges
        if starts := tuple(f"{namespace}/" for namespace in namespaces):
            edges, own = (
                [x for x in listed if x.source.startswith(starts) or x.target.startswith(starts)]
                for listed in (edges, own)
            )
        shown = edges[:limit]
        return replace(
            _with_sums(self.document, edges),
            edges=shown,
            own_edges=own,
            omitted_edges=len(edges) - len(shown),
        )


async def take_view(tracker: TrafficTracker, now: float) -> TrafficView:
    """`now` is monotonic."""
    ledger, unseen = tracker.ledger, tracker.unseen(now)
    sums: dict[EdgeKey, _Sums] = defaultdict(_Sums)
    unheard: set[EdgeKey] = set()
    async for node, record in in_turns(list(ledger.collectors.items())):
        if node in unseen:
            unheard.update((x.source, x.target, x.is_own) for x in record.routes)
        if node in ledger.collectors and not tracker.is_silent(record, now):
            for rates in ledger.rates(node):
                route = rates.route
                _add(sums[route.source, route.target, route.is_own], rates, tracker)
    edges: dict[bool, list[TrafficEdge]] = {False: [], True: []}
    async for key, account in in_turns(ledger.edges.copy().items()):
        source, target, is_own = key
        known = sums.pop(key, None) or (None if key in unheard else _Sums())
        edges[is_own].append(_edge(source, target, account, known))
    return await in_worker(_sorted_view, edges[False], edges[True], unseen)


def json_pieces(document: TrafficDocument) -> Iterator[bytes]:
    """One call for all edges would hold Python's lock, and with it the event loop."""
    head, _, tail = msgspec.json.encode(replace(document, edges=[])).partition(b'"edges":[')
    yield head + b'"edges":['
    for at in range(0, len(document.edges), _EDGES_A_PIECE):
        piece = msgspec.json.encode(document.edges[at : at + _EDGES_A_PIECE])[1:-1]
        yield b"," + piece if at else piece
    yield tail


def _add(sums: _Sums, rates: RouteRates, tracker: TrafficTracker) -> None:
    zones = tracker.ledger.zones_of(rates.route)
    sums.bytes[zones] = sums.bytes.get(zones, 0.0) + rates.bytes_per_second
    sums.requests[zones] = sums.requests.get(zones, 0.0) + rates.requests_per_second
    sums.connections += rates.connections_per_second
    for here, there in (map(tracker.zone_of, hop) for hop in rates.hops):
        if here is None or there is None or sums.cross_zone is None:
            sums.cross_zone = None
        elif here != there:
            sums.cross_zone += rates.bytes_per_second
            sums.steady_cross_zone += rates.bytes_per_second * rates.is_steady


def _sorted_view(
    edges: list[TrafficEdge], own: list[TrafficEdge], unseen: dict[str, str]
) -> TrafficView:
    for listed in edges, own:
        listed.sort(key=lambda edge: edge.bytes_per_second or 0.0, reverse=True)
        listed.sort(key=lambda edge: edge.cross_zone_bytes_per_second or 0.0, reverse=True)
    document = TrafficDocument(
        generated_at=datetime.now(UTC),
        edges=edges,
        own_edges=own,
        unseen_nodes=list(unseen),
        unseen_reasons=unseen,
    )
    return TrafficView(_with_sums(document, edges))


def _with_sums(document: TrafficDocument, edges: list[TrafficEdge]) -> TrafficDocument:
    rates = [x for edge in edges if (x := edge.bytes_per_second) is not None]
    across = [x for edge in edges if (x := edge.cross_zone_bytes_per_second) is not None]
    steady = sum(edge.steady_cross_zone_bytes_per_second or 0.0 for edge in edges)
    is_quiet = not edges and not document.unseen_nodes
    cross_zone = sum(across) if across or is_quiet else None
    return replace(
        document,
        bytes_per_second=sum(rates) if rates or is_quiet else None,
        cross_zone_bytes_per_second=cross_zone,
        steady_cross_zone_bytes_per_second=_steady(steady, cross_zone),
        cross_zone_bytes_total=sum(edge.cross_zone_bytes_total for edge in edges),
        unknown_edges=len(edges) - len(across),
    )


def _steady(part: float, whole: float | None) -> float | None:
    """If only bursts cross zones, what a month brings is unknown, and not zero."""
    return whole and (part or None)


def _edge(source: str, target: str, account: EdgeAccount, sums: _Sums | None) -> TrafficEdge:
    steady = _steady(sums.steady_cross_zone, sums.cross_zone) if sums else None
    by_ends, across = dict[ZonePair, int](), 0
    for way, total in account.totals.items():
        ends = way[0], way[-1]
        by_ends[ends] = by_ends.get(ends, 0) + total
        across += total * len(hops(way))
    return TrafficEdge(
        source=source,
        target=target,
        bytes_total=sum(account.totals.values()),
        bytes_per_second=sum(sums.bytes.values()) if sums else None,
        cross_zone_bytes_per_second=sums.cross_zone if sums else None,
        steady_cross_zone_bytes_per_second=steady,
        cross_zone_bytes_total=across,
        connections_per_second=sums.connections if sums else None,
        estimated_requests_per_second=sum(sums.requests.values()) if sums else None,
        zones=[
            ZoneEdge(
                source_zone=zones[0],
                target_zone=zones[1],
                bytes_total=total,
                bytes_per_second=sums.bytes.get(zones, 0.0) if sums else None,
                estimated_requests_per_second=sums.requests.get(zones, 0.0) if sums else None,
            )
            for zones, total in by_ends.items()
        ],
    )
