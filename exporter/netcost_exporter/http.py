"""What all routes share: JSON in, JSON out, and errors as `application/problem+json`."""

import logging
from http import HTTPStatus
from typing import TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from netcost.errors import InputError, RefusedError, UnknownNodeError
from netcost.formats.compressed import TooLargeError, decompress
from netcost.model.api import Problem
from netcost.model.decoding import decode_json
from netcost.model.measurements import shorten
from netcost.model.units import KIB, MIB, format_size

T = TypeVar("T")

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 4 * MIB
MAX_URL_BYTES = 64 * KIB
"""Room for `nodes=` with the largest matrix's names, as clouds make them."""
PROBLEM_JSON = "application/problem+json"

_BODY = "the request's body"


def application(*middlewares: Middleware) -> web.Application:
    # aiohttp would unpack all of a body that it is only throwing away, with the loop stopped.
    return web.Application(
        middlewares=[problems, *middlewares],
        handler_args={"auto_decompress": False, "max_line_size": MAX_URL_BYTES},
    )


class _ForgetfulResponse(web.Response):
    """A connection keeps its last response until the next, and every probe has one."""

    async def write_eof(self, data: bytes = b"") -> None:
        await super().write_eof(data)
        self.body = None


def json_response(document: object, *, status: int = 200) -> web.Response:
    body = msgspec.json.encode(document)
    return _ForgetfulResponse(body=body, status=status, content_type="application/json")


async def read_json(request: web.Request, kind: type[T]) -> T:
    """An empty body counts as an empty object."""
    return decode_json((await _read_body(request)).strip() or b"{}", kind, origin=_BODY)


async def _read_body(request: web.Request) -> bytes:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise _too_large()
    body = bytearray()
    try:
        # Not `request.read()`, whose result an idle connection would keep.
        while not request.content.at_eof():
            body += await request.content.readany()
            if len(body) > MAX_BODY_BYTES:
                raise _too_large()
    except web.RequestPayloadError as error:
        raise InputError(f"{_BODY}: {error}") from None
    if body and request.headers.get("Content-Encoding", "").lower() in ("gzip", "deflate"):
        return decompress(bytes(body), limit=MAX_BODY_BYTES, origin=_BODY)
    return bytes(body)


def _too_large() -> TooLargeError:
    return TooLargeError(f"{_BODY}: its size is over the limit of {format_size(MAX_BODY_BYTES)}")


@web.middleware
async def problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except UnknownNodeError as error:
        return problem_response(404, str(error))
    except TooLargeError as error:
        return problem_response(413, str(error))
    except InputError as error:
        return problem_response(400, str(error))
    except RefusedError as error:
        return problem_response(error.status, str(error))
    except web.HTTPMethodNotAllowed as error:
        response = problem_response(
            405, f"{request.path} takes {' or '.join(sorted(error.allowed_methods))}"
        )
        response.headers["Allow"] = error.headers["Allow"]
        return response
    except web.HTTPNotFound:
        return problem_response(404, f"there is no {request.path}; /openapi.json lists the routes")
    except web.HTTPError as error:
        response = problem_response(error.status, error.text or error.reason)
        if wait := error.headers.get("Retry-After"):
            response.headers["Retry-After"] = wait
        return response
    except Exception:
        log.exception("%s %r failed", request.method, request.path)
        return problem_response(500, "the exporter failed; its log says more")


def problem_response(status: int, detail: str) -> web.Response:
    problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=shorten(detail))
    response = json_response(problem, status=status)
    response.content_type = PROBLEM_JSON
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
