"""A cluster with more nodes than peers, whose views are made in the background."""

import asyncio
import json
import threading
import time
from functools import partial
from itertools import permutations
from operator import add
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from benchmarks.data_centre import DataCentre
from netcost import RefusedError
from netcost.model.api import MAX_USED_PAIRS, Progress, RemeasureRequest
from netcost.model.labels import ZONE
from netcost.model.snapshot import EstimateError, Estimator
from netcost.network.documents import matrix_document
from netcost_exporter import doctor, estimates, snapshots
from netcost_exporter.assignments import coordinator, peering, request
from netcost_exporter.outputs import matrix_json, metrics
from netcost_exporter.pacing import in_worker
from netcost_exporter.settings import AccessSettings, BandwidthSettings
from tests.support import eventually, running

NAMES = [f"n{number:02}" for number in range(20)]
PEERS = 8
SETTINGS = {"peers": PEERS, "bandwidth": BandwidthSettings(enabled=False)}


class Large:
    def __init__(self, rig):
        self.rig, self.turn = rig, 0

    async def start(self, **settings):
        await self.rig.start(**SETTINGS | settings)
        zones = ({ZONE: f"zone-{number % 2}"} for number in range(len(NAMES)))
        await asyncio.gather(*(self.rig.add(name, labels=next(zones)) for name in NAMES))
        await self.settled()

    def told(self):
        return {(a, peer.name) for a, probe in self.rig.probes.items() for peer in probe.work.peers}

    def chosen(self, reason):
        members = self.rig.exporter.store.members
        return {(a, b) for a, member in members.items() for b in getattr(member.peers, reason)}

    def stranger(self):
        known = self.rig.exporter.store.members
        return next((a, b) for a, b in permutations(NAMES[::-1], 2) if b not in known[a].latencies)

    async def settled(self):
        """Until every probe has the peers of this turn, and the snapshot their round trips."""
        store = self.rig.exporter.store
        await self.rig.exporter.peering.choose(asyncio.get_running_loop().time())

        async def in_step():
            wanted = {(a, b) for a, member in store.members.items() for b in member.peers.all()}
            return self.told() == wanted <= (await self.rig.links()).keys()

        await eventually(in_step)
        await eventually(partial(self.rig.exporter._views.shows, store.revision))

    async def next_turn(self):
        self.turn += 1
        await self.settled()

    async def link_series(self):
        lines = (await self.rig.get("/metrics")).splitlines()
        return {line.split()[0] for line in lines if line.startswith("netcost_link_")}


@pytest.fixture
def large(rig, monkeypatch):
    large = Large(rig)
    monkeypatch.setattr(snapshots, "_MOST_NODES_ON_DEMAND", 0)
    monkeypatch.setattr(snapshots, "_REUSE_SECONDS", 0.05)
    monkeypatch.setattr(estimates, "_LOOK_SECONDS", 0.1)
    monkeypatch.setattr(peering.Peering, "_turn_now", lambda _: large.turn)
    return large


async def test_rotation_explores_keeps_few_old_values_and_changes_no_series(large, rig):
    await large.start()
    await large.next_turn()
    first, series = large.chosen("rotating"), await large.link_series()
    await large.next_turn()
    gone = first - large.told()
    assert len(gone) > len(first) / 2
    assert gone & (await rig.links()).keys(), "a pair that rotated away lost its value"
    assert len(series) > 5 * len(NAMES) * PEERS / 2
    assert await large.link_series() == series
    assert max(len(probe.work.peers) for probe in rig.probes.values()) == PEERS


async def test_a_faulty_link_stays_watched_and_exported_until_it_heals(large, rig):
    await large.start()
    pair, cut = min(large.chosen("rotating")), True
    rig.rtt = lambda *ends: None if cut and set(ends) == set(pair) else 0.001
    await rig.finished(await rig.client.remeasure())
    while pair in large.chosen("rotating") | large.chosen("close"):
        await large.next_turn()
    assert {pair, pair[::-1]} <= large.told()
    assert 'link_up{{source="{}",target="{}"}} 0.0'.format(*pair) in await rig.get("/metrics")
    cut = False
    await rig.client.remeasure()
    await eventually(lambda: pair not in large.told())


async def test_a_scrape_does_not_wait_for_the_worker_and_follows_the_views(large, rig, monkeypatch):
    monkeypatch.setattr(metrics, "_LASTING_SECONDS", 0)
    await large.start()
    await rig.add("newcomer")

    async def is_shown():
        return 'netcost_node_state{node="newcomer",state="ready"}' in await rig.get("/metrics")

    await eventually(is_shown)
    done = threading.Event()
    async with running(in_worker(done.wait, 60)):
        try:
            assert await asyncio.wait_for(is_shown(), 30)
        finally:
            done.set()


async def test_each_view_is_diagnosed_once(large, monkeypatch):
    diagnosed, diagnose = [], doctor.diagnose

    def noting(snapshot, *args, **kwargs):
        diagnosed.append(snapshot.generated_at)
        return diagnose(snapshot, *args, **kwargs)

    monkeypatch.setattr(doctor, "diagnose", noting)
    monkeypatch.setattr(doctor, "_PAUSE_SECONDS", 0.005)
    monkeypatch.setattr(doctor, "_CORE_SHARE", 1)
    await large.start()
    await eventually(lambda: len(diagnosed) > 5)
    assert len(set(diagnosed)) == len(diagnosed)


async def test_a_restarted_exporter_gives_out_the_same_lasting_peers(large, rig):
    rig.rtt = lambda a, b: 0.001 * (1 + (int(a[1:]) * int(b[1:])) % 7)
    await large.start()
    guessed = large.chosen("close")
    await large.next_turn()
    await rig.finished(await rig.client.remeasure())
    before = large.chosen("stable"), large.chosen("close")
    assert before[1] != guessed
    await rig.restart(**SETTINGS)
    await large.settled()
    assert (large.chosen("stable"), large.chosen("close")) == before


async def test_nodes_of_a_rare_address_family_become_each_others_peers(large, rig):
    await large.start()
    rare = [f"{letter}-six" for letter in "amz"]
    for number, name in enumerate(rare):
        await rig.add(name, addresses=[f"fd00::{number + 1}"])
    await large.settled()
    assert {pair for pair in large.told() if {*pair} & {*rare}} == set(permutations(rare, 2))


async def test_peers_rotate_faster_at_first(rig, monkeypatch):
    await rig.start(rotation_seconds=300)
    began = time.monotonic()

    def turns_in_five_minutes(after):
        turns = set()
        for second in range(after, after + 300):
            clock = SimpleNamespace(
                time=partial(int, second), monotonic=partial(add, began, second)
            )
            with monkeypatch.context() as patch:
                patch.setattr(peering, "time", clock)
                turns.add(rig.exporter.peering._turn_now())
        return len(turns)

    assert (turns_in_five_minutes(after=300), turns_in_five_minutes(after=900)) == (5, 1)
    monkeypatch.setattr(peering, "_FEWEST_QUICK_NODES", 0)
    assert turns_in_five_minutes(after=0) > turns_in_five_minutes(after=300) == 5


def test_links_that_a_turn_replaces_count_towards_a_new_fit():
    centre = DataCentre(4)
    turns = [(0, 1), (1, 2), (2, 3)], [(0, 1), (1, 3), (3, 2)]
    first, second = (snapshots.View(centre.snapshot(pairs), tag="") for pairs in turns)
    links, changes = estimates._changes(first, np.zeros(0))
    assert [changes, *(estimates._changes(view, links)[1] for view in (first, second))] == [3, 0, 2]


async def test_a_probe_that_restarts_wakes_only_its_peers(large, rig):
    await large.start()
    store = rig.exporter.store
    await eventually(lambda: not store.outdated)
    before = {session.node: session.revision for session in store.sessions.values()}
    await rig.connect("n00")
    await large.settled()
    await eventually(lambda: not store.outdated)
    woken = {x.node for x in store.sessions.values() if x.revision != before[x.node]}
    assert woken - {"n00"} == store.members["n00"].peers.all()


@pytest.mark.parametrize("bandwidth", [False, True])
async def test_a_named_pair_is_measured_though_no_peer_and_shown_when_done(
    large, rig, monkeypatch, bandwidth
):
    monkeypatch.setattr(coordinator, "_WAKES_A_SECOND", 1e-3)  # Nothing but what is asked for.
    await large.start(bandwidth=BandwidthSettings())
    monkeypatch.setattr(snapshots, "_REUSE_SECONDS", 60)
    monkeypatch.setattr(snapshots, "_LONGEST_PAUSE_SECONDS", 60)
    pair, rig.rtt = large.stranger(), lambda *_: 0.0015
    asked = RemeasureRequest(pairs=[pair], bandwidth=bandwidth)
    done = await rig.finished(await rig.client.remeasure(asked))
    [link] = [x for x in (await rig.client.snapshot()).links if (x.source, x.target) == pair]
    assert (link.latency.rtt_seconds, bool(link.bandwidth)) == (0.0015, bandwidth)
    assert (done.nodes, done.latency) == ([pair[0]], Progress(total=1, measured=1))
    assert done.bandwidth == Progress(total=int(bandwidth), measured=int(bandwidth))
    await eventually(lambda: not {pair, pair[::-1]} & large.told())


async def test_a_named_pair_that_cannot_be_measured_is_said_to_be_skipped(large, rig):
    await large.start()
    source, target = large.stranger()
    rig.exporter.store.leave(rig.exporter.store.members[target])
    done = await rig.finished(
        await rig.client.remeasure(RemeasureRequest(pairs=[(source, target)]))
    )
    assert done.latency.skipped == {"a pair's round trip could not be measured": 1}


async def test_a_request_for_everything_is_bounded_and_says_so(large, rig, monkeypatch):
    monkeypatch.setattr(request, "MOST_SWEPT_LINKS", 50)
    await large.start(bandwidth=BandwidthSettings())
    links = len(large.chosen("stable") | large.chosen("close"))
    progress = (await rig.client.remeasure()).bandwidth
    assert progress.total == links
    assert progress.skipped == {"a request tests at most 50 links": links - 50}


async def test_used_pairs_are_bounded_replaced_and_expire(large, rig, monkeypatch):
    await large.start(access=AccessSettings(token="secret"))
    pair = large.stranger()
    with pytest.raises(RefusedError, match="401"):
        await (await rig.client_with(None)).state_used_pairs([pair])
    with pytest.raises(RefusedError, match=f"400.*{MAX_USED_PAIRS}"):
        await rig.client.state_used_pairs([pair] * (MAX_USED_PAIRS + 1))
    hub = [("n10", name) for name in NAMES]
    assert (await rig.client.state_used_pairs(hub)).measured == PEERS

    stated = [pair, pair[::-1], ("n00", "gone")]
    assert (await rig.client.state_used_pairs(stated)).measured == 1
    assert large.chosen("used") == {pair, pair[::-1]}
    await large.settled()
    assert 'netcost_link_up{{source="{}",target="{}"}}'.format(*pair) in await large.link_series()

    monkeypatch.setattr(peering, "USED_PAIRS_SECONDS", 0)
    await rig.client.state_used_pairs([pair])
    rig.exporter.store.nodes_changed.set()
    await eventually(lambda: pair not in large.told())


async def test_the_error_of_estimates_is_that_against_the_newly_explored_pairs(large, rig):
    await large.start()
    assert "netcost_estimate_error_ratio{" not in await rig.get("/metrics")
    known = (await rig.links()).keys()
    rig.rtt = lambda *ends: 0.001 if ends in known else 0.004
    await large.next_turn()

    async def error():
        text = await rig.get("/metrics")
        return text.partition('netcost_estimate_error_ratio{statistic="median"} ')[2].split()[:1]

    assert float(*await eventually(error)) == pytest.approx(0.75, abs=0.02)


async def test_answers_that_are_made_in_pieces_equal_those_made_whole(large, rig, monkeypatch):
    monkeypatch.setattr(snapshots, "_ENCODED_AT_ONCE", 7)
    monkeypatch.setattr(matrix_json, "_CELLS_A_BAND", 70)
    await large.start()
    error = EstimateError(median_ratio=0.05, p90_ratio=0.2, pairs=9)
    snapshot = msgspec.structs.replace(
        await rig.client.snapshot(), estimator=Estimator(error=error)
    )
    view = snapshots.View(snapshot, tag="fixed")
    monkeypatch.setattr(snapshots.Views, "current", lambda *_: view)
    for encoding in "gzip", "identity", "gzip;q=0":
        async with rig.http.get(
            "/api/v1/snapshot", headers={"Accept-Encoding": encoding}
        ) as answer:
            assert ("Content-Encoding" in answer.headers) == (encoding == "gzip")
            assert await answer.json() == json.loads(view.snapshot.to_json())
    whole = msgspec.json.encode(matrix_document(view.network))
    assert await rig.get("/api/v1/matrix") == json.loads(whole)

    async with rig.http.get("/api/v1/matrix", params={"sources": "n00,n01,n02,n03,zz"}) as answer:
        assert answer.status == 404

    monkeypatch.setattr(matrix_json, "MAX_CELLS", 399)
    async with rig.http.get("/api/v1/matrix") as answer:
        assert answer.status == 400
        assert "`nodes=`, or take /api/v1/snapshot" in (await answer.json())["detail"]
