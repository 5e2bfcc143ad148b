"""Lets work that is in no hurry be interrupted at once, while it keeps its share of the core.

`nice` alone leaves a thread that wakes waiting for a tick of up to 10 ms, and `SCHED_IDLE` would
starve the work on a busy machine.
"""

import ctypes
import os
import platform
import struct

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
"""Its number: glibc has a function for it only from 2.41 on."""
_ATTRIBUTES = struct.Struct("IIQiIQQQ")
"""Size, policy, flags, nice, priority, runtime, deadline and period."""
_LONGEST_SLICE_NS = 100_000_000


def give_way() -> None:
    """For this thread. From Linux 6.12 on, any with a shorter time slice goes first as it wakes."""
    if platform.system() == "Linux" and (number := _SCHED_SETATTR.get(platform.machine())):
        fields = os.sched_getscheduler(0), 0, os.nice(0), 0, _LONGEST_SLICE_NS, 0, 0
        attributes = _ATTRIBUTES.pack(_ATTRIBUTES.size, *fields)
        ctypes.CDLL(None).syscall(ctypes.c_long(number), ctypes.c_long(0), attributes, 0)
