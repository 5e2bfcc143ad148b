"""HTTP: the extender's verbs, and health and metrics, which can have a port of their own."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.aiohttp import make_aiohttp_handler

from netcost.errors import NetcostError
from netcost.model.units import MIB
from netcost_scheduler.extender.protocol import (
    Args,
    BindingArgs,
    MalformedError,
    Outcome,
    PreemptionArgs,
)
from netcost_scheduler.extender.verbs import Extender
from netcost_scheduler.metrics import Metrics

T = TypeVar("T")

log = logging.getLogger(__name__)

_MAX_BODY_BYTES = 64 * MIB
_START_UP_WAIT_SECONDS = 3.0
"""Below kube-scheduler's time-out. Both start together, and an error would delay the first pods."""


def status_app(metrics: Metrics, ready: asyncio.Event) -> web.Application:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        if ready.is_set():
            return web.Response(text="ok\n")
        return web.Response(status=503, text="still reading the cluster, or compiling the solver\n")

    # kube-scheduler compresses nothing, and a small body could unpack for seconds.
    app = web.Application(client_max_size=_MAX_BODY_BYTES, handler_args={"auto_decompress": False})
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    app.router.add_get("/metrics", make_aiohttp_handler(metrics.registry))
    return app


def extender_routes(
    extender: Extender, metrics: Metrics, ready: asyncio.Event
) -> list[web.RouteDef]:
    handlers = {
        "filter": _handler("filter", Args, extender.filter, metrics, ready),
        "shortlist": _handler("filter", Args, extender.shortlist, metrics, ready),
        "prioritize": _handler("prioritize", Args, extender.prioritize, metrics, ready),
        "preempt": _handler("preempt", PreemptionArgs, extender.preempt, metrics, ready),
        "bind": _handler("bind", BindingArgs, extender.bind, metrics, ready),
    }
    return [web.post(f"/{verb}", handler) for verb, handler in handlers.items()]


def _handler(
    verb: str,
    kind: type[T],
    answer: Callable[[T], Awaitable[object]],
    metrics: Metrics,
    ready: asyncio.Event,
) -> Handler:
    decoder = msgspec.json.Decoder(kind)
    duration, errors = metrics.durations.labels(verb), metrics.errors.labels(verb)
    # kube-scheduler shows the text of an error only from these two, and only under status 200.
    failure_status = 200 if verb in ("filter", "bind") else 503

    def failure(message: str, status: int) -> web.Response:
        errors.inc()
        log.warning("%s: %s", verb, message)
        return _json(Outcome(f"netcost: {message}"), status)

    async def handle(request: web.Request) -> web.Response:
        with duration.time():
            try:
                args = decoder.decode(await request.read())
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                return failure(f"not a {verb} request: {error}", 400)
            try:
                await _wait_until(ready)
                return _json(await answer(args), 200)
            except MalformedError as error:
                return failure(f"not a {verb} request: {error}", 400)
            except NetcostError as error:
                return failure(str(error), failure_status)

    return handle


async def _wait_until(ready: asyncio.Event) -> None:
    if not ready.is_set():
        try:
            await asyncio.wait_for(ready.wait(), _START_UP_WAIT_SECONDS)
        except TimeoutError:
            raise NetcostError("still reading the cluster") from None


def _json(body: object, status: int) -> web.Response:
    encoded = msgspec.json.encode(body)
    return web.Response(body=encoded, status=status, content_type="application/json")
