"""Takes the collectors' calls, and says what is known of the traffic now."""

import asyncio
import time
from collections.abc import Iterator

from aiohttp import web

from netcost.errors import RefusedError
from netcost.kube.api import KubeApi
from netcost.model import labels
from netcost.model.addresses import parse_probe_address
from netcost.model.second_networks import UNSEEN_REASON
from netcost.model.traffic_protocol import ROUTE, CollectorAnswer, CollectorCall, TrafficReading
from netcost.serving import run_together
from netcost_exporter.auth import Gatekeeper
from netcost_exporter.http import json_response, read_json
from netcost_exporter.store import Store
from netcost_exporter.traffic.addresses import AddressBook
from netcost_exporter.traffic.attribution import Attribution
from netcost_exporter.traffic.informers import Informers
from netcost_exporter.traffic.ledger import CollectorRecord, Ledger, RouteRates

_SHORTEST_SECONDS, _LONGEST_SECONDS, _CALLS_A_SECOND = 10.0, 30.0, 100
_TIDY_SECONDS = 60.0


class TrafficTracker:
    def __init__(self, store: Store, gatekeeper: Gatekeeper, api: KubeApi | None) -> None:
        """Give the `api` only if collectors may run, since it then follows every pod."""
        self._store, self._gatekeeper = store, gatekeeper
        self._book = AddressBook()
        self.informers = Informers(api, self._book) if api else None
        self.ledger = Ledger(self.zone_of)
        self._hosts_listed_at = 0.0

    def routes(self) -> list[web.RouteDef]:
        return [web.post(ROUTE, self._called)]

    async def run(self) -> None:
        await run_together(self._tidy(), *([self.informers.run()] if self.informers else []))

    def zone_of(self, node: str | None) -> str | None:
        member = self._store.members.get(node or "")
        return member.labels.get(labels.ZONE) if member else None

    def rates(self, now: float) -> Iterator[RouteRates]:
        """Of the nodes that are heard. Do not wait while reading them."""
        for node, record in self.ledger.collectors.items():
            if not self.is_silent(record, now):
                yield from self.ledger.rates(node)

    def unseen(self, now: float) -> dict[str, str]:
        """The nodes whose traffic is missing, wholly or in part, each with the reason."""
        reasons = {name: self._why_unseen(name, now) for name in sorted(self._store.members)}
        return {name: reason for name, reason in reasons.items() if reason}

    @property
    def _seconds(self) -> float:
        """Between a collector's readings: longer in a large cluster."""
        wanted = len(self._store.members) / _CALLS_A_SECOND
        return min(max(wanted, _SHORTEST_SECONDS), _LONGEST_SECONDS)

    def is_silent(self, record: CollectorRecord, now: float) -> bool:
        return now - record.heard_at > 2 * self._seconds

    def _why_unseen(self, node: str, now: float) -> str | None:
        if not (record := self.ledger.collectors.get(node)):
            return "no traffic collector has reported"
        if self.is_silent(record, now):
            return "its traffic collector has stopped reporting"
        if not record.number:
            return "its traffic collector has just started"
        return record.problem or (UNSEEN_REASON if self._book.second_networks[node] else None)

    async def _called(self, request: web.Request) -> web.Response:
        caller = await self._gatekeeper.identify(request.headers.get("Authorization"))
        call, now = await read_json(request, CollectorCall), time.monotonic()
        self._gatekeeper.check_collector(caller, call.node)
        addresses = set(map(parse_probe_address, call.addresses))
        if call.node in self._store.members:
            self._book.put_node(call.node, addresses, "collector")
        self._require_book(call.node, now)
        exporter = self._own_endpoint(request)

        record = self.ledger.collectors.setdefault(call.node, CollectorRecord())
        if record.run != call.run:
            record.run, record.number = call.run, 0
        record.heard_at = now
        if (reading := call.reading) and reading.number > record.number:
            attribution = Attribution(
                self._book, self._store, node=call.node, addresses=addresses, exporter=exporter
            )
            self.ledger.record(call.node, reading, attribution.routes(reading, time.time()), now)
            record.problem = record.problem or self._missing_interfaces(call.node, reading)
        answer = CollectorAnswer(
            addresses=self._book.in_buckets(call.buckets),
            public_networks=sorted(self._book.public_networks),
            seconds=self._seconds,
        )
        return json_response(answer)

    def _require_book(self, node: str, now: float) -> None:
        """With part of it, the cluster's own addresses would count as outside."""
        store = self._store
        if store.follows_cluster and not self.informers:
            raise RefusedError("the exporter was started without --traffic-account", status=403)
        if store.is_warming_up(now) or (self.informers and not self.informers.are_synced):
            raise RefusedError("the exporter has yet to learn the cluster's addresses", status=503)
        if node not in store.members:
            raise RefusedError(f"{node} is no Node, and no probe reports for it", status=503)
        if not store.follows_cluster and now - self._hosts_listed_at > 1:
            self._hosts_listed_at = now
            for session in store.sessions.values():
                self._book.put_node(session.node, session.addresses, "probe")

    def _own_endpoint(self, request: web.Request) -> tuple[str, int]:
        """Its host may run no probe, and reports to it are netcost's own all the same."""
        host, port, *_ = request.get_extra_info("sockname") or ("127.0.0.1", 0)
        address = parse_probe_address(host)
        if not self._store.follows_cluster:
            self._book.note(address)
        return address, port

    def _missing_interfaces(self, node: str, reading: TrafficReading) -> str | None:
        if self._book.pods_on[node] and not reading.pod_interfaces:
            return "its pods' interfaces bypass the node, as with macvlan, ipvlan or SR-IOV"
        return None

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            for node in self.ledger.collectors.keys() - self._store.members.keys():
                self.ledger.forget(node)
            self.ledger.tidy(time.monotonic())
            self._book.tidy(time.time(), self._store.members)
