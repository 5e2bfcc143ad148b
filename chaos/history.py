"""All that was done to the cluster and seen of it, as plain data. Times are Unix seconds."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

DEFAULT_SCHEDULER = "default-scheduler"

Pair = tuple[str, str]


@dataclass
class Fault:
    kind: str
    began: float
    ended: float = math.inf
    recovered: float = math.inf
    detail: str = ""
    lacking: str = ""
    """What was last seen to be wrong before it recovered."""

    @property
    def recovery(self) -> float:
        return self.recovered - self.ended if self.recovered < math.inf else math.inf


@dataclass
class Pod:
    name: str
    scheduler: str
    created: float
    application: str | None = None
    fits: bool = True
    """False in an application for which there is no room."""
    bound: float = math.inf
    vanished: float = math.inf
    """When it went, if the campaign did not delete it."""


@dataclass
class Blackout:
    """These links cannot be measured for this time. A node's link to itself is its load."""

    links: set[Pair]
    began: float
    ended: float = math.inf


class Reading(NamedTuple):
    """One answer of the exporter."""

    asked: float
    generated: float
    measured: dict[Pair, float]
    """For each link that it gives as measured, when it says that was."""


class Write(NamedTuple):
    """A request by a scheduler pod that succeeded, from the API server's audit log."""

    at: float
    replica: str
    resource: str
    name: str


class Violation(NamedTuple):
    at: float
    invariant: str
    detail: str


@dataclass
class History:
    faults: list[Fault] = field(default_factory=list)
    pods: dict[str, Pod] = field(default_factory=dict)
    excused: dict[str, float] = field(default_factory=dict)
    """By pod, when an event first said that its application is placed in part."""
    blackouts: list[Blackout] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    loads: list[Reading] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    tracebacks: dict[str, float] = field(default_factory=dict)
    """By the log of one of netcost's containers, when its first traceback was written."""
    ended: float = math.inf
