"""A local copy of one kind of object, kept current by list and watch.

It decodes raw JSON into small structs, since the Kubernetes client's models are slow and large.
"""

import asyncio
import logging
import math
import random
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Generic, TypeVar

import msgspec

from netcost.errors import ConnectionFailedError, NetcostError, RefusedError
from netcost.kube.api import KubeApi
from netcost.model.objects import KubeObject

T = TypeVar("T", bound=KubeObject)

log = logging.getLogger(__name__)

_PAGE_SIZE = 500
_OBJECTS_A_TURN = 25
"""Of a list. Then other tasks run, since a large one takes seconds."""
_TURN_SECONDS = 0.0001
"""The same for changes, which come in bursts."""
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 4.0
_MISSING_PAUSE_SECONDS = 8.0
_DENIAL_SECONDS = 10.0
"""An API server that has just started denies everything until it has read the roles."""


class _ListMetadata(msgspec.Struct, rename={"version": "resourceVersion", "more": "continue"}):
    version: str = ""
    more: str = ""


class _Page(msgspec.Struct):
    metadata: _ListMetadata
    items: list[msgspec.Raw] | None = None


class _WatchEvent(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Failure(msgspec.Struct):
    code: int = 500
    message: str = ""


async def list_objects(
    api: KubeApi, path: str, kind: type[T], *, query: Mapping[str, str] | None = None
) -> tuple[list[T], str]:
    """Every object at `path`, and the resource version to watch from."""
    objects: list[T] = []
    async for page in _pages(api, path, query or {}):
        objects += filter(None, (_decode(item, kind) for item in page.items or []))
    return objects, page.metadata.version


async def _pages(api: KubeApi, path: str, query: Mapping[str, str]) -> AsyncIterator[_Page]:
    paging = {"limit": str(_PAGE_SIZE)}
    while True:
        answer = await api.call("GET", path, query={**query, **paging})
        try:
            page = msgspec.json.decode(answer, type=_Page)
        except msgspec.DecodeError as error:
            raise ConnectionFailedError(f"{path} is no Kubernetes list: {error}") from None
        yield page
        if not page.metadata.more:
            return
        paging["continue"] = page.metadata.more


async def _in_turns(objects: Iterable[T | None]) -> AsyncIterator[T]:
    for count, found in enumerate(filter(None, objects), start=1):
        yield found
        if not count % _OBJECTS_A_TURN:
            await asyncio.sleep(0)


def _decode(raw: msgspec.Raw, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(raw, type=kind)
    except msgspec.ValidationError as error:
        key = msgspec.json.decode(raw, type=KubeObject).key
        log.warning("ignoring %s %s: %s", kind.__name__, key, error)
        return None


class Watch(Generic[T]):
    """Mirrors the objects at `path` while `run` runs.

    `on_change(old, new)` is called for each change; `old` is None for a new object and `new` for a
    deleted one. An object that was replaced under its name is a deletion, then an addition.

    An `optional` kind counts as having no objects while its CRD or the right to list it is missing.
    """

    def __init__(
        self,
        api: KubeApi,
        path: str,
        kind: type[T],
        *,
        on_change: Callable[[T | None, T | None], None] = lambda old, new: None,
        query: Mapping[str, str] | None = None,
        optional: bool = False,
        renew_seconds: int = 16,
    ) -> None:
        self.objects: dict[str, T] = {}
        self.synced = asyncio.Event()
        """Set once the first list has been applied."""
        self._api = api
        self._path = path
        self._kind = kind
        self._on_change = on_change
        self._query = dict(query or {})
        self._optional = optional
        self._missing = False
        self._denied_since = math.inf
        self._renew_seconds = renew_seconds
        self._version = ""

    async def run(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            began = time.monotonic()
            try:
                if not self._version:
                    await self._list()
                await self._follow()
                pause, self._denied_since = _FIRST_PAUSE_SECONDS, math.inf
                if time.monotonic() - began > self._renew_seconds / 2:
                    continue  # It ran its course, and a pause would only hold up the next change.
            except (NetcostError, msgspec.DecodeError) as error:
                # 410: our version is too old. 504: too new, for a server restored from a backup.
                status = error.status if isinstance(error, RefusedError) else None
                if status != 403:
                    self._denied_since = math.inf
                if status in (410, 504):
                    self._version = ""
                elif self._optional and (status == 404 or (status == 403 and self._is_denied())):
                    self._go_without(error if status == 403 else None)
                else:
                    log.warning("watching %s: %s", self._path, error)
                longest = _MISSING_PAUSE_SECONDS if self._missing else _LONGEST_PAUSE_SECONDS
                pause = min(2 * pause, longest)
            await asyncio.sleep(pause * random.uniform(0.5, 1))

    def _is_denied(self) -> bool:
        """Notes a denial. Objects such as disruption budgets must not vanish over a brief one."""
        self._denied_since = min(self._denied_since, time.monotonic())
        return not self.objects or time.monotonic() - self._denied_since >= _DENIAL_SECONDS

    def _go_without(self, denial: Exception | None) -> None:
        if denial and not self._missing:
            log.warning("going on without %s: %s", self._path, denial)
        for key in list(self.objects):
            self._remove(key)
        self._version, self._missing = "", True
        self.synced.set()

    async def _list(self) -> None:
        """Deletions come first. Nothing is held back without need, since lists can be huge."""
        gone, changed, is_first = set(self.objects), [], not self.objects
        async for page in _pages(self._api, self._path, self._query):
            async for found in _in_turns(_decode(item, self._kind) for item in page.items or []):
                gone.discard(found.key)
                if is_first:
                    self._put(found)
                elif found != self.objects.get(found.key):
                    changed.append(found)
        for key in gone:
            self._remove(key)
        async for found in _in_turns(changed):
            self._put(found)
        self._version, self._missing, self._denied_since = page.metadata.version, False, math.inf
        self.synced.set()

    async def _follow(self) -> None:
        query = self._query | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(self._renew_seconds),
        }
        # The server ends a healthy watch on time, so a longer silence is a dead connection.
        silence = self._renew_seconds * 1.25
        turn_ends = 0.0
        async for line in self._api.lines(self._path, query=query, silence=silence):
            self._apply(msgspec.json.decode(line, type=_WatchEvent))
            if time.monotonic() > turn_ends:
                await asyncio.sleep(0)
                turn_ends = time.monotonic() + _TURN_SECONDS

    def _apply(self, event: _WatchEvent) -> None:
        if event.type == "ERROR":
            failure = msgspec.json.decode(event.object, type=_Failure)
            raise RefusedError(failure.message, status=failure.code)
        present = event.type in ("ADDED", "MODIFIED")
        if present and (found := _decode(event.object, self._kind)):
            self._put(found)
            self._version = found.metadata.resource_version
            return
        bare = msgspec.json.decode(event.object, type=KubeObject)
        if event.type != "BOOKMARK":
            self._remove(bare.key)
        self._version = bare.metadata.resource_version

    def _put(self, new: T) -> None:
        old = self.objects.get(new.key)
        if old and old.metadata.uid != new.metadata.uid:
            self._remove(new.key)
            old = None
        if old != new:
            self.objects[new.key] = new
            self._on_change(old, new)

    def _remove(self, key: str) -> None:
        if old := self.objects.pop(key, None):
            self._on_change(old, None)
