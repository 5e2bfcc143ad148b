"""What a test needs from the machine. Without it the test is skipped, or fails if `CI` is set."""

import os
from typing import NoReturn

import pytest

from lab import programs


def unavailable(reason: str) -> NoReturn:
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI may not skip tests", pytrace=False)
    pytest.skip(reason)


def require_programs(*names: str) -> None:
    if missing := programs.missing(*names):
        unavailable(f"needs {', '.join(missing)} (see `make tools`)")


def require_root() -> None:
    if os.geteuid() != 0:
        unavailable("needs root")
