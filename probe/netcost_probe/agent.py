"""The probe's life: take work from the exporter, measure, report."""

import asyncio
import itertools
import logging
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

from netcost.errors import NetcostError
from netcost.model.protocol import REPORT_SECONDS, Hello, Report, Work
from netcost.serving import run_together, wait_and_clear
from netcost_probe import interfaces
from netcost_probe.bandwidth.process import iperf3_is_installed
from netcost_probe.bandwidth.tester import BandwidthTester
from netcost_probe.client import ProbeClient
from netcost_probe.collectors import Collectors
from netcost_probe.collectors.runner import Runner
from netcost_probe.health import Health
from netcost_probe.latency.pinger import Pinger
from netcost_probe.pace import Pace
from netcost_probe.responders.echo import Responder
from netcost_probe.settings import ProbeSettings

log = logging.getLogger(__name__)

_FRESH_CPU_SECONDS = 0.5
_INTERFACE_SECONDS = 5.0
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 5.0


async def run_probe(settings: ProbeSettings, exporter: ProbeClient) -> None:
    async with exporter:
        if settings.interface is None:
            if not settings.addresses:
                log.warning("the address is empty, so only this node's load is measured")
            for address in settings.addresses:
                if not interfaces.bindable(address):
                    log.warning("--address %s is not this host's; is it behind NAT?", address)
            await Agent(settings, settings.addresses, exporter).run()
        else:
            await _follow_interface(settings.interface, settings, exporter)


class _RenumberedError(NetcostError):
    pass


async def _follow_interface(name: str, settings: ProbeSettings, exporter: ProbeClient) -> None:
    """Runs an agent on the interface's addresses, and a new one whenever they change."""

    async def notice_change(addresses: Sequence[str]) -> None:
        while interfaces.addresses_of(name) == addresses:  # noqa: ASYNC110
            await asyncio.sleep(_INTERFACE_SECONDS if addresses else 1)
        raise _RenumberedError

    while True:
        addresses = interfaces.addresses_of(name)
        if not addresses:
            log.warning("waiting for %s to get an address", name)
        with suppress(_RenumberedError):
            await run_together(Agent(settings, addresses, exporter).run(), notice_change(addresses))


def pauses() -> Iterator[float]:
    """Between tries to reach the exporter. Random, so that the probes do not all come at once."""
    longest = _FIRST_PAUSE_SECONDS
    while True:
        yield longest * random.uniform(0.25, 1)
        longest = min(2 * longest, _LONGEST_PAUSE_SECONDS)


class Agent:
    def __init__(
        self, settings: ProbeSettings, addresses: Sequence[str], exporter: ProbeClient
    ) -> None:
        self._settings = settings
        self._addresses = addresses
        self._exporter = exporter
        self._news = asyncio.Event()
        self._refresh_asked = asyncio.Event()
        self._health = Health()
        self._responder = Responder(addresses, settings.port)
        self._pinger = Pinger(
            addresses, self._health, on_news=self._news.set, on_tick=self._responder.answer
        )
        self._tester = BandwidthTester(
            settings.bandwidth_port, self._health, on_news=self._news.set
        )
        self._collectors, self._runner = Collectors(settings), Runner(self._health)
        self._work, self._work_at = Work(revision=0), time.monotonic()
        self._refreshed = 0
        self._pace = Pace()
        self._session: str | None = None

    async def run(self) -> None:
        with closing(self._responder), closing(self._pinger):
            try:
                await self._sample_load()  # So that the first report lists the GPUs.
                await run_together(self._sample(), self._stay_connected())
            finally:
                await self._tester.assign(None)
                if self._session:
                    # Peers then stop sending to this address before another pod gets it.
                    with suppress(NetcostError):
                        await self._exporter.goodbye(self._session)

    async def _sample(self) -> None:
        """Sets the pace of reports. The first sample, too, is a fresh one."""
        fresh = True
        while True:
            answering = self._work.refresh if fresh else self._refreshed
            if fresh:
                await asyncio.gather(self._sample_load_afresh(), self._pinger.refresh())
            else:
                await self._sample_load()
            self._refreshed = answering
            if fresh or self._pace.is_due(self._draft, time.monotonic()):
                self._news.set()
            pause = REPORT_SECONDS * random.uniform(0.9, 1)
            fresh = await wait_and_clear(self._refresh_asked, pause)

    async def _sample_load_afresh(self) -> None:
        # CPU use is a difference of two readings.
        await self._sample_load()
        await asyncio.sleep(_FRESH_CPU_SECONDS)
        await self._sample_load()

    async def _sample_load(self) -> None:
        collectors = self._collectors.current(self._work.dcgm_url)
        await self._runner.sample(collectors, window_seconds=self._work.load_window_seconds)

    async def _stay_connected(self) -> None:
        waits, complaint = pauses(), None
        while True:
            began = time.monotonic()
            try:
                self._session = await self._exporter.hello(self._hello())
                log.info("reporting to %s as %s", self._exporter.url, self._settings.node)
                complaint = None
                await run_together(self._report(self._session), self._follow(self._session))
            except NetcostError as error:
                if str(error) != complaint:
                    log.warning("%s", complaint := str(error))
            # Latency goes on, but only the exporter can keep bandwidth tests apart.
            self._session = None
            await self._tester.assign(None)
            self._pinger.unhush()
            if time.monotonic() - began > REPORT_SECONDS:
                waits = pauses()
            await asyncio.sleep(next(waits))

    def _hello(self) -> Hello:
        can_test = iperf3_is_installed()
        if not can_test:
            self._health.record("bandwidth", error="iperf3 is not installed", seconds=0)
        mtus = filter(None, map(interfaces.interface_mtu, self._addresses))
        return Hello(
            node=self._settings.node,
            addresses=list(self._addresses),
            port=self._settings.port,
            bandwidth_port=self._settings.bandwidth_port if can_test else None,
            mtu=min(mtus, default=None),
            labels=self._settings.labels,
            ledger=self._work.ledger,
            ledger_age_seconds=time.monotonic() - self._work_at,
        )

    async def _report(self, session: str) -> None:
        answered_at = time.monotonic()
        for number in itertools.count(1):
            self._news.clear()
            idle_seconds = time.monotonic() - answered_at
            report = self._draft(take_samples=True)
            report.number, report.idle_seconds = number, idle_seconds
            report.echo_bytes = self._pinger.take_bytes()
            receipt = await self._exporter.report(session, report)
            answered_at = time.monotonic()
            self._pace.note(report, receipt, answered_at)
            await self._news.wait()

    def _draft(self, *, take_samples: bool = False) -> Report:
        return Report(
            links=self._pinger.report(take_samples=take_samples),
            cpu=self._runner.cpu(),
            memory=self._runner.memory(),
            gpus=self._runner.gpus(),
            collectors=dict(self._health.statuses),
            refreshed=self._refreshed,
            task=self._tester.status,
        )

    async def _follow(self, session: str) -> None:
        revision = 0
        while True:
            work = await self._exporter.poll(session, after=revision, held=self._work.poll_seconds)
            if work.refresh not in (0, self._work.refresh):
                self._refresh_asked.set()
            self._work, self._work_at, revision = work, time.monotonic(), work.revision
            self._responder.admit({peer.address for peer in work.peers})
            self._pinger.assign(work.peers, hushed=work.hushed, cross_site=work.cross_site)
            await self._tester.assign(work.task)
