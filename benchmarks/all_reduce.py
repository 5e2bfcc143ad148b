"""A ring all-reduce as an Indexed Job, on nodes of which one is throttled and unlabelled.

The throttle moves on for each run, since the default scheduler would choose the same nodes every
time. Each run's nodes and figures go to standard error as it ends.

Three workers exchange data over TCP on four real kubelets at 1 Gbit/s, one of which has 100 Mbit/s.
The network is measured again before each of five runs. Every lab node shows the whole machine's
load, so use an idle machine: netcost prefers a slow node to an overloaded one.
"""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import click

from benchmarks import ring_worker
from benchmarks.rig import Result, temporary_cluster
from lab import images
from lab.control_plane import ControlPlane, Object
from lab.release import install
from lab.waiting import wait_for
from netcost.model.labels import PATTERN

DEFAULT, NETCOST = "default-scheduler", "netcost-scheduler"
NODES = ("node-1", "node-2", "node-3", "node-4")
WORKERS = 3
RUNS = 5
FAST, SLOW = 1e9, 100e6

_NAME, _PORT = "ring", 29500
_PODS = "/api/v1/namespaces/default/pods"


class Trial(NamedTuple):
    throttled: str
    nodes: list[str]
    step_seconds: float
    seconds_to_bind: float


def run() -> Iterator[Result]:
    trials: dict[str, list[Trial]] = {DEFAULT: [], NETCOST: []}
    with temporary_cluster(dict.fromkeys(NODES, "one")) as cluster:
        release = None
        cluster.control_plane.apply(*_surroundings())
        for number in range(RUNS):
            throttled = NODES[number % len(NODES)]
            for name, node in cluster.nodes.items():
                rate = SLOW if name == throttled else FAST
                node.throttle(egress=rate, ingress=rate)
            if release:
                release.remeasure()
            else:
                release = install(cluster)
                release.wait_until_measured()
            for scheduler in sorted(trials, reverse=bool(number % 2)):
                trials[scheduler].append(_try(cluster.control_plane, scheduler, number, throttled))
                click.echo(f"{scheduler} {number + 1}: {trials[scheduler][-1]}", err=True)
    for scheduler, own in trials.items():
        hits = sum(trial.throttled in trial.nodes for trial in own)
        cells = {
            "Placed by": scheduler,
            "Runs on the throttled node": f"{hits} of {RUNS}",
            "Median step": f"{1000 * median(trial.step_seconds for trial in own):.0f} ms",
            "Each run, ms": ", ".join(f"{1000 * trial.step_seconds:.0f}" for trial in own),
            "Apply to bound": f"{median(trial.seconds_to_bind for trial in own):.1f} s",
        }
        yield Result(cells, not hits if scheduler == NETCOST else None)


def _try(control_plane: ControlPlane, scheduler: str, number: int, throttled: str) -> Trial:
    name = f"{scheduler}-{number}"

    def pods() -> Any:
        return control_plane.request("GET", f"{_PODS}?labelSelector=job-name%3D{name}")["items"]

    def are_bound() -> bool:
        return sum("nodeName" in pod["spec"] for pod in pods()) == WORKERS

    def have_ended() -> bool:
        if failed := [pod["status"] for pod in pods() if pod["status"]["phase"] == "Failed"]:
            raise RuntimeError(f"a worker failed: {failed[0]}")
        return all(pod["status"]["phase"] == "Succeeded" for pod in pods())

    began = time.monotonic()
    control_plane.request("POST", "/apis/batch/v1/namespaces/default/jobs", _job(name, scheduler))
    wait_for(are_bound, f"the workers of {name} to be bound", 60)
    seconds_to_bind = time.monotonic() - began
    wait_for(have_ended, f"the workers of {name} to end", 90)
    states = (pod["status"]["containerStatuses"][0]["state"]["terminated"] for pod in pods())
    steps = [seconds for state in states for seconds in json.loads(state["message"])]
    nodes = sorted(pod["spec"]["nodeName"] for pod in pods())
    return Trial(throttled, nodes, median(steps), seconds_to_bind)


def _surroundings() -> list[Object]:
    """The workers' program, and the Service that gives them their names."""
    common = {"apiVersion": "v1", "metadata": {"name": _NAME}}
    program = {"worker.py": Path(ring_worker.__file__).read_text()}
    names = {"clusterIP": "None", "selector": {"app": _NAME}, "publishNotReadyAddresses": True}
    return [
        common | {"kind": "ConfigMap", "data": program},
        common | {"kind": "Service", "spec": names},
    ]


def _job(name: str, scheduler: str) -> Object:
    """The two schedulers' Jobs differ only in their names."""
    rank = "$JOB_COMPLETION_INDEX"
    successor = f"{name}-$(expr \\( {rank} + 1 \\) % {WORKERS}).{_NAME}.default.svc.cluster.local."
    arguments = f"{_PORT} {successor} {_PORT} {rank} {WORKERS} /dev/termination-log"
    container = {
        "name": "worker",
        "image": images.NETCOST,  # For its Python and NumPy.
        "command": ["sh", "-c", f"exec python /program/worker.py {arguments}"],
        "resources": {"requests": {"cpu": "100m"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "program", "mountPath": "/program"}],
    }
    # As if each worker took all of a node's accelerators.
    apart = {
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {"app": _NAME}},
    }
    template = {
        "metadata": {"labels": {"app": _NAME}, "annotations": {PATTERN: "ring"}},
        "spec": {
            "schedulerName": scheduler,
            "subdomain": _NAME,
            "restartPolicy": "Never",
            "affinity": {
                "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
            },
            "containers": [container],
            "volumes": [{"name": "program", "configMap": {"name": _NAME}}],
            "automountServiceAccountToken": False,
        },
    }
    size = {"completionMode": "Indexed", "parallelism": WORKERS, "completions": WORKERS}
    return {"metadata": {"name": name}, "spec": {**size, "backoffLimit": 0, "template": template}}
