import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from netcost.giving_way import give_way

OWN_STATE = Path("/proc/thread-self/sched")


def slice_ns():
    found = OWN_STATE.exists() and re.search(r"se\.slice\s*:\s*(\d+)", OWN_STATE.read_text())
    return found and int(found[1])


def in_a_thread(work):
    with ThreadPoolExecutor(1) as threads:
        return threads.submit(work).result()


def test_a_thread_keeps_its_priority_and_its_policy():
    def work():
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        before = os.nice(1)
        give_way()
        return os.nice(0) - before, os.sched_getscheduler(0)

    assert in_a_thread(work) == (0, os.SCHED_BATCH)


def test_only_that_thread_gets_a_long_slice():
    release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    if release < (6, 12) or not (usual := slice_ns()):
        pytest.skip("this kernel has no time slices of a thread's own")
    assert in_a_thread(lambda: give_way() or slice_ns()) == 100_000_000
    assert slice_ns() == usual
