"""The Lease and events, when the API server stops answering. A scripted API stands in."""

import asyncio
import json
import socket

import pytest

from netcost.errors import ConnectionFailedError, RefusedError
from netcost.kube import events
from netcost.kube.lease import Leadership
from netcost.model.objects import Pod
from tests.support import eventually, running

OURS = f"{socket.gethostname()}_1"


class LeaseApi:
    """Its watch shows only what is put into `shown`."""

    def __init__(self):
        self.holder, self.shown = OURS, asyncio.Queue()

    def lease(self, version="1"):
        spec = {"holderIdentity": self.holder, "leaseDurationSeconds": 15}
        return {"metadata": {"name": "l", "resourceVersion": version}, "spec": spec}

    async def call(self, method, path, query=None):
        listed = {"metadata": {"resourceVersion": "1"}, "items": [self.lease()]}
        return json.dumps(listed if query else self.lease()).encode()

    async def lines(self, path, **_):
        while True:
            yield json.dumps({"type": "MODIFIED", "object": await self.shown.get()}).encode()


async def test_a_leader_that_sees_no_renewal_asks_before_it_writes(monkeypatch):
    clock = type("Clock", (), {"now": 0, "monotonic": lambda self: self.now})()
    monkeypatch.setattr("netcost.kube.lease.time", clock)
    api = LeaseApi()
    leadership = Leadership(api, "default", "l")
    async with running(leadership.run()):
        await eventually(lambda: leadership.held)
        clock.now = 11
        assert (leadership.held, await leadership.confirm()) == (False, True)
        api.shown.put_nowait(api.lease("2"))
        await eventually(lambda: leadership.held)
        clock.now, api.holder = 26, "another_1"
        assert (leadership.held, await leadership.confirm()) == (False, False)


@pytest.mark.parametrize(
    ("failure", "is_retried"),
    [
        (ConnectionFailedError("refused"), True),
        (RefusedError("starting", status=503), True),
        (RefusedError("busy", status=429), True),
        (RefusedError("it has arrived before", status=409), False),
        (RefusedError("its namespace is going", status=403), False),
    ],
)
async def test_an_event_outlasts_an_outage(monkeypatch, failure, is_retried):
    monkeypatch.setattr(events, "_RETRY_SECONDS", 0)
    failures, written = [failure], []

    class Api:
        async def call(self, method, path, body):
            if failures:
                raise failures.pop()
            written.append(body["reason"])

    recorder = events.EventRecorder(Api(), component="test")
    for reason in "PartiallyPlaced", "Last":
        recorder.record(Pod(), reason, "")
    async with running(recorder.run()):
        await eventually(lambda: "Last" in written)
    assert ("PartiallyPlaced" in written) == is_retried
