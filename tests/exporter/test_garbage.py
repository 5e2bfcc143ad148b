"""When the exporter collects garbage."""

import gc
import weakref

from netcost_exporter import garbage
from tests.support import eventually, running


class Cycle:
    def __init__(self):
        self.itself = self


async def test_a_pile_of_cycles_goes_at_once_and_an_old_one_when_memory_has_grown(monkeypatch):
    monkeypatch.setattr(garbage, "_LOOK_SECONDS", 0.001)
    monkeypatch.setattr(garbage, "_LOOKS_A_COUNT", 1)
    pages, counts = 100_000, []
    monkeypatch.setattr(garbage, "_resident_pages", lambda: counts.append(pages) or pages)

    async with running(garbage.collect_garbage()):
        held = Cycle()
        await eventually(lambda: len(counts) > 40)
        old = weakref.ref(held)
        del held
        pile = [weakref.ref(Cycle()) for _ in range(2000)]
        await eventually(lambda: pile[0]() is None)
        assert old() is not None
        pages = 200_000
        await eventually(lambda: old() is None)
    assert gc.isenabled()


async def test_a_small_exporter_drops_old_cycles_without_growing_first(monkeypatch):
    monkeypatch.setattr(garbage, "_LOOK_SECONDS", 0.001)
    monkeypatch.setattr(garbage, "_LOOKS_A_COUNT", 1)
    counts = []
    monkeypatch.setattr(garbage, "_resident_pages", lambda: counts.append(1) or 1000)

    async with running(garbage.collect_garbage()):
        held = Cycle()
        await eventually(lambda: len(counts) > 1)
        old = weakref.ref(held)
        del held
        await eventually(lambda: old() is None)
