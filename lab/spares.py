"""Control planes that start ahead of need. A start takes seconds, and tests mostly wait."""

import itertools
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from lab.control_plane import ControlPlane


class Spares:
    """Keeps one control plane on loopback ready, until it is closed."""

    def __init__(self, directory: Path) -> None:
        self._directories = (directory / str(number) for number in itertools.count())
        self._starter = ThreadPoolExecutor(1)
        self._next = self._start()

    @contextmanager
    def take(self) -> Iterator[ControlPlane]:
        taken, self._next = self._next, self._start()
        with ExitStack() as stack:
            yield stack.push(taken.result())

    def close(self) -> None:
        self._starter.shutdown()
        # No test needs this one, so it does not matter if it failed to start.
        with suppress(OSError, RuntimeError):
            self._next.result().__exit__()

    def _start(self) -> Future[ControlPlane]:
        return self._starter.submit(ControlPlane(next(self._directories)).__enter__)
