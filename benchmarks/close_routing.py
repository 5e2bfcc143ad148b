"""Plans under `trafficDistribution`, against brute force and against a plan that ignores it.

The judge here shares no code with the planner: it routes each call itself.

The gap is in the cost of the plans that have no needless overload.
"""

import itertools
import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from benchmarks.rig import Result
from benchmarks.shop.application import SERVICES, calls_per_page
from netcost.model.inventory import KINDS, Inventory
from netcost.model.labels import PEERS, ZONE
from netcost.model.measurements import Latency
from netcost.model.snapshot import Link, MeasuredNode, Snapshot
from netcost_scheduler.offline.plan import dry_run
from netcost_scheduler.planner.planning import TimeLimits
from netcost_scheduler.plugins.registry import profile_of
from netcost_scheduler.solver import warm_up
from netcost_scheduler.workloads.submission import submit

DISTRIBUTIONS = ("PreferSameZone", "PreferSameNode")
SEEDS = range(200, 230)
"""The search was tuned on others."""
NODES = ("a1", "a2", "b1", "b2", "c1", "c2")
"""A node's zone is its first letter."""

Layout = Mapping[str, tuple[str, ...]]
"""The nodes of each service's replicas."""


class Case(NamedTuple):
    replicas: dict[str, int]
    millicores: dict[str, int]
    calls: dict[tuple[str, str], float]
    running: Layout
    room: dict[str, int]
    """Each node's millicores."""
    ms: dict[tuple[str, str], float]
    """What a call costs between two nodes, in the order of their names."""


class Verdict(NamedTuple):
    overload: int
    """How many services with several callers have a replica with over 1.5 times its even share."""
    ms: float


def run(data: Path | None) -> Iterator[Result]:
    """No public data of this kind exists, so `data` is not used."""
    warm_up()
    for distribution in DISTRIBUTIONS:
        cases = [small_case(seed) for seed in SEEDS]
        optima = np.array([optimum(case, distribution) for case in cases])
        for told in "", distribution:
            found = np.array([judge(x, planned(x, told), distribution) for x in cases])
            balanced = found[:, 0] <= optima[:, 0]
            gaps = (found - optima)[balanced, 1]
            cells = {
                "Services": distribution,
                "Edges shared": "as routed" if told else "evenly",
                "Optimal": f"{(gaps < 1e-3).sum()} of {len(cases)}",
                "Needless overload": str((~balanced).sum()),
                "Gap in all": f"{gaps.sum() / optima[balanced, 1].sum():.1%}",
                "Worst gap": f"{gaps.max():.2f} ms",
            }
            yield Result(cells, None)
    both = False, True
    for distribution, tight, uneven in itertools.product(DISTRIBUTIONS, both, both):
        case = shop(tight=tight, uneven=uneven)
        cells = {"Services": distribution, "Room": "tight" if tight else "ample"}
        cells["Nodes"] = "two slow" if uneven else "healthy"
        for title, told in ("Evenly", ""), ("As routed", distribution):
            began = time.process_time()
            overload, ms = judge(case, planned(case, told), distribution)
            cells[title] = f"{ms:.2f} ms{', overloaded' * (overload > 0)}"
            cells[f"{title}, CPU"] = f"{time.process_time() - began:.1f} s"
        cells["Best with whole copies"] = f"{_best_copies(case):.2f} ms"
        yield Result(cells, None)


def small_case(seed: int) -> Case:
    """Four services of one to four replicas. In every other case some of the pods run."""
    random = np.random.default_rng(seed)
    replicas = dict(zip("wxyz", random.choice([1, 2, 3, 3, 4, 4], 4).tolist(), strict=True))
    pairs = [("wxyz"[random.integers(at)], "wxyz"[at]) for at in (1, 2, 3, 3)]
    calls = {pair: float(random.integers(1, 10)) for pair in pairs}
    ms = _links(
        random.uniform(1, 2, 3).tolist(), dict(zip(NODES, random.uniform(0, 0.3, 6), strict=True))
    )
    running = {
        name: tuple(zone + random.choice(["1", "2"]) for zone in random.permutation([*"abc"]))[
            : random.integers(count + 1) * (seed % 2) * (name != "x")
        ]
        for name, count in replicas.items()
    }
    used = Counter(itertools.chain(*running.values()))
    room = {node: 100 * max(used[node], int(random.integers(3, 5))) for node in NODES}
    return Case(replicas, dict.fromkeys(replicas, 100), calls, running, room, ms)


def shop(*, tight: bool, uneven: bool) -> Case:
    """With tight room a node holds 60% of one copy of the shop, and else all of it."""
    millicores = {name: service.millicores for name, service in SERVICES.items()}
    room = dict.fromkeys(NODES, int(sum(millicores.values()) * (0.6 if tight else 1.5)))
    ms = _links([1, 1.5, 2], {"a1": 5, "b2": 2} if uneven else {})
    return Case(dict.fromkeys(SERVICES, 3), millicores, calls_per_page(), {}, room, ms)


def _links(between_zones: list[float], slow: dict[str, float]) -> dict[tuple[str, str], float]:
    far = dict(zip(("ab", "ac", "bc"), between_zones, strict=True))
    return {
        (one, other): float(far.get(one[0] + other[0], 0.2) + slow.get(one, 0) + slow.get(other, 0))
        for one, other in itertools.combinations(NODES, 2)
    }


def judge(case: Case, layout: Layout, distribution: str) -> Verdict:
    ms, taken = 0.0, defaultdict[str, dict[int, float]](lambda: defaultdict(float))
    for (caller, called), calls in case.calls.items():
        nodes = dict(enumerate(layout[called]))
        for source in layout[caller]:
            near = [at for at in nodes if nodes[at] == source and distribution == "PreferSameNode"]
            near = near or [at for at in nodes if nodes[at][0] == source[0]] or [*nodes]
            share = calls / len(layout[caller]) / len(near)
            for at in near:
                taken[called][at] += share
                ms += share * case.ms.get((min(source, nodes[at]), max(source, nodes[at])), 0)
    callers = Counter(called for caller, called in case.calls for _ in layout[caller])
    shared = ((name, x.values()) for name, x in taken.items() if callers[name] > 1)
    peaks = (max(calls) * len(layout[name]) / sum(calls) for name, calls in shared)
    return Verdict(sum(peak > 1.5 + 1e-9 for peak in peaks), ms)


def optimum(case: Case, distribution: str) -> Verdict:
    """Of all layouts that fit and keep to the default `netcost.io/spread`."""
    choices = [
        [
            nodes
            for nodes in itertools.combinations(NODES, count)
            if (count > 3 or len({x[0] for x in nodes}) == count)
            and {*case.running[name]} <= {*nodes}
        ]
        for name, count in case.replicas.items()
    ]
    layouts = (dict(zip(case.replicas, x, strict=True)) for x in itertools.product(*choices))
    return min(judge(case, layout, distribution) for layout in layouts if _fits(case, layout))


def _fits(case: Case, layout: Layout) -> bool:
    used = Counter[str]()
    for name, nodes in layout.items():
        for node in nodes:
            used[node] += case.millicores[name]
    return all(used[node] <= case.room[node] for node in used)


def _best_copies(case: Case) -> float:
    """The optimum where each zone has one replica of each service, since no call leaves a zone."""
    total = 0.0
    for nodes in zip(NODES[::2], NODES[1::2], strict=True):
        splits = itertools.product([nodes[:1], nodes[1:]], repeat=len(case.replicas))
        layouts = (dict(zip(case.replicas, split, strict=True)) for split in splits)
        total += min(judge(case, x, "").ms for x in layouts if _fits(case, x)) / 3
    return total


def planned(case: Case, distribution: str) -> Layout:
    """By `netcost plan`, with Services that have this `trafficDistribution`."""
    links = [
        Link(source=source, target=target, latency=Latency(reachable=True, rtt_seconds=ms / 1000))
        for pair, ms in case.ms.items()
        for source, target in (pair, pair[::-1])
    ]
    nodes = [MeasuredNode(name=name) for name in NODES]
    snapshot = Snapshot(generated_at=datetime.now(UTC), nodes=nodes, links=links)
    objects = [*_objects(case, distribution)]
    waiting = [x for x in objects if x["kind"] == "Pod" and not x["spec"]["nodeName"]]
    submission = submit(_inventory(waiting), _inventory([x for x in objects if x not in waiting]))
    limits = TimeLimits(default=60)  # So that the search ends by itself, also on a busy machine.
    (decision,) = dry_run(submission, snapshot, profile=profile_of(), time_limits=limits)
    layout = defaultdict[str, tuple[str, ...]](tuple, case.running)
    for key, node in decision.placements.items():
        layout[key.removeprefix("default/").rpartition("-")[0]] += (node,)
    return layout


def _objects(case: Case, distribution: str) -> Iterator[dict[str, Any]]:
    for node, millicores in case.room.items():
        allocatable = {"cpu": f"{millicores}m", "memory": "8Gi", "pods": "110"}
        status = {"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]}
        metadata: dict[str, Any] = {"name": node, "labels": {ZONE: node[0]}}
        yield {"kind": "Node", "metadata": metadata, "status": status}
    for name, count in case.replicas.items():
        spec: dict[str, Any] = {"selector": {"app": name}, "trafficDistribution": distribution}
        yield {"kind": "Service", "metadata": {"name": name, "namespace": "default"}, "spec": spec}
        peers = [{"name": to, "latency": n} for (of, to), n in case.calls.items() if of == name]
        resources = {"requests": {"cpu": f"{case.millicores[name]}m"}}
        for at, node in itertools.zip_longest(range(count), case.running.get(name, ())):
            metadata = {
                "name": f"{name}-{at}",
                "namespace": "default",
                "labels": {"app": name, "app_ad": "shop"},
                "annotations": {PEERS: json.dumps(peers)} if peers else {},
                "ownerReferences": [{"kind": "StatefulSet", "name": name, "controller": True}],
            }
            spec = {"schedulerName": "netcost-scheduler", "nodeName": node or ""}
            spec["containers"] = [{"name": "main", "resources": resources}]
            yield {"kind": "Pod", "metadata": metadata, "spec": spec}


def _inventory(objects: list[dict[str, Any]]) -> Inventory:
    return Inventory(msgspec.convert(data, KINDS[data["kind"]].type) for data in objects)
