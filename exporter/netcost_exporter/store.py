"""The nodes, their probes, and the last value of each measurement. Nothing is kept on disk.

No change costs more than the peers of the node that it is about.
"""

import asyncio
import logging
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec.structs import replace

from netcost.errors import RefusedError, UnknownNodeError
from netcost.model import labels as known_labels
from netcost.model.addresses import is_ipv6
from netcost.model.api import MAX_NODES
from netcost.model.measurements import Latency
from netcost.model.protocol import AssignedPeer, Hello, PeerLatency, Report, is_node_name
from netcost.network.cost import proven_loss, spike_delay
from netcost_exporter.assignments.choice import DEFAULT_PEERS
from netcost_exporter.members import Absence, NodeRecord, Outage, dated
from netcost_exporter.round_trips import ZoneRoundTrips
from netcost_exporter.sessions import Session
from netcost_exporter.settings import DEFAULT_SERIES_BUDGET

log = logging.getLogger(__name__)

_WARM_UP_SECONDS = 15.0
_WARM_SHARE = 0.9
_FIRST_HELLO_SECONDS = 300.0
"""How long a probe's pod may take to pull its image and start."""
_NEW_POD_SECONDS = 60.0
"""How long a kubelet may take to tell that a pod has lost its address."""
_FAULTY_LOSS_RATIO, _FAULTY_SPIKE_SECONDS = 0.005, 0.001


class Store:
    def __init__(
        self,
        *,
        follows_cluster: bool,
        now: float,
        peers: int = DEFAULT_PEERS,
        site_label: str = known_labels.ZONE,
        series_budget: int = DEFAULT_SERIES_BUDGET,
    ) -> None:
        self.members: dict[str, NodeRecord] = {}
        self.sessions: dict[str, Session] = {}
        self.round_trips = ZoneRoundTrips(series_budget)
        self.follows_cluster = follows_cluster
        self.knows_nodes = not follows_cluster
        """False until the first list of Nodes has come."""
        self.has_seen_load = False
        self.measures_every_pair = True
        self.revision = 0
        self.nodes_changed = asyncio.Event()
        """In a way that bears on the choice of peers."""
        self.outdated: dict[str, None] = {}
        """The nodes whose probes have yet to be told of a change to their peers, oldest first."""
        self.work_outdated = asyncio.Event()
        self.vouches_for: Callable[[AssignedPeer], bool] = lambda _: True
        """Whether a peer that one probe's pod tells of is where another's pod is."""
        self.runs_probe: Callable[[str], bool] | None = None
        """Whether a probe's pod has started on that node, if the pods are known."""
        self.dcgm_urls: dict[str, str] = {}
        """By node. A pod may be seen before its Node is."""
        self._peers = peers
        self._site_label = site_label
        self._warm_at = now + _WARM_UP_SECONDS
        self._listeners: dict[tuple[str, int], Session] = {}
        self._cut_off_from: dict[str, set[str]] = defaultdict(set)

    def member(self, name: str) -> NodeRecord:
        if name not in self.members:
            raise UnknownNodeError(name)
        return self.members[name]

    def among(self, names: Iterable[str]) -> Iterator[NodeRecord]:
        """Those that are still members."""
        return filter(None, map(self.members.get, names))

    def zone_of(self, member: NodeRecord) -> str | None:
        """Its site's label, else its zone's."""
        return member.labels.get(self._site_label) or member.labels.get(known_labels.ZONE)

    def lost_since(self, member: NodeRecord, now: float) -> float | None:
        """Since when its Node is NotReady, if a probe that should report from there is silent."""
        if member.outage is None or member.said_goodbye:
            return None
        if member.session:
            is_missed = member.session.is_silent(now)
        elif member.last_heard_at is not None:
            is_missed = True
        elif self.runs_probe:  # After a restart, only the cluster remembers.
            is_missed = self.runs_probe(member.name)
        else:  # A node that is joining is NotReady too, but its kubelet says so itself.
            is_missed = member.outage.kubelet_is_silent
        return member.outage.since if is_missed else None

    def put_node(
        self,
        name: str,
        labels: Mapping[str, str],
        absence: Absence | None,
        outage: Outage | None = None,
    ) -> None:
        if (member := self.members.get(name)) is None:
            member = self.members[name] = NodeRecord(name=name)
            self.nodes_changed.set()
        before = member.absence, self.zone_of(member)
        member.labels, member.absence, member.outage = labels, absence, outage
        member.zone = sys.intern(labels.get(known_labels.ZONE, ""))
        self.revision += 1
        if before != (absence, self.zone_of(member)):
            self.nodes_changed.set()
            self._outdate_around(member)

    def remove_node(self, name: str) -> None:
        member = self.members[name]
        self.leave(member)
        self.end_cut_off(name)
        del self.members[name]
        for other in self.among(member.peers.all().union(member.latencies, member.bandwidths)):
            other.forget_link(name)
        self.nodes_changed.set()

    def forget_host(self, name: str, now: float) -> None:
        member = self.member(name)
        if self.follows_cluster:
            raise RefusedError(f"{name} is a Node of the cluster; drain or delete it", status=409)
        if member.state(now) == "ready":
            raise RefusedError(f"the probe of {name} still reports; stop it first", status=409)
        self.remove_node(name)

    def join(self, hello: Hello, now: float) -> Session:
        if not self.follows_cluster:
            self.put_node(hello.node, hello.labels, None)
        member, session = self.member(hello.node), Session(hello, now)
        # An address that another probe has taken is no longer the old node's.
        holders = [self._listeners.get((address, hello.port)) for address in hello.addresses]
        for other in filter(None, {member.session, *holders}):
            if not other.is_silent(now):
                log.warning("%s's probe displaces one of %s that runs", hello.node, other.node)
            self.leave(self.members[other.node])
        member.session, member.joined_at, member.said_goodbye = session, now, False
        member.overdue_at = math.inf
        member.inherited_until = -math.inf if member.reported_at is None else member.reported_at
        self.sessions[session.id] = session
        self._listeners |= {(address, hello.port): session for address in hello.addresses}
        self.end_cut_off(hello.node)
        self._outdate_around(member)
        versions = frozenset(6 if is_ipv6(address) else 4 for address in hello.addresses)
        if not member.has_probe or member.ip_versions != versions:
            member.has_probe, member.ip_versions = True, versions
            self.nodes_changed.set()
        return session

    def leave(self, member: NodeRecord, *, saying_goodbye: bool = False) -> None:
        member.said_goodbye |= saying_goodbye
        if session := member.session:
            self.sessions.pop(session.id).hang_up()
            for address in session.addresses:
                self._listeners.pop((address, session.port), None)
            member.session, member.last_heard_at = None, session.heard_at
        self._outdate_around(member)

    def record(self, session: Session, report: Report, now: float) -> None:
        member = self.members[session.node]
        member.reported_at = now
        member.cpu = dated(report.cpu, now) if report.cpu else member.cpu
        member.memory = dated(report.memory, now) if report.memory else member.memory
        member.gpus = [dated(gpu, now) for gpu in {gpu.id: gpu for gpu in report.gpus}.values()]
        is_new = report.number > session.report.number
        echoed = 0
        for link in report.links:
            target = self.members.get(link.name)
            if target is not member and self._is_about_its_node(member, target, link, now):
                self._record_link(member, target, link, now)
                echoed += link.latency.method == "udp"
                if link.samples and target and is_new:
                    self.round_trips.add((member.zone, target.zone), link.samples)
        self.has_seen_load |= bool(report.cpu or report.memory)
        self.revision += 1
        # A link that was not taken is due again soon, too.
        session.pace_reports(len(self.sessions), is_watched=0 < echoed == len(report.links))
        # The links are freed now, while they are in the processor's cache.
        session.hear(now, replace(report, links=[]))

    def outdate(self, names: Iterable[str]) -> None:
        """Has these nodes' probes told of their peers soon; many changes then make one message."""
        self.revision += 1
        self.outdated.update(dict.fromkeys(names))
        self.work_outdated.set()

    def revise_work(self, names: Iterable[str]) -> None:
        """Tells these nodes' probes at once."""
        for member in self.among(names):
            if member.session:
                member.session.revise_work()

    def is_warming_up(self, now: float) -> bool:
        """True after a start, until nine in ten nodes have reported or 15 s have passed."""
        if not self.knows_nodes:
            return True
        if now >= self._warm_at:
            return False
        expected = {member.name for member in self.members.values() if not member.absence}
        reported = {name for name, member in self.members.items() if member.reported_at is not None}
        return not reported or len(reported & expected) < _WARM_SHARE * len(expected)

    def tidy(self, names: Iterable[str], now: float, *, forget_after: float) -> None:
        """Of these nodes, drops plain hosts whose probes left long ago, and links that are over."""
        for member in self.among(names):
            gone = now - max(member.joined_at, member.reported_at or -math.inf) > forget_after
            # One that died is a finding, which only its operator may end.
            is_missed = member.session or member.overdue_at < math.inf
            if gone and not (self.follows_cluster or is_missed):
                self.remove_node(member.name)
                continue
            if self.runs_probe and not member.session:
                due = min(member.overdue_at, now + _FIRST_HELLO_SECONDS)
                member.overdue_at = due if self.runs_probe(member.name) else math.inf
            if gone and member.has_probe and not member.session:
                member.has_probe = False
                self.nodes_changed.set()
            # After a restart, peers are reported before they say hello or are chosen.
            if now - member.joined_at > forget_after:
                for name in {*member.latencies, *member.bandwidths, *member.cut_off}:
                    if name not in self.members:
                        member.forget_link(name)
            if now >= self._warm_at:
                member.forget_former_peers(now, keeping=self._peers // 4)
            for target in list(self.among(member.peers.faulty)):
                self._watch(member, target, now)

    def _record_link(
        self, source: NodeRecord, target: NodeRecord | None, link: PeerLatency, now: float
    ) -> None:
        # The member's own string: a copy for each link would be fetched from memory for each use.
        name, latency = (target or link).name, link.latency
        before = source.latencies.get(name)
        source.latencies[name] = dated(latency, now)
        # Only UDP is answered by the probe itself, and not by its kernel.
        was_echoed = before and before.value.method == "udp"
        if was_echoed and latency.method != "udp" and target and target.session:
            target.session.doubt(now)
        if is_faulty(latency) == (name in source.peers.faulty) and latency.reachable:
            return
        if (target := target or self.members.get(name)) is None:
            return
        just_cut = before and before.value.reachable and not latency.reachable
        # A node that is cut off cannot say so itself, and its last good value would stand.
        back = target.latencies.get(source.name)
        if just_cut and back and back.value.reachable:
            target.latencies[source.name] = source.latencies[name]
        self._watch(source, target, now)

    def _watch(self, one: NodeRecord, other: NodeRecord, now: float) -> None:
        """Keeps the two as peers for as long as either finds their link faulty."""
        values = one.latencies.get(other.name), other.latencies.get(one.name)
        faulty = any(is_faulty(value.value) for value in values if value and value.aged(now))
        if faulty == (other.name in one.peers.faulty):
            return
        if faulty and max(len(one.peers.faulty), len(other.peers.faulty)) >= 2 * self._peers:
            return
        for end, peer in (one, other), (other, one):
            before = end.peers.all()
            (end.peers.faulty.add if faulty else end.peers.faulty.discard)(peer.name)
            if end.peers.all() != before:
                self.outdate([end.name])

    def _outdate_around(self, member: NodeRecord) -> None:
        self.outdate([member.name, *member.peers.all(), *self._cut_off_from.get(member.name, ())])

    def _keep_cut_off(self, source: NodeRecord, link: PeerLatency, now: float) -> None:
        """Has the link measured on, since without a value the node would look like any other."""
        name = link.name
        if name not in self.members:
            if len(self.members) >= MAX_NODES or not is_node_name(name):
                return
            if not self.follows_cluster:
                self.members[name] = NodeRecord(name=name, joined_at=now, overdue_at=self._warm_at)
        # A cluster knows its Nodes, but a plain host is remembered only by those that measure it.
        is_wanted = not (self.follows_cluster and (link.latency.reachable or link.refused))
        if link.port and is_wanted and name not in source.cut_off:
            peer = AssignedPeer(name=name, address=link.address, port=link.port)
            if source.session and source.session.pod_uid and not self.vouches_for(peer):
                return
            source.cut_off[name] = peer
            self._cut_off_from[name].add(source.name)
            self.outdate([source.name])

    def end_cut_off(self, name: str) -> None:
        for source in self.among(self._cut_off_from.pop(name, ())):
            source.cut_off.pop(name, None)
            self.outdate([source.name])

    def _is_about_its_node(
        self, source: NodeRecord, target: NodeRecord | None, link: PeerLatency, now: float
    ) -> bool:
        is_answered = link.latency.reachable or link.refused
        if target is None or target.session is None:
            # After a restart, probes report on peers that have yet to say hello.
            if now < self._warm_at and (target is None or target.reported_at is None):
                self._keep_cut_off(source, link, now)
                return not link.refused
            return link.name in source.cut_off and not is_answered
        session = target.session
        if is_answered:  # From a silent probe's address, by whichever pod has it now.
            return link.address in session.addresses and not session.is_silent(now)
        # A pod that was killed takes its address with it, which is no fault of the network.
        has_ended = (
            session.pod_uid and session.hung_up and now - session.heard_at < _NEW_POD_SECONDS
        )
        is_news = target.name not in source.peers.faulty
        return link.address in session.addresses and not (has_ended and is_news)


def is_faulty(latency: Latency) -> bool:
    if latency.mtu_black_hole or latency.bad_flows or not latency.reachable:
        return True
    if latency.spikes and spike_delay(latency) >= _FAULTY_SPIKE_SECONDS:
        return True
    return bool(latency.loss_ratio) and (proven_loss(latency) or 0.0) >= _FAULTY_LOSS_RATIO
