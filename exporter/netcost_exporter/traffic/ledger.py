"""The traffic of each route, as totals and as rates. No I/O and no clock."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from netcost.model.traffic_protocol import PairCount, TrafficReading
from netcost_exporter.traffic.attribution import Route

MEAN_SECONDS = 300.0
"""The time constant of the rates' exponential mean."""
MOST_ROUTES = 400_000
_ROUTE_SECONDS, _EDGE_SECONDS = 6 * MEAN_SECONDS, 86400.0
"""How long each outlasts its traffic."""
_STEADY_SECONDS, _PAUSE_SECONDS = 45.0, 90.0
"""A route is steady if its bytes are spread over the first, and have not ceased for the second."""

ZonePair = tuple[str | None, str | None]
Way = tuple[str | None, str | None, str | None]
"""The zones of the source, of a NodePort in a zone of neither end, and of the target."""


def hops(way: Iterable[str | None]) -> list[tuple[str, str]]:
    """From each of these nodes or zones to the next that is known, and is another."""
    return [(a, b) for a, b in pairwise(filter(None, way)) if a != b]


class EdgeAccount(Struct, gc=False):
    """What is kept of an edge, whichever nodes it moves to."""

    began: float
    used_at: float
    totals: dict[Way, int]


class _Means(Struct, gc=False):
    """Exponential means that began at 0, so those of one edge add up even as its pods move."""

    edge: EdgeAccount
    used_at: float
    bytes: float = 0.0
    connections: float = 0.0
    requests: float = 0.0
    squares: float = 0.0
    """Of each second's part of `bytes`, so `bytes**2 / squares` is the seconds that it spans."""
    latest_requests: float = 0.0
    """A second, in the last reading alone."""


@dataclass(slots=True)
class CollectorRecord:
    """Of one node."""

    run: str = ""
    number: int = 0
    """Of the run's last reading; 0 before its first."""
    heard_at: float = -math.inf
    read_at: float = -math.inf
    problem: str | None = None
    routes: dict[Route, _Means] = field(default_factory=dict)


class RouteRates(NamedTuple):
    route: Route
    via: str
    """The node that counted it. If it is neither end's, the bytes pass through it."""
    bytes_per_second: float
    connections_per_second: float
    requests_per_second: float
    is_steady: bool
    """Whether the rate says anything about the future, as a burst's does not."""
    latest_requests_per_second: float

    @property
    def hops(self) -> list[tuple[str, str]]:
        return hops((self.route.source_node, self.via, self.route.target_node))


class Ledger:
    def __init__(self, zone_of: Callable[[str | None], str | None]) -> None:
        self.collectors: dict[str, CollectorRecord] = {}
        self.edges: dict[tuple[str, str, bool], EdgeAccount] = {}
        """By source, target, and whether it is netcost's own."""
        self.totals: dict[bool, dict[Way, int]] = {False: {}, True: {}}
        """Of all edges that ever were, by whether they are netcost's own."""
        self._zone_of = zone_of
        self._routes = 0

    def record(
        self,
        node: str,
        reading: TrafficReading,
        routes: Iterable[tuple[Route, PairCount]],
        now: float,
    ) -> None:
        record = self.collectors[node]
        record.number, record.problem = reading.number, reading.problem
        ended = record.read_at = now - reading.age_seconds
        kept = math.exp(-reading.seconds / MEAN_SECONDS)
        weight = (1 - kept) / reading.seconds
        self._fade(record, kept)
        sizes = defaultdict[Route, int](int)
        for route, count in routes:
            means = record.routes.get(route) or self._open(record, route, ended - reading.seconds)
            if means is None:
                record.problem = f"the exporter has {MOST_ROUTES:,} routes, and takes no more"
                continue
            means.used_at = means.edge.used_at = ended
            sizes[route] += count.bytes
            means.connections += weight * count.connections
            means.requests += weight * count.requests
            means.latest_requests += count.requests / reading.seconds
        for route, size in sizes.items():
            means, way = record.routes[route], self._way(route, node)
            means.bytes += weight * size
            means.squares += (weight * size) ** 2 / reading.seconds
            for totals in means.edge.totals, self.totals[route.is_own]:
                totals[way] = totals.get(way, 0) + size

    def zones_of(self, route: Route) -> ZonePair:
        return self._zone_of(route.source_node), self._zone_of(route.target_node)

    def rates(self, node: str) -> Iterator[RouteRates]:
        record = self.collectors[node]
        for route, means in record.routes.items():
            # A young edge's means have not yet risen to its rates.
            risen = -math.expm1(min(means.edge.began - record.read_at, -1e-3) / MEAN_SECONDS)
            rates = means.bytes / risen, means.connections / risen, means.requests / risen
            is_steady = (
                means.bytes**2 >= _STEADY_SECONDS * means.squares
                and record.read_at - means.used_at <= _PAUSE_SECONDS
            )
            yield RouteRates(route, node, *rates, is_steady, means.latest_requests)

    def forget(self, node: str) -> None:
        self._routes -= len(self.collectors.pop(node).routes)

    def tidy(self, now: float) -> None:
        for record in self.collectors.values():
            if now - record.read_at > _ROUTE_SECONDS:
                self._routes -= len(record.routes)
                record.routes.clear()
        is_full = len(self.edges) >= MOST_ROUTES
        oldest = now - (3 * _ROUTE_SECONDS if is_full else _EDGE_SECONDS)
        self.edges = {key: edge for key, edge in self.edges.items() if edge.used_at > oldest}

    def _way(self, route: Route, node: str) -> Way:
        (source, target), via = self.zones_of(route), self._zone_of(node)
        return source, None if via in (source, target) else via, target

    def _fade(self, record: CollectorRecord, kept: float) -> None:
        oldest = record.read_at - _ROUTE_SECONDS
        for route in [route for route, means in record.routes.items() if means.used_at < oldest]:
            del record.routes[route]
            self._routes -= 1
        for means in record.routes.values():
            means.bytes *= kept
            means.squares *= kept * kept
            means.connections *= kept
            means.requests *= kept
            means.latest_requests = 0.0

    def _open(self, record: CollectorRecord, route: Route, began: float) -> _Means | None:
        key = route.source, route.target, route.is_own
        if self._routes >= MOST_ROUTES or (
            len(self.edges) >= MOST_ROUTES and key not in self.edges
        ):
            return None
        edge = self.edges.setdefault(key, EdgeAccount(began, began, {}))
        edge.began = min(edge.began, began)
        self._routes += 1
        return record.routes.setdefault(route, _Means(edge, began))
