"""When a worker thread stands still."""

import asyncio
import sys
import threading
from unittest.mock import Mock

import pytest
from aiohttp import ClientSession

from netcost.model.addresses import Endpoint
from netcost.serving import listening
from netcost_scheduler import threads as module
from netcost_scheduler.controllers.metrics import Metrics
from netcost_scheduler.extender.routes import extender_routes, status_app
from netcost_scheduler.threads import YieldingThreads


class WatchedEvent(threading.Event):
    def __init__(self):
        super().__init__()
        self.awaited = threading.Event()

    def wait(self, timeout=None):
        self.awaited.set()
        return super().wait(timeout)


@pytest.fixture
def threads():
    with YieldingThreads() as threads:
        yield threads


def work():
    return sum(number for number in range(20_000))


async def test_a_job_stands_still_until_the_call_is_over(threads, monkeypatch):
    monkeypatch.setattr(module, "_LONGEST_WAIT_SECONDS", 60)
    free = threads._free = WatchedEvent()
    threads.expect_calls()
    threads.hold()
    job = threads.submit(work)
    assert free.awaited.wait(30)
    assert not job.done()
    assert await asyncio.wait_for(asyncio.wrap_future(job), 30) == work()


async def test_a_job_ends_although_the_calls_never_do(threads):
    threads.expect_calls()
    threads.hold()  # The event loop gets no turn in which to let go.
    assert threads.submit(work).result(30) == work()


def test_a_job_is_slowed_only_while_calls_are_expected(threads, monkeypatch):
    assert threads.submit(sys.getprofile).result() is None
    threads.expect_calls()
    assert threads.submit(sys.getprofile).result()
    with pytest.raises(ZeroDivisionError):
        threads.submit(divmod, 1, 0).result()
    monkeypatch.setattr(module, "_BUSY_SECONDS", -1)
    threads.expect_calls()
    assert threads.submit(sys.getprofile).result() is None


@pytest.mark.parametrize(("verb", "is_single"), [("filter", False), ("prioritize", True)])
async def test_a_call_holds_the_threads_before_it_is_answered(verb, is_single):
    threads, synced = Mock(), asyncio.Event()
    synced.set()
    extender = Mock(**{verb: lambda _: threads.hold.called})
    metrics = Metrics(snapshots=Mock(), pending=Mock(), writer=Mock())
    app = status_app(metrics, lambda: None)
    app.add_routes(extender_routes(extender, metrics, synced, threads))
    call = {"Pod": {"metadata": {"name": "a"}}, "NodeNames": ["b"]}
    async with (
        listening(app, Endpoint("127.0.0.1", 0)) as endpoint,
        ClientSession() as session,
        session.post(f"http://{endpoint}/{verb}", json=call) as answer,
    ):
        assert await answer.json() is True
    assert threads.expect_calls.called is is_single
