"""Waiting for a condition, so that nothing has to sleep and hope."""

import time
from collections.abc import Callable
from typing import TypeVar

from netcost_cli.demo.processes import CommandError

T = TypeVar("T")


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = 30) -> T:
    """Poll until `condition` returns something true, and return that.

    A refused connection, an HTTP error, a failed command or a failed `assert` means "not yet".
    The last of them is given as the cause if time runs out.
    """
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        cause: Exception | None = None
        try:
            if result := condition():
                return result
        except (OSError, CommandError, AssertionError) as error:
            cause = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}") from cause
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)
