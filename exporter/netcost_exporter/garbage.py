"""In a large cluster, collects garbage only when there are signs of some.

Each of 10,000 connections keeps its last request's objects. Python's collector would walk them all
and find nothing, for a tenth of a core and in pauses of up to a second.
"""

import asyncio
import gc
import mmap
from itertools import count
from pathlib import Path

from netcost.model.units import MIB

_LOOK_SECONDS = 0.1
_MOST_PILED_UP = 1000
_LOOKS_A_COUNT, _COUNTS_A_MINUTE = 50, 12
_GROWING_MINUTES = 3
_GROWTH = 1.25
_SMALL_PAGES = 128 * MIB // mmap.PAGESIZE
"""Up to here a walk takes some tens of milliseconds."""


async def collect_garbage() -> None:
    """All objects are walked each minute while they are few, since a closed connection leaves some.

    Many are walked only when memory has grown by a quarter, and stayed so.
    """
    gc.disable()
    try:
        kept = 0
        for minute in count():
            least = await _least_in_a_minute()
            if minute < _GROWING_MINUTES:
                kept = max(kept, least)
            if least < _SMALL_PAGES or least > _GROWTH * kept:
                gc.unfreeze()
                gc.collect()
                kept = _resident_pages()
    finally:
        gc.unfreeze()
        gc.enable()


async def _least_in_a_minute() -> int:
    """Of resident pages. Meanwhile new objects are walked if they outnumber the freed ones."""
    counts = []
    for _ in range(_COUNTS_A_MINUTE):
        for _ in range(_LOOKS_A_COUNT):
            await asyncio.sleep(_LOOK_SECONDS)
            if gc.get_count()[0] > _MOST_PILED_UP:
                gc.collect(0)
            gc.freeze()
        counts.append(_resident_pages())
    return min(counts)


def _resident_pages() -> int:
    """Python's own count of its blocks would walk all of them. Without /proc nothing grows."""
    statm = Path("/proc/self/statm")
    return int(statm.read_text().split()[1]) if statm.exists() else 0
