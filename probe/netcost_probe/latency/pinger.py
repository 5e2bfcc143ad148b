"""Sends to all peers in small batches, and files the answers."""

import asyncio
import errno
import random
import time
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from netcost.model.addresses import is_ipv6
from netcost.model.measurements import Method
from netcost.model.protocol import Peer, PeerLatency
from netcost_probe.health import Health
from netcost_probe.interfaces import route_mtu
from netcost_probe.latency.icmp import IcmpTransport
from netcost_probe.latency.path import METHODS
from netcost_probe.latency.schedule import INTERVAL_SECONDS, QUICK_PACKETS, Purpose, Schedule
from netcost_probe.latency.tcp import TcpTransport
from netcost_probe.latency.transport import TOKEN_BYTES, Transport
from netcost_probe.latency.udp import UdpTransport

TIMEOUT_SECONDS = 2.0

_TRANSPORTS: dict[Method, Callable[[str], Transport]] = {
    "icmp": IcmpTransport,
    "udp": UdpTransport,
    "tcp": TcpTransport,
}
# Waking up costs more than a packet does, but a large batch queues behind itself on the way.
_BATCH = 5
_IDLE_TICK_SECONDS, _HURRIED_TICK_SECONDS = 0.25, 0.05
_MOST_PEERS_A_TICK = 64
_MOST_BURSTS_A_TICK = 8
_NEWS_PAUSE_SECONDS = 0.5
_LARGEST_PACKET = 9216
# These say that this host is short of something, and nothing about the link.
_LOCAL_SHORTAGES = (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EADDRINUSE)


class _Packet(NamedTuple):
    schedule: Schedule
    method: Method
    purpose: Purpose
    sent_at: float


class Pinger:
    def __init__(
        self, addresses: Sequence[str], health: Health, *, on_news: Callable[[], None]
    ) -> None:
        self._on_news = on_news
        self._transports: dict[tuple[Method, bool], Transport] = {}
        for method, transport in _TRANSPORTS.items():
            began, problem = time.monotonic(), None
            for address in addresses:
                try:
                    self._transports[method, is_ipv6(address)] = transport(address)
                except OSError as error:
                    problem = f"cannot send from {address}: {error}"
            health.record(method, error=problem, seconds=time.monotonic() - began)
        self._schedules: dict[Peer, Schedule] = {}
        self._hushed: Collection[str] = ()
        self._unanswered: dict[bytes, _Packet] = {}
        self._touched: set[Schedule] = set()
        self._told_at = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def assign(self, peers: Sequence[Peer], *, hushed: Collection[str] = ()) -> None:
        """A peer at a new address starts afresh. Nothing is sent to a `hushed` one."""
        known, self._schedules, self._hushed = self._schedules, {}, frozenset(hushed)
        for peer in peers:
            if methods := [m for m in METHODS if (m, is_ipv6(peer.address)) in self._transports]:
                self._schedules[peer] = known.get(peer) or Schedule(peer, methods, time.monotonic())
        self._tick_in(0)

    def unhush(self) -> None:
        self.assign(list(self._schedules))

    async def refresh(self) -> None:
        """Measures every link again, and lets the new round trips replace the old."""
        began, schedules = time.monotonic(), list(self._schedules.values())
        for schedule in schedules:
            schedule.quick = QUICK_PACKETS
        self._tick_in(0)

        def settled(schedule: Schedule) -> bool:
            path = schedule.path
            return path.silent or (not schedule.quick and path.measured_since(began))

        deadline = began + TIMEOUT_SECONDS + (QUICK_PACKETS + 1) * _HURRIED_TICK_SECONDS
        while time.monotonic() < deadline and not all(map(settled, schedules)):
            await asyncio.sleep(_HURRIED_TICK_SECONDS)
            self._collect(time.monotonic())
        for schedule in schedules:
            schedule.path.forget_rtts_before(began)

    def report(self) -> list[PeerLatency]:
        now = time.monotonic()
        self._collect(now)
        return [
            PeerLatency(name=peer.name, address=peer.address, latency=latency)
            for peer, schedule in self._schedules.items()
            if (latency := schedule.path.report(now))
        ]

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        for transport in self._transports.values():
            transport.close()

    def _tick_in(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._tick)

    def _tick(self) -> None:
        hurried = False
        try:
            now = time.monotonic()
            self._collect(now)
            self._tell_news(now)
            hurried = self._send_due(now)
        finally:
            pace = 0 if hurried else _BATCH * INTERVAL_SECONDS / max(len(self._schedules), 1)
            self._tick_in(min(max(pace, _HURRIED_TICK_SECONDS), _IDLE_TICK_SECONDS))

    def _send_due(self, now: float) -> bool:
        """Sends one batch, longest waiting first. Returns whether more should follow soon."""
        waiting = [
            schedule
            for schedule in self._schedules.values()
            if (schedule.due <= now or schedule.quick or schedule.path.burst)
            and schedule.peer.name not in self._hushed
        ]
        waiting.sort(key=lambda schedule: schedule.last_sent)
        turns, bursts = _MOST_PEERS_A_TICK, _MOST_BURSTS_A_TICK
        hurried = False
        for schedule in waiting:
            path = schedule.path
            hurried |= not turns or bool(schedule.quick or path.burst)
            if turns and schedule.due <= now:
                turns -= 1
                for method, purpose in schedule.take_regular(now):
                    self._send(schedule, method, purpose, now)
                hurried |= schedule.due <= now
            elif turns and schedule.quick:
                turns, schedule.quick = turns - 1, schedule.quick - 1
                self._send(schedule, path.method, "regular", now)
            elif bursts and path.burst:
                bursts, path.burst = bursts - 1, path.burst - 1
                self._send(schedule, path.method, "regular", now)
        return hurried

    def _send(self, schedule: Schedule, method: Method, purpose: Purpose, now: float) -> None:
        peer, token = schedule.peer, random.randbytes(TOKEN_BYTES)
        transport = self._transports[method, is_ipv6(peer.address)]
        schedule.last_sent = now
        try:
            transport.send(peer, token, _full_size(peer) if purpose == "large" else 0)
        except OSError as error:
            # Any other failure, such as having no route, loses the packet as a link would.
            if error.errno in _LOCAL_SHORTAGES:
                transport.forget(token)
                return
        self._unanswered[token] = _Packet(schedule, method, purpose, now)

    def _collect(self, now: float) -> None:
        for transport in self._transports.values():
            for token, rtt in transport.answers():
                schedule, method, purpose, sent_at = self._unanswered.pop(token)
                self._touched.add(schedule)
                if purpose == "large":
                    schedule.path.large_lost_in_a_row = 0
                else:
                    schedule.path.answered(method, rtt, sent_at=sent_at, now=now)

        while self._unanswered:
            token, (schedule, method, purpose, sent_at) = next(iter(self._unanswered.items()))
            if now - sent_at < TIMEOUT_SECONDS:
                break
            del self._unanswered[token]
            self._transports[method, is_ipv6(schedule.peer.address)].forget(token)
            self._touched.add(schedule)
            if purpose == "large":
                schedule.path.large_lost_in_a_row += 1
            else:
                schedule.path.lost(method, sent_at=sent_at, now=now)

    def _tell_news(self, now: float) -> None:
        if now - self._told_at >= _NEWS_PAUSE_SECONDS:
            touched, self._touched = self._touched, set()
            if any(schedule.path.has_news() for schedule in touched):
                self._told_at = now
                self._on_news()


def _full_size(peer: Peer) -> int:
    """The largest packet that both ends would put on the path, as TCP would agree on it."""
    return min(route_mtu(peer.address), peer.mtu or _LARGEST_PACKET, _LARGEST_PACKET)
