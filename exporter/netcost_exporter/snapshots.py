"""The store as a snapshot: the one view from which every output is made."""

import secrets
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property

from netcost.model import labels
from netcost.model.snapshot import Link, MeasuredNode, ProbeHealth, Snapshot
from netcost.network.matrix import Network
from netcost_exporter.settings import ExporterSettings
from netcost_exporter.store import BANDWIDTH_EXPIRY_SECONDS, Member, Store

_REUSE_SECONDS = 1.0


class View:
    """A snapshot and what is derived from it. It never changes, so any thread may read it."""

    def __init__(self, snapshot: Snapshot, *, tag: str) -> None:
        self.snapshot = snapshot
        self.tag = tag
        """Equal for snapshots that differ only in their ages."""

    @cached_property
    def network(self) -> Network:
        return Network(self.snapshot)

    @cached_property
    def json(self) -> bytes:
        return self.snapshot.to_json()


class Views:
    def __init__(self, store: Store, settings: ExporterSettings) -> None:
        self._store = store
        self._settings = settings
        self._run = secrets.token_hex(4)
        self._latest: tuple[int, float, View] | None = None

    def current(self, now: float) -> View:
        revision = self._store.revision
        if self._latest and self._latest[0] == revision and now - self._latest[1] < _REUSE_SECONDS:
            return self._latest[2]
        snapshot = take_snapshot(self._store, self._settings, now)
        view = View(snapshot, tag=f"{self._run}-{revision}-{_count_fresh(snapshot)}")
        self._latest = revision, now, view
        return view


def take_snapshot(store: Store, settings: ExporterSettings, now: float) -> Snapshot:
    members = [store.members[name] for name in sorted(store.members)]
    return Snapshot(
        generated_at=datetime.now(UTC),
        warming_up=store.is_warming_up(now),
        cost=settings.cost,
        load_window_seconds=settings.load_window_seconds,
        nodes=[_node(member, settings.site_label, now) for member in members],
        links=[link for member in members for link in _links(member, store, now)],
    )


def _node(member: Member, site_label: str, now: float) -> MeasuredNode:
    session = member.session
    return MeasuredNode(
        name=member.name,
        state=member.state(now),
        zone=member.labels.get(labels.ZONE),
        region=member.labels.get(labels.REGION),
        site=member.labels.get(site_label),
        cpu=member.cpu.aged(now) if member.cpu else None,
        memory=member.memory.aged(now) if member.memory else None,
        gpus=[gpu.aged(now) or gpu.value.unread() for gpu in member.gpus],
        probe=ProbeHealth(
            addresses=session.addresses,
            age_seconds=round(now - session.heard_at, 3),
            collectors=session.report.collectors,
        )
        if session
        else None,
    )


def _links(source: Member, store: Store, now: float) -> Iterator[Link]:
    for name in sorted(source.latencies):
        target, latency = store.members.get(name), source.latencies[name].aged(now)
        absences = {source.absence, target.absence} if target else {"not_ready"}
        if "not_ready" in absences:
            continue
        # A drained node may be switched off at any time, which is no fault of the network.
        if "drained" in absences and latency and not latency.reachable:
            latency = None
        tested = source.bandwidths.get(name)
        bandwidth = tested.aged(now, BANDWIDTH_EXPIRY_SECONDS) if tested else None
        if latency or (bandwidth and "drained" in absences):
            yield Link(source=source.name, target=name, latency=latency, bandwidth=bandwidth)


def _count_fresh(snapshot: Snapshot) -> int:
    """Changes whenever time alone changes a snapshot, which it does only by taking things away."""
    present: list[object] = [snapshot.warming_up]
    for node in snapshot.nodes:
        present += [node.state == "ready", node.cpu, node.memory]
        present += [gpu != gpu.unread() for gpu in node.gpus]
    present += [value for link in snapshot.links for value in (link.latency, link.bandwidth)]
    return sum(map(bool, present))
