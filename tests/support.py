"""What asynchronous tests share."""

import asyncio
from contextlib import asynccontextmanager, suppress
from pathlib import Path


async def eventually(condition, timeout=10):
    """Waits until `condition`, a plain or an async function, returns something true."""
    async with asyncio.timeout(timeout):
        while True:
            result = condition()
            if result := await result if asyncio.iscoroutine(result) else result:
                return result
            await asyncio.sleep(0.01)


@asynccontextmanager
async def running(endless):
    """Runs a coroutine beside the test, and lets its failure fail the test."""
    task = asyncio.create_task(endless)
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


def children():
    """The ids of the processes that the test's own thread has started."""
    return set(map(int, Path("/proc/thread-self/children").read_text().split()))
