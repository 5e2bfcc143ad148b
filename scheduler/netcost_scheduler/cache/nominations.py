"""A node that is promised to a pod. The pod counts there, which kube-scheduler does not know.

Every such promise is kept in the cache, so that plans and moves see each other's room.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Final

from netcost.model.objects import Pod
from netcost.model.storage import PersistentVolumeClaim


class NominationStatus(Enum):
    RESERVED = auto()
    """The room is kept, and filter passes no node: it is not the pod's turn yet."""
    PERMITTED = auto()
    """Filter passes the node, once kube-scheduler offers it."""
    PASSED = auto()
    """Filter has done so. The bind call is open, or on its way."""
    BOUND = auto()
    """The Binding is written, and the watch has yet to show it."""


@dataclass(eq=False)
class Nomination:
    """It is in force from `Cluster.nominate` on. Only its own methods change it."""

    pod: Pod
    node: Final[str]
    owner: Final[object] = None
    """The plan or the move that ties the pod to the node. Without one, it may go elsewhere."""
    victims: Final[frozenset[str] | None] = None
    """The UIDs of the pods whose room it gets. None unless pods go, or have gone, for it."""
    expected_claims: Final[Sequence[PersistentVolumeClaim]] = ()
    """Those of the pod's claims that a controller has yet to create."""
    status: NominationStatus = field(default=NominationStatus.RESERVED, init=False)
    missed_since: float | None = field(default=None, init=False)
    """Since when the node has not taken the pod."""

    @property
    def uid(self) -> str:
        """Empty until the pod exists."""
        return self.pod.metadata.uid

    def follow(self, pod: Pod) -> None:
        """Takes in a newer version of its pod."""
        self.pod = pod

    def permit(self) -> None:
        self.status = NominationStatus.PERMITTED

    def end_call(self) -> None:
        """Without a Binding, the pod has to pass filter again."""
        if self.status is NominationStatus.PASSED:
            self.permit()

    def suspend(self) -> None:
        self.status = NominationStatus.RESERVED

    def answer(self, offered: Collection[str], *, now: float) -> list[str]:
        """Filter's answer: the promised node, or none."""
        if self.status not in (NominationStatus.PERMITTED, NominationStatus.PASSED):
            return []
        if self.node not in offered:
            self.status = NominationStatus.PERMITTED
            self.miss(now=now)
            return []
        self.status, self.missed_since = NominationStatus.PASSED, None
        return [self.node]

    def miss(self, *, now: float) -> None:
        self.missed_since = self.missed_since or now

    def excuse(self) -> None:
        """No other node would have taken the pod either."""
        self.missed_since = None

    def note_binding(self) -> None:
        self.status = NominationStatus.BOUND
