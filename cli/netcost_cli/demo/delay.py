"""A delay line between two network devices, for kernels that have no netem.

Run as `python delay.py DEVICE DEVICE`. Each line on standard input sets the one-way delay in
seconds and is answered with an empty line. The program ends with its input.
"""

import os
import select
import socket
import sys
import time
from collections import deque
from contextlib import suppress

_ETH_P_ALL = 3
_SOL_PACKET = 263
_PACKET_VNET_HDR = 15
_SO_SNDBUFFORCE = 32
_SO_RCVBUFFORCE = 33
_BUFFER_BYTES = 32 << 20
_LARGEST_FRAME = 1 << 17


def _attach(device: str) -> socket.socket:
    end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
    # With this header TCP crosses in 64 KiB frames whose checksums are still to be filled in.
    end.setsockopt(_SOL_PACKET, _PACKET_VNET_HDR, 1)
    for forced, capped in (_SO_SNDBUFFORCE, socket.SO_SNDBUF), (_SO_RCVBUFFORCE, socket.SO_RCVBUF):
        try:
            end.setsockopt(socket.SOL_SOCKET, forced, _BUFFER_BYTES)
        except PermissionError:
            end.setsockopt(socket.SOL_SOCKET, capped, _BUFFER_BYTES)
    end.bind((device, _ETH_P_ALL))
    return end


def _carry(left: socket.socket, right: socket.socket) -> None:
    in_flight: deque[tuple[float, socket.socket, bytes]] = deque()
    control = sys.stdin.fileno()
    delay = 0.0
    while True:
        timeout = max(in_flight[0][0] - time.monotonic(), 0) if in_flight else None
        # select() waits to the microsecond; poll() and epoll round up to a millisecond.
        readable, _, _ = select.select([control, left.fileno(), right.fileno()], [], [], timeout)
        if control in readable:
            if not (line := os.read(control, 64)):
                return
            delay = float(line)
            print(flush=True)
        for source, destination in (left, right), (right, left):
            if source.fileno() in readable:
                frame = source.recv(_LARGEST_FRAME)
                in_flight.append((time.monotonic() + delay, destination, frame))
        while in_flight and in_flight[0][0] <= time.monotonic():
            _, destination, frame = in_flight.popleft()
            with suppress(OSError):  # A full queue drops, as on a real link.
                destination.send(frame)


if __name__ == "__main__":
    # Time spent waiting for a busy core would add to the delay.
    with suppress(PermissionError):
        os.nice(-20)
    _carry(_attach(sys.argv[1]), _attach(sys.argv[2]))
