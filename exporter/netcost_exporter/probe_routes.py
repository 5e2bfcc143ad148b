"""The exporter's end of the probes' protocol."""

import asyncio
import time
from typing import TypeVar

from aiohttp import web
from msgspec.structs import replace

from netcost.errors import RefusedError
from netcost.model.api import MAX_NODES
from netcost.model.measurements import Gpu, Latency, Load
from netcost.model.protocol import PREFIX, Hello, Receipt, Report, Welcome
from netcost_exporter.assignments.coordinator import Coordinator
from netcost_exporter.assignments.ledger import read_ledger
from netcost_exporter.auth import Gatekeeper
from netcost_exporter.http import json_response, read_json
from netcost_exporter.probe_pods import ProbePods
from netcost_exporter.sessions import Session
from netcost_exporter.store import Store

_HELLOS_AT_ONCE, _HELLO_PAUSE_SECONDS = 16, 0.005
_PROMPT_SECONDS = 1.0

_Value = TypeVar("_Value", Latency, Load, Gpu)


class ProbeRoutes:
    def __init__(
        self,
        store: Store,
        coordinator: Coordinator,
        gatekeeper: Gatekeeper,
        pods: ProbePods | None = None,
    ) -> None:
        self._pods = pods
        self._store = store
        self._coordinator = coordinator
        self._gatekeeper = gatekeeper
        self._door = asyncio.Semaphore(_HELLOS_AT_ONCE)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(PREFIX + "/hello", self._hello),
            web.post(PREFIX + "/sessions/{id}/report", self._report),
            web.get(PREFIX + "/sessions/{id}/work", self._work, allow_head=False),
            web.delete(PREFIX + "/sessions/{id}", self._goodbye),
        ]

    async def _hello(self, request: web.Request) -> web.Response:
        caller = await self._gatekeeper.identify(request.headers.get("Authorization"))
        hello, store = await read_json(request, Hello), self._store
        self._gatekeeper.check_probe(caller, hello.node)
        # The busier the event loop, the fewer get in. Else after a start, on a slow machine, the
        # reports of those inside time out, and they all say hello again.
        async with self._door:
            await asyncio.sleep(_HELLO_PAUSE_SECONDS)
        if not store.knows_nodes:
            raise RefusedError("the list of Nodes has yet to come", status=503)
        if hello.node not in store.members and len(store.members) >= MAX_NODES:
            raise RefusedError(f"there are {MAX_NODES} nodes already", status=429)
        pod_uid = caller.pod_uid if caller else None
        if self._pods and pod_uid:
            self._pods.check_hello(hello, pod_uid)
        now = time.monotonic()
        session = store.join(hello, now)
        session.pod_uid = pod_uid
        budgets, baselines = self._coordinator.budgets, self._coordinator.baselines
        read_ledger(hello, store.members[hello.node], budgets, baselines, now)
        return json_response(Welcome(session=session.id))

    async def _report(self, request: web.Request) -> web.Response:
        await self._authorize(request)
        report = await read_json(request, Report)
        session, own_bytes = self._session(request), self._coordinator.budgets.own_bytes
        if report.number > session.report.number:
            own_bytes["echoes", "same_site"] += report.echo_bytes.same_site
            own_bytes["echoes", "cross_site"] += report.echo_bytes.cross_site
        now, member = time.monotonic(), self._store.members[session.node]
        if report.idle_seconds is not None:
            answered_at = max(member.joined_at, member.reported_at or member.joined_at)
            if (delay := now - answered_at - report.idle_seconds) > _PROMPT_SECONDS:
                _add_to_ages(report, delay)
        self._store.record(session, report, now)
        if session.grace_seconds:
            return json_response(Receipt(grace_seconds=session.grace_seconds))
        return web.Response(status=204)

    async def _work(self, request: web.Request) -> web.Response:
        await self._authorize(request)
        session, seen = self._session(request), request.query.get("after")
        session.hear(time.monotonic())
        try:
            await session.wait_for_work(seen)
        except asyncio.CancelledError:
            session.hang_up()
            self._store.revision += 1
            raise
        session.pace_polls(len(self._store.sessions))
        return json_response(self._coordinator.work_for(self._session(request), time.monotonic()))

    async def _goodbye(self, request: web.Request) -> web.Response:
        await self._authorize(request)
        self._store.leave(self._store.members[self._session(request).node], saying_goodbye=True)
        return web.Response(status=204)

    async def _authorize(self, request: web.Request) -> None:
        caller = await self._gatekeeper.identify(request.headers.get("Authorization"))
        self._gatekeeper.check_probe(caller, self._session(request).node)

    def _session(self, request: web.Request) -> Session:
        """Looked up after every wait, since the session may have ended meanwhile."""
        if session := self._store.sessions.get(request.match_info["id"]):
            return session
        raise RefusedError(
            "the session has ended: the exporter restarted, or another probe has this name or "
            "address",
            status=409,
        )


def _add_to_ages(report: Report, delay: float) -> None:
    """It has waited on its way, as for an exporter that stood still or a link that was cut."""

    def older(value: _Value) -> _Value:
        return replace(value, age_seconds=(value.age_seconds or 0) + delay)

    report.links = [replace(link, latency=older(link.latency)) for link in report.links]
    report.cpu = older(report.cpu) if report.cpu else None
    report.memory = older(report.memory) if report.memory else None
    report.gpus = [older(gpu) for gpu in report.gpus]
