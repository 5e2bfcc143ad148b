"""Objects in groups. A copy costs little, because a group is shared until it changes.

The planner copies the cache for each search, and rebuilding 100,000 pods would take seconds.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, MutableMapping, ValuesView
from itertools import chain
from typing import Generic, TypeVar, cast

T = TypeVar("T")


class Index(Generic[T]):
    """Groups of objects, each by its key, oldest first. An empty group is dropped."""

    def __init__(self, shards: int = 256) -> None:
        self._shards: list[dict[Hashable, dict[str, T]]] = [{}] * shards
        """The groups, by hash. These too are shared until they change."""
        self._own_shards: set[int] = set()
        self._unshared: set[Hashable] | None = None
        """None means all groups."""

    def __getitem__(self, group: Hashable) -> Mapping[str, T]:
        return self._shards[hash(group) % len(self._shards)].get(group, {})

    def groups(self) -> Iterable[Mapping[str, T]]:
        """Oldest first only if there is one shard."""
        return chain.from_iterable(shard.values() for shard in self._shards)

    def newest(self, group: Hashable) -> T | None:
        return next(reversed(cast(dict[str, T], self[group]).values()), None)

    def copy(self) -> "Index[T]":
        """Each of the two may then be changed by a thread of its own."""
        twin: Index[T] = Index()
        twin._shards, self._own_shards = self._shards.copy(), set()
        twin._unshared, self._unshared = set(), set()
        return twin

    def add(self, groups: Iterable[Hashable], key: str, item: T) -> None:
        for group in groups:
            self._own(group)[key] = item

    def discard(self, groups: Iterable[Hashable], key: str) -> None:
        for group in groups:
            members = self._own(group)
            members.pop(key, None)
            if not members:
                del self._own_shard(group)[group]
                if self._unshared:
                    self._unshared.remove(group)

    def _own(self, group: Hashable) -> dict[str, T]:
        members = self._shards[hash(group) % len(self._shards)].get(group)
        if members is None or not (self._unshared is None or group in self._unshared):
            members = self._own_shard(group)[group] = members.copy() if members else {}
            if self._unshared is not None:
                self._unshared.add(group)
        return members

    def _own_shard(self, group: Hashable) -> dict[Hashable, dict[str, T]]:
        if (at := hash(group) % len(self._shards)) not in self._own_shards:
            self._shards[at] = self._shards[at].copy()
            self._own_shards.add(at)
        return self._shards[at]


class ByKey(MutableMapping[str, T]):
    """Objects by `NAMESPACE/NAME`. Copying a `dict` of 100,000 would hold up a call."""

    def __init__(self, index: Index[T] | None = None) -> None:
        self._index = index or Index(shards=1)  # Hashes, and so orders, differ from run to run.

    def __getitem__(self, key: str) -> T:
        return self._index[key.partition("/")[0]][key]

    def __setitem__(self, key: str, item: T) -> None:
        self._index.add([key.partition("/")[0]], key, item)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._index.discard([key.partition("/")[0]], key)

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self._index.groups())

    def __len__(self) -> int:
        return sum(map(len, self._index.groups()))

    def values(self) -> ValuesView[T]:
        return _Values(self)

    def copy(self) -> "ByKey[T]":
        return ByKey(self._index.copy())


class _Values(ValuesView[T]):
    """Without a lookup for each."""

    _mapping: ByKey[T]

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(group.values() for group in self._mapping._index.groups())
