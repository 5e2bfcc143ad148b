"""Events on pods, written in the background and each only once while it lasts."""

import asyncio
import logging
import math
import secrets
import time
from collections import OrderedDict
from datetime import UTC, datetime

from netcost.errors import NetcostError, RefusedError
from netcost.kube.api import KubeApi
from netcost.model.objects import Metadata, Pod

log = logging.getLogger(__name__)

_QUEUE_LENGTH = 1000
_REMEMBERED = 20_000
_REPEAT_SECONDS = 1800.0
"""The API server deletes an event after an hour, and a pod may wait for longer."""
_MESSAGE_LENGTH = 1024
_PAUSE_SECONDS = 0.02
"""Between writes: an outage that touches every pod must not flood the API server."""
_RETRY_SECONDS = 1.0
_MOST_TRIES = 60


def new_event(
    kind: tuple[str, str], of: Metadata, reason: str, message: str, component: str, *, warning: bool
) -> dict[str, object]:
    """`kind` is the API version and the kind of the object that it is about."""
    now = datetime.now(UTC).replace(microsecond=0)
    return {
        "metadata": {"name": f"{of.name[:230].rstrip('.-')}.{secrets.token_hex(8)}"},
        "involvedObject": {
            "apiVersion": kind[0],
            "kind": kind[1],
            "namespace": of.namespace,
            "name": of.name,
            "uid": of.uid,
        },
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:_MESSAGE_LENGTH],
        "source": {"component": component},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }


class EventRecorder:
    """Writes what `record` is given while `run` runs. Events that cannot keep up are dropped."""

    def __init__(self, api: KubeApi, *, component: str) -> None:
        self._api = api
        self._component = component
        self._queue: asyncio.Queue[tuple[str, object]] = asyncio.Queue(_QUEUE_LENGTH)
        self._recorded: OrderedDict[int, float] = OrderedDict()

    def record(self, pod: Pod, reason: str, message: str, *, warning: bool = True) -> None:
        identity = hash((pod.metadata.uid, reason, message))
        age = time.monotonic() - self._recorded.get(identity, -math.inf)
        if age < _REPEAT_SECONDS or self._queue.full():
            return
        self._recorded[identity] = time.monotonic()
        if len(self._recorded) > _REMEMBERED:
            self._recorded.popitem(last=False)
        event = new_event(
            ("v1", "Pod"), pod.metadata, reason, message, self._component, warning=warning
        )
        self._queue.put_nowait((pod.metadata.namespace, event))

    async def run(self) -> None:
        while True:
            await self._write(*await self._queue.get())
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _write(self, namespace: str, event: object) -> None:
        """It outlasts an outage, which is just when applications have something to be told."""
        for tries in range(1, _MOST_TRIES + 1):
            try:
                await self._api.call("POST", f"/api/v1/namespaces/{namespace}/events", body=event)
                return
            except NetcostError as error:
                status = error.status if isinstance(error, RefusedError) else 503
                if status == 409:  # An earlier try has arrived after all.
                    return
                if tries == _MOST_TRIES or (status < 500 and status != 429):
                    log.warning("cannot write an event in %s: %s", namespace, error)
                    return
            await asyncio.sleep(_RETRY_SECONDS)
