"""Pods that are bound together reach the kubelet in any order, and each takes the lowest zone.

So they share a node only if they fit in any order. From about eight sizes, only two are tried.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from netcost_scheduler.cache.numa import Free, NumaDemand, NumaTopology

_MOST_STEPS = 500
"""Of the search through all orders, which runs while kube-scheduler waits."""


def size(demand: NumaDemand) -> tuple[Any, ...]:
    return [amount for _, amount in demand.pinned(demand.whole)], demand


def most_misfits(topology: NumaTopology, free: Free, demands: Sequence[NumaDemand]) -> int:
    """How many of them find no zone, in the worst order."""
    ordered = sorted(demands, key=size)
    if _one_zone_holds_all(topology, free, ordered):
        return 0
    if len(set(ordered)) > 1 and (found := _in_any_order(topology, free, ordered)) is not None:
        return found
    return max(len(topology.after(x, free)[1]) for x in (ordered, ordered[::-1]))


def _one_zone_holds_all(topology: NumaTopology, free: Free, demands: Sequence[NumaDemand]) -> bool:
    total: Counter[str] = Counter()
    for demand in demands:
        total.update(dict(demand.pinned(demand.whole)))
    return topology.zone_for(tuple(total.items()), free) is not None


def _in_any_order(topology: NumaTopology, free: Free, ordered: Sequence[NumaDemand]) -> int | None:
    """None if there are too many. Orders that have left the zones alike go on as one."""
    states, steps = [(tuple(ordered), free, 0)], 0
    for _ in ordered:
        reached = {}
        for waiting, before, misfits in states:
            for at in map(waiting.index, set(waiting)):
                if (steps := steps + 1) > _MOST_STEPS:
                    return None
                after, failed = topology.after([waiting[at]], before)
                rest, count = waiting[:at] + waiting[at + 1 :], misfits + len(failed)
                reached[rest, count, *(tuple(x.values()) for x in after)] = rest, after, count
        states = list(reached.values())
    return max(misfits for _, _, misfits in states)
