"""An iperf3 process that cannot outlive its test, or the probe."""

import asyncio
import ctypes
import os
import shutil
import signal
from asyncio.subprocess import DEVNULL, PIPE, STDOUT, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from netcost.errors import InputError
from netcost.model.addresses import parse_probe_address

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


class BandwidthError(Exception):
    def __init__(self, message: str, *, transferred_bytes: int | None = None) -> None:
        super().__init__(message)
        self.transferred_bytes = transferred_bytes


def checked_address(text: str) -> str:
    """iperf3 would look a name up, and read a device's name after a `%`."""
    try:
        return parse_probe_address(text)
    except InputError as error:
        raise BandwidthError(str(error), transferred_bytes=0) from None


def iperf3_is_installed() -> bool:
    return shutil.which("iperf3") is not None


@asynccontextmanager
async def iperf3(*arguments: str) -> AsyncIterator[tuple[Process, asyncio.StreamReader]]:
    """The process and all that it prints."""
    try:
        process = await asyncio.create_subprocess_exec(
            "iperf3",
            *arguments,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=STDOUT,
            preexec_fn=partial(_end_with, os.getpid()),
        )
    except OSError as error:
        raise BandwidthError(f"cannot run iperf3: {error.strerror}", transferred_bytes=0) from None
    assert process.stdout
    try:
        yield process, process.stdout
    finally:
        send_signal(process, signal.SIGKILL)
        await process.wait()


def _end_with(parent: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:  # It died since the fork, so no signal will come.
        os._exit(1)


def send_signal(process: Process, number: int) -> None:
    # Process.send_signal polls first, and can take the exit status from under asyncio.
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.kill(process.pid, number)
