from dataclasses import dataclass, field
from typing import Protocol

from netcost.model.measurements import Gpu


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What one collector found. Utilisations run from 0 to 1."""

    cpu: float | None = None
    memory: float | None = None
    gpus: list[Gpu] = field(default_factory=list)
    error: str | None = None
    """Why a part is missing, such as the values of a GPU that is there but cannot be read."""


class Collector(Protocol):
    def collect(self) -> Reading:
        """May block or raise: it runs in a thread of its own, and its failure stays its own."""
        ...
