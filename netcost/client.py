"""The exporter's client."""

import asyncio
import gzip
import math
import os
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Self, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import aiohttp
import msgspec

from netcost.errors import ConnectionFailedError, InputError, RefusedError
from netcost.formats.packed_snapshot import unpack_snapshot
from netcost.formats.text import read_text
from netcost.model.api import Problem, Remeasurement, RemeasureRequest, UsedPairs, UsedPairsReceipt
from netcost.model.decoding import decode_json
from netcost.model.edges import TrafficDocument
from netcost.model.findings import FindingsDocument
from netcost.model.snapshot import Snapshot
from netcost.tls import trusting

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:2020"

_PATIENCE_SECONDS = 5.0
_TRAFFIC_SECONDS = 60.0
_IDLE_SECONDS = 40.0
"""How long a connection is kept: longer than a probe's longest pause between reports."""


def parse_url(text: str) -> str:
    """It begins with `http://` or `https://`, and has no trailing slash. `host:port` is http."""
    url = text.strip()
    url = (url if "://" in url else f"http://{url}").rstrip("/")
    if "@" in url:
        raise InputError("the URL may not hold a user name or password")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or any(sign in url for sign in " ?#"):
        raise InputError(f"{text!r} is not a URL like http://127.0.0.1:2020")
    return parts.scheme + url[len(parts.scheme) :]


def describe_failure(error: BaseException) -> str:
    """Why a connection failed, without the client library's detail."""
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its name does not resolve"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = getattr(error.certificate_error, "verify_message", error.certificate_error)
        return f"its certificate is not trusted: {cause}"
    if isinstance(error, aiohttp.ClientSSLError):
        return f"TLS failed: {getattr(error.os_error, 'reason', error.os_error)}"
    if isinstance(error, aiohttp.ClientOSError):
        return os.strerror(error.errno).lower() if error.errno else str(error)
    return " ".join(str(error).split()) or type(error).__name__


def read_token(path: Path) -> str:
    return _one_line(read_text(path), f"the token in {path}")


def _one_line(token: str, what: str = "the token") -> str:
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"{what} must be one line of ASCII characters")
    return token


class ExporterClient:
    """Use as `async with ExporterClient(url) as exporter`.

    For https, `ca_file` replaces the system's authorities, and `tls_server_name` the URL's host as
    the name that the certificate must have. Both files are read for every request, because
    Kubernetes renews them.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        token_file: Path | None = None,
        ca_file: Path | None = None,
        tls_server_name: str | None = None,
        timeout: float = 10.0,
    ) -> None:
        self.url = parse_url(url)
        if (ca_file or tls_server_name) and not self.url.startswith("https:"):
            raise InputError(f"{self.url} is not https, so no certificate would be checked")
        self._trusted = trusting(ca_file) if ca_file else None
        self._server_name = tls_server_name or None
        self.token = token
        self._token_file = token_file
        self._timeout = timeout
        self._packed: tuple[str, bytes] | None = None
        self._unpacked: tuple[bytes, Snapshot] | None = None

    async def __aenter__(self) -> Self:
        connector = aiohttp.TCPConnector(keepalive_timeout=_IDLE_SECONDS)
        self._session = aiohttp.ClientSession(connector=connector, middlewares=[_wait_when_asked])
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    @property
    def has_token(self) -> bool:
        return bool(self.token or self._token_file)

    async def snapshot(self) -> Snapshot:
        """All that the exporter knows; the same object as last time if nothing has changed."""
        packed = await self.packed_snapshot()
        if self._unpacked is None or self._unpacked[0] is not packed:
            try:
                self._unpacked = packed, unpack_snapshot(packed)
            except InputError as error:
                raise ConnectionFailedError(f"{self.url}: {error}") from None
        return self._unpacked[1]

    async def packed_snapshot(self) -> bytes:
        """Like `snapshot`, but still as gzipped JSON."""
        known = {"If-None-Match": self._packed[0]} if self._packed else {}
        headers = {"Accept-Encoding": "gzip"} | known
        response, body = await self._send("GET", "/api/v1/snapshot", headers=headers, packed=True)
        if response.status != 304 or self._packed is None:
            is_packed = response.headers.get("Content-Encoding") == "gzip"  # A proxy may unpack it.
            packed = body if is_packed else gzip.compress(body, compresslevel=0, mtime=0)
            self._packed = response.headers.get("ETag", ""), packed
        return self._packed[1]

    async def findings(self, *, since_seconds: float | None = None) -> FindingsDocument:
        """What the exporter finds wrong, worst first, and what has ended within that time."""
        query = f"?since={since_seconds:f}" if since_seconds else ""
        return await self._call("GET", f"/api/v1/findings{query}", FindingsDocument)

    async def traffic(
        self, *, namespaces: Iterable[str] = (), limit: int | None = None
    ) -> TrafficDocument:
        """Who talks to whom, most bytes across zones first. Needs a token."""
        path = _traffic_path(namespaces, limit)
        return await self._call("GET", path, TrafficDocument, timeout=_TRAFFIC_SECONDS)

    async def traffic_json(self, *, namespaces: Iterable[str] = ()) -> bytes:
        """The same, for a caller that decodes it in pieces."""
        return (await self._send("GET", _traffic_path(namespaces), timeout=_TRAFFIC_SECONDS))[1]

    async def forget(self, host: str) -> None:
        """Retire a plain host whose probe is gone. Needs a token."""
        await self._send("DELETE", f"/api/v1/nodes/{quote(host, safe='')}")

    async def remeasure(self, request: RemeasureRequest | None = None) -> Remeasurement:
        """Ask for a fresh measurement, by default of everything. Needs a token."""
        body = request or RemeasureRequest()
        return await self._call("POST", "/api/v1/remeasure", Remeasurement, body=body)

    async def remeasurement(self, request_id: str) -> Remeasurement:
        """The progress of a request that `remeasure` made."""
        path = f"/api/v1/remeasure/{quote(request_id, safe='')}"
        return await self._call("GET", path, Remeasurement)

    async def state_used_pairs(self, pairs: Iterable[tuple[str, str]]) -> UsedPairsReceipt:
        """Have these pairs of nodes measured for 5 minutes, in place of those stated before.

        At most 20,000, the most important first. Needs a token.
        """
        body = UsedPairs(pairs=list(pairs))
        return await self._call("PUT", "/api/v1/used-pairs", UsedPairsReceipt, body=body)

    async def _call(
        self,
        method: str,
        path: str,
        returns: type[T],
        *,
        body: object = None,
        timeout: float | None = None,
    ) -> T:
        response, answer = await self._send(method, path, body=body, timeout=timeout)
        try:
            origin = f"{self.url} did not answer like a netcost exporter"
            return decode_json(b"{}" if response.status == 204 else answer, returns, origin=origin)
        except InputError as error:
            raise ConnectionFailedError(str(error)) from None

    async def _send(
        self,
        method: str,
        path: str,
        *,
        body: object = None,
        headers: dict[str, str] | None = None,
        timeout: float | None = None,
        packed: bool = False,
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        try:
            async with self._session.request(
                method,
                self.url + path,
                data=None if body is None else msgspec.json.encode(body),
                headers={"Content-Type": "application/json", **self._credentials()}
                | (headers or {}),
                timeout=aiohttp.ClientTimeout(total=timeout or self._timeout),
                ssl=self._trusted.current() if self._trusted else True,
                server_hostname=self._server_name,
                allow_redirects=False,
                auto_decompress=not packed,
            ) as response:
                answer = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ConnectionFailedError(
                f"cannot reach the exporter at {self.url}: {describe_failure(error)}"
                f"{self._hint(error)}"
            ) from None
        if response.status >= 300 and response.status != 304:
            tokenless = response.status == 401 and not self.has_token
            raise RefusedError(
                f"the exporter at {self.url} answered {response.status}: "
                f"{_detail(answer) or response.reason}"
                f"{'; set NETCOST_TOKEN or --token-file' if tokenless else ''}",
                status=response.status,
            )
        return response, answer

    def _credentials(self) -> dict[str, str]:
        token = read_token(self._token_file) if self._token_file else _one_line(self.token or "")
        return {"Authorization": f"Bearer {token}"} if token else {}

    def _hint(self, error: Exception) -> str:
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            return " (see --ca-file and --tls-server-name)"
        if isinstance(error, aiohttp.ClientSSLError):
            return " (does it serve plain http?)"
        if isinstance(error, aiohttp.ClientConnectorError) and self.url == DEFAULT_URL:
            return " (if it is in a cluster, start `kubectl port-forward`)"
        hung_up = isinstance(error, aiohttp.ServerDisconnectedError)
        return " (does it serve https?)" if hung_up and self.url.startswith("http:") else ""


def _traffic_path(namespaces: Iterable[str], limit: int | None = None) -> str:
    query = [("namespace", name) for name in namespaces]
    query += [] if limit is None else [("limit", str(limit))]
    return f"/api/v1/traffic?{urlencode(query)}"


async def _wait_when_asked(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Tries again after a 429 with `Retry-After`, while the waits are short."""
    patience = _PATIENCE_SECONDS
    while (response := await send(request)).status == 429:
        asked = response.headers.get("Retry-After", "")
        seconds = max(float(asked), 1) if asked.isdecimal() else math.inf
        if (patience := patience - seconds) < 0:
            break
        response.release()
        await asyncio.sleep(seconds * random.uniform(1, 1.25))
    return response


def _detail(answer: bytes) -> str | None:
    try:
        return decode_json(answer, Problem, origin="the answer").detail
    except InputError:
        return None
