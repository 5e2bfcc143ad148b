"""Carries out the one bandwidth task that the exporter has given this probe."""

import asyncio
import time
from collections.abc import Callable

from netcost.model.measurements import shorten
from netcost.model.protocol import Fetch, Serve, TaskStatus
from netcost_probe.bandwidth.process import BandwidthError
from netcost_probe.bandwidth.receiver import fetch
from netcost_probe.bandwidth.sender import serve
from netcost_probe.health import Health


class BandwidthTester:
    def __init__(self, port: int, health: Health, *, on_news: Callable[[], None]) -> None:
        self.status: TaskStatus | None = None
        self._port = port
        self._health = health
        self._on_news = on_news
        self._task: Serve | Fetch | None = None
        self._running: asyncio.Task[None] | None = None

    async def assign(self, task: Serve | Fetch | None) -> None:
        """Ends the task before, if it is another, and starts this one."""
        if task == self._task:
            return
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])
        self._task, self.status = task, None
        self._running = asyncio.create_task(self._run(task)) if task else None

    async def _run(self, task: Serve | Fetch) -> None:
        began = time.monotonic()

        def tell(status: TaskStatus) -> None:
            self.status = status
            self._health.record("bandwidth", error=status.error, seconds=time.monotonic() - began)
            self._on_news()

        try:
            if isinstance(task, Serve):
                listening = TaskStatus(id=task.id, state="listening")
                await serve(task, port=self._port, on_listening=lambda: tell(listening))
            else:
                rate, received = await fetch(task)
                tell(
                    TaskStatus(id=task.id, state="done", bandwidth=rate, transferred_bytes=received)
                )
        except BandwidthError as error:
            reason, received_so_far = shorten(str(error)), error.transferred_bytes
            tell(
                TaskStatus(
                    id=task.id, state="failed", error=reason, transferred_bytes=received_so_far
                )
            )
