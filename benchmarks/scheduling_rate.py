"""How fast kube-scheduler works off a queue of ordinary pods, with the extender and without.

The real API server with 1,000 Node objects, kube-scheduler, the extender and, in idle time only,
the exporter with simulated probes share the machine's cores. Every run has
`percentageOfNodesToScore: 100`, a client QPS of 5,000, and no policy, quota or pool.

A batch times 800 queued pods after 100 others, in workloads of 20. Each has peers on 6 nodes. A
rate is the median of its batches. The shortlist saves kube-scheduler some of what the scores cost
netcost.
"""

import asyncio
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from benchmarks.rig import Result, processor_seconds
from benchmarks.scheduling import manifests
from benchmarks.scheduling.control import NODES, Stage, bindings, create, new_stage
from benchmarks.scheduling.parts import zones_by_node
from netcost.model.labels import ZONE

PODS, REPLICAS = 800, 20
BACK_ENDS, BACK_END_REPLICAS = 20, 3
CLIENT_RATE = {"qps": 5000, "burst": 5000}
ALONE, SCORED = "Alone", "With netcost"

_WARMING_PODS = 100
_ROUND = ALONE, SCORED, SCORED, ALONE


class Figures(NamedTuple):
    rate: float
    scheduler_ms: float
    extender_ms: float


def run() -> Iterator[Result]:
    with new_stage() as stage:
        yield from results(stage)


def results(stage: Stage) -> Iterator[Result]:
    back_ends = []
    for at, node in zip(range(BACK_ENDS * BACK_END_REPLICAS), zones_by_node(NODES), strict=False):
        back_ends.append(manifests.pod(f"back-end-{at}", f"db{at % BACK_ENDS}"))
        back_ends[-1]["spec"]["nodeName"] = node
    asyncio.run(create(stage.control_plane, back_ends))

    for has_spread in False, True:
        yield from _rates(stage, has_spread)
    stage.require_no_warnings()


def _rates(stage: Stage, has_spread: bool) -> Iterator[Result]:
    figures: dict[str, list[Figures]] = {ALONE: [], SCORED: []}
    # In mirrored order, since each batch stays in the cluster.
    for number, way in enumerate(_ROUND if has_spread else _ROUND * 2):
        batch = f"{'s' if has_spread else 'b'}{number}"
        figures[way].append(asyncio.run(_schedule(stage, batch, way, has_spread)))
    plain = median(each.rate for each in figures[ALONE])
    for way, found in figures.items():
        rate, scheduler_ms, extender_ms = map(median, zip(*found, strict=True))
        cells = {
            "kube-scheduler": way + ", a soft zone spread" * has_spread,
            "Pods a second": f"{rate:.0f} ({', '.join(f'{x.rate:.0f}' for x in found)})",
            "Ratio": f"{rate / plain:.2f}",
            "Its CPU, a pod": f"{scheduler_ms:.1f} ms",
            "netcost's": f"{extender_ms:.1f} ms" if way != ALONE else "",
        }
        yield Result(cells, rate >= (0.8 if has_spread else 0.7) * plain if way == SCORED else None)


async def _schedule(stage: Stage, batch: str, way: str, has_spread: bool) -> Figures:
    """The pods wait before kube-scheduler starts, so that creating them takes nothing from it."""

    def pod(number: int) -> manifests.Object:
        workload = number // REPLICAS
        peers = [{"name": f"db{(workload + step) % BACK_ENDS}"} for step in range(2)]
        name, labels = f"{batch}-{workload}", {"batch": batch}
        made = manifests.pod(f"{name}-{number}", name, peers=peers, more_labels=labels)
        if has_spread:
            spread = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
            selector = {"labelSelector": {"matchLabels": {"app": name}}}
            made["spec"]["topologySpreadConstraints"] = [spread | selector]
        return made

    await create(stage.control_plane, [pod(number) for number in range(_WARMING_PODS + PODS)])
    async with bindings(stage.control_plane, f"batch={batch}") as times:
        with stage.kube_scheduler(extended=way != ALONE, **CLIENT_RATE) as daemon:
            pids = daemon.process.pid, stage.extender.process.pid
            began = [await times.get() for _ in range(_WARMING_PODS)][-1]
            before = [processor_seconds(pid) for pid in pids]
            ended = [await times.get() for _ in range(PODS)][-1]
            spent = (processor_seconds(pid) - was for pid, was in zip(pids, before, strict=True))
            return Figures(PODS / (ended - began), *(1000 * seconds / PODS for seconds in spent))
