"""HTTP: the extender's verbs, and health and metrics, which can have a port of their own."""

import asyncio
import logging
from collections.abc import Callable
from inspect import isawaitable
from typing import TypeVar

import msgspec
from aiohttp import ClientError, ClientSession, ClientTimeout, web
from aiohttp.typedefs import Handler
from prometheus_client.aiohttp import make_aiohttp_handler

from netcost.errors import NetcostError
from netcost.model.units import MIB
from netcost_scheduler.controllers.metrics import Metrics
from netcost_scheduler.extender.protocol import (
    Args,
    BindingArgs,
    MalformedError,
    Outcome,
    PreemptionArgs,
)
from netcost_scheduler.extender.verbs import Extender
from netcost_scheduler.threads import YieldingThreads

T = TypeVar("T")

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 64 * MIB
KUBE_SCHEDULER_HEALTH = "https://127.0.0.1:10259/healthz"
_HEALTH_TIMEOUT = ClientTimeout(total=3)
_START_UP_WAIT_SECONDS = 3.0
"""Below kube-scheduler's time-out. Both start together, and an error would delay the first pods."""


def status_app(metrics: Metrics, why_unready: Callable[[], str | None]) -> web.Application:
    async def healthz(request: web.Request) -> web.Response:
        """A container has one liveness probe, and kube-scheduler's must cover both programs."""
        if request.query.get("with") == "kube-scheduler" and not await _kube_scheduler_lives():
            return web.Response(status=503, text="kube-scheduler is not healthy\n")
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        reason = why_unready()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ok'}\n")

    # kube-scheduler compresses nothing, and a small body could unpack for seconds.
    app = web.Application(client_max_size=MAX_BODY_BYTES, handler_args={"auto_decompress": False})
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    app.router.add_get("/metrics", make_aiohttp_handler(metrics.registry))
    return app


async def _kube_scheduler_lives() -> bool:
    try:
        # It signs its own certificate.
        async with (
            ClientSession(timeout=_HEALTH_TIMEOUT) as session,
            session.get(KUBE_SCHEDULER_HEALTH, ssl=False) as answer,
        ):
            return answer.ok
    except (ClientError, TimeoutError):
        return False


def extender_routes(
    extender: Extender, metrics: Metrics, synced: asyncio.Event, threads: YieldingThreads
) -> list[web.RouteDef]:
    def handler(verb: str, kind: type[T], answer: Callable[[T], object]) -> Handler:
        durations, errors = metrics.durations.labels(verb), metrics.errors.labels(verb)

        async def handle(request: web.Request) -> web.Response:
            if verb == "prioritize":  # An application's own members cause no such call.
                threads.expect_calls()
            threads.hold()
            body = await request.read()
            with durations.time():
                try:
                    args = _decode(body, kind)
                    await _wait_until(synced)
                    result = answer(args)
                    return _response(200, await result if isawaitable(result) else result)
                except Exception as error:
                    errors.inc()
                    return _failure(verb, error)
                finally:
                    threads.hold()

        return handle

    return [
        web.post("/filter", handler("filter", Args, extender.filter)),
        web.post("/shortlist", handler("filter", Args, extender.shortlist)),
        web.post("/prioritize", handler("prioritize", Args, extender.prioritize)),
        web.post("/preempt", handler("preempt", PreemptionArgs, extender.preempt)),
        web.post("/bind", handler("bind", BindingArgs, extender.bind)),
    ]


def _decode(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise MalformedError(str(error)) from None


async def _wait_until(synced: asyncio.Event) -> None:
    if synced.is_set():
        return
    try:
        await asyncio.wait_for(synced.wait(), _START_UP_WAIT_SECONDS)
    except TimeoutError:
        raise NetcostError("still reading the cluster") from None


def _failure(verb: str, error: Exception) -> web.Response:
    if isinstance(error, MalformedError):
        status, message = 400, f"not a {verb} request: {error}"
    elif isinstance(error, NetcostError):
        # kube-scheduler shows an error's text only from these two, and only under status 200.
        status, message = 200 if verb in ("filter", "bind") else 503, str(error)
    else:
        status, message = 500, "an internal error; see the extender's log"
    log.warning("%s: %s", verb, message, exc_info=error if status == 500 else None)
    return _response(status, Outcome(f"netcost: {message}"))


def _response(status: int, result: object) -> web.Response:
    body = msgspec.json.encode(result)
    return web.Response(body=body, status=status, content_type="application/json")
