"""The kernel's times for packets. Unlike the program's own, they do not include its delays.

So echoes can be read and answered in batches, which keeps the probe cheap. The price is the two
clocks' drift over a holding time of 0.25 s, about 1 microsecond.
"""

import socket
import struct
import time
from collections.abc import Iterator
from typing import Any

_SO_TIMESTAMPING = 37
_RX_SOFTWARE, _REPORT_SOFTWARE, _TX_SCHEDULER = 1 << 3, 1 << 4, 1 << 8
_TIMESPEC = struct.Struct("ll")
_BUFFER_BYTES = 1 << 20
_HEAD_BYTES = 256
_MOST_AT_ONCE = 1024


def stamp_packets(sock: socket.socket, *, departures: bool) -> None:
    # Stamped at the queue's entrance: not every driver stamps, and real messages queue too.
    flags = _RX_SOFTWARE | _REPORT_SOFTWARE | (_TX_SCHEDULER if departures else 0)
    sock.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPING, flags)
    # Stamps wait in the receive buffer, and packets for a dead neighbour in the send buffer.
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
    sock.setblocking(False)


def stamped(sock: socket.socket, flags: int = 0) -> Iterator[tuple[bytes, int | None, Any]]:
    """The head, wall-clock nanoseconds and sender of each packet that has arrived.

    With `MSG_ERRQUEUE`, of each that has left. The first packets of a socket may have no stamp.
    """
    for _ in range(_MOST_AT_ONCE):
        try:
            packet, notes, _, sender = sock.recvmsg(_HEAD_BYTES, _HEAD_BYTES, flags)
        except OSError:
            return
        stamp = None
        for level, kind, data in notes:
            if level == socket.SOL_SOCKET and kind == _SO_TIMESTAMPING:
                seconds, nanoseconds = _TIMESPEC.unpack_from(data)
                stamp = seconds * 10**9 + nanoseconds
        yield packet, stamp or None, sender


def clock_offset() -> int:
    """Changes only when the wall clock is stepped, which spoils the stamps around the step."""
    return time.time_ns() - time.monotonic_ns()
