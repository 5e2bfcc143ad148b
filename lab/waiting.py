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
    began = time.monotonic()
    while True:
        asked = time.monotonic()
        cause: Exception | None = None
        try:
            if result := condition():
                return result
        except (OSError, CommandError, AssertionError) as error:
            cause = error
        now = time.monotonic()
        if now - began > timeout:
            raise TimeoutError(f"waited {timeout:g} s for {what}") from cause
        # A pause adds little to the wait, and leaves most of the time to what is waited for.
        time.sleep(min(max(0.02, (now - began) / 30, 3 * (now - asked)), 0.5))
