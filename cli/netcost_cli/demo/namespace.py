"""One Linux network namespace, and the ways to run things in it."""

import ctypes
import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from netcost_cli.demo.processes import Argument, ProcessGroup, run

_CLONE_NEWNET = 0x40000000
_BURST_SECONDS = 0.002
_MIN_BURST_BYTES = 10_000  # A bucket must hold a whole frame, a jumbo frame too.


class NetworkNamespace:
    """A network namespace held by a process, so that no mount or file is left behind."""

    def __init__(self) -> None:
        self._processes = ProcessGroup(["unshare", "--net"])
        self._qdisc_handles: dict[str, int] = {}

    @property
    def pid(self) -> int:
        """The process that holds the namespace."""
        return self._processes.pid

    @property
    def prefix(self) -> list[str]:
        """Put this before a command to run it here."""
        return ["nsenter", f"--net=/proc/{self.pid}/ns/net"]

    def run(self, *command: Argument, **options: Any) -> str:
        """Run a program here and return what it printed; raise `CommandError` if it fails."""
        return run(*self.prefix, *command, **options)

    def spawn(self, *command: Argument, **options: Any) -> subprocess.Popen[Any]:
        """Start a program here. It is killed, with its children, when the namespace closes."""
        return self._processes.spawn(*self.prefix, *command, **options)

    def ip(self, *commands: str) -> None:
        """Run several `ip` commands for the price of one process."""
        self.run("ip", "-batch", "-", input="\n".join(commands) + "\n")

    def sysctl(self, name: str, value: str) -> None:
        self.run("tee", Path("/proc/sys", *name.split(".")), input=value)

    def shape(self, device: str, bits_per_second: float | None) -> None:
        """Limit what `device` sends; `None` lifts the limit."""
        if bits_per_second is not None:
            burst = max(round(bits_per_second / 8 * _BURST_SECONDS), _MIN_BURST_BYTES)
            # A new handle drops the old queue, where a packet may be too large for this bucket.
            handle = 2 if self._qdisc_handles.get(device) == 1 else 1
            bucket = f"{handle}: tbf rate {bits_per_second:.0f}bit burst {burst} latency 50ms"
            self.run("tc", "qdisc", "replace", "dev", device, "root", "handle", *bucket.split())
            self._qdisc_handles[device] = handle
        elif self._qdisc_handles.pop(device, None):
            self.run("tc", "qdisc", "delete", "dev", device, "root")

    def carried_bytes(self, device: str) -> int:
        """What `device` has sent and received so far."""
        (link,) = json.loads(self.run("ip", "-json", "-statistics", "link", "show", device))
        return sum(link["stats64"][direction]["bytes"] for direction in ("rx", "tx"))

    def move_thread_here(self) -> None:
        """Move the calling thread here for good."""
        with Path(f"/proc/{self.pid}/ns/net").open("rb") as namespace:
            _setns(namespace)

    @contextmanager
    def inside(self) -> Iterator[None]:
        """Move the calling thread here: sockets, threads and processes that it makes stay here."""
        with Path("/proc/thread-self/ns/net").open("rb") as home:
            self.move_thread_here()
            try:
                yield
            finally:
                _setns(home)

    def close(self) -> None:
        self._processes.close()


def _setns(namespace: IO[bytes]) -> None:
    # os.setns came with Python 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        code = ctypes.get_errno()
        raise OSError(code, f"cannot enter a network namespace: {os.strerror(code)}")
