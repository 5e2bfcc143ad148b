"""What all routes share: JSON in, JSON out, and errors as `application/problem+json`."""

import logging
from http import HTTPStatus
from typing import TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from netcost.errors import InputError, RefusedError, UnknownNodeError
from netcost.model.api import Problem
from netcost.model.measurements import shorten
from netcost.model.units import MIB

T = TypeVar("T")

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 4 * MIB
PROBLEM_JSON = "application/problem+json"


def json_response(document: object, *, status: int = 200) -> web.Response:
    body = msgspec.json.encode(document)
    return web.Response(body=body, status=status, content_type="application/json")


async def read_json(request: web.Request, kind: type[T]) -> T:
    """An empty body counts as an empty object."""
    try:
        return msgspec.json.decode((await request.read()).strip() or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, web.RequestPayloadError) as error:
        raise InputError(f"the request's body: {error}") from None
    except RecursionError:
        raise InputError("the request's body is nested too deeply") from None


@web.middleware
async def problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except UnknownNodeError as error:
        return _problem(404, str(error))
    except InputError as error:
        return _problem(400, str(error))
    except RefusedError as error:
        return _problem(error.status, str(error))
    except web.HTTPMethodNotAllowed as error:
        response = _problem(
            405, f"{request.path} takes {' or '.join(sorted(error.allowed_methods))}"
        )
        response.headers["Allow"] = error.headers["Allow"]
        return response
    except web.HTTPNotFound:
        return _problem(404, f"there is no {request.path}; /openapi.json lists the routes")
    except web.HTTPError as error:
        return _problem(error.status, error.text or error.reason)
    except Exception:
        log.exception("%s %r failed", request.method, request.path)
        return _problem(500, "the exporter failed; its log says more")


def _problem(status: int, detail: str) -> web.Response:
    problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=shorten(detail))
    response = json_response(problem, status=status)
    response.content_type = PROBLEM_JSON
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
