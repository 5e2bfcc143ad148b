"""Serves https to thousands of idle connections, and on the same port plain HTTP if wanted.

One port spares users a change to their firewalls, port-forwards and Prometheus jobs.
"""

import asyncio
import ssl
from asyncio.sslproto import SSLProtocol
from collections.abc import Callable
from typing import NamedTuple, cast

_HANDSHAKE_RECORD = 22
_AT_ONCE = 4
_WAIT_SECONDS = 30.0
_READ_BYTES = 16 * 1024


class Tls(NamedTuple):
    context: Callable[[], ssl.SSLContext | None]
    """Asked for each connection. None while there is no certificate."""
    allows_plain: bool = False


class Listener:
    """A protocol factory, for `create_server`.

    After a restart all probes connect at once. Handshakes take turns, the newest first: in order
    of arrival, each would be done just as its caller gives up.
    """

    def __init__(self, tls: Tls, http: Callable[[], asyncio.Protocol]) -> None:
        self._tls, self._http = tls, http
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[_NewConnection, None] = {}
        self._next_turn: asyncio.Handle | None = None

    def __call__(self) -> asyncio.Protocol:
        return _NewConnection(self._sort, lambda gone: self._waiting.pop(gone, None))

    def _sort(self, connection: "_NewConnection") -> None:
        if connection.received[0] == _HANDSHAKE_RECORD:
            self._waiting[connection] = None
            self._next_turn = self._next_turn or self._loop.call_soon(self._take_turn)
        else:
            connection.hand_over(self._http() if self._tls.allows_plain else None)

    def _take_turn(self) -> None:
        newest = [self._waiting.popitem()[0] for _ in range(min(len(self._waiting), _AT_ONCE))]
        self._next_turn = self._loop.call_soon(self._take_turn) if self._waiting else None
        for connection in newest:
            context = self._tls.context()
            connection.hand_over(_SmallBuffers(self._http(), context) if context else None)


class _NewConnection(asyncio.Protocol):
    def __init__(self, on_data: "_Callback", on_end: "_Callback") -> None:
        self.received = b""
        self._on_data, self._on_end = on_data, on_end

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.Transport", transport)
        self._timer = asyncio.get_running_loop().call_later(_WAIT_SECONDS, self._transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._on_end(self)

    def data_received(self, data: bytes) -> None:
        if len(self.received) > _READ_BYTES:  # No client says so much before the server's hello.
            self._transport.abort()
        else:
            self.received += data
            self._on_data(self)

    def hand_over(self, protocol: "asyncio.Protocol | _SmallBuffers | None") -> None:
        self._timer.cancel()
        if protocol is None or self._transport.is_closing():
            self._transport.close()
        else:
            self._transport.set_protocol(protocol)
            protocol.connection_made(self._transport)
            protocol.data_received(self.received)


_Callback = Callable[[_NewConnection], None]


class _SmallBuffers(SSLProtocol):
    """asyncio keeps 256 KiB for a connection, and OpenSSL as much as it was ever given at once."""

    max_size = 1024

    def __init__(self, http: asyncio.Protocol, context: ssl.SSLContext) -> None:
        nobody_waits = cast("asyncio.Future[None]", None)
        super().__init__(asyncio.get_running_loop(), http, context, nobody_waits, server_side=True)

    def get_buffer(self, n: int) -> memoryview:
        self._read = memoryview(bytearray(_READ_BYTES))
        return self._read

    def buffer_updated(self, nbytes: int) -> None:
        self.data_received(bytes(self._read[:nbytes]))
        del self._read

    def data_received(self, data: bytes) -> None:
        for at in range(0, len(data), self.max_size):
            piece = data[at : at + self.max_size]
            super().get_buffer(len(piece))[: len(piece)] = piece
            super().buffer_updated(len(piece))
