"""Probes that speak to a real exporter as real ones do, but measure nothing."""

import asyncio
import itertools
import random
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec

from benchmarks.lean_client import LeanProbeClient
from lab import http
from lab.daemons import Daemon, free_port
from netcost.errors import NetcostError
from netcost.model import labels
from netcost.model.measurements import (
    LOSS_WINDOW_SECONDS,
    Bandwidth,
    CollectorStatus,
    Latency,
    Load,
)
from netcost.model.protocol import (
    REPORT_SECONDS,
    ROUND_TRIP_BOUNDS,
    Fetch,
    Hello,
    PeerLatency,
    Report,
    Samples,
    Serve,
    TaskStatus,
    Work,
)
from netcost.model.units import GIB, MIB
from netcost.serving import run_together
from netcost_cli.demo.processes import ProcessGroup
from netcost_cli.demo.stage import netcost_command
from netcost_exporter.assignments.choice import choose_peers
from netcost_probe.agent import pauses
from netcost_probe.client import ProbeClient
from netcost_probe.latency.tail import three_digits
from netcost_probe.pace import Pace

RoundTrips = Callable[[str, str], float | None]
COLLECTORS = ("cpu", "memory", "drm", "nvml", "icmp", "udp", "tcp", "bandwidth")

_MEASURING_SECONDS = 0.5
"""What a real probe takes for a new peer, a fresh sample or a bandwidth test."""
_LOAD_NOISE, _LOAD_LASTS_SECONDS = 0.03, 300.0
"""A sample's standard deviation, and the mean time until the load moves to any other level."""
_LOST_A_SECOND = 1e-4
"""On each link, which gets a packet a second."""


@contextmanager
def running_exporter(directory: Path, *options: str) -> Iterator[tuple[str, Daemon]]:
    """`netcost exporter` on loopback, and its URL."""
    listen = f"127.0.0.1:{free_port()}"
    with ProcessGroup() as processes:
        command = netcost_command("exporter", f"--listen={listen}", *options)
        exporter = Daemon.start(processes, directory / "exporter.log", *command)
        exporter.wait_until(lambda: http.request("GET", f"http://{listen}/healthz"), "the exporter")
        yield f"http://{listen}", exporter


def hello_of(name: str, number: int) -> Hello:
    """Nothing is ever sent to its address."""
    address = f"127.1.{number // 250}.{number % 250 + 1}"
    return Hello(
        node=name,
        addresses=[address],
        port=2021,
        bandwidth_port=2022,
    )


class SimulatedProbe:
    """`tally` counts the `reports` that were taken, the `polls` answered and the `failures`."""

    def __init__(
        self, client: ProbeClient, hello: Hello, round_trips: RoundTrips, tally: Counter[str]
    ) -> None:
        self.hello = hello
        self.work = Work(revision=0)
        self.taken_load: float | None = None
        """The CPU load in the last report that was taken. Each sample has another."""
        self.frozen = False
        """Keeps the load as it is."""
        self.rate_from: Callable[[str], float] = lambda _: random.uniform(1e9, 1.1e9)
        """What a bandwidth test from an address reads."""
        self._client, self._round_trips, self._tally = client, round_trips, tally
        self._news = asyncio.Event()
        self._level = self._load = random.uniform(0.1, 0.8)
        self._lossy_until: dict[str, float] = {}
        self._pace = Pace()
        self._refreshed = 0
        self._numbers = itertools.count(1)
        self._task: TaskStatus | None = None

    async def run(self) -> None:
        async with self._client:
            await asyncio.sleep(random.uniform(0, 5))  # As after an outage of the exporter.
            for pause in pauses():
                try:
                    session = await self._client.hello(self.hello)
                    await run_together(self._sample(), self._report(session), self._follow(session))
                except NetcostError:
                    self._tally["failures"] += 1
                await asyncio.sleep(pause)

    async def _sample(self) -> None:
        # A real probe keeps its own beat, whenever it connects.
        await asyncio.sleep(random.uniform(0, REPORT_SECONDS))
        while True:
            now = time.monotonic()
            if random.random() < REPORT_SECONDS / _LOAD_LASTS_SECONDS:
                self._level = random.uniform(0.1, 0.8)
            self._load = min(abs(random.gauss(self._level, _LOAD_NOISE)), 1.0)
            for peer in self.work.peers:
                if random.random() < REPORT_SECONDS * _LOST_A_SECOND:
                    self._lossy_until[peer.name] = now + LOSS_WINDOW_SECONDS
            if self._pace.is_due(self._draft, now):
                self._news.set()
            await asyncio.sleep(REPORT_SECONDS * random.uniform(0.9, 1))

    async def _report(self, session: str) -> None:
        while True:
            self._news.clear()
            report = self._draft()
            receipt = await self._client.report(session, report)
            self._pace.note(report, receipt, time.monotonic())
            self.taken_load = report.cpu.latest if report.cpu else None
            self._tally["reports"] += 1
            await self._news.wait()

    async def _follow(self, session: str) -> None:
        later, revision = asyncio.get_running_loop().call_later, 0
        while True:
            before = self.work
            work = await self._client.poll(session, after=revision, held=before.poll_seconds)
            self.work, revision = work, work.revision
            self._tally["polls"] += 1
            if set(work.peers) - set(before.peers) or work.refresh != before.refresh:
                later(_MEASURING_SECONDS, self._tell_measured, work.refresh)
            if work.task != before.task:
                self._task = None
                if isinstance(work.task, Serve):
                    self._tell(TaskStatus(id=work.task.id, state="listening"))
                elif isinstance(work.task, Fetch):
                    rate = Bandwidth(bytes_per_second=self.rate_from(work.task.address))
                    done = TaskStatus(
                        id=work.task.id, state="done", bandwidth=rate, transferred_bytes=16 * MIB
                    )
                    later(_MEASURING_SECONDS, self._tell, done)

    def _tell_measured(self, refresh: int) -> None:
        self._refreshed = refresh
        self._news.set()

    def _tell(self, status: TaskStatus) -> None:
        self._task = status
        self._news.set()

    def _draft(self) -> Report:
        level = self.taken_load if self.frozen and self.taken_load else self._load
        lossy = {name for name, until in self._lossy_until.items() if time.monotonic() < until}
        load = Load(latest=level, mean=random.random(), deviation=random.random() / 4)
        status = CollectorStatus(success=True, duration_seconds=random.random() / 100)
        return Report(
            number=next(self._numbers),
            links=[
                PeerLatency(
                    name=peer.name,
                    address=peer.address,
                    latency=measured(seconds, lost=peer.name in lossy),
                    samples=_samples(seconds),
                )
                for peer in self.work.peers
                if (seconds := self._round_trips(self.hello.node, peer.name))
            ],
            cpu=load,
            memory=load,
            collectors=dict.fromkeys(COLLECTORS, status),
            refreshed=self._refreshed,
            task=self._task,
        )


def probes_of(
    url: str,
    zones: Mapping[str, str],
    round_trips: RoundTrips,
    tally: Counter[str],
    *,
    tokens: Mapping[str, str],
) -> list[SimulatedProbe]:
    """Their ledgers hold the bandwidths of the stable links; tests of the others run all along."""
    chosen = choose_peers(zones)

    def probe(number: int, name: str) -> SimulatedProbe:
        rate = {"bytes_per_second": random.uniform(1e9, 1.1e9), "age_seconds": 60}
        ledger = dict.fromkeys(("budget", "cross_site_budget", "cluster_budget"), 50 * GIB) | {
            "bandwidths": {peer: rate for peer, why in chosen[name].items() if why == "stable"}
        }
        hello = hello_of(name, number)
        hello.labels = {labels.ZONE: zones[name]}
        hello.ledger = msgspec.Raw(msgspec.json.encode(ledger))
        client = LeanProbeClient(url, token=tokens.get(name))
        return SimulatedProbe(client, hello, round_trips, tally)

    return [probe(*each) for each in enumerate(zones)]


def _samples(seconds: float) -> Samples:
    """Ten, in two buckets."""
    bucket = bisect_left(ROUND_TRIP_BOUNDS, seconds, hi=len(ROUND_TRIP_BOUNDS) - 1)
    return Samples(round(10 * seconds, 7), {bucket: 8, bucket + 1: 2})


def measured(seconds: float, *, lost: int = 0) -> Latency:
    """With a little noise, and in whole nanoseconds like the kernel's stamps."""
    rtt = int(seconds * random.uniform(0.98e9, 1.02e9)) / 1e9
    return Latency(
        reachable=True,
        rtt_seconds=rtt,
        rtt_p99_seconds=three_digits(rtt * random.uniform(1.2, 2)),
        rtt_max_seconds=three_digits(rtt * random.uniform(2, 4)),
        jitter_seconds=three_digits(rtt * random.uniform(0.01, 0.1)),
        loss_ratio=lost / 60,
        packets=60,
        method="udp",
        age_seconds=0.0,
    )
