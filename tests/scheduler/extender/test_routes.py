"""How a held bind call ends, and the limit on a request's size."""

import asyncio
import json
from contextlib import asynccontextmanager, closing
from unittest.mock import Mock

import pytest
from aiohttp import ClientSession

from netcost.model.addresses import Endpoint
from netcost.serving import listening
from netcost_scheduler.controllers.metrics import Metrics
from netcost_scheduler.extender.protocol import Outcome
from netcost_scheduler.extender.routes import MAX_BODY_BYTES, extender_routes, status_app

BINDING = json.dumps({"PodName": "a", "PodNamespace": "b", "PodUID": "c", "Node": "d"}).encode()
REQUEST = b"POST /bind HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%b" % (
    len(BINDING),
    BINDING,
)


class HeldBind:
    def __init__(self):
        self.held, self.released, self.cancelled = (asyncio.Event() for _ in range(3))

    async def __call__(self, _):
        self.held.set()
        try:
            await self.released.wait()
        except asyncio.CancelledError:
            self.cancelled.set()
            raise
        return Outcome()


@asynccontextmanager
async def serving(bind):
    metrics = Metrics(snapshots=Mock(), pending=Mock(), writer=Mock())
    synced = asyncio.Event()
    synced.set()
    app = status_app(metrics, lambda: None)
    app.add_routes(extender_routes(Mock(bind=bind), metrics, synced, Mock()))
    async with asyncio.timeout(30), listening(app, Endpoint("127.0.0.1", 0)) as endpoint:
        yield endpoint


async def holding(bind, endpoint):
    reader, writer = await asyncio.open_connection(*endpoint)
    writer.write(REQUEST)
    await bind.held.wait()
    return reader, writer


@pytest.mark.parametrize("hang_up", ["close", "write_eof"])
async def test_a_held_call_is_cancelled_when_kube_scheduler_hangs_up(hang_up):
    async with serving(bind := HeldBind()) as endpoint:
        reader, writer = await holding(bind, endpoint)
        with closing(writer):
            getattr(writer, hang_up)()
            await bind.cancelled.wait()
            assert await reader.read() == b""


async def test_a_held_call_is_answered_once_released():
    async with serving(bind := HeldBind()) as endpoint:
        reader, writer = await holding(bind, endpoint)
        with closing(writer):
            bind.released.set()
            assert await reader.readline() == b"HTTP/1.1 200 OK\r\n"


async def test_a_held_call_is_cancelled_when_the_scheduler_stops():
    async with serving(bind := HeldBind()) as endpoint:
        _, writer = await holding(bind, endpoint)
    with closing(writer):
        assert bind.cancelled.is_set()


async def test_a_body_over_the_limit_is_refused():
    async def too_much():
        yield bytes(MAX_BODY_BYTES + 1)

    async with (
        serving(HeldBind()) as endpoint,
        ClientSession() as session,
        session.post(f"http://{endpoint}/bind", data=too_much()) as response,
    ):
        assert response.status == 413
