"""How often probes must be heard from."""

import pytest

from netcost.model.measurements import Latency
from netcost.model.protocol import Hello, PeerLatency, Receipt, Report
from netcost.network.diagnosis.analysis import diagnose
from netcost_exporter import sessions
from netcost_exporter.sessions import Session
from netcost_exporter.store import Store
from tests.exporter.test_store import LATER, join, view


@pytest.fixture
def store():
    return Store(follows_cluster=False, now=0)


@pytest.mark.parametrize(
    ("count", "poll", "grace"), [(2, 30, 0), (1200, 30, 0), (2400, 60, 10), (10_000, 120, 20)]
)
def test_polls_are_held_longer_and_reports_are_rarer_among_many_probes(count, poll, grace):
    session = Session(Hello(node="a", addresses=[], port=1), 0)
    session.pace_polls(count)
    session.pace_reports(count, is_watched=True)
    assert (session.poll_seconds, session.grace_seconds) == (poll, grace)


def report(target, address, method="udp"):
    latency = Latency(reachable=True, rtt_seconds=0.001, method=method)
    return Report(links=[PeerLatency(name=target, address=address, latency=latency)])


@pytest.fixture
def resting(store, monkeypatch):
    """The sessions of `a` and `b`, which may each leave out two reports."""
    monkeypatch.setattr(sessions, "_SESSIONS_A_SKIP", 1)
    a, b = join(store, "a", "127.0.0.1"), join(store, "b", "127.0.0.2")
    store.record(a, report("b", "127.0.0.2"), LATER)
    store.record(b, report("a", "127.0.0.1"), LATER)
    return a, b


def silent(store, after):
    findings = diagnose(view(store, LATER + after).snapshot).document.findings
    return [name for x in findings if x.kind == "silent_probe" for name in x.nodes]


def test_a_probe_is_silent_only_after_its_grace(store, resting):
    assert (silent(store, 41), silent(store, 43)) == ([], ["a", "b"])
    assert [resting[0].is_silent(LATER + after) for after in (49, 51)] == [False, True]


def test_a_frozen_probe_gets_no_grace_once_a_peer_misses_its_echo(store, resting):
    store.record(resting[0], report("b", "127.0.0.2", "icmp"), LATER + 6)
    assert (silent(store, 21), silent(store, 23)) == ([], ["b"])


def test_a_doubted_probe_has_time_to_answer_its_poll(store, resting):
    (a, b), revision = resting, resting[1].revision
    store.record(a, report("b", "127.0.0.2", "icmp"), LATER + 25)
    assert (b.revision, silent(store, 26), silent(store, 38)) == (revision + 1, [], ["b"])
    b.hear(LATER + 26)
    store.record(a, report("b", "127.0.0.2", "icmp"), LATER + 35)
    assert (b.revision, silent(store, 55)) == (revision + 1, [])


@pytest.mark.parametrize(
    "sent", [Report(), report("b", "127.0.0.2", "icmp"), report("b", "127.0.0.3")]
)
def test_grace_needs_links_that_are_all_echoed_and_taken(store, resting, sent):
    store.record(resting[0], sent, LATER + 1)
    assert resting[0].grace_seconds == 0


async def test_the_answer_to_a_report_tells_the_grace(rig, monkeypatch):
    await rig.start()
    a, b = [
        await rig.client.hello(Hello(node=name, addresses=[f"127.0.1.{at}"], port=1))
        for at, name in enumerate("ab", 1)
    ]
    assert await rig.client.report(a, report("b", "127.0.1.2")) == Receipt()
    monkeypatch.setattr(sessions, "_SESSIONS_A_SKIP", 1)
    assert await rig.client.report(b, report("a", "127.0.1.1")) == Receipt(grace_seconds=20)
