"""Worker threads that stand still while kube-scheduler calls.

A call beside a search would take twice as long: NumPy and every system call hand Python's lock to
the other thread. A search has no one inner loop to pause in, so a profile function pauses it.
"""

import asyncio
import math
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from time import monotonic
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_HOLD_SECONDS = 0.002
"""Enough for a pod's next call to come."""
_BUSY_SECONDS = 5.0
_LONGEST_WAIT_SECONDS = 0.25
"""A job earns more by running, so it has half of the time however many calls come."""


class YieldingThreads(ThreadPoolExecutor):
    """The event loop's default executor, and so where `asyncio.to_thread` runs its jobs."""

    def __init__(self) -> None:
        super().__init__()
        self._free = threading.Event()
        self._release: asyncio.TimerHandle | None = None
        self._busy_until = -math.inf

    def expect_calls(self) -> None:
        """Only the jobs that begin soon after this yield, since it slows Python by a third."""
        self._busy_until = monotonic() + _BUSY_SECONDS

    def hold(self) -> None:
        """For a moment, and in any case until the event loop's present turn is over."""
        if self._release:
            self._release.cancel()
        self._free.clear()
        self._release = asyncio.get_running_loop().call_later(_HOLD_SECONDS, self._let_go)

    def submit(self, job: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        if monotonic() > self._busy_until:
            return super().submit(job, *args, **kwargs)
        return super().submit(self._run_yielding, partial(job, *args, **kwargs))

    def _let_go(self) -> None:
        self._release = None
        self._free.set()

    def _run_yielding(self, job: Callable[[], T]) -> T:
        credit, resumed_at = _LONGEST_WAIT_SECONDS, monotonic()

        def give_way(_frame: object, _event: str, _argument: object) -> None:
            nonlocal credit, resumed_at
            if not self._release:
                return
            now = monotonic()
            if (allowed := min(credit + now - resumed_at, _LONGEST_WAIT_SECONDS)) > _HOLD_SECONDS:
                self._free.wait(allowed)
                resumed_at = monotonic()
                credit = allowed - (resumed_at - now)

        before = sys.getprofile()
        sys.setprofile(give_way)
        try:
            return job()
        finally:
            sys.setprofile(before)
