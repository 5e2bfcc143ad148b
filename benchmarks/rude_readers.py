"""The exporter with 1,000 probes, and readers that stall, crowd in or ask for a wrong path.

The probes are simulated. Each crowd fetches whole matrices for 45 s, from one address or from one
each. Meanwhile no probe's call may fail, and `/healthz` and a small matrix must answer within 1 s.
"""

import asyncio
import multiprocessing
import re
import resource
import socket
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import aiohttp
from yarl import URL

from benchmarks.exporter_load import node_name, zone_of
from benchmarks.rig import Result, peak_bytes
from benchmarks.simulated_probes import probes_of, running_exporter
from netcost.model.units import MIB

NODES, READERS, STALLED = 1000, 80, 8
CROWD_SECONDS, PATIENCE_SECONDS = 45, 75
WRONG_REQUESTS, WRONG_A_SECOND = 30_000, 150
TOKEN = "benchmark"
MATRIX = "/api/v1/matrix"
HALF_SENT = {
    "Half-sent headers": b"GET /healthz HTTP/1.1\r\nHost:",
    "A half-sent body": b"PUT /api/v1/used-pairs HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n"
    b"Authorization: Bearer %s\r\n\r\n{" % TOKEN.encode(),
}


def run() -> Iterator[Result]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    yield from asyncio.run(_all())


async def _all() -> list[Result]:
    with _exporter() as (url, pid), _exporter() as (idle_url, idle_pid):
        half_sent = asyncio.gather(*(_half_sent(idle_url, *each) for each in HALF_SENT.items()))
        memory = asyncio.create_task(_wrong_path(idle_url, idle_pid))
        async with _probes(url) as tally:
            results = [await _beside_stalled(url, count) for count in (STALLED, READERS)]
            for addresses in 1, READERS:
                results += await _crowd(url, tally, addresses)
            results.append(_row("Peak resident", f"{peak_bytes(pid) / MIB:.0f} MiB", None))
        return [*results, *await half_sent, await memory]


def _row(what: str, figure: str, met: bool | None) -> Result:
    return Result({"What": what, "Figure": figure}, met)


def _waited(what: str, seconds: float, limit: float) -> Result:
    figure = f"{seconds:.2f} s" if seconds < PATIENCE_SECONDS else f"over {PATIENCE_SECONDS} s"
    return _row(what, figure, seconds < limit)


@contextmanager
def _exporter() -> Iterator[tuple[str, int]]:
    with (
        tempfile.TemporaryDirectory() as logs,
        running_exporter(Path(logs), f"--token={TOKEN}") as (url, exporter),
    ):
        yield url, exporter.process.pid


@asynccontextmanager
async def _probes(url: str) -> AsyncIterator[Counter[str]]:
    tally: Counter[str] = Counter()
    zones = {node_name(number): zone_of(number) for number in range(NODES)}
    probes = probes_of(url, zones, lambda *_: 1e-3, tally, tokens=dict.fromkeys(zones, TOKEN))
    running = [asyncio.create_task(probe.run()) for probe in probes]
    try:
        async with asyncio.timeout(120):
            while not all(probe.work.peers for probe in probes):  # noqa: ASYNC110
                await asyncio.sleep(0.5)
        await asyncio.sleep(15)  # Until a snapshot has their links.
        yield tally
    finally:
        for task in running:
            task.cancel()
        await asyncio.wait(running)


def _send(url: str, request: bytes, source: str = "127.0.0.1") -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", URL(url).port or 0), 60, (source, 0))
    connection.sendall(request)
    connection.setblocking(False)
    return connection


def _get(path: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n".encode()


async def _until_first_byte(connection: socket.socket) -> float:
    """Or until the exporter hangs up."""
    began = time.monotonic()
    with connection, suppress(OSError):
        async with asyncio.timeout(PATIENCE_SECONDS):
            await asyncio.get_running_loop().sock_recv(connection, 1)
    return time.monotonic() - began


async def _half_sent(url: str, what: str, request: bytes) -> Result:
    seconds = await _until_first_byte(_send(url, request))
    return _waited(f"{what}: until the exporter hangs up", seconds, PATIENCE_SECONDS)


async def _beside_stalled(url: str, count: int) -> Result:
    with ExitStack() as stalled:
        for _ in range(count):
            stalled.enter_context(_send(url, _get(MATRIX)))
        await asyncio.sleep(3)
        seconds = await _until_first_byte(_send(url, _get(MATRIX)))
    return _waited(f"{count} stalled readers: the next one's first byte", seconds, 30)


async def _crowd(url: str, tally: Counter[str], addresses: int) -> list[Result]:
    """Readers take whole matrices in a loop, in a process of their own."""
    took: dict[str, list[float]] = {"/healthz": [], f"{MATRIX}?nodes={node_name(0)}": []}
    tally.clear()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as readers:
        reading = asyncio.wrap_future(readers.submit(read_matrices, url, addresses))

        async def watch(path: str) -> None:
            while not reading.done():
                took[path].append(await _until_first_byte(_send(url, _get(path))))
                await asyncio.sleep(0.2)

        await asyncio.gather(*map(watch, took))
        rate = await reading / MIB / CROWD_SECONDS
    title = f"{READERS} readers at {addresses} address{'es' * (addresses > 1)}"
    failed, (health, small) = tally["failures"], map(max, took.values())
    return [
        _row(f"{title}: probes' calls that fail", f"{failed:,}", not failed),
        _row(f"{title}: reports taken", f"{tally['reports']:,}", None),
        _waited(f"{title}: `/healthz`, worst", health, 1),
        _waited(f"{title}: a small matrix, worst", small, 1),
        _row(f"{title}: sent to them", f"{rate:.0f} MiB/s", None),
    ]


def read_matrices(url: str, addresses: int) -> int:
    """The bytes that all readers got."""
    received = 0

    async def read(number: int) -> None:
        nonlocal received
        loop, source = asyncio.get_running_loop(), f"127.0.0.{1 + number % addresses}"
        while True:
            with _send(url, _get(MATRIX), source) as connection, suppress(ConnectionError):
                while data := await loop.sock_recv(connection, MIB):
                    received += len(data)

    async def read_all() -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*map(read, range(READERS))), CROWD_SECONDS)

    asyncio.run(read_all())
    return received


async def _wrong_path(url: str, pid: int) -> Result:
    """Every tenth request comes over a new connection."""
    sizes, began = [], time.monotonic()
    async with aiohttp.ClientSession(url) as session:
        for count in range(WRONG_REQUESTS + 1):
            await asyncio.sleep(began + count / WRONG_A_SECOND - time.monotonic())
            headers = {} if count % 10 else {"Connection": "close"}
            async with session.get("/wrong", headers=headers) as response:
                await response.read()
            if not count % (WRONG_REQUESTS // 6):
                status = Path(f"/proc/{pid}/status").read_text()  # noqa: ASYNC240
                sizes.append(int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024)
    figure = f"{', '.join(f'{size:.0f}' for size in sizes)} MiB"
    what = f"Resident at each sixth of {WRONG_REQUESTS:,} requests to a wrong path"
    return _row(what, figure, max(sizes) < 1.1 * sizes[0])
