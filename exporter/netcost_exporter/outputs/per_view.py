"""An answer that is made once for each view, however many ask for it."""

import asyncio
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

from netcost_exporter.snapshots import View

T = TypeVar("T")


class PerView(Generic[T]):
    def __init__(self, make: Callable[[View], Coroutine[Any, Any, T]]) -> None:
        self._make = make
        self._latest: tuple[weakref.ref[View], asyncio.Task[T]] | None = None

    async def of(self, view: View) -> T:
        if self._latest is None or self._latest[0]() is not view:
            self._latest = weakref.ref(view), asyncio.create_task(self._make(view))
        return await asyncio.shield(self._latest[1])
