"""Binds wait for each other only while they keep coming."""

import asyncio

import pytest

from netcost_scheduler.extender.batching import Batches


class Timers:
    """In place of the event loop's, so that the test says when one runs out."""

    def __init__(self, monkeypatch):
        self.gaps, self.due = [], []
        monkeypatch.setattr(asyncio.get_running_loop(), "call_later", self._set)

    def _set(self, seconds, callback, *arguments):
        self.gaps.append(seconds)
        self.due.append(lambda: callback(*arguments))

    def run_out(self):
        self.due.pop()()


async def joining(batches, count):
    tasks = [asyncio.create_task(batches.join()) for _ in range(count)]
    await asyncio.sleep(0)
    return tasks


async def test_only_binds_that_follow_closely_wait_and_they_go_together(monkeypatch):
    timers, batches = Timers(monkeypatch), Batches()
    first, abandoned, *others = await joining(batches, 4)
    assert [task.done() for task in (first, *others)] == [True, False, False]
    abandoned.cancel()
    timers.run_out()
    await asyncio.gather(*others)

    timers.run_out()
    assert not timers.due
    assert (await joining(batches, 1))[0].done()


async def test_gaps_grow_to_a_limit_and_start_again_after_a_pause(monkeypatch):
    timers, batches = Timers(monkeypatch), Batches()
    await batches.join()
    for _ in range(4):
        waiting = await joining(batches, 1)
        timers.run_out()
        await asyncio.gather(*waiting)
    timers.run_out()
    await batches.join()
    assert timers.gaps == pytest.approx([0.02, 0.04, 0.08, 0.16, 0.16, 0.02])
