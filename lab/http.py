"""A small blocking HTTP client for servers in the lab."""

import json
import ssl
import urllib.error
import urllib.request
from typing import Any


class HttpError(OSError):
    def __init__(self, request: str, status: int, body: str) -> None:
        super().__init__(f"{request} gave {status}: {body}")
        self.status = status
        self.body = body


def request(
    method: str,
    url: str,
    body: object = None,
    *,
    token: str | None = None,
    content_type: str = "application/json",
    tls: ssl.SSLContext | None = None,
    timeout: float = 30,
) -> Any:
    """Send `body` as JSON. Return the reply, decoded if it is JSON, or raise `HttpError`."""
    headers = {"Content-Type": content_type}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    data = None if body is None else json.dumps(body).encode()
    no_proxy = urllib.request.ProxyHandler({})
    opener = urllib.request.build_opener(no_proxy, urllib.request.HTTPSHandler(context=tls))
    try:
        reply = opener.open(
            urllib.request.Request(url, data, headers, method=method), None, timeout
        )
    except urllib.error.HTTPError as error:
        with error:
            raise HttpError(f"{method} {url}", error.code, error.read().decode()) from None
    with reply:
        text = reply.read().decode()
        return json.loads(text) if reply.headers.get_content_subtype() == "json" else text
