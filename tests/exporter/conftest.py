"""A real exporter on loopback, with probes that speak its protocol but measure nothing."""

import asyncio
from contextlib import AsyncExitStack, suppress

import aiohttp
import pytest

from netcost.errors import NetcostError
from netcost.model.addresses import Endpoint
from netcost.model.measurements import Bandwidth, Latency
from netcost.model.protocol import Fetch, Hello, PeerLatency, Report, Serve, TaskStatus, Work
from netcost.model.units import MIB
from netcost.serving import listening
from netcost_exporter.assignments import coordinator
from netcost_exporter.service import Exporter
from netcost_exporter.settings import ExporterSettings
from netcost_probe.client import ProbeClient
from tests.support import eventually, running


class PretendProbe:
    """Reports `rtt` to each peer and `rate` from each test, and `report`'s other fields."""

    def __init__(self, hello, report, rtt):
        self.hello, self.report, self.rtt = hello, report, rtt
        self.rate, self.work, self.fetched = 1e8, Work(revision=0), []
        self.transferred_bytes = 10 * MIB

    async def join(self, client):
        self.client, self.hello.ledger = client, self.work.ledger
        self.session = await client.hello(self.hello)
        self.work = Work(revision=0)
        await self.send()

    async def send(self):
        await self.client.report(self.session, self.report)

    async def follow(self):
        with suppress(NetcostError):
            while True:
                self.work = await self.client.poll(self.session, after=self.work.revision)
                self.report.links = [self._link(peer) for peer in self.work.peers]
                self.report.refreshed, self.report.task = (
                    self.work.refresh,
                    self._do(self.work.task),
                )
                await self.send()

    def _link(self, peer):
        rtt = self.rtt(self.hello.node, peer.name)
        values = {"rtt_seconds": rtt, "jitter_seconds": 0.0, "loss_ratio": 0.0} if rtt else {}
        latency = Latency(reachable=bool(rtt), **values)
        return PeerLatency(name=peer.name, address=peer.address, latency=latency)

    def _do(self, task):
        if isinstance(task, Serve):
            return TaskStatus(id=task.id, state="listening")
        if isinstance(task, Fetch):
            self.fetched += [task] if task not in self.fetched else []
            if self.rate is None:
                return TaskStatus(id=task.id, state="failed", error="busy", transferred_bytes=0)
            rate = Bandwidth(bytes_per_second=self.rate)
            return TaskStatus(
                id=task.id, state="done", bandwidth=rate, transferred_bytes=self.transferred_bytes
            )
        return None


class Rig:
    def __init__(self):
        self.stack, self.probes, self.following = AsyncExitStack(), {}, {}
        self.rtt = lambda source, target: 0.001

    async def start(self, api=None, tls=None, **settings):
        enter = self.stack.enter_async_context
        settings = ExporterSettings(**settings)
        self.exporter = Exporter(settings, api)
        endpoint = await enter(listening(self.exporter.app, Endpoint("127.0.0.1", 0), tls=tls))
        self.url = f"{'https' if tls else 'http'}://{endpoint}"
        await enter(running(self.exporter.run()))
        self.http = await enter(aiohttp.ClientSession(self.url))
        self.client = await self.client_with(settings.access.token)

    async def client_with(self, token, **options):
        return await self.stack.enter_async_context(ProbeClient(self.url, token=token, **options))

    async def restart(self, **settings):
        await self.stack.aclose()
        await self.start(**settings)
        for name in self.probes:
            await self.connect(name)

    async def add(self, name, report=None, **hello):
        defaults = {"addresses": [f"127.0.1.{len(self.probes) + 1}"], "bandwidth_port": 2}
        hello = Hello(node=name, port=1, **(defaults | hello))
        self.probes[name] = PretendProbe(hello, report or Report(), lambda *ends: self.rtt(*ends))
        await self.connect(name)
        return self.probes[name]

    async def connect(self, name):
        await self.probes[name].join(self.client)
        following = running(self.probes[name].follow())
        self.following[name] = await self.stack.enter_async_context(following)

    async def kill(self, name):
        """Ends the probe while its poll is open, as that of a real one nearly always is."""
        self.following[name].cancel()
        await asyncio.wait([self.following[name]])
        session, path = self.exporter.store.members[name].session, self.probes[name].session

        async def hung_up():
            with suppress(TimeoutError):
                await asyncio.wait_for(self.client.poll(path, after=session.revision), 0.1)
            await self.get("/healthz")
            return session.hung_up

        await eventually(hung_up)

    async def get(self, path):
        async with self.http.get(path, raise_for_status=True) as response:
            is_json = response.content_type == "application/json"
            return await (response.json() if is_json else response.text())

    async def links(self, value="latency"):
        links = (await self.get("/api/v1/snapshot"))["links"]
        return {(x["source"], x["target"]): x[value] for x in links if value in x}

    async def wait_for_links(self, count, value="latency"):
        async def complete():
            return len(await self.links(value)) == count

        await eventually(complete)

    async def wait_for_states(self, **states):
        async def reached():
            nodes = (await self.get("/api/v1/nodes"))["nodes"]
            return {node["name"]: node["state"] for node in nodes} == states

        await eventually(reached)

    async def finished(self, accepted):
        async def done():
            progress = await self.client.remeasurement(accepted.id)
            return progress.state == "done" and progress

        return await eventually(done)

    def tests_run(self):
        return sum(len(probe.fetched) for probe in self.probes.values())


@pytest.fixture
async def rig(monkeypatch):
    for pause in "_IDLE_SECONDS", "_DRAIN_SECONDS", "_QUIET_SECONDS":
        monkeypatch.setattr(coordinator, pause, 0.01)
    rig = Rig()
    async with rig.stack:
        yield rig
