"""The annotation that requeues a pod for its planned node, and outlives the scheduler.

The pod needs a write to be requeued anyway, so the plan needs no CRD.
"""

import hashlib
import hmac
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from netcost.model.objects import Pod

PLAN_ANNOTATION = "netcost.io/plan"
FORMAT = 1


class PlannedNode(NamedTuple):
    node: str
    step: int
    """Of the start order, from 0."""
    position: int
    """In an order in which every pod passes kube-scheduler's filters."""


class PlanAnnotation(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """One pod's part of a plan."""

    format: int
    uid: str
    made_at: float
    """In Unix seconds. It tells one plan from another."""
    pods: int
    """How many got one when the plan was made."""
    place: PlannedNode
    later: dict[str, PlannedNode] = {}
    """By key, the pods that this one's StatefulSet or job had yet to create."""
    going: list[str] = []
    """On one pod of a plan, the UIDs of the pods that have to go first."""
    signature: str = ""


class Signer:
    """Whoever can create a pod can annotate it, and must not reserve room that way."""

    def __init__(self, key: bytes) -> None:
        self.key = key

    def write(self, annotation: PlanAnnotation) -> str:
        return msgspec.json.encode(
            replace(annotation, signature=self._signature(annotation))
        ).decode()

    def read(self, pod: Pod) -> PlanAnnotation | None:
        """None unless it has this format, and was signed for this very pod."""
        try:
            text = pod.metadata.annotations.get(PLAN_ANNOTATION, "")
            annotation = msgspec.json.decode(text, type=PlanAnnotation)
        except (msgspec.DecodeError, RecursionError):
            return None
        signed = hmac.compare_digest(
            annotation.signature.encode(), self._signature(annotation).encode()
        )
        return (
            annotation
            if signed and (annotation.format, annotation.uid) == (FORMAT, pod.metadata.uid)
            else None
        )

    def _signature(self, annotation: PlanAnnotation) -> str:
        unsigned = msgspec.json.encode(replace(annotation, signature=""))
        return hmac.new(self.key, unsigned, hashlib.sha256).hexdigest()
