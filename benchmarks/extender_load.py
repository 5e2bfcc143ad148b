"""The extender's delays and memory with 5,000 nodes and 100,000 pods, while all of them change.

A stand-in serves the nodes and the pods, of 4.2 kB each, in place of an API server. The real
exporter runs with simulated probes. All these keep to one core.

A client makes kube-scheduler's calls with all 5,000 names for 50 pods a second, five of a workload
in a row. Each bound pod starts and replaces an old one. Turns of 6 s with plans and without
alternate. A cell has 750 pods, or 375 with no shortlist. Memory includes the process that reads
snapshots.

A workload's first pod pays for the links of each peer's node. Searches, for plans and for target
layouts, stand still during a call. Any other work on two cores decides the tails.
"""

import asyncio
import gc
import itertools
import math
import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.rig import Result, peak_bytes, processor_seconds
from benchmarks.scheduling import manifests, rollouts
from benchmarks.scheduling.api_stand_in import ApiStandIn, write_kubeconfig
from benchmarks.scheduling.parts import (
    has_snapshot,
    links_in,
    measured_nodes,
    running_extender,
    zones_by_node,
)
from lab import http
from lab.waiting import wait_for
from netcost.model.addresses import Endpoint
from netcost.model.units import GIB, MIB
from netcost.serving import listening
from netcost_scheduler.kube.objects import NODES as NODES_PATH
from netcost_scheduler.kube.objects import PODS as PODS_PATH

NODES, PODS = 5000, 100_000
ROUNDS, TURN_SECONDS = 5, 6
"""Short turns with plans and without, so that a machine's slow spells fall on both alike."""
UNLISTED_SECONDS = 30

_NODE_STATUS_SECONDS = 300
"""How often a kubelet posts it."""
_ELSEWHERE = {max(os.sched_getaffinity(0))}
"""The one core of all that would run on other machines: exporter, probes and API server.

Even in idle time only, they take a core from a waking extender for a tick of 4 ms.
"""


def run() -> Iterator[Result]:
    with ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        logs = stack.enter_context(tempfile.TemporaryDirectory())
        exporter = stack.enter_context(measured_nodes(Path(logs), NODES, _ELSEWHERE))
        zones = zones_by_node(NODES)
        nodes = (manifests.node(*each) for each in zones.items())
        api = ApiStandIn(nodes, rollouts.running_pods(PODS, list(zones)))
        gc.freeze()
        links = wait_for(lambda: links_in(exporter, NODES), "links", 120)
        pod_bytes = median(map(len, api.lists[PODS_PATH]))
        yield _row("Links in a snapshot; a pod's JSON", f"{links:,}; {pod_bytes / 1000:.1f} kB")
        yield from asyncio.run(_measure(Path(logs), api, exporter, zones))


async def _measure(
    logs: Path, api: ApiStandIn, exporter: str, zones: dict[str, str]
) -> list[Result]:
    async with listening(api.app, Endpoint("127.0.0.1", 0)) as endpoint:
        kubeconfig = write_kubeconfig(logs / "kubeconfig", f"http://{endpoint}")
        with (
            running_extender(logs, kubeconfig, exporter) as (address, extender),
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as caller,
        ):

            async def roll_out(
                seconds: float, verb: str = "shortlist", *, plans: bool = False
            ) -> rollouts.Timings:
                where = str(endpoint), address, list(zones), PODS
                rolling = caller.submit(rollouts.roll_out, seconds, verb, *where, plans=plans)
                return await asyncio.wrap_future(rolling)

            pid = extender.process.pid
            rows = await asyncio.wrap_future(caller.submit(_start_up, address, pid))
            os.sched_setaffinity(0, _ELSEWHERE)  # Only now, since children inherit it.
            statuses = asyncio.create_task(_post_statuses(api, zones))
            await roll_out(2)
            before, began = [processor_seconds(each) for each in _family(pid)], time.monotonic()
            turns: dict[bool, list[rollouts.Timings]] = {False: [], True: []}
            for plans in (False, True, True, False) * ROUNDS:
                turns[plans].append(await roll_out(TURN_SECONDS, plans=plans))
            spent, seconds = zip(_family(pid), before, strict=True), time.monotonic() - began
            cores = [(processor_seconds(each) - was) / seconds for each, was in spent]
            unlisted = await roll_out(UNLISTED_SECONDS, "filter")
            statuses.cancel()
            return [
                *rows,
                *_delays(turns[False], ""),
                *_delays(turns[True], ", with plans"),
                *_delays([unlisted], ", every node passed"),
                _cost_of_plans(turns[False], turns[True]),
                _planning(turns[True], api),
                _row("CPU: calls, snapshots", ", ".join(f"{x:.0%}" for x in cores)),
                _row("Pods bound", f"{api.bound:,}"),
                _memory(pid),
            ]


def _start_up(address: str, pid: int) -> list[Result]:
    """Memory is sampled, since the process that compiles the solver takes its peak with it."""
    began, slowest, most = time.monotonic(), 0.0, 0
    wait_for(lambda: http.request("GET", f"http://{address}/healthz"), "the extender")
    while (asked := time.monotonic()) < began + 180:
        with suppress(OSError, IndexError):  # It has just ended.
            most = max(most, sum(map(peak_bytes, _family(pid))))
        with suppress(http.HttpError):
            http.request("GET", f"http://{address}/readyz")
            figure = f"{asked - began:.0f} s; {1000 * slowest:.0f} ms"
            wait_for(lambda: has_snapshot(address), "a snapshot", 60)
            return [
                _row("From the start until ready; slowest health check", figure),
                _row("Peak resident, until then", f"{most / MIB:,.0f} MiB", met=most <= GIB),
            ]
        slowest = max(slowest, time.monotonic() - asked)
        time.sleep(0.1)
    raise TimeoutError("the extender did not get ready")


async def _post_statuses(api: ApiStandIn, zones: dict[str, str]) -> None:
    for each in itertools.cycle(zones.items()):
        api.announce(NODES_PATH, "MODIFIED", manifests.node(*each))
        await asyncio.sleep(_NODE_STATUS_SECONDS / NODES)


def _milliseconds(turns: Sequence[rollouts.Timings], *kinds: str) -> list[float]:
    return [1000 * seconds for turn in turns for kind in kinds for seconds in turn.took[kind]]


def _delays(turns: Sequence[rollouts.Timings], remark: str) -> Iterator[Result]:
    for kind in rollouts.KINDS:
        middle, high, worst = np.quantile(took := _milliseconds(turns, kind), [0.5, 0.99, 1])
        figure = f"median {middle:.1f}, p99 {high:.1f}, worst {worst:.0f} ms of {len(took)}"
        yield _row(kind + remark, figure, met=bool(high < 10))


def _cost_of_plans(*ways: Sequence[rollouts.Timings]) -> Result:
    """Of all kinds together, since one kind's p99 rests on a few pods."""
    quiet, busy = (np.quantile(_milliseconds(turns, *rollouts.KINDS), 0.99) for turns in ways)
    figure = f"{quiet:.1f} ms, {busy:.1f} ms: {busy / quiet:.2f} times"
    return _row("Every pod's p99, without plans and with", figure, met=bool(busy <= 1.2 * quiet))


def _planning(turns: Sequence[rollouts.Timings], api: ApiStandIn) -> Result:
    """A quick p99 is worth nothing if the plans were not made meanwhile."""
    submitted = (each for turn in turns for each in turn.submitted_at.items())
    took = [api.planned_at.get(name, math.inf) - at for name, at in submitted]
    figure = f"median {median(took):.2f} s, worst {max(took):.2f} s of {len(took)}"
    met = max(took) < rollouts.SECONDS_BETWEEN_PLANS
    return _row(f"Planning {rollouts.MEMBERS} pods", figure, met=met)


def _memory(pid: int) -> Result:
    peaks = [peak_bytes(each) for each in _family(pid)]
    figure = " + ".join(f"{peak / MIB:,.0f}" for peak in peaks)
    return _row("Peak resident", f"{figure} MiB", met=sum(peaks) <= GIB)


def _family(pid: int) -> list[int]:
    """The extender, and the processes that read its snapshots and compile its solver."""
    stats = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(int(child) for children in stats for child in children.split())]


def _row(what: str, figure: str, *, met: bool | None = None) -> Result:
    return Result({"What": what, "Figure": figure}, met)
