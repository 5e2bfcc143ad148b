"""What `netcost doctor` and `/api/v1/findings` say is wrong."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct

from netcost.model.edges import LinkUser
from netcost.model.measurements import BadFlows, Ratio

Kind = Literal[
    "partition",
    "unreachable_node",
    "unreachable_link",
    "mtu_black_hole",
    "faulty_path",
    "lossy_zones",
    "lossy_node",
    "slow_zones",
    "slow_node",
    "latency_spikes",
    "throttled_zones",
    "throttled_node",
    "silent_probe",
    "lossy_link",
    "slow_link",
    "throttled_link",
    "overloaded_replicas",
    "installation",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
"""Worst first."""

Direction = Literal["egress", "ingress", "both"]

JUST_STARTED = "the exporter has just started"
BEING_CONFIRMED = "a possible fault is being confirmed"


class Finding(Struct, frozen=True, kw_only=True):
    """One fault, blamed on the smallest part of the cluster that explains it.

    - `nodes`: the node, a link's two ends, the side that is cut off, or the nodes of `zones`.
    - `zones`: two zones; one if all its ways out are affected; the same twice for a fault within.
    - `groups`: the nodes between which a faulty path lies, or a rack and the rest.
    - `since`: null if nothing watched, as in a file. `until`: null while the fault lasts.
    - `recovering`: it ended in the last 30 s. If it returns now, it is the same finding.
    - `direction`: of a throttle, as the first of `zones`, or else of `nodes`, sees it.
    - `flow_ratio`: the share of flows that a faulty path hits in either direction, such as 23% for
      one path of 8. It reads high at first. `example` has one link's flows that reproduce it.
    - `check`: the check of the installation that failed.
    - `service`: of overloaded replicas, as `NAMESPACE/NAME`. `workloads`: those with the most bytes
      through the fault. Both are null if unknown, or without a reader's token.
    """

    kind: Kind
    nodes: list[str]
    summary: str
    since: datetime | None = None
    until: datetime | None = None
    recovering: bool = False
    zones: list[str] = []
    direction: Direction | None = None
    groups: list[list[str]] = []
    flow_ratio: Ratio | None = None
    example: BadFlows | None = None
    check: str | None = None
    service: str | None = None
    workloads: list[LinkUser] | None = None
    evidence: list[str] = []
    remedy: str


class Check(Struct, frozen=True, kw_only=True):
    """How one check of the installation went. One that failed has a finding too."""

    name: str
    state: Literal["passed", "failed", "skipped"]
    detail: str


class WorkloadsCheck(Check, frozen=True, kw_only=True):
    """Only the command makes it."""

    workloads: list[str]
    """Those that name netcost's scheduler, each as `Kind namespace/name`."""


class FindingsDocument(Struct, frozen=True, kw_only=True):
    """The faults that last, worst first, and then those that have ended, latest first.

    - `not_judged`: why a lack of findings does not mean health, if it does not.
    - `warming_up`: the exporter has just started, and has judged nothing yet.
    - `known_since`: no fault that ended before is known. One that has ended keeps 100 `nodes`.
    - `links`: how many were judged. With none, a lack of findings says nothing of the network.
    - `unjudged_nodes`: those that have none of these links, and that no finding names.
    - `workloads_hidden`: with a reader's token, findings would name workloads or Services.
    """

    generated_at: datetime
    warming_up: bool = False
    not_judged: str | None = None
    known_since: datetime | None = None
    links: int = 0
    unjudged_nodes: list[str] = []
    workloads_hidden: bool = False
    findings: list[Finding]
    checks: list[Check] = []

    @property
    def current(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.until is None]


Outcome = tuple[Check, Finding | None]


def passed(name: str, detail: str) -> Outcome:
    return Check(name=name, state="passed", detail=detail), None


def skipped(name: str, reason: str) -> Outcome:
    return Check(name=name, state="skipped", detail=reason), None


def failed(
    name: str, summary: str, *, nodes: Collection[str] = (), evidence: list[str], remedy: str
) -> Outcome:
    return Check(name=name, state="failed", detail=summary), Finding(
        kind="installation",
        check=name,
        nodes=sorted(nodes),
        summary=summary,
        evidence=evidence,
        remedy=remedy,
    )
