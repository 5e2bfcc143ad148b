"""When the cluster counts as whole again."""

import math
import time
from collections.abc import Iterator
from http.client import HTTPException
from itertools import permutations

from chaos.history import History, Pair
from chaos.stage import Stage
from lab.release import NAMESPACE

_FRESH_SECONDS = 15.0
"""Probes report every 10 s."""


def wait_for_recovery(stage: Stage, since: float, timeout: float) -> tuple[float, str]:
    """When nothing was lacking any more, or infinity; and what lacked last."""
    lacking = "nothing"
    while time.time() < since + timeout:
        try:
            now_lacking = next(_lacking(stage, since), None)
        except (OSError, HTTPException) as error:
            now_lacking = f"an answer ({error})"
        if now_lacking is None:
            return time.time(), lacking
        lacking = now_lacking
        time.sleep(0.25)
    return math.inf, lacking


def unbound_pods(history: History, since: float) -> Iterator[str]:
    """All from before must have nodes, and so must the first application that came after."""
    pods = [pod for pod in list(history.pods.values()) if pod.fits]
    later = [pod.created for pod in pods if pod.application and pod.created > since]
    if not later:
        yield "a new application"
    last = min(later, default=since)
    yield from (f"a node for {x.name}" for x in pods if x.created <= last and x.bound == math.inf)


def unmeasured_links(history: History, links: set[Pair], since: float) -> Iterator[str]:
    """The matrix must hold just these links, all fresh, and measured after any blackout."""
    if not history.readings or (reading := history.readings[-1]).asked < since:
        yield "the exporter"
        return
    for source, target in sorted(links | reading.measured.keys()):
        ends = (x.ended for x in history.blackouts if (source, target) in x.links)
        oldest = max([reading.asked - _FRESH_SECONDS, *ends])
        if (source, target) not in links:
            yield f"{source} to {target} to leave the matrix"
        elif reading.measured.get((source, target), -math.inf) < oldest:
            yield f"a fresh value from {source} to {target}"


def _lacking(stage: Stage, since: float) -> Iterator[str]:
    nodes = set(stage.cluster.daemons)
    yield from unmeasured_links(stage.history, set(permutations(nodes, 2)), since)
    yield from unbound_pods(stage.history, since)
    states = {node["name"]: node["state"] for node in stage.ask_exporter("/api/v1/nodes")["nodes"]}
    if states != dict.fromkeys(nodes, "ready"):
        yield f"ready probes, not {states}"
    for pod in stage.items(f"/api/v1/namespaces/{NAMESPACE}/pods"):
        containers = pod["status"].get("containerStatuses", [{"ready": False}])
        if pod["spec"].get("nodeName") in nodes and not all(x["ready"] for x in containers):
            yield f"{pod['metadata']['name']} to be ready"
