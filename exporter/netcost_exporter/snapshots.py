"""The store as a snapshot: the one view from which every output is made.

A large one is made in slices on the event loop. The store then needs no lock, and readers cannot
make reports time out.
"""

import asyncio
import secrets
import time
import weakref
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from enum import IntEnum

import msgspec
import numpy as np

from netcost.caching import cached_property
from netcost.model import labels
from netcost.model.measurements import EXPIRY_SECONDS
from netcost.model.snapshot import Estimator, Link, MeasuredNode, ProbeHealth, Snapshot
from netcost.network.links import LinkTable
from netcost.network.matrix import Network
from netcost.network.sites import site_numbers
from netcost.serving import wait_and_clear
from netcost_exporter.members import BANDWIDTH_EXPIRY_SECONDS, FORMER_PEER_SECONDS, NodeRecord
from netcost_exporter.outputs.compression import compress
from netcost_exporter.pacing import in_turns, in_worker, rest_after
from netcost_exporter.settings import ExporterSettings
from netcost_exporter.store import Store

_MOST_NODES_ON_DEMAND = 100
"""Up to here a view is made when it is asked for. Above, in the background."""
_REUSE_SECONDS = 1.0
_SECONDS_A_LINK, _LONGEST_PAUSE_SECONDS = 120e-6, 10.0
_DOUBTED_SECONDS = 30.0
"""How long a former peer's round trip counts while either node has a fault, which it may share."""
_ENCODED_AT_ONCE = 250


class LinkRole(IntEnum):
    """Why a link is in a view. The lower, the more it deserves series of its own."""

    FAULTY = 0
    STABLE = 1
    LASTING = 2
    """Close, or used by an application."""
    PASSING = 3
    """Explored or requested, now or lately."""


class _OpenNetwork(Network):
    @property
    def links(self) -> LinkTable:
        return self._links


class View:
    """A snapshot and what is derived from it. It never changes, so any thread may read it."""

    def __init__(
        self, snapshot: Snapshot, *, tag: str, standings: Sequence[int] | None = None
    ) -> None:
        self.snapshot = snapshot
        self.tag = tag
        """Equal for snapshots that differ only in their ages."""
        self.standings = bytes(standings or [LinkRole.STABLE] * len(snapshot.links))
        """One for each link."""

    @cached_property
    def network(self) -> "_OpenNetwork":
        return _OpenNetwork(self.snapshot)

    @property
    def links(self) -> LinkTable:
        return self.network.links

    @cached_property
    def sites(self) -> dict[str, int]:
        """Of the nodes that have links: until then, an unlabelled one would seem far from all."""
        nodes, links = self.snapshot.nodes, self.links
        numbers = site_numbers(nodes, links).tolist()
        linked = np.flatnonzero(np.bincount(np.append(links.sources, links.targets))).tolist()
        return {nodes[at].name: numbers[at] for at in linked}

    @cached_property
    def json(self) -> bytes:
        return b"".join(self._json_pieces())

    @cached_property
    def zipped_json(self) -> bytes:
        return compress(self._json_pieces())

    def _json_pieces(self) -> Iterator[bytes]:
        """Small ones, since no other thread runs while one is encoded."""
        parts = msgspec.structs.asdict(self.snapshot)
        lists = {key: parts.pop(key) for key in ("nodes", "links")}
        yield msgspec.json.encode(parts)[:-1]
        for key, items in lists.items():
            yield f',"{key}":['.encode()
            for at in range(0, len(items), _ENCODED_AT_ONCE):
                yield b"," if at else b""
                yield msgspec.json.encode(items[at : at + _ENCODED_AT_ONCE])[1:-1]
            yield b"]"
        yield b"}"


class Views:
    def __init__(self, store: Store, settings: ExporterSettings) -> None:
        self.estimator = Estimator()
        """The latest fit, which every new view carries."""
        self._store = store
        self._settings = settings
        self._run = secrets.token_hex(4)
        self._latest: tuple[int, float, View] | None = None
        self._awaited = asyncio.Event()
        self._fits = 0
        self._backing: list[tuple[weakref.ref[View], list[object]]] = []

    def current(self, now: float) -> View:
        """In a large cluster it is a few seconds old, and costs nothing."""
        if self._latest and (self._is_large or self._is_current(now)):
            return self._latest[2]
        draft = _Draft(self._store, self._settings, now)
        for member in draft.members:
            draft.add(member)
        self._latest = draft.revision, now, self._finish(draft)
        return self._latest[2]

    def shows(self, revision: int) -> bool:
        """Whether `current` holds all up to that revision of the store. If not, it soon will."""
        if self._is_large and self._latest and self._latest[0] < revision:
            self._awaited.set()
            return False
        return True

    async def run(self) -> None:
        while True:
            await wait_and_clear(self._awaited, self.pause_seconds)
            if self._is_large:
                began = time.monotonic()
                await self._renew(began)
                await rest_after(began, share=0.5, longest=_REUSE_SECONDS)

    @property
    def pause_seconds(self) -> float:
        """Between two views, unless one is awaited."""
        links = len(self._latest[2].snapshot.links) if self._latest and self._is_large else 0
        return min(max(links * _SECONDS_A_LINK, _REUSE_SECONDS), _LONGEST_PAUSE_SECONDS)

    @property
    def _is_large(self) -> bool:
        return len(self._store.members) > _MOST_NODES_ON_DEMAND

    def _is_current(self, now: float) -> bool:
        assert self._latest
        revision, made_at, view = self._latest
        unchanged = revision == self._store.revision and view.snapshot.estimator is self.estimator
        return unchanged and now - made_at < _REUSE_SECONDS

    async def _renew(self, now: float) -> None:
        await self._let_go()
        draft = _Draft(self._store, self._settings, now)
        async for member in in_turns(draft.members):
            draft.add(member)
        view = await in_worker(lambda: prepared(self._finish(draft)))
        self._latest = draft.revision, now, view
        self._backing.append((weakref.ref(view), draft.parts))

    async def _let_go(self) -> None:
        """Of unused views, a node at a time. Freeing one at once would stop all else for long."""
        unused = [parts for view, parts in self._backing if view() is None]
        self._backing = [(view, parts) for view, parts in self._backing if view()]
        for parts in unused:
            async for _ in in_turns(range(len(parts))):
                parts.pop()

    def _finish(self, draft: "_Draft") -> View:
        snapshot = draft.snapshot(self.estimator)
        if self._latest and self._latest[2].snapshot.estimator != snapshot.estimator:
            self._fits += 1
        tag = f"{self._run}-{draft.revision}-{self._fits}-{_count_fresh(snapshot)}"
        return View(snapshot, tag=tag, standings=draft.standings)


def prepared(view: View) -> View:
    """Works out what the view keeps, so that neither a request nor the event loop waits."""
    names = list(view.sites)
    view.network.matrix(names[:2], names[-2:])
    return view


class _Draft:
    """A snapshot in the making. The store may change between one member and the next."""

    def __init__(self, store: Store, settings: ExporterSettings, now: float) -> None:
        self.revision = store.revision
        self.members = [store.members[name] for name in sorted(store.members)]
        self.standings: list[LinkRole] = []
        self.parts: list[object] = []
        """Each node with its links, which keeps them alive when the snapshot has gone."""
        self._store, self._settings = store, settings
        self._now, self._began = now, datetime.now(UTC)
        self._warming_up = store.is_warming_up(now)
        self._absences = {member.name: member.absence for member in self.members}
        self._sound = {
            x.name for x in self.members if not x.peers.faulty and x.state(now) == "ready"
        }
        self._holes_on_the_way_back = {
            (name, x.name)
            for x in self.members
            for name in x.peers.faulty
            if (found := x.latencies.get(name)) and found.value.mtu_black_hole and found.aged(now)
        }
        """An echo's answer is small and passes, but an application's need not."""
        self._nodes: list[MeasuredNode] = []
        self._links: list[Link] = []

    def add(self, source: NodeRecord) -> None:
        lost_since = self._store.lost_since(source, self._now)
        node = _node(source, self._settings.site_label, lost_since, self._now)
        links = [] if source.absence == "not_ready" else self._links_of(source)
        self._nodes.append(node)
        self._links += links
        self.parts.append((node, links))

    def _links_of(self, source: NodeRecord) -> list[Link]:
        now, absences, own_name, links = self._now, self._absences, source.name, []
        standings, bandwidths = _standings(source), source.bandwidths
        holes = self._holes_on_the_way_back
        for name, measured in sorted(source.latencies.items()):
            absence = absences.get(name, "not_ready") or source.absence
            if absence == "not_ready":
                continue
            standing, expiry = standings.get(name), EXPIRY_SECONDS
            if standing is None:
                standing, expiry = LinkRole.PASSING, self._expiry_of_former(own_name, name)
            latency = measured.aged(now, expiry)
            # A drained node may be switched off at any time, which is no fault of the network.
            if absence and latency and not latency.reachable:
                latency = None
            if latency and latency.reachable and holes and (own_name, name) in holes:
                latency = msgspec.structs.replace(latency, mtu_black_hole=True)
            tested = bandwidths.get(name)
            bandwidth = tested.aged(now, BANDWIDTH_EXPIRY_SECONDS) if tested else None
            if latency or (bandwidth and absence):
                links.append(
                    Link(source=own_name, target=name, latency=latency, bandwidth=bandwidth)
                )
                self.standings.append(standing)
        return links

    def snapshot(self, estimator: Estimator) -> Snapshot:
        return Snapshot(
            generated_at=self._began,
            warming_up=self._warming_up,
            cost=self._settings.cost,
            load_window_seconds=self._settings.load_window_seconds,
            nodes=self._nodes,
            links=self._links,
            estimator=estimator,
        )

    def _expiry_of_former(self, source: str, target: str) -> float:
        both_sound = source in self._sound and target in self._sound
        return FORMER_PEER_SECONDS if both_sound else _DOUBTED_SECONDS


def _standings(source: NodeRecord) -> dict[str, LinkRole]:
    peers = source.peers
    return {
        **dict.fromkeys(peers.rotating | peers.requested, LinkRole.PASSING),
        **dict.fromkeys(peers.close | peers.used, LinkRole.LASTING),
        **dict.fromkeys(peers.stable, LinkRole.STABLE),
        **dict.fromkeys(peers.faulty.union(source.cut_off), LinkRole.FAULTY),
    }


def _node(
    member: NodeRecord, site_label: str, lost_since: float | None, now: float
) -> MeasuredNode:
    def age(moment: float) -> float:
        return max(round(now - moment, 3), 0.0)

    session, left_at = member.session, member.last_heard_at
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
            age_seconds=age(session.heard_at),
            grace_seconds=round(session.grace_seconds, 3),
            collectors=session.report.collectors,
        )
        if session
        else None,
        last_heard_age_seconds=None if session or left_at is None else age(left_at),
        lost_age_seconds=None if lost_since is None else age(lost_since),
    )


def _count_fresh(snapshot: Snapshot) -> int:
    """Changes whenever time alone changes a snapshot, which it does only by taking things away."""
    present: list[object] = [snapshot.warming_up]
    for node in snapshot.nodes:
        present += [node.state == "ready", node.lost_age_seconds is None, node.cpu, node.memory]
        present += [gpu != gpu.unread() for gpu in node.gpus]
    with_both = [link for link in snapshot.links if link.bandwidth and link.latency]
    return sum(map(bool, present)) + len(snapshot.links) + len(with_both)
