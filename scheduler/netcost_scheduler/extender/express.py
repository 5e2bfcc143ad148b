"""A short way through HTTP for requests exactly as kube-scheduler writes them.

aiohttp takes a third of a millisecond for each, and every waiting pod queues behind that. It gets
the connection at the first request that is in any way different, and so decides every hard case.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager
from http import HTTPStatus
from socket import IPPROTO_TCP, SO_KEEPALIVE, SOL_SOCKET, TCP_NODELAY
from typing import Any, cast

from aiohttp import web

from netcost.model.addresses import Endpoint
from netcost.serving import BACKLOG, open_listener, running
from netcost_scheduler.extender.calls import MAX_BODY_BYTES, Call, Reply

_HARMLESS = rb"(?:(?:Host|User-Agent|Accept|Accept-Encoding|Content-Type): [ -~]{0,200}\r\n){0,5}"
_HEAD = re.compile(
    rb"POST (/[a-z]{1,20}) HTTP/1\.1\r\n%bContent-Length: (\d{1,9})\r\n%b\r\n"
    % (_HARMLESS, _HARMLESS)
)
_ANSWERS = {
    status.value: f"HTTP/1.1 {status.value} {status.phrase}\r\n".encode()
    + b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
    for status in HTTPStatus
}
_GRACE_SECONDS = 0.5


@asynccontextmanager
async def listening_expressly(
    app: web.Application, calls: Mapping[str, Call], endpoint: Endpoint
) -> AsyncIterator[Endpoint]:
    """Like `listening`, for an `app` that has routes for the same `calls`."""
    by_path = {path.encode(): call for path, call in calls.items()}
    connections: set[_Connection] = set()
    with open_listener(endpoint) as listener:
        # Connections inherit both.
        listener.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)
        listener.setsockopt(SOL_SOCKET, SO_KEEPALIVE, 1)
        async with running(app) as runner:
            successor = cast(web.Server, runner.server)
            server = await asyncio.get_running_loop().create_server(
                lambda: _Connection(by_path, successor, connections), sock=listener, backlog=BACKLOG
            )
            try:
                yield Endpoint(endpoint.host, listener.getsockname()[1])
            finally:
                server.close()
                await asyncio.gather(*(connection.end() for connection in connections))


class _Connection(asyncio.Protocol):
    def __init__(
        self,
        calls: Mapping[bytes, Call],
        successor: Callable[[], asyncio.Protocol],
        connections: set["_Connection"],
    ) -> None:
        self._calls, self._successor, self._connections = calls, successor, connections
        self._call: Call | None = None
        self._pieces: list[bytes] = []
        self._head = b""
        self._missing = 0
        """Bytes of the body."""
        self._waiting: asyncio.Task[Reply] | None = None

    async def end(self) -> None:
        if waiting := self._waiting:
            await asyncio.wait([waiting], timeout=_GRACE_SECONDS)
            waiting.cancel()
            await asyncio.wait([waiting])
        self._transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.discard(self)
        if self._waiting:
            self._waiting.cancel()

    def pause_writing(self) -> None:
        self._transport.pause_reading()

    def resume_writing(self) -> None:
        self._transport.resume_reading()

    def data_received(self, data: bytes) -> None:
        if self._waiting:  # HTTP asks clients to send nothing behind a POST that is unanswered.
            self._transport.close()
            return
        if not self._call:
            head = _HEAD.match(data)
            if not head or head[1] not in self._calls or int(head[2]) >= MAX_BODY_BYTES:
                self._hand_over(data)
                return
            self._call, self._head, self._missing = self._calls[head[1]], head[0], int(head[2])
            data = data[head.end() :]
        self._pieces.append(data)
        self._missing -= len(data)
        if self._missing < 0:
            self._hand_over(b"".join([self._head, *self._pieces]))
        elif not self._missing:
            call, body = self._call, b"".join(self._pieces)
            self._call, self._pieces = None, []
            self._answer(call(body))

    def _answer(self, reply: Reply | Coroutine[Any, Any, Reply]) -> None:
        if isinstance(reply, Reply):
            self._transport.write(_ANSWERS[reply.status] % (len(reply.body), reply.body))
        else:
            self._waiting = asyncio.create_task(reply)
            self._waiting.add_done_callback(self._answer_late)

    def _answer_late(self, waiting: asyncio.Task[Reply]) -> None:
        self._waiting = None
        if waiting.cancelled():
            self._transport.close()
        elif not self._transport.is_closing():  # uvloop raises at a write to a closed one.
            self._answer(waiting.result())

    def _hand_over(self, received: bytes) -> None:
        self._connections.discard(self)
        successor = self._successor()
        self._transport.set_protocol(successor)
        successor.connection_made(self._transport)
        successor.data_received(received)
