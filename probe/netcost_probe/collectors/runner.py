"""Runs the collectors, and keeps each one's failure or hang to itself."""

import asyncio
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future

import msgspec
from msgspec.structs import replace

from netcost.model.measurements import Gpu, Load
from netcost_probe.collectors.base import Collector, Reading
from netcost_probe.collectors.window import Window
from netcost_probe.health import Health


class Runner:
    def __init__(
        self, collectors: Mapping[str, Collector], health: Health, *, timeout: float = 2.0
    ) -> None:
        self._collectors = collectors
        self._health = health
        self._timeout = timeout
        self._running: dict[str, Future[Reading]] = {}
        self._cpu, self._memory = Window(), Window()
        self._gpus: dict[str, tuple[float, Sequence[Gpu]]] = {}

    async def sample(self, *, window_seconds: float) -> None:
        await asyncio.gather(*(self._sample(name, window_seconds) for name in self._collectors))

    def cpu(self) -> Load | None:
        return self._cpu.summary(time.monotonic())

    def memory(self) -> Load | None:
        return self._memory.summary(time.monotonic())

    def gpus(self) -> list[Gpu]:
        now = time.monotonic()
        return [
            replace(gpu, age_seconds=now - read_at)
            for read_at, gpus in self._gpus.values()
            for gpu in gpus
        ]

    async def _sample(self, name: str, window_seconds: float) -> None:
        began = time.monotonic()
        try:
            reading = await self._collect(name)
        except Exception as error:
            unread = self._collectors[name].unread
            reading = Reading(gpus=unread, error=str(error) or "it does not answer")
        now = time.monotonic()
        self._health.record(name, error=reading.error, seconds=now - began)
        self._gpus[name] = now, reading.gpus
        for window, value in (self._cpu, reading.cpu), (self._memory, reading.memory):
            if value is not None:
                window.add(value, now=now, window_seconds=window_seconds)

    async def _collect(self, name: str) -> Reading:
        if name in self._running and not self._running[name].done():
            raise TimeoutError
        future = self._running[name] = Future()
        future.set_running_or_notify_cancel()
        # A daemon thread and no pool: a driver call that hangs must not hold up the exit.
        threading.Thread(target=_fulfil, args=(future, self._collectors[name]), daemon=True).start()
        return await asyncio.wait_for(asyncio.wrap_future(future), self._timeout)


def _fulfil(future: Future[Reading], collector: Collector) -> None:
    try:
        reading = collector.collect()
        # One absurd value from a driver would make the exporter refuse the whole report.
        msgspec.convert(msgspec.to_builtins(reading.gpus), list[Gpu])
        future.set_result(reading)
    except Exception as error:
        future.set_exception(error)
