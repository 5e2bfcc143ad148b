"""Instant queries to Prometheus, or to anything that has its HTTP API."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

import aiohttp
import msgspec

from netcost.client import describe_failure
from netcost.errors import ConnectionFailedError, InputError, RefusedError
from netcost.model.addresses import Endpoint

MAX_SERIES = 100_000

_TIMEOUT = aiohttp.ClientTimeout(total=60)


class Sample(NamedTuple):
    labels: Mapping[str, str]
    value: float


class _Series(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, float]


class _Data(msgspec.Struct, rename="camel"):
    result_type: str
    result: list[Any]


class _Answer(msgspec.Struct):
    status: str
    data: _Data | None = None
    error: str = ""


def quoted(text: str) -> str:
    """As a string of PromQL, whose escapes include JSON's."""
    return msgspec.json.encode(text).decode()


class Prometheus:
    """Use as `async with Prometheus(url) as prometheus`."""

    def __init__(self, url: str, *, token: str = "") -> None:
        parts = urlsplit(url)
        is_exposed = parts.scheme == "http" and not Endpoint(parts.hostname or "", 0).is_loopback
        # Service accounts' tokens and OIDC's are JWTs, and each begins so.
        if is_exposed and token.startswith("eyJ"):
            raise InputError(f"{url} is not https, and the API server may accept the token for it")
        self.url = url
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(headers=self._headers, timeout=_TIMEOUT)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def query(self, promql: str) -> list[Sample]:
        data = await self._ask(promql)
        if data.result_type != "vector":
            raise InputError(f"{promql!r} gives a {data.result_type}, not an instant vector")
        if len(data.result) > MAX_SERIES:
            raise InputError(
                f"{promql!r} gives over {MAX_SERIES:,} series; sum them by fewer labels"
            )
        try:
            found = msgspec.convert(data.result, list[_Series], strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{promql!r} gives series that are no numbers: {error}") from None
        return [Sample(series.metric, series.value[1]) for series in found]

    async def _ask(self, promql: str) -> _Data:
        try:
            async with self._session.get(
                f"{self.url}/api/v1/query", params={"query": promql}, allow_redirects=False
            ) as response:
                body = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            reason = describe_failure(error)
            raise ConnectionFailedError(
                f"cannot reach Prometheus at {self.url}: {reason}"
            ) from None
        try:
            answer = msgspec.json.decode(body, type=_Answer)
        except msgspec.DecodeError:
            answer = _Answer("error", error=f"{response.reason}, but not as its query API does")
        if answer.status != "success" or not answer.data:
            message = f"Prometheus at {self.url} answered {response.status}: {answer.error}"
            raise RefusedError(message, status=response.status)
        return answer.data
