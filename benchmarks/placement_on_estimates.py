"""What it truly costs to plan on estimates, beside planning with every pair measured.

Simulated probes report to a real exporter from 1,000 nodes in three zones and racks of 20, with 3%
slow and 2% throttled. A node has room for two pods at most, and its name says nothing of its rack.
No link is tested beforehand.

Four applications of about 24 pods come after 85 s. They get the tests that `update` asks for, which
cover each node of a draft plan. The planner has 1 s of CPU for each.
"""

import asyncio
import json
import resource
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from benchmarks.data_centre import DataCentre
from benchmarks.lean_client import LeanProbeClient
from benchmarks.rig import Result
from benchmarks.simulated_probes import SimulatedProbe, hello_of, running_exporter
from netcost import ExporterClient
from netcost.formats.manifests import read_manifests
from netcost.model.api import RemeasureRequest
from netcost.model.inventory import Inventory
from netcost.model.labels import ZONE
from netcost.model.objects import Node, Pod
from netcost.model.settings import CostSettings
from netcost.model.snapshot import Snapshot
from netcost.network.pairs import Floats
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.measurements import Measurements
from netcost_scheduler.controllers.measurer import worth_measuring
from netcost_scheduler.planner.decision import Decision
from netcost_scheduler.planner.planning import TimeLimits, plan
from netcost_scheduler.plugins.registry import profile_of
from netcost_scheduler.solver import warm_up
from netcost_scheduler.workloads.submission import Submission, submit

NODES, SEEDS, TARGET = 1000, range(10, 13), 0.1
APPLICATIONS, SERVICES, SECONDS = 4, 12, 1.0
CREATED_AFTER, SOON = 85.0, 120.0
TESTING_SECONDS = 8.0
"""What `--update-timeout` leaves after the draft."""

Calls = dict[tuple[str, str], tuple[int, int]]
"""The latency and bandwidth weights from one service to another."""


class Update(NamedTuple):
    draft: list[Decision]
    after: Snapshot
    seconds: float
    """Since the exporter's start."""


def run(data: Path | None) -> Iterator[Result]:
    """No public data of this kind exists, so `data` is not used."""
    warm_up()
    for seed in SEEDS:
        yield from trial(seed)


def trial(seed: int) -> Iterator[Result]:
    centre = DataCentre(NODES, seed=seed)
    work = {spread: _submission(centre, spread, seed) for spread in ("node", "zone")}
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as logs, running_exporter(Path(logs)) as (url, _):
        updates = asyncio.run(_updates(url, centre, [x for x, _ in work.values()], began))
    full = centre.snapshot()
    for (spread, (submission, calls)), update in zip(work.items(), updates, strict=True):
        best, draft, cost = (
            _true_cost(centre, calls, decisions)
            for decisions in (
                _plan(submission, full),
                update.draft,
                _plan(submission, update.after),
            )
        )
        cells = {
            "Seed": str(seed),
            "Spread": spread,
            "Full matrix": f"{best * 1e3:.1f} ms",
            "Without update": f"{draft / best - 1:+.1%}",
            "With update": f"{cost / best - 1:+.1%}",
            "After": f"{update.seconds:.0f} s",
            "Links tested": str(sum(bool(link.bandwidth) for link in update.after.links)),
        }
        yield Result(cells, cost <= best * (1 + TARGET) and update.seconds <= SOON)


async def _updates(
    url: str, centre: DataCentre, submissions: list[Submission], began: float
) -> list[Update]:
    running = [asyncio.create_task(probe.run()) for probe in _new_probes(url, centre)]
    try:
        await asyncio.sleep(began + CREATED_AFTER - time.monotonic())
        async with ExporterClient(url) as exporter:
            return [await _update(exporter, submission, began) for submission in submissions]
    finally:
        for task in running:
            task.cancel()
        await asyncio.wait(running)


def _new_probes(url: str, centre: DataCentre) -> Iterator[SimulatedProbe]:
    """With no ledger, as in a new cluster."""
    nodes = np.arange(len(centre.names))
    rtts, rates = (x(nodes[:, None], nodes) for x in (centre.rtt_seconds, centre.bytes_per_second))
    hellos = [hello_of(name, at) for at, name in enumerate(centre.names)]
    number = {key: at for at, x in enumerate(hellos) for key in (x.node, *x.addresses)}

    def between(values: Floats, source: str, target: str) -> float:
        return float(values[number[source], number[target]])

    for hello, zone in zip(hellos, centre.zones, strict=True):
        hello.labels = {ZONE: f"zone-{zone}"}
        probe = SimulatedProbe(LeanProbeClient(url), hello, partial(between, rtts), Counter())
        probe.rate_from = partial(between, rates, target=hello.node)
        yield probe


async def _update(exporter: ExporterClient, submission: Submission, began: float) -> Update:
    """As the scheduler does for an application: a draft, and the tests that it asks for."""
    before = _without_load(await exporter.snapshot())
    draft = await asyncio.to_thread(_plan, submission, before)
    measurements = Measurements(before, taken_at=0)
    wanted = [worth_measuring(x.links, x.placements.values(), measurements) for x in draft]
    asked = [await exporter.remeasure(RemeasureRequest(nodes=n, pairs=p)) for n, p in wanted]
    with suppress(TimeoutError):
        async with asyncio.timeout(TESTING_SECONDS):
            for request in asked:
                while (await exporter.remeasurement(request.id)).state != "done":  # noqa: ASYNC110
                    await asyncio.sleep(0.2)
    return Update(draft, _without_load(await exporter.snapshot()), time.monotonic() - began)


def _without_load(served: Snapshot) -> Snapshot:
    """The probes make theirs up."""
    return replace(served, nodes=[replace(node, cpu=None, memory=None) for node in served.nodes])


def _plan(submission: Submission, snapshot: Snapshot) -> list[Decision]:
    objects, applications = submission
    decisions = plan(
        Cluster.of(nodes=objects[Node], pods=objects[Pod], services=[], snapshot=snapshot),
        applications,
        objects=objects,
        profile=profile_of(),
        clock=time.thread_time,  # So that a busy machine shortens no search.
        time_limits=TimeLimits(SECONDS, cap=SECONDS, chosen=True),
    )
    if refusals := [decision.refusal for decision in decisions if not decision.fits]:
        raise RuntimeError(refusals[0])
    return decisions


def _true_cost(centre: DataCentre, calls: Calls, decisions: list[Decision]) -> float:
    """By the simulation's own values, with no estimate and none of the planner's code."""
    hosts: dict[str, list[int]] = {}
    for pod, node in (item for x in decisions for item in x.placements.items()):
        service = pod.partition("/")[2].rpartition("-")[0]
        hosts.setdefault(service, []).append(centre.names.index(node))
    total, size = 0.0, CostSettings().message_bytes
    for (caller, callee), (latency, bandwidth) in calls.items():
        one, other = np.array(hosts[caller])[:, None], np.array(hosts[callee])
        transfer = size / centre.bytes_per_second(one, other)
        transfer += size / centre.bytes_per_second(other, one)
        seconds = latency * centre.rtt_seconds(one, other) + bandwidth * transfer / 2
        total += np.where(one == other, 0, seconds).mean()
    return total


def _submission(centre: DataCentre, spread: str, seed: int) -> tuple[Submission, Calls]:
    """A node has room for one or two pods, or none, so an application needs a rack or more."""
    random = np.random.default_rng(seed)
    nodes = [
        {
            "kind": "Node",
            "metadata": {"name": name, "labels": {"topology.kubernetes.io/zone": f"zone-{zone}"}},
            "status": {"allocatable": {"cpu": f"{room}m", "memory": "64Gi", "pods": "110"}},
        }
        for name, zone, room in zip(
            centre.names, centre.zones, random.integers(500, 3000, NODES), strict=True
        )
    ]
    calls: Calls = {}
    deployments = []
    for application in range(APPLICATIONS):
        names = [f"app{application}-service{number}" for number in range(SERVICES)]
        replicas = random.integers(1, 4, SERVICES).tolist()
        for at, name in enumerate(names):
            callees = [names[x] for x in np.unique(random.integers(at, size=2))] if at else []
            annotations = {"communication-with": ",".join(callees), "netcost.io/spread": spread}
            for callee in callees:
                latency, bandwidth = calls[name, callee] = random.integers(1, 11, 2).tolist()
                annotations[f"latency-{callee}"] = str(latency)
                annotations[f"bandwidth-{callee}"] = str(bandwidth)
            labels = {"app": name, "app_ad": f"app{application}", "nb_pods": str(sum(replicas))}
            metadata = {"labels": labels, "annotations": annotations}
            deployments.append(_deployment(name, replicas[at], metadata))
    return submit(_read(deployments), _read(nodes)), calls


def _deployment(name: str, replicas: int, metadata: dict[str, Any]) -> dict[str, Any]:
    container = {"name": "main", "resources": {"requests": {"cpu": "1", "memory": "1Gi"}}}
    spec = {"schedulerName": "netcost-scheduler", "containers": [container]}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": metadata, "spec": spec},
        },
    }


def _read(manifests: list[dict[str, Any]]) -> Inventory:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({"kind": "List", "items": manifests}, file)
        file.flush()
        return read_manifests(Path(file.name))
