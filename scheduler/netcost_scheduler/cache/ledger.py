"""Sums for each node in one array, so that a request never walks the pods."""

from collections import Counter
from collections.abc import Mapping, Sequence
from enum import IntEnum
from itertools import repeat

import numpy as np

from netcost.model.objects import Node
from netcost.model.quantities import parse_amounts
from netcost.model.units import MIB
from netcost.network.pairs import Floats, Indices
from netcost_scheduler.cache.columns import Columns
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.workloads.resources import CPU, MEMORY, count_gpus

# What kube-scheduler, too, takes a pod without requests to use.
_ASSUMED_MILLICORES = 100
_ASSUMED_BYTES = 200 * MIB


class Sum(IntEnum):
    """The array's columns. `RECENT` ones cover the pods that the node's last sample missed."""

    CPU_CAPACITY = 0
    CPU_ALLOCATABLE = 1
    MEMORY_ALLOCATABLE = 2
    GPU_ALLOCATABLE = 3

    CPU_REQUESTS = 4
    MEMORY_REQUESTS = 5
    CPU_LIMITS = 6
    MEMORY_LIMITS = 7
    GPU_REQUESTS = 8

    RECENT_CPU = 9
    RECENT_MEMORY = 10
    RECENT_GPUS = 11
    RECENT_HINTED_LIMITS = 12
    RECENT_HINTED_REQUESTS = 13
    RECENT_SILENT_CONTAINERS = 14


_SIZE = slice(Sum.CPU_CAPACITY, Sum.CPU_REQUESTS)
_BOUND = slice(Sum.CPU_REQUESTS, Sum.RECENT_CPU)
_RECENT = slice(Sum.RECENT_CPU, None)
_STRANGER = 0
"""The row of every node that is not known; it stays all zeros."""


def allocatable(node: Node) -> dict[str, int]:
    return parse_amounts(node.status.allocatable or node.status.capacity)


def expected_use(pod: PodInfo) -> dict[str, int]:
    """Of CPU and memory, until a sample shows the real one."""
    return {
        CPU: pod.requests[CPU] or _ASSUMED_MILLICORES,
        MEMORY: pod.requests[MEMORY] or _ASSUMED_BYTES,
    }


class Ledger:
    """A node has a row while it exists or has pods: the two watches keep no common order."""

    def __init__(self) -> None:
        self._sums = np.zeros((1, len(Sum)), order="F")
        self._rows: dict[str, int] = {}
        self._free: list[int] = []
        self._in_order: tuple[Sequence[str], Indices] | None = None
        self._users: Counter[str] = Counter()
        self.allocatable: dict[str, Mapping[str, int]] = {}
        self._requests: dict[str, Counter[str]] = {}
        """Copies of the ledger share these, so each is replaced and never changed."""

    def copy(self) -> "Ledger":
        twin = Ledger()
        twin._sums, twin._rows, twin._free = np.copy(self._sums), dict(self._rows), self._free[:]
        twin._users, twin._requests = self._users.copy(), self._requests.copy()
        twin.allocatable = self.allocatable.copy()
        return twin

    def sums(self, names: Sequence[str]) -> Floats:
        """A row for each `Sum`, a column for each name."""
        return self._sums.T.take(self.rows(names), axis=1)

    def sums_at(self, rows: Indices) -> Columns:
        """They hold until the ledger next changes."""
        return Columns(self._sums.T, rows)

    def rows(self, names: Sequence[str]) -> Indices:
        return np.fromiter(map(self._rows.get, names, repeat(_STRANGER)), np.int64, len(names))

    def lasting_rows(self, names: Sequence[str]) -> Indices:
        """For a list that is asked for again and again, and never changes."""
        if self._in_order is None or self._in_order[0] is not names:
            self._in_order = names, self.rows(names)
        return self._in_order[1]

    def requests(self, name: str) -> Counter[str]:
        """Of every resource, `pods` included."""
        return self._requests[name] if name in self._requests else Counter()

    def add_node(self, node: Node) -> None:
        room = self.allocatable[node.metadata.name] = allocatable(node)
        capacity = room | parse_amounts(node.status.capacity)
        row = self._acquire(node.metadata.name)
        size = capacity.get(CPU, 0), room.get(CPU, 0), room.get(MEMORY, 0), count_gpus(room)
        self._sums[row, _SIZE] = size

    def remove_node(self, name: str) -> None:
        self._sums[self._rows[name], _SIZE] = 0
        del self.allocatable[name]
        self._release(name)

    def add_pod(self, pod: PodInfo) -> None:
        row = self._acquire(pod.node)
        self._sums[row, _BOUND] += _bound_share(pod)
        self._count_requests(pod, +1)

    def remove_pod(self, pod: PodInfo) -> None:
        self._sums[self._rows[pod.node], _BOUND] -= _bound_share(pod)
        self._count_requests(pod, -1)
        self._release(pod.node)

    def add_recent(self, pod: PodInfo) -> None:
        self._sums[self._rows[pod.node], _RECENT] += _recent_share(pod)

    def remove_recent(self, pod: PodInfo) -> None:
        self._sums[self._rows[pod.node], _RECENT] -= _recent_share(pod)

    def _count_requests(self, pod: PodInfo, sign: int) -> None:
        total = self._requests[pod.node] = self._requests[pod.node].copy()
        for resource, amount in {**pod.requests, "pods": 1}.items():
            total[resource] += sign * amount

    def _acquire(self, name: str) -> int:
        if name not in self._rows:
            if not self._free:
                self._free = list(range(len(self._sums), 2 * len(self._sums)))
                self._sums = np.asfortranarray(np.pad(self._sums, [(0, len(self._sums)), (0, 0)]))
            self._rows[name], self._in_order = self._free.pop(), None
            self._requests[name] = Counter()
        self._users[name] += 1
        return self._rows[name]

    def _release(self, name: str) -> None:
        self._users[name] -= 1
        if not self._users[name]:
            del self._users[name], self._requests[name]
            self._free.append(self._rows.pop(name))
            self._sums[self._free[-1]], self._in_order = 0, None


def _bound_share(pod: PodInfo) -> Floats:
    amounts = pod.requests[CPU], pod.requests[MEMORY], pod.limits[CPU], pod.limits[MEMORY]
    return np.array((*amounts, count_gpus(pod.requests)), dtype=np.float64)


def _recent_share(pod: PodInfo) -> Floats:
    use = expected_use(pod)
    amounts = use[CPU], use[MEMORY], count_gpus(pod.requests), *pod.cpu_hints
    return np.array(amounts, dtype=np.float64)
