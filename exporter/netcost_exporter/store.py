"""The nodes, their probes, and the last value of each measurement. Nothing is kept on disk."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

from msgspec.structs import replace

from netcost.errors import UnknownNodeError
from netcost.model.measurements import EXPIRY_SECONDS, Bandwidth, Gpu, Latency, Load
from netcost.model.protocol import Hello, Peer, PeerLatency, Report
from netcost.model.snapshot import NodeState
from netcost_exporter.sessions import Session

log = logging.getLogger(__name__)

V = TypeVar("V", Latency, Bandwidth, Load, Gpu)
Absence = Literal["drained", "not_ready"]

BANDWIDTH_EXPIRY_SECONDS = 7 * 86400.0

_WARM_UP_SECONDS = 15.0
_WARM_SHARE = 0.9


@dataclass(frozen=True, slots=True)
class Dated(Generic[V]):
    """A value, and when it was measured by the exporter's monotonic clock."""

    value: V
    at: float

    def aged(self, now: float, expiry: float = EXPIRY_SECONDS) -> V | None:
        """The value with its present age, or None once that is past `expiry`."""
        age = max(now - self.at, 0.0)
        return replace(self.value, age_seconds=round(age, 3)) if age <= expiry else None


def dated(value: V, now: float) -> Dated[V]:
    return Dated(value, now - (value.age_seconds or 0.0))


@dataclass(kw_only=True)
class Member:
    """A node. What was measured outlives its probe's session, until it expires."""

    name: str
    labels: Mapping[str, str] = field(default_factory=dict)
    absence: Absence | None = None
    """Why the node is out of the plan, if it is."""
    session: Session | None = None
    reported_at: float | None = None
    joined_at: float = -math.inf
    cpu: Dated[Load] | None = None
    memory: Dated[Load] | None = None
    gpus: list[Dated[Gpu]] = field(default_factory=list)
    latencies: dict[str, Dated[Latency]] = field(default_factory=dict)
    bandwidths: dict[str, Dated[Bandwidth]] = field(default_factory=dict)
    """By target, like `latencies`."""
    cut_off: dict[str, Peer] = field(default_factory=dict)
    """Peers that were unreachable before the exporter started, and have not said hello since."""

    def state(self, now: float) -> NodeState:
        if self.absence:
            return self.absence
        if self.session is None:
            return "no_probe"
        return "silent" if self.session.is_silent(now) else "ready"


class Store:
    def __init__(self, *, follows_cluster: bool, now: float) -> None:
        self.members: dict[str, Member] = {}
        self.sessions: dict[str, Session] = {}
        self.follows_cluster = follows_cluster
        self.knows_nodes = not follows_cluster
        """False until the first list of Nodes has come."""
        self.has_seen_load = False
        self.revision = 0
        self._warm_at = now + _WARM_UP_SECONDS

    def member(self, name: str) -> Member:
        if name not in self.members:
            raise UnknownNodeError(name)
        return self.members[name]

    def put_node(self, name: str, labels: Mapping[str, str], absence: Absence | None) -> None:
        member = self.members.setdefault(name, Member(name=name))
        changes_plan = member.absence != absence
        member.labels, member.absence = labels, absence
        self.revision += 1
        if changes_plan:
            self.revise_all_work()

    def remove_node(self, name: str) -> None:
        self.leave(self.members[name])
        del self.members[name]
        for member in self.members.values():
            member.latencies.pop(name, None)
            member.bandwidths.pop(name, None)
            member.cut_off.pop(name, None)

    def join(self, hello: Hello, now: float) -> Session:
        if not self.follows_cluster:
            self.put_node(hello.node, hello.labels, None)
        member = self.member(hello.node)
        for other in list(self.sessions.values()):
            # An address that another probe has taken is no longer the old node's.
            taken = other.port == hello.port and set(other.addresses) & set(hello.addresses)
            if other.node == hello.node or taken:
                if not other.is_silent(now):
                    log.warning("%s's probe displaces one of %s that runs", hello.node, other.node)
                self.leave(self.members[other.node])
        session = member.session = Session(hello, now)
        member.joined_at = now
        for other_member in self.members.values():
            other_member.cut_off.pop(hello.node, None)
        self.sessions[session.id] = session
        self.revise_all_work()
        return session

    def leave(self, member: Member) -> None:
        if member.session:
            self.sessions.pop(member.session.id).hang_up()
            member.session = None
        self.revise_all_work()

    def record(self, session: Session, report: Report, now: float) -> None:
        member = self.members[session.node]
        member.reported_at = now
        member.cpu = dated(report.cpu, now) if report.cpu else member.cpu
        member.memory = dated(report.memory, now) if report.memory else member.memory
        member.gpus = [dated(gpu, now) for gpu in {gpu.id: gpu for gpu in report.gpus}.values()]
        for link in report.links:
            if link.name != member.name and self._is_about_its_node(member, link, now):
                self._record_link(member, link, now)
        self.has_seen_load |= bool(report.cpu or report.memory)
        self.revision += 1
        session.hear(now, report)

    def _record_link(self, source: Member, link: PeerLatency, now: float) -> None:
        before, target = source.latencies.get(link.name), self.members.get(link.name)
        source.latencies[link.name] = dated(link.latency, now)
        just_cut = before and before.value.reachable and not link.latency.reachable
        # A node that is cut off cannot say so itself, and its last good value would stand.
        back = target.latencies.get(source.name) if target else None
        if just_cut and target and back and back.value.reachable:
            target.latencies[source.name] = source.latencies[link.name]

    def _keep_cut_off(self, source: Member, link: PeerLatency, now: float) -> None:
        """Has the link measured on, since without a value the node would look like any other."""
        if link.port and not link.latency.reachable and link.name not in source.cut_off:
            source.cut_off[link.name] = Peer(name=link.name, address=link.address, port=link.port)
            if not self.follows_cluster:
                self.members.setdefault(link.name, Member(name=link.name, joined_at=now))
            self.revise_all_work()

    def _is_about_its_node(self, source: Member, link: PeerLatency, now: float) -> bool:
        target = self.members.get(link.name)
        if target is None or target.session is None:
            # After a restart, probes report on peers that have yet to say hello.
            if now < self._warm_at and (target is None or target.reported_at is None):
                self._keep_cut_off(source, link, now)
                return True
            return link.name in source.cut_off and not link.latency.reachable
        # An answer from a silent probe's address may come from whichever pod has it now.
        suspect = link.latency.reachable and target.session.is_silent(now)
        return link.address in target.session.addresses and not suspect

    def revise_all_work(self) -> None:
        self.revision += 1
        for session in self.sessions.values():
            session.revise_work()

    def is_warming_up(self, now: float) -> bool:
        """True after a start, until nine in ten nodes have reported or 15 s have passed."""
        if not self.knows_nodes:
            return True
        if now >= self._warm_at:
            return False
        expected = {member.name for member in self.members.values() if not member.absence}
        if not self.follows_cluster:
            expected.update(*(member.latencies for member in self.members.values()))
        reported = {name for name, member in self.members.items() if member.reported_at is not None}
        return not reported or len(reported & expected) < _WARM_SHARE * len(expected)

    def forget_the_departed(self, now: float, *, after_seconds: float) -> None:
        """Drops plain hosts that have long been silent, and links to nodes that never came."""
        if not self.follows_cluster:
            for member in list(self.members.values()):
                if now - max(member.joined_at, member.reported_at or -math.inf) > after_seconds:
                    self.remove_node(member.name)
        for member in self.members.values():
            for links in member.latencies, member.bandwidths, member.cut_off:
                for name in links.keys() - self.members.keys():
                    if now - member.joined_at > after_seconds:
                        del links[name]
