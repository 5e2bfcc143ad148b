"""Writes the history from what anyone could see: the API server, and the exporter's HTTP."""

import json
import re
import threading
import time
from collections.abc import Callable, Container, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from http.client import HTTPException
from typing import Any

from chaos.arrivals import PODS
from chaos.history import Reading, Write
from chaos.stage import AUDIT_LOG, Stage
from lab.release import NAMESPACE

_PAUSE_SECONDS = 0.3
_POD_LOGS = "netcost-logs"
_TRACEBACK = re.compile(r"^(\S+) .*Traceback \(most recent call last\)", re.MULTILINE)


@contextmanager
def repeating(*steps: Callable[[], None]) -> Iterator[None]:
    """Each in a thread of its own, so that a frozen server holds up no other step."""
    stop = threading.Event()

    def repeat(step: Callable[[], None]) -> None:
        while not stop.wait(_PAUSE_SECONDS):
            with suppress(OSError, HTTPException):  # Servers are down all the time.
                step()

    with ThreadPoolExecutor(len(steps)) as threads:
        running: list[Future[None]] = [threads.submit(repeat, step) for step in steps]
        try:
            yield
        finally:
            stop.set()
            for thread in running:
                thread.result()


def look_at_pods(stage: Stage, deleted: Container[str]) -> None:
    known = list(stage.history.pods.values())
    listed = {pod["metadata"]["name"]: pod for pod in stage.items(PODS)}
    now = time.time()
    for pod in known:
        found = listed.get(pod.name)
        if found and found["spec"].get("nodeName"):
            pod.bound = min(pod.bound, now)
        if (not found or "deletionTimestamp" in found["metadata"]) and pod.name not in deleted:
            pod.vanished = min(pod.vanished, now)


def look_at_matrix(stage: Stage) -> None:
    asked = time.time()
    stage.history.readings.append(reading_of(stage.ask_exporter("/api/v1/matrix"), asked))


def reading_of(matrix: Any, asked: float) -> Reading:
    generated = _seconds(matrix["generated_at"])
    measured = {
        (source, target): generated - matrix["age_seconds"][row][column]
        for row, source in enumerate(matrix["sources"])
        for column, target in enumerate(matrix["targets"])
        if matrix["state"][row][column] == "measured"
    }
    return Reading(asked, generated, measured)


def look_at_loads(stage: Stage) -> None:
    asked = time.time()
    stage.history.loads.append(loads_of(stage.ask_exporter("/api/v1/nodes"), asked))


def loads_of(answer: Any, asked: float) -> Reading:
    generated = _seconds(answer["generated_at"])
    loads = ((node["name"], node.get("cpu")) for node in answer["nodes"])
    measured = {(name, name): generated - load["age_seconds"] for name, load in loads if load}
    return Reading(asked, generated, measured)


def keep_logs(stage: Stage) -> None:
    """The kubelet deletes those of former containers, so each gets a second name."""
    directory = stage.control_plane.directory
    (kept := directory / _POD_LOGS).mkdir(exist_ok=True)
    for log in directory.glob(f"*/pods/{NAMESPACE}_*/*/*.log"):
        pod = log.parts[-3].split("_")[1]
        with suppress(FileExistsError, FileNotFoundError):
            (kept / f"{log.parts[-5]}_{pod}_{log.parts[-2]}_{log.name}").hardlink_to(log)


def finish(stage: Stage) -> None:
    """Adds what the API server and the kubelets have recorded by themselves."""
    history = stage.history
    history.ended = time.time()
    events = stage.items("/api/v1/namespaces/default/events?fieldSelector=reason=PartiallyPlaced")
    for event in sorted(events, key=lambda event: event["firstTimestamp"]):
        at = _seconds(event["firstTimestamp"])
        history.excused.setdefault(event["involvedObject"]["name"], at)
    lines = (stage.control_plane.directory / AUDIT_LOG).read_text().splitlines()
    history.writes = [write for line in lines if (write := write_of(line))]
    for log in (stage.control_plane.directory / _POD_LOGS).iterdir():
        if traceback := _TRACEBACK.search(log.read_text(errors="replace")):
            history.tracebacks[log.name] = _seconds(traceback[1])
    has_values = all(any(x.measured for x in seen) for seen in (history.readings, history.loads))
    if not (has_values and any(x.resource == "pods/binding" for x in history.writes)):
        raise RuntimeError("no link, no load or no binding was seen, so there is nothing to judge")


def write_of(line: str) -> Write | None:
    try:
        entry = json.loads(line)
    except ValueError:  # The API server was killed as it wrote this.
        return None
    if entry["responseStatus"]["code"] >= 300:
        return None
    target = entry["objectRef"]
    return Write(
        _seconds(entry["requestReceivedTimestamp"]),
        entry["user"]["extra"]["authentication.kubernetes.io/pod-name"][0],
        "/".join(filter(None, (target["resource"], target.get("subresource")))),
        target.get("name", ""),
    )


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
