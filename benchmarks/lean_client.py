"""The probe's calls at a tenth of the price, so that 5,000 probes leave the exporter its core."""

import asyncio
import re
import ssl
from asyncio.sslproto import SSLProtocol
from typing import Self, cast
from urllib.parse import urlsplit

import msgspec
from aiohttp.http import SERVER_SOFTWARE

from netcost.errors import ConnectionFailedError, RefusedError
from netcost.model.protocol import POLL_SECONDS, PREFIX, Hello, Receipt, Report, Welcome, Work
from netcost.model.traffic_protocol import ROUTE, CollectorAnswer, CollectorCall
from netcost_probe.client import ProbeClient

_LENGTH = re.compile(rb"\r\nContent-Length: (\d+)")
_UNCHECKED = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_UNCHECKED.check_hostname, _UNCHECKED.verify_mode = False, ssl.CERT_NONE
# What Debian's OpenSSL offers in the probe's image. A host's policy may prefer a slower one.
_UNCHECKED.set_ecdh_curve("X25519")
SSLProtocol.max_size = 16 * 1024  # Else 256 KiB for each of 10,000 connections.


class LeanProbeClient(ProbeClient):
    """Sends the real client's headers, over as many connections, and is as patient."""

    async def __aenter__(self) -> Self:
        self._idle: list[_Connection] = []
        self._address = urlsplit(self.url)
        headers = {
            "Host": self._address.netloc,
            "Content-Type": "application/json",
            **self._credentials(),
            "Accept": "*/*",
            "Accept-Encoding": "gzip, deflate",
            "User-Agent": SERVER_SOFTWARE,
        }
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return self

    async def __aexit__(self, *_: object) -> None:
        for connection in self._idle:
            connection.transport.close()

    async def hello(self, hello: Hello) -> str:
        answer = await self._ask(f"POST {PREFIX}/hello", hello, self._timeout)
        return f"{PREFIX}/sessions/{msgspec.json.decode(answer, type=Welcome).session}"

    async def report(self, session: str, report: Report) -> Receipt:
        answer = await self._ask(f"POST {session}/report", report, self._timeout)
        return msgspec.json.decode(answer or b"{}", type=Receipt)

    async def poll(self, session: str, *, after: int, held: float = POLL_SECONDS) -> Work:
        answer = await self._ask(f"GET {session}/work?after={after}", None, held + 10)
        return msgspec.json.decode(answer, type=Work)

    async def report_traffic(self, call: CollectorCall) -> CollectorAnswer:
        answer = await self._ask(f"POST {ROUTE}", call, self._timeout)
        return msgspec.json.decode(answer, type=CollectorAnswer)

    async def _ask(self, target: str, document: object, seconds: float) -> bytes:
        body = b"" if document is None else msgspec.json.encode(document)
        length = f"Content-Length: {len(body)}\r\n" if body else ""
        request = f"{target} HTTP/1.1\r\n{self._headers}{length}\r\n".encode() + body
        try:
            async with asyncio.timeout(seconds):
                connection = self._idle.pop() if self._idle else await self._connect()
                status, answer = await connection.exchange(request)
        except OSError as error:
            raise ConnectionFailedError(f"{target}: {error!r}") from None
        self._idle.append(connection)
        if status >= 300:
            raise RefusedError(f"{target}: {answer!r}", status=status)
        return answer

    async def _connect(self) -> "_Connection":
        host, port = self._address.hostname or "", self._address.port or 80
        loop, tls = asyncio.get_running_loop(), self._address.scheme == "https"
        return (
            await loop.create_connection(_Connection, host, port, ssl=_UNCHECKED if tls else None)
        )[1]


class _Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self._received = b""
        self._answer: asyncio.Future[tuple[int, bytes]] | None = None

    async def exchange(self, request: bytes) -> tuple[int, bytes]:
        """The answer's status and body."""
        if self.transport.is_closing():
            raise ConnectionResetError
        self._answer = asyncio.get_running_loop().create_future()
        self.transport.write(request)
        try:
            return await self._answer
        except asyncio.CancelledError:
            self.transport.close()
            raise

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast("asyncio.Transport", transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, ended, body = self._received.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if ended and len(body) >= int(length[1] if length else 0):
            self._received = b""
            if self._answer and not self._answer.done():
                self._answer.set_result((int(head.split(maxsplit=2)[1]), body))

    def connection_lost(self, exc: Exception | None) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_exception(ConnectionResetError())
