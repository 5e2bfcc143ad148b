"""The probe's loop against an exporter that goes away."""

import asyncio
from itertools import islice
from types import SimpleNamespace

from lab.daemons import free_port
from lab.requirements import require_programs
from netcost.errors import ConnectionFailedError
from netcost.model.protocol import Receipt, Serve, Work
from netcost_probe import agent
from netcost_probe.collectors.base import Collected
from netcost_probe.settings import ProbeSettings
from tests.support import children, eventually, running


class VanishingExporter:
    """Hands out one bandwidth task, and is gone once the probe has taken it up."""

    url = "http://exporter"

    def __init__(self):
        self.hellos, self.iperf3, self._others = [], set(), children()
        self.idle_seconds = []
        self._taken_up = asyncio.Event()

    async def hello(self, hello):
        self.hellos.append(hello)
        if len(self.hellos) > 1:
            raise ConnectionFailedError("gone")
        return "/session"

    async def report(self, session, report):
        self.idle_seconds.append(report.idle_seconds)
        if report.task and report.task.state == "listening":
            self.iperf3 = children() - self._others
            self._taken_up.set()
        return Receipt()

    async def poll(self, session, *, after, held):
        if not after:
            task = Serve(id="t", address="127.0.0.1", seconds=600)
            return Work(revision=1, task=task, ledger=b"kept")
        await self._taken_up.wait()
        raise ConnectionFailedError("gone")


async def test_a_probe_that_loses_the_exporter_ends_its_test_and_keeps_calling(monkeypatch):
    require_programs("iperf3")
    monkeypatch.setattr(agent, "_FIRST_PAUSE_SECONDS", 0.001)
    exporter = VanishingExporter()
    settings = ProbeSettings(node="a", port=free_port(), bandwidth_port=free_port())
    async with running(agent.Agent(settings, ["127.0.0.1"], exporter).run()):
        await eventually(lambda: len(exporter.hellos) > 3)
        assert exporter.iperf3
        assert not exporter.iperf3 & children()
    assert exporter.hellos[-1].ledger == b"kept"
    assert min(exporter.idle_seconds) >= 0


class PatientExporter:
    url = "http://exporter"

    def __init__(self):
        self.reports = []

    async def hello(self, hello):
        return "/session"

    async def report(self, session, report):
        self.reports.append(report)
        return Receipt(grace_seconds=600)

    async def poll(self, session, *, after, held):
        await asyncio.Event().wait()

    async def goodbye(self, session):
        pass


async def test_a_probe_with_grace_samples_on_and_reports_when_the_load_moves(monkeypatch):
    monkeypatch.setattr(agent, "REPORT_SECONDS", 0.01)
    monkeypatch.setattr(agent, "_FRESH_CPU_SECONDS", 0)
    exporter, load = PatientExporter(), SimpleNamespace(level=0.2, samples=0)

    def collect():
        load.samples += 1
        return Collected(cpu=load.level)

    collectors = {"cpu": SimpleNamespace(collect=collect, unread=())}
    monkeypatch.setattr(agent.Collectors, "current", lambda *_: collectors)
    settings = ProbeSettings(node="a", port=free_port(), bandwidth_port=free_port())
    async with running(agent.Agent(settings, ["127.0.0.1"], exporter).run()):
        await eventually(lambda: load.samples > 20)
        assert len(exporter.reports) <= 2, "one for the hello, and one for the first fresh sample"
        load.level = 0.9
        await eventually(lambda: exporter.reports[-1].cpu.latest == 0.9)


def test_pauses_grow_to_a_limit_and_differ_between_probes():
    probes = [list(islice(agent.pauses(), 20)) for _ in range(50)]
    assert max(first for first, *_ in probes) <= 0.5
    lasts = [last for *_, last in probes]
    assert 1 < min(lasts) < max(lasts) <= 5
    assert len(set(lasts)) == 50
