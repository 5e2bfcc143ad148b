"""What netcost's long-running parts share: an HTTP listener, and ending cleanly on a signal."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

from netcost.errors import InputError, NetcostError
from netcost.model.addresses import Endpoint, is_ipv6
from netcost.tls_listener import Listener, Tls

if TYPE_CHECKING:
    from aiohttp import web
    from aiohttp.typedefs import Handler

_BACKLOG = 1024
_STALL_SECONDS = 30.0
"""For a body to arrive, and for a reader to take more of its answer."""
_IDLE_SECONDS = 65.0
"""For the next request's headers. Longer than load balancers keep an idle connection."""
_UNSENT_BYTES = 128 * 1024


@asynccontextmanager
async def listening(
    app: "web.Application", endpoint: Endpoint, *, tls: Tls | None = None
) -> AsyncIterator[Endpoint]:
    """Serves `app`, and gives the endpoint with its real port. A handler ends with its caller."""
    from aiohttp import web  # The probe serves no HTTP, and does without this module's memory.

    listener = open_listener(endpoint)
    # Connections inherit these. The kernel would keep megabytes for a reader that has stopped.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(1000 * _STALL_SECONDS))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
    if not app.frozen:
        app.middlewares.insert(0, web.middleware(_limit_time_for_body))
    logging.getLogger("aiohttp.server").addFilter(_is_own_fault)
    runner = web.AppRunner(
        app,
        access_log=None,
        handler_cancellation=True,
        keepalive_timeout=_IDLE_SECONDS,
        shutdown_timeout=0.5,
    )
    await runner.setup()
    assert runner.server
    accept = Listener(tls, runner.server) if tls else runner.server
    server = await asyncio.get_running_loop().create_server(accept, sock=listener, backlog=_BACKLOG)
    try:
        yield Endpoint(endpoint.host, listener.getsockname()[1])
    finally:
        server.close()
        await runner.cleanup()


async def _limit_time_for_body(request: "web.Request", handler: "Handler") -> "web.StreamResponse":
    if request.content.is_eof():
        return await handler(request)
    timer = asyncio.get_running_loop().call_later(_STALL_SECONDS, hang_up, request)
    request.content.on_eof(timer.cancel)
    try:
        return await handler(request)
    finally:
        timer.cancel()


def hang_up(request: "web.Request") -> None:
    """At once: `close` would wait until the caller has read all that was sent."""
    if request.transport:
        request.transport.abort()


def _is_own_fault(record: logging.LogRecord) -> bool:
    """Whoever sends malformed HTTP is told why, and must not fill the log with tracebacks."""
    from aiohttp.http import HttpProcessingError

    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def open_listener(endpoint: Endpoint) -> socket.socket:
    both_families = endpoint.host in ("", "::") and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both_families or is_ipv6(endpoint.host) else socket.AF_INET
    try:
        return socket.create_server(endpoint, family=family, dualstack_ipv6=both_families)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise InputError(f"cannot listen on {endpoint}: {reason}") from None


async def run_together(*loops: Coroutine[Any, Any, None]) -> None:
    """Runs endless loops until one fails. An error meant for the user comes out unwrapped."""
    try:
        async with asyncio.TaskGroup() as group:
            for loop in loops:
                group.create_task(loop)
    except ExceptionGroup as errors:
        # Not `except*`: before Python 3.11.4, as in Debian 12, what is raised there is wrapped.
        if all(isinstance(error, NetcostError) for error in errors.exceptions):
            raise errors.exceptions[0] from None
        raise


def run_until_signalled(service: Coroutine[Any, Any, None]) -> None:
    """Runs `service`, and cancels it on SIGTERM or SIGINT so that it can clean up."""

    async def main() -> None:
        task = asyncio.create_task(service)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(main())


def shorten_pauses() -> None:
    """For a process that must answer promptly. Call it again after building much that will stay."""
    # After each system call the event loop waits this long for a worker thread to give way.
    sys.setswitchinterval(0.00005)
    # A full collection walks every object, with all else stopped, and seldom finds anything.
    gc.freeze()
    gc.set_threshold(1000, 1, 3000)


async def wait_and_clear(event: asyncio.Event, seconds: float) -> bool:
    """Waits at most `seconds` for the event, and says whether it came."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    came = event.is_set()
    event.clear()
    return came
