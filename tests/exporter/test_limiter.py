"""The limit on the rate of requests, and clients that wait when they are asked to."""

import asyncio
import gc
import time
import weakref
from contextlib import AsyncExitStack, closing, suppress

import aiohttp
import pytest
from aiohttp import web

from lab.certificates import Authority
from netcost.client import ExporterClient
from netcost.errors import RefusedError
from netcost.model.addresses import Endpoint
from netcost.model.api import RemeasureRequest
from netcost.serving import listening
from netcost.tls import presenting, trusting
from netcost.tls_listener import Tls
from netcost_exporter import limiter
from netcost_exporter.http import application
from netcost_exporter.limiter import Allowance, Rates
from netcost_exporter.outputs.per_view import PerView
from netcost_exporter.pacing import Turnstile
from netcost_exporter.settings import ExporterSettings
from netcost_exporter.snapshots import Views
from tests.support import eventually

LOOPBACK = Endpoint("127.0.0.1", 0)
LARGE = bytes(range(251)) * 80_000
"""More than the kernel buffers for a reader."""


def test_a_burst_is_let_in_and_then_the_steady_rate():
    rates, allowance = Rates(), Allowance(per_second=4, burst=8)

    def admitted(now):
        return sum(rates.admit("noisy", allowance, now) for _ in range(100))

    assert [admitted(now) for now in (0, 0, 1, 1.5, 1000)] == [8, 0, 4, 2, 8]
    assert rates.admit("quiet", allowance, 1000)


def test_callers_that_have_rested_take_no_memory():
    rates = Rates()
    for key in range(1000):
        rates.admit(key, limiter.USUAL, 0)
    rates.admit("last", limiter.USUAL, 6)
    assert list(rates._full_at) == ["last"]


async def test_a_noisy_reader_is_refused_and_nobody_else(rig, monkeypatch):
    monkeypatch.setattr(limiter, "USUAL", Allowance(per_second=0.001, burst=20))
    await rig.start()
    probe = await rig.add("a")
    answers = [await rig.http.get("/api/v1/matrix") for _ in range(30)]
    assert [answer.status for answer in answers] == [200] * 20 + [429] * 10
    assert answers[-1].headers["Retry-After"] == "1"
    assert "requests a second" in (await answers[-1].json(content_type=None))["detail"]

    for _ in range(30):
        assert await rig.get("/healthz") == await rig.get("/readyz") == "ok\n"
    await probe.send()
    assert [node.name for node in (await rig.client.snapshot()).nodes] == ["a"]
    elsewhere = aiohttp.TCPConnector(local_addr=("127.0.0.2", 0))
    async with aiohttp.ClientSession(rig.url, connector=elsewhere) as other:
        assert (await other.get("/api/v1/matrix")).status == 200


async def test_probes_behind_one_address_each_have_their_own_allowance(rig, monkeypatch):
    monkeypatch.setattr(limiter, "USUAL", Allowance(per_second=0.001, burst=20))
    await rig.start()
    noisy, quiet = await rig.add("noisy"), await rig.add("quiet")
    answers = [await rig.http.post(f"{noisy.session}/report") for _ in range(21)]
    assert answers[-1].status == 429
    assert (await rig.http.post(f"{quiet.session}/report")).status == 204


async def test_answers_that_are_being_sent_make_the_next_wait_and_too_many_are_refused(monkeypatch):
    monkeypatch.setattr(limiter, "MOST_OPEN", 12)
    monkeypatch.setattr(limiter, "ANSWERED_AT_ONCE", 8)
    begun, finish = [], asyncio.Event()

    async def slowly():
        await finish.wait()
        yield b"done"

    async def answer(request):
        begun.append(request)
        return web.Response(body=slowly())

    async def fetch():
        async with http.get("/") as response:
            await response.read()
            return response.status

    app = application(limiter.request_limiter())
    app.router.add_get("/", answer)
    async with listening(app, LOOPBACK) as at, aiohttp.ClientSession(f"http://{at}") as http:
        asked = [asyncio.create_task(fetch()) for _ in range(13)]
        await eventually(lambda: any(task.done() for task in asked))
        await eventually(lambda: len(begun) >= limiter.ANSWERED_AT_ONCE)
        await asyncio.sleep(0.02)
        assert len(begun) == limiter.ANSWERED_AT_ONCE
        finish.set()
        assert sorted(await asyncio.gather(*asked)) == [200] * 12 + [429]
        assert await fetch() == 200


async def stalled_reader(at, path="/", **options):
    reader, writer = await asyncio.open_connection(*at, **options)
    writer.write(f"GET {path} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n".encode())
    await reader.readuntil(b"\r\n\r\n")
    return reader, writer


async def rest_of(reader, writer):
    with closing(writer), suppress(ConnectionError):
        return await reader.read()


async def test_a_stalled_reader_loses_its_turn_only_when_another_waits_for_it(monkeypatch):
    monkeypatch.setattr(limiter, "ANSWERED_AT_ONCE", 2)
    monkeypatch.setattr(limiter, "_PATIENCE_SECONDS", 0.01)
    looks, watch = [], limiter._Line.watch
    monkeypatch.setattr(limiter._Line, "watch", lambda *given: (looks.append(1), watch(*given)))

    async def answer(request):
        return web.Response(body=b"small" if request.query else LARGE)

    app = application(limiter.request_limiter())
    app.router.add_get("/", answer)
    async with listening(app, LOOPBACK) as at, asyncio.timeout(20):
        stalled = [await stalled_reader(at) for _ in range(2)]
        assert await rest_of(*await stalled_reader(at, "/?nodes=a")) == b"small"
        await eventually(lambda: len(looks) > 20)
        assert [await rest_of(*each) for each in stalled] == [LARGE] * 2

        stalled = [await stalled_reader(at) for _ in range(2)]
        waiter = await stalled_reader(at)
        monkeypatch.setattr(limiter, "ANSWERED_AT_ONCE", 3)
        assert await rest_of(*waiter) == LARGE
        assert any([await rest_of(*each) != LARGE for each in stalled])


async def test_a_health_check_does_not_wait_for_a_crowds_answers():
    answered = []

    async def answer(request):
        answered.append(request.path_qs)
        return web.Response()

    app = application(limiter.request_limiter())
    app.add_routes([web.get(path, answer) for path in ("/matrix", "/metrics", "/healthz")])
    async with listening(app, LOOPBACK) as at:
        paths = ["/matrix"] * 30 + (others := ["/matrix?nodes=a", "/metrics", "/healthz"])
        connections = [await asyncio.open_connection(*at) for _ in paths]
        for path, (_, writer) in zip(paths, connections, strict=True):
            writer.write(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        for connection in connections:
            await rest_of(*connection)
    assert set(others) <= set(answered[:7])


async def test_however_many_matrices_are_being_made_each_round_of_the_loop_makes_one_piece():
    made, turnstile = [], Turnstile()

    async def read():
        return [piece async for piece in turnstile.each(map(made.append, range(3)))]

    reading = asyncio.gather(*(read() for _ in range(20)))
    while not reading.done():
        before = len(made)
        await asyncio.sleep(0)
        assert len(made) <= before + 1
    assert made == [0] * 20 + [1] * 20 + [2] * 20


async def test_an_idle_connection_does_not_keep_its_last_answer():
    class Body(bytearray):
        """Unlike its base, it takes a weak reference."""

    async def answer(_):
        sent.append(weakref.ref(body := Body(LARGE)))
        return web.Response(body=body)

    app, sent = application(limiter.request_limiter()), []
    app.router.add_get("/", answer)
    async with listening(app, LOOPBACK) as at, aiohttp.ClientSession(f"http://{at}") as http:
        response = await http.get("/")
        assert (await response.read(), response.content_length) == (LARGE, len(LARGE))
        await eventually(lambda: sent[0]() is None)


@pytest.mark.parametrize("secure", [False, True])
async def test_a_reader_that_is_cut_off_leaves_no_answer_for_the_collector(
    monkeypatch, tmp_path, caplog, secure
):
    class Body(bytearray):
        pass

    async def answer(_):
        sent.append(weakref.ref(body := Body(LARGE)))
        return web.Response(body=body)

    monkeypatch.setattr(limiter, "ANSWERED_AT_ONCE", 1)
    monkeypatch.setattr(limiter, "_PATIENCE_SECONDS", 0.01)
    app, sent, tls, trust = application(limiter.request_limiter()), [], None, {}
    app.router.add_get("/", answer)
    if secure:
        authority, pair = Authority(tmp_path), (tmp_path / "tls.crt", tmp_path / "tls.key")
        authority.issue("exporter", *pair)
        tls = Tls(presenting(*pair).current)
        trust = {"ssl": trusting(authority.certificate).current(), "server_hostname": "exporter"}
    async with listening(app, LOOPBACK, tls=tls) as at, AsyncExitStack() as stack:
        gc.disable()
        stack.callback(gc.enable)
        for _ in range(2):
            stack.callback((await stalled_reader(at, **trust))[1].transport.abort)
        await eventually(lambda: sent[0]() is None, timeout=5)
    assert not caplog.records


async def test_many_readers_of_one_view_share_one_answer(rig):
    await rig.start()
    made = []

    async def make(view):
        made.append(view)
        return len(made)

    one, other = (Views(rig.exporter.store, ExporterSettings()).current(0) for _ in "12")
    answers = PerView(make)
    assert await asyncio.gather(*map(answers.of, [one, one, other, other])) == [1, 1, 2, 2]


@pytest.fixture
async def refusing():
    """Makes a client whose server answers 429 with each of `waits`, and then 404."""

    async def start(*waits):
        calls = []

        async def answer(request):
            calls.append((time.monotonic(), await request.read()))
            if len(calls) > len(waits):
                return web.Response(status=404)
            wait = waits[len(calls) - 1]
            return web.Response(status=429, headers={"Retry-After": wait} if wait else {})

        app = web.Application()
        app.router.add_post("/api/v1/remeasure", answer)
        at = await stack.enter_async_context(listening(app, LOOPBACK))
        return await stack.enter_async_context(ExporterClient(str(at))), calls

    async with AsyncExitStack() as stack:
        yield start


@pytest.mark.slow
async def test_the_client_waits_as_long_as_it_is_asked_to_and_sends_the_same_again(refusing):
    client, calls = await refusing("1")
    with pytest.raises(RefusedError, match="404"):
        await client.remeasure(RemeasureRequest(nodes=["a"]))
    (first, body), (second, same_body) = calls
    assert second - first >= 1
    assert body == same_body == b'{"nodes":["a"]}'


@pytest.mark.parametrize("wait", [None, "3600", "-1", "soon", "9" * 40])
async def test_the_client_tells_of_a_refusal_that_is_not_worth_the_wait(refusing, wait):
    client, calls = await refusing(wait)
    with pytest.raises(RefusedError, match="429"):
        await client.remeasure()
    assert len(calls) == 1
