"""Objects in groups. A copy costs little, because a group is shared until it changes.

The planner copies the cache for each search, and rebuilding 100,000 pods would take seconds.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Generic, TypeVar

T = TypeVar("T")


class Index(Generic[T]):
    """Groups of objects, each by its key, oldest first. An empty group is dropped."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, dict[str, T]] = {}
        self._unshared: set[Hashable] | None = None
        """None means all groups."""

    def __getitem__(self, group: Hashable) -> Mapping[str, T]:
        return self._groups.get(group, {})

    def newest(self, group: Hashable) -> T | None:
        return next(reversed(self._groups.get(group, {}).values()), None)

    def copy(self) -> "Index[T]":
        """Each of the two may then be changed by a thread of its own."""
        twin: Index[T] = Index()
        twin._groups, twin._unshared, self._unshared = self._groups.copy(), set(), set()
        return twin

    def add(self, groups: Iterable[Hashable], key: str, item: T) -> None:
        for group in groups:
            self._own(group)[key] = item

    def discard(self, groups: Iterable[Hashable], key: str) -> None:
        for group in groups:
            members = self._own(group)
            members.pop(key, None)
            if not members:
                del self._groups[group]
                if self._unshared:
                    self._unshared.remove(group)

    def _own(self, group: Hashable) -> dict[str, T]:
        members = self._groups.get(group)
        if members is None or not (self._unshared is None or group in self._unshared):
            members = self._groups[group] = members.copy() if members else {}
            if self._unshared is not None:
                self._unshared.add(group)
        return members
