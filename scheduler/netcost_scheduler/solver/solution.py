"""What the solver answers."""

from dataclasses import dataclass
from enum import Enum

from netcost.network.pairs import Indices
from netcost_scheduler.solver.evaluation import Cost


class Status(Enum):
    FITS = "fits"
    CANNOT_FIT = "cannot fit"
    """Proved: no assignment fits."""
    OUT_OF_TIME = "ran out of time"
    """No fit was found, and none was ruled out."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Solution:
    status: Status
    assignment: Indices
    """A node for each pod. Where nothing fits, the nearest miss."""
    cost: Cost
    """Of `assignment`. Where nothing fits, its `faults` say which pod lacks what."""
