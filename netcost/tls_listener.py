"""Serves https to thousands of idle connections, and on the same port plain HTTP if wanted.

One port spares users a change to their firewalls, port-forwards and Prometheus jobs.
"""

import asyncio
import ssl
from asyncio.sslproto import SSLProtocol
from collections.abc import Callable
from typing import NamedTuple, cast

_HANDSHAKE_RECORD = 22
_FIRST_BYTE_SECONDS = 30.0
_READ_BYTES = 16 * 1024


class Tls(NamedTuple):
    context: Callable[[], ssl.SSLContext | None]
    """Asked for each connection. None while there is no certificate."""
    allows_plain: bool = False


class NewConnection(asyncio.Protocol):
    """Hands over to TLS or to `http` once the first byte tells which the caller speaks."""

    def __init__(self, tls: Tls, http: Callable[[], asyncio.Protocol]) -> None:
        self._tls, self._http = tls, http

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.Transport", transport)
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(_FIRST_BYTE_SECONDS, self._transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        self._timer.cancel()
        if protocol := self._protocol(is_tls=data[0] == _HANDSHAKE_RECORD):
            self._transport.set_protocol(protocol)
            protocol.connection_made(self._transport)
            protocol.data_received(data)
        else:
            self._transport.close()

    def _protocol(self, *, is_tls: bool) -> "asyncio.Protocol | _SmallBuffers | None":
        if not is_tls:
            return self._http() if self._tls.allows_plain else None
        if (context := self._tls.context()) is None:
            return None
        loop, waiter = asyncio.get_running_loop(), cast("asyncio.Future[None]", None)
        return _SmallBuffers(loop, self._http(), context, waiter, server_side=True)


class _SmallBuffers(SSLProtocol):
    """asyncio keeps 256 KiB for a connection, and OpenSSL as much as it was ever given at once."""

    max_size = 1024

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
