"""Which claims get one of the volumes that were made in advance. Several nodes may reach each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.cache.storage import Storage, VolumePool


class Need(NamedTuple):
    """Of a claim that has no volume yet."""

    volumes: VolumePool
    """Those that suit it, and that all its pods reach."""
    is_required: bool
    """If not, it can get a new volume. It still takes a free one first."""


class FreeVolumes:
    def __init__(self, storage: Storage, placed: Iterable[PodInfo]) -> None:
        self._storage = storage
        self.needs: dict[str, Need] = {}
        """By claim."""
        self._claims = defaultdict[VolumePool, list[str]](list)
        self._pools = defaultdict[str, list[VolumePool]](list)
        self._answers: dict[tuple[tuple[str, Need], ...], str | None] = {}
        for pod in placed:
            self.needs |= self._needs_of(pod, pod.node)
        for key, need in self.needs.items():
            self._claims[need.volumes].append(key)
        for pool in self._claims:
            for volume in pool:
                self._pools[volume].append(pool)

    def shortage(self, pod: PodInfo, node: str) -> str | None:
        """A claim that would be left without a volume if the pod came: its own, or another's."""
        own = self._needs_of(pod, node)
        if (question := tuple(own.items())) not in self._answers:
            rivals = self._rivals(own)
            others = {key: need for key, need in rivals.items() if key not in own}
            excused = {*self._unserved(rivals)} - own.keys()
            # kube-scheduler may come to the pod before the others, or after them.
            unserved = (*self._unserved(others | own), *self._unserved(own | others))
            self._answers[question] = next((key for key in unserved if key not in excused), None)
        return self._answers[question]

    def unserved(self) -> set[str]:
        return {*self._unserved(self.needs)}

    def _needs_of(self, pod: PodInfo, node: str) -> dict[str, Need]:
        storage, needs = self._storage, {}
        reaches = {key: x for key in pod.pod.claim_keys if (x := storage.reach(key))}
        for key in storage.smallest_first(reaches):
            if (pool := reaches[key].pool) is not None:
                need = Need(
                    storage.supply(pool).get(node, frozenset()), reaches[key].needs_pool(node)
                )
                if (known := self.needs.get(key, need)) != need:
                    need = Need(need.volumes & known.volumes, need.is_required or known.is_required)
                needs[key] = need
        return needs

    def _rivals(self, own: Mapping[str, Need]) -> dict[str, Need]:
        """The claims that want the same volumes, or the volumes that those could take instead."""
        pools, seen = [need.volumes for need in own.values()], set[str]()
        for pool in pools:
            pools += {other for volume in pool - seen for other in self._pools.get(volume, ())}
            seen |= pool
        keys = {key for pool in set(pools) for key in self._claims.get(pool, ())}
        return {key: self.needs[key] for key in sorted(keys)}

    def _unserved(self, needs: Mapping[str, Need]) -> Iterator[str]:
        """In kube-scheduler, each claim takes the smallest volume, though a later one may need it.

        Among volumes of one size its choice cannot be known, so there any assignment will do.
        """
        matching = _Matching()
        for key, need in needs.items():
            if not any(map(matching.add, self._storage.by_size(need.volumes))) and need.is_required:
                yield key


class _Matching:
    def __init__(self) -> None:
        self._holders: dict[str, VolumePool] = {}
        """By volume, all that its holder could have instead."""
        self._untried: dict[VolumePool, Iterator[str]] = {}

    def add(self, choices: VolumePool) -> bool:
        """Whether there is one for a further claim, if need be after others have exchanged."""
        ways: dict[VolumePool, dict[str, VolumePool]] = {choices: {}}
        for pool in (reached := [choices]):
            untried = self._untried.setdefault(pool, iter(pool))
            if free := next((name for name in untried if name not in self._holders), None):
                self._holders |= ways[pool] | {free: pool}
                return True
            for name in pool:
                if (other := self._holders[name]) not in ways:
                    ways[other] = ways[pool] | {name: pool}
                    reached.append(other)
        return False
