"""The pods that keep coming: applications and single pods for netcost, and default ones."""

import random
import threading
import time
from collections.abc import Sequence
from itertools import count
from typing import Any

from chaos.history import DEFAULT_SCHEDULER, Pod
from chaos.stage import ELASTIC_POOL, Stage
from lab import images
from lab.http import HttpError
from lab.waiting import wait_for

PODS = "/api/v1/namespaces/default/pods"
SCHEDULER = "netcost-scheduler"

Manifest = dict[str, Any]

_INTERVAL_SECONDS = 5.0
_LIFETIME_SECONDS = 2.0


class Arrivals:
    def __init__(self, stage: Stage, seed: int) -> None:
        self.deleted: set[str] = set()
        self._stage = stage
        self._dice = random.Random(seed)
        self._numbers = count(1)
        self._groups: list[list[Pod]] = []
        self._due_at = 0.0
        self._turn = threading.Lock()

    def add_waiting(self) -> None:
        """Two applications that must never start. The second gets placeholders."""
        small, large = _member("oversized", 0, 2), _member("oversized", 1, 2)
        large["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "1000"}}
        bursting = [_member("bursting", at, 2) for at in range(2)]
        for manifest in bursting:
            manifest["metadata"]["annotations"]["netcost.io/pools"] = ELASTIC_POOL
        self._create([small, large, *bursting], fits=False)

    def step(self) -> None:
        if time.time() >= self._due_at:
            self.add()
        for group in list(self._groups):
            if max(pod.bound for pod in group) < time.time() - _LIFETIME_SECONDS:
                for pod in group:
                    self._delete(pod.name)
                self._groups.remove(group)

    def add(self) -> None:
        """A pod for the default scheduler, then an application, and at times a single pod."""
        with self._turn:
            self._due_at = time.time() + _INTERVAL_SECONDS
            number, dice = next(self._numbers), self._dice
            size, ordered = dice.choice((2, 3)), dice.random() < 0.4
            members = [_member(f"app-{number}", at, size) for at in range(size)]
            for at, manifest in enumerate(members if ordered else ()):
                manifest["metadata"]["labels"]["id"] = str(min(at, 1) + 1)
            groups = [[_pod(f"other-{number}", DEFAULT_SCHEDULER)], members]
            if dice.random() < 0.25:
                groups.append([_pod(f"single-{number}", SCHEDULER)])
            self._groups += [self._create(group) for group in groups]

    def _create(self, manifests: Sequence[Manifest], *, fits: bool = True) -> list[Pod]:
        for manifest in manifests:
            self._insist("POST", PODS, manifest, done_before=409)
        # An application cannot start before its last pod exists.
        now = time.time()
        pods = [
            Pod(x["metadata"]["name"], x["spec"]["schedulerName"], now, _application(x), fits)
            for x in manifests
        ]
        self._stage.history.pods.update({pod.name: pod for pod in pods})
        return pods

    def _delete(self, name: str) -> None:
        self.deleted.add(name)
        self._insist("DELETE", f"{PODS}/{name}?gracePeriodSeconds=0", None, done_before=404)

    def _insist(self, method: str, path: str, body: object, *, done_before: int) -> None:
        """The API server may be down, or may have acted and not answered."""

        def is_done() -> bool:
            try:
                self._stage.control_plane.request(method, path, body)
            except HttpError as error:
                if error.status != done_before:
                    raise
            return True

        wait_for(is_done, f"{method} {path}", 120)


def _pod(name: str, scheduler: str) -> Manifest:
    spec = {
        "schedulerName": scheduler,
        "automountServiceAccountToken": False,
        "containers": [{"name": "main", "image": images.BUSYBOX}],
    }
    return {"metadata": {"name": name, "labels": {}, "annotations": {}}, "spec": spec}


def _member(application: str, at: int, size: int) -> Manifest:
    """Each talks to the one before."""
    manifest = _pod(f"{application}-{at}", SCHEDULER)
    manifest["metadata"]["labels"] = {"app_ad": application, "nb_pods": str(size)}
    if at:
        manifest["metadata"]["annotations"]["communication-with"] = f"{application}-{at - 1}"
    return manifest


def _application(manifest: Manifest) -> str | None:
    name: str | None = manifest["metadata"]["labels"].get("app_ad")
    return name
