"""From the creation of an application's last pod until all are bound.

Eight pods have one `id` and `update: "False"`. Seven trials run in the cluster of
`scheduling_rate`, with the configuration of `netcost scheduler-config`.
"""

import asyncio
import time
from collections.abc import Iterator
from statistics import median

from benchmarks.rig import Result
from benchmarks.scheduling import manifests
from benchmarks.scheduling.control import NODES, Stage, bindings, create, new_stage

MEMBERS, TRIALS = 8, 7


def run() -> Iterator[Result]:
    with new_stage() as stage:
        yield from results(stage)


def results(stage: Stage) -> Iterator[Result]:
    def row(what: str, limit: float | None) -> Result:
        # The first trial waits for kube-scheduler to start.
        names = (f"{what.split()[0].lower()}{number}" for number in range(TRIALS + 1))
        seconds = [asyncio.run(_seconds_to_bind(stage, name)) for name in names][1:]
        figures = {"Median": f"{median(seconds):.2f} s", "Worst": f"{max(seconds):.2f} s"}
        met = None if limit is None else max(seconds) <= limit
        return Result({f"{MEMBERS} pods, {NODES:,} nodes": what} | figures, met)

    with stage.kube_scheduler(extended=True):
        yield row("Planned together", 1.0)
    with stage.kube_scheduler(extended=False):
        yield row("Without netcost, one by one", None)


async def _seconds_to_bind(stage: Stage, application: str) -> float:
    async with bindings(stage.control_plane, f"app_ad={application}") as times:
        await create(stage.control_plane, manifests.members(application, MEMBERS))
        created = time.monotonic()
        return [await times.get() for _ in range(MEMBERS)][-1] - created
