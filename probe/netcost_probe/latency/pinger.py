"""Sends to all peers in small batches, and files the answers."""

import asyncio
import errno
import random
import time
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, cast

from msgspec.structs import replace

from netcost.model.addresses import is_ipv6
from netcost.model.measurements import BadFlows, Latency, Method
from netcost.model.protocol import AssignedPeer, EchoBytes, PeerLatency
from netcost_probe.health import Health
from netcost_probe.interfaces import route_mtu
from netcost_probe.latency.flows import FLOWS
from netcost_probe.latency.icmp import IcmpTransport
from netcost_probe.latency.mtu import MEDIUM_BYTES
from netcost_probe.latency.path import METHODS
from netcost_probe.latency.schedule import (
    INTERVAL_SECONDS,
    QUICK_SECONDS,
    Packet,
    Schedule,
)
from netcost_probe.latency.tcp import TcpTransport
from netcost_probe.latency.transport import TOKEN_BYTES, Transport
from netcost_probe.latency.udp import MESSAGE, UdpTransport

TIMEOUT_SECONDS = 2.0

_TRANSPORTS: dict[Method, Callable[[str], Transport]] = {
    "icmp": IcmpTransport,
    "udp": UdpTransport,
    "tcp": TcpTransport,
}
# Waking up costs more than a packet does, but a large batch queues behind itself on the way.
_BATCH = 4
_LARGEST_BATCH = 8
_IDLE_TICK_SECONDS, _BACKLOG_TICK_SECONDS = 0.25, 0.01
_REFRESH_SECONDS = TIMEOUT_SECONDS + 0.8
# A restarted exporter knows only some peers at first, and their history should not be lost.
_KEEP_DROPPED_SECONDS = 60.0
_NEWS_PAUSE_SECONDS = 0.5
_LARGEST_PACKET = 9216
_SMALL_BYTES = {
    method: (packets * 20 + rest, packets * 40 + rest)
    for method, packets, rest in [
        ("udp", 1, 8 + MESSAGE.size),
        ("icmp", 1, 8 + TOKEN_BYTES),
        ("tcp", 2, 72),  # Half of a handshake and its reset.
    ]
}
"""Each way, with IPv4's headers and with IPv6's."""
# These say that this host is short of something, and nothing about the link.
_LOCAL_SHORTAGES = (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EADDRINUSE)


class _Sent(NamedTuple):
    schedule: Schedule
    packet: Packet
    at: float
    answer_bytes: int


class Pinger:
    def __init__(
        self,
        addresses: Sequence[str],
        health: Health,
        *,
        on_news: Callable[[], None],
        on_tick: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_tick` is called at least four times a second."""
        self._on_news, self._on_tick = on_news, on_tick
        self._transports: dict[tuple[Method, bool], Transport] = {}
        for method, transport in _TRANSPORTS.items():
            began, problem = time.monotonic(), None
            for address in addresses:
                try:
                    self._transports[method, is_ipv6(address)] = transport(address)
                except OSError as error:
                    problem = f"cannot send from {address}: {error}"
            health.record(method, error=problem, seconds=time.monotonic() - began)
        self._schedules: dict[AssignedPeer, Schedule] = {}
        self._dropped: dict[AssignedPeer, Schedule] = {}
        self._burst_at = 0.0
        self._unanswered: dict[bytes, _Sent] = {}
        self._bytes = [0, 0]
        """Within the site, and across sites."""
        self._touched: set[Schedule] = set()
        self._told_at = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def assign(
        self,
        peers: Sequence[AssignedPeer],
        *,
        hushed: Collection[str] = (),
        cross_site: Collection[str] = (),
    ) -> None:
        """A peer at a new address starts afresh."""
        now, known, hushed = time.monotonic(), self._dropped | self._schedules, set(hushed)
        known = {p: s for p, s in known.items() if now - s.last_sent < _KEEP_DROPPED_SECONDS}
        self._schedules, self._dropped = {}, known
        for peer in peers:
            if methods := [m for m in METHODS if (m, is_ipv6(peer.address)) in self._transports]:
                schedule = known.pop(peer) if peer in known else Schedule(peer, methods, now)
                schedule.hush(peer.name in hushed)
                schedule.cross_site = peer.name in cross_site
                self._schedules[peer] = schedule
        self._tick_in(0)

    def unhush(self) -> None:
        for schedule in self._schedules.values():
            schedule.hush(False)

    async def refresh(self) -> None:
        """Measures every link again. One that gives no answer at all is then unreachable."""
        began, schedules = time.monotonic(), list(self._schedules.values())
        for schedule in schedules:
            schedule.hurry(began)
        self._tick_in(0)
        waiting = schedules
        while waiting and time.monotonic() - began < _REFRESH_SECONDS:
            await asyncio.sleep(QUICK_SECONDS)
            self._collect(time.monotonic())
            waiting = [s for s in waiting if not (s.path.is_cut or s.path.measured_since(began))]
            for schedule in waiting:
                schedule.quick = max(schedule.quick, 2)
        for schedule in schedules:
            schedule.path.conclude(began, time.monotonic())

    def report(self, *, take_samples: bool = True) -> list[PeerLatency]:
        now = time.monotonic()
        self._collect(now)
        return [
            PeerLatency(
                name=peer.name,
                address=peer.address,
                latency=self._with_bad_flows(latency, schedule),
                port=None if latency.method == "udp" else peer.port,
                refused=schedule.path.is_refused(now),
                samples=schedule.path.tail.take_samples() if take_samples else None,
            )
            for peer, schedule in self._schedules.items()
            if (latency := schedule.path.report(now))
        ]

    def take_bytes(self) -> EchoBytes:
        """Since the last call."""
        counted, self._bytes = self._bytes, [0, 0]
        return EchoBytes(*counted)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        for transport in self._transports.values():
            transport.close()

    def _with_bad_flows(self, latency: Latency, schedule: Schedule) -> Latency:
        if not (worse := schedule.path.worse()):
            return latency
        peer = schedule.peer
        udp = cast(UdpTransport, self._transports["udp", is_ipv6(peer.address)])
        flows = BadFlows(
            source_address=udp.address,
            target_address=peer.address,
            target_port=peer.port,
            source_ports=tuple(map(udp.publish, worse.flows)),
            sound_port=udp.publish(schedule.path.sound_flow()),
            tried=FLOWS,
            loss_ratio=worse.loss_ratio,
            excess_seconds=worse.excess_seconds,
        )
        return replace(latency, bad_flows=flows)

    def _tick_in(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._tick)

    def _tick(self) -> None:
        pause = _IDLE_TICK_SECONDS
        try:
            self._on_tick()
            now = time.monotonic()
            self._collect(now)
            self._tell_news(now)
            pause = self._send_due(now)
        finally:
            self._tick_in(pause)

    def _send_due(self, now: float) -> float:
        """Sends one batch, longest waiting first. Returns the pause until the next."""
        # Only full pauses allow bursts, which bounds them when many links lose packets at once.
        bursts = now - self._burst_at >= 0.9 * QUICK_SECONDS
        self._burst_at = now if bursts else self._burst_at
        schedules = self._schedules.values()
        # The one pass over all peers, so it calls nothing: it is most of an idle probe's work.
        active = [s for s in schedules if s.next_turn <= now or s.quick or s.path.burst]
        due = [schedule for schedule in active if schedule.is_due(now, bursts=bursts)]
        due.sort(key=lambda schedule: schedule.last_sent)
        for schedule in due[:_LARGEST_BATCH]:
            for packet in schedule.take(now):
                self._send(schedule, packet, now)
        if any(schedule.is_due(now, bursts=False) for schedule in due[_LARGEST_BATCH:]):
            return _BACKLOG_TICK_SECONDS
        if any(schedule.hurried for schedule in active):
            return QUICK_SECONDS
        return min(_BATCH * INTERVAL_SECONDS / max(len(schedules), 1), _IDLE_TICK_SECONDS)

    def _send(self, schedule: Schedule, packet: Packet, now: float) -> None:
        peer, token, size = schedule.peer, random.randbytes(TOKEN_BYTES), 0
        ipv6 = is_ipv6(peer.address)
        transport, small = self._transports[packet.method, ipv6], _SMALL_BYTES[packet.method][ipv6]
        try:
            if packet.purpose in ("full", "medium"):
                size = _padded_size(peer, MEDIUM_BYTES if packet.purpose == "medium" else None)
            transport.send(peer, token, size, packet.flow)
            self._bytes[schedule.cross_site] += size or small
        except OSError as error:
            # Any other failure, such as having no route, loses the packet as a link would.
            if error.errno in _LOCAL_SHORTAGES:
                transport.forget(token)
                return
        answer_bytes = size if size and packet.method == "icmp" else small
        self._unanswered[token] = _Sent(schedule, packet, now, answer_bytes)

    def _collect(self, now: float) -> None:
        for transport in self._transports.values():
            for token, rtt in transport.answers():
                schedule, packet, sent_at, size = self._unanswered.pop(token)
                self._touched.add(schedule)
                self._bytes[schedule.cross_site] += size
                schedule.answered(packet, rtt, sent_at=sent_at, now=now)

        while self._unanswered:
            token, (schedule, packet, sent_at, _) = next(iter(self._unanswered.items()))
            if now - sent_at < TIMEOUT_SECONDS:
                break
            del self._unanswered[token]
            self._transports[packet.method, is_ipv6(schedule.peer.address)].forget(token)
            self._touched.add(schedule)
            schedule.lost(packet, sent_at=sent_at, now=now)

    def _tell_news(self, now: float) -> None:
        if now - self._told_at >= _NEWS_PAUSE_SECONDS:
            touched, self._touched = self._touched, set()
            if any(schedule.path.has_news(now) for schedule in touched):
                self._told_at = now
                self._on_news()


def _padded_size(peer: AssignedPeer, most: int | None) -> int:
    """The largest packet that both ends would put on the path, as TCP would agree on it."""
    return min(route_mtu(peer.address), peer.mtu or _LARGEST_PACKET, most or _LARGEST_PACKET)
