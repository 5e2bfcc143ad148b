"""What the exporter keeps, and for how long. The clock is an argument here."""

import asyncio
import gc
import tracemalloc
from itertools import product

import pytest

from netcost import Network, State
from netcost.model.measurements import Bandwidth, Gpu, Latency, Load
from netcost.model.protocol import Hello, PeerLatency, Report
from netcost.network.diagnosis.analysis import diagnose
from netcost_exporter.assignments.peering import Peering
from netcost_exporter.assignments.peers import peers_of
from netcost_exporter.estimates import SelfCheck
from netcost_exporter.members import Dated, NodeRecord
from netcost_exporter.outputs.metrics import render_view
from netcost_exporter.settings import ExporterSettings
from netcost_exporter.snapshots import Views
from netcost_exporter.store import Store

LATER = 100.0  # Past the warm-up.


@pytest.fixture
def store():
    return Store(follows_cluster=False, now=0)


def join(store, name, *addresses, now=LATER):
    session = store.join(Hello(node=name, addresses=list(addresses), port=1), now)
    if len(store.members) < 10:
        choose_peers(store, now)
    return session


def choose_peers(store, now):
    settings = ExporterSettings()
    asyncio.run(Peering(store, Views(store, settings), SelfCheck(), settings).choose(now))


def report_link(store, session, target, address, rtt=0.001, now=LATER, port=1, refused=False):
    latency = Latency(reachable=bool(rtt), rtt_seconds=rtt)
    link = PeerLatency(name=target, address=address, latency=latency, port=port, refused=refused)
    store.record(session, Report(links=[link]), now)


def view(store, now=LATER):
    return Views(store, ExporterSettings()).current(now)


def peers(store, name):
    return {peer.name: peer.address for peer in peers_of(store.members[name], store)}


def test_a_dead_probes_last_word_expires_by_the_exporters_clock(store):
    a, views = join(store, "a", "127.0.0.1"), Views(store, ExporterSettings())
    join(store, "b", "127.0.0.2")
    report_link(store, a, "b", "127.0.0.2")
    busy = Load(latest=0.95, mean=0.95, deviation=0, age_seconds=5)
    store.record(a, Report(cpu=busy, gpus=[Gpu(id="0", vendor="amd", utilization_ratio=0)]), LATER)

    fresh, silent, expired = (views.current(LATER + wait) for wait in (20, 40, 181))
    assert (fresh.snapshot.nodes[0].state, fresh.snapshot.nodes[0].cpu.age_seconds) == ("ready", 25)
    assert (silent.snapshot.nodes[0].state, len(silent.snapshot.links)) == ("silent", 1)
    node = expired.snapshot.nodes[0]
    assert (node.cpu, node.gpus, expired.snapshot.links) == (None, [Gpu(id="0", vendor="amd")], [])
    assert len({fresh.tag, silent.tag, expired.tag}) == 3
    assert views.current(LATER + 500).tag == expired.tag


def test_a_probe_without_an_address_is_nobodys_peer_until_it_has_one(store):
    join(store, "a", "127.0.0.1")
    join(store, "b", "")
    assert peers(store, "a") == peers(store, "b") == {}
    join(store, "b", "127.0.0.2")
    assert (peers(store, "a"), peers(store, "b")) == ({"b": "127.0.0.2"}, {"a": "127.0.0.1"})


def test_peers_use_an_address_family_that_both_have(store):
    join(store, "both", "::1", "127.0.0.1")
    join(store, "both-too", "::2", "127.0.0.2")
    join(store, "six", "::3")
    join(store, "four", "127.0.0.4")
    assert peers(store, "both") == {"both-too": "127.0.0.2", "six": "::3", "four": "127.0.0.4"}
    assert peers(store, "six") == {"both": "::1", "both-too": "::2"}


@pytest.mark.parametrize("departure", ["another probe has it", "goodbye", "hang-up", "moved"])
def test_no_answer_from_a_departed_probes_address_is_filed_under_its_node(store, departure):
    a, old = join(store, "a", "127.0.0.1"), join(store, "old", "127.0.0.2")
    store.record(old, Report(), LATER)
    {
        "another probe has it": lambda: join(store, "new", "127.0.0.2"),
        "goodbye": lambda: store.leave(store.members["old"]),
        "hang-up": old.hang_up,
        "moved": lambda: join(store, "old", "127.0.0.3"),
    }[departure]()
    report_link(store, a, "old", "127.0.0.2")
    assert view(store).snapshot.links == []


@pytest.mark.parametrize(
    ("pod", "cut_first", "wait", "state"),
    [
        ("uid", False, 6, State.MEASURED),
        ("uid", True, 6, State.UNREACHABLE),
        ("uid", False, 61, State.UNREACHABLE),
        (None, False, 6, State.UNREACHABLE),
    ],
    ids=["killed pod", "cut before", "no new pod comes", "plain host"],
)
def test_the_address_of_a_killed_pod_is_no_fault_of_the_network(store, pod, cut_first, wait, state):
    a, b = join(store, "a", "127.0.0.1"), join(store, "b", "127.0.0.2")
    report_link(store, a, "b", "127.0.0.2", rtt=None if cut_first else 0.001)
    b.pod_uid = pod
    b.hang_up()
    report_link(store, a, "b", "127.0.0.2", rtt=None, now=LATER + wait)
    seen = view(store, LATER + wait)
    assert seen.network.matrix().state[0, 1] == state
    assert seen.network.matrix().age_seconds[0, 1] == (wait if state == State.MEASURED else 0)
    assert seen.snapshot.nodes[1].state == "silent"


def test_a_node_that_is_cut_off_is_unreachable_both_ways_though_it_cannot_say_so(store):
    a, b = join(store, "a", "127.0.0.1"), join(store, "b", "127.0.0.2")
    report_link(store, a, "b", "127.0.0.2")
    report_link(store, b, "a", "127.0.0.1")
    for now in LATER + 6, LATER + 400:
        report_link(store, a, "b", "127.0.0.2", rtt=None, now=now)
        states = view(store, now).network.matrix().state
        assert states[0, 1] == states[1, 0] == State.UNREACHABLE


def test_a_node_that_is_cut_off_across_a_restart_stays_unreachable_until_it_says_hello(store):
    a = join(store, "a", "127.0.0.1", now=1)
    for now in 1, 400:
        report_link(store, a, "b", "127.0.0.2", rtt=None, now=now)
        assert peers(store, "a") == {"b": "127.0.0.2"}
        assert view(store, now).network.matrix().state[0, 1] == State.UNREACHABLE
    join(store, "b", "127.0.0.3", now=400)
    assert [peer.address for peer in peers_of(store.members["a"], store)] == ["127.0.0.3"]


@pytest.mark.parametrize(
    ("answer", "measured"),
    [({}, ["b"]), ({"rtt": None, "refused": True}, ["b"]), ({"port": None}, [])],
    ids=["pings", "only refuses", "echoed a moment ago"],
)
def test_a_host_whose_probe_is_dead_across_a_restart_stays_silent(store, answer, measured):
    a = join(store, "a", "127.0.0.1", now=1)
    report_link(store, a, "b", "127.0.0.2", now=1, **answer)
    assert view(store, 14).snapshot.warming_up
    for now in 16, 86400:
        report_link(store, a, "b", "127.0.0.2", now=now, **answer)
        store.tidy(list(store.members), now, forget_after=600)
        findings = diagnose(view(store, now).snapshot).document.findings
        assert [(x.kind, x.nodes) for x in findings] == [("silent_probe", ["b"])]
        assert list(peers(store, "a")) == measured

    join(store, "b", "127.0.0.2", now=86400)
    store.leave(store.members["b"], saying_goodbye=True)
    assert store.members["b"].state(86400) == "no_probe"


@pytest.mark.parametrize(("killed", "kind"), [(True, "silent_probe"), (False, "unreachable_link")])
def test_a_closed_port_is_a_cut_only_while_its_probe_reports(store, killed, kind):
    a, b = join(store, "a", "127.0.0.1"), join(store, "b", "127.0.0.2")
    if killed:
        b.hang_up()
    report_link(store, a, "b", "127.0.0.2", rtt=None, refused=True)
    assert [x.kind for x in diagnose(view(store).snapshot).document.findings] == [kind]


def test_only_a_host_whose_probe_left_in_good_order_is_dropped_unasked(store):
    a = join(store, "a", "127.0.0.1", now=1)
    report_link(store, a, "cut-off-earlier", "127.0.0.2", rtt=None, now=1)
    join(store, "dead", "127.0.0.3")
    join(store, "stopped", "127.0.0.4")
    store.leave(store.members["stopped"], saying_goodbye=True)
    assert view(store, LATER + 60).snapshot.nodes[-1].last_heard_age_seconds == 60

    store.tidy(list(store.members), LATER + 86400, forget_after=600)
    assert list(store.members) == ["a", "cut-off-earlier", "dead"]
    for name in "cut-off-earlier", "dead":
        store.forget_host(name, LATER + 86400)
    assert peers(store, "a") == {}


@pytest.mark.parametrize("absence", ["drained", "not_ready"])
def test_an_absent_node_is_marked_leaves_the_plan_and_raises_no_alarm(store, absence):
    a = join(store, "a", "127.0.0.1")
    join(store, "b", "127.0.0.2")
    report_link(store, a, "b", "127.0.0.2", rtt=None)
    store.put_node("b", {}, absence)
    snapshot = view(store).snapshot
    assert (snapshot.nodes[1].state, snapshot.links) == (absence, [])
    assert peers(store, "a") == {}
    assert State.UNREACHABLE not in Network(snapshot).matrix().state
    store.put_node("b", {}, None)
    assert list(peers(store, "a")) == ["b"]


def test_a_cordoned_node_keeps_its_true_distance_for_the_pods_that_still_run_on_it(store):
    a, b, _ = (join(store, name, f"127.0.0.{n}") for n, name in enumerate(["a", "b", "far"], 1))
    report_link(store, a, "b", "127.0.0.2")
    store.members["a"].bandwidths["b"] = Dated(Bandwidth(bytes_per_second=1e9), LATER)
    store.put_node("b", {}, "drained")
    assert list(peers(store, "b")) == ["a", "far"]

    now = LATER + 500
    for session in store.sessions.values():
        session.hear(now)
    report_link(store, a, "far", "127.0.0.3", rtt=0.1, now=now)
    report_link(store, b, "a", "127.0.0.1", rtt=0.001, now=now)
    cell = view(store, now).network.matrix(["a"], ["b"])
    assert (cell.rtt_seconds.item(), cell.bandwidth_bytes_per_second.item()) == (0.001, 1e9)
    assert b'source="b"' not in render_view(view(store, now))


def test_warm_up_ends_when_nine_in_ten_have_reported_or_after_15_seconds():
    store = Store(follows_cluster=True, now=0)
    assert store.is_warming_up(99), "the Nodes are not known"
    store.knows_nodes = True
    for number in range(10):
        store.put_node(f"n{number}", {}, None)
    for number in range(9):
        assert store.is_warming_up(14)
        assert not store.is_warming_up(15)
        store.record(join(store, f"n{number}", now=1), Report(), 1)
    assert not store.is_warming_up(1)


@pytest.mark.slow
def test_series_and_memory_return_after_50_nodes_are_replaced(store):
    def generation(number):
        now = LATER + 1000 * number
        for member in store.members.values():
            store.leave(member)
        store.tidy(list(store.members), now, forget_after=600)
        sessions = [join(store, f"g{number}-{n}", f"127.0.1.{n + 1}", now=now) for n in range(50)]
        choose_peers(store, now)
        for session in sessions:
            for name, address in peers(store, session.node).items():
                report_link(store, session, name, address, now=now)
        series = render_view(view(store, now)).count(b"\n")
        store.outdated.clear()
        gc.collect()
        return series, tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        (series, memory), *_, (series_after, memory_after) = map(generation, range(4))
    finally:
        tracemalloc.stop()
    assert series_after == pytest.approx(series, rel=0.05)
    assert memory_after < 1.25 * memory
    assert (len(store.members), len(store.sessions)) == (50, 50)


def test_a_former_peers_value_lasts_two_minutes_unless_either_node_has_a_fault(store):
    a, _, _ = (join(store, name, f"127.0.0.{n}") for n, name in enumerate("abc", 1))
    report_link(store, a, "b", "127.0.0.2")
    store.members["a"].peers.discard("b")

    def age(after):
        for session in store.sessions.values():
            session.hear(LATER + after)
        link = view(store, LATER + after).network.link("a", "b")
        return link and link.latency.age_seconds

    assert [age(119), age(121), age(40)] == [119, None, 40]
    report_link(store, a, "c", "127.0.0.3", rtt=None, now=LATER + 40)
    assert age(40) is None


def test_only_the_newest_former_peers_and_the_confirmed_ones_are_kept():
    member, latency = NodeRecord(name="a"), Latency(reachable=True, rtt_seconds=1)
    member.latencies = {f"n{at}": Dated(latency, at) for at in range(100)}
    member.bandwidths = {f"n{at}": Dated(Bandwidth(bytes_per_second=1), at) for at in range(100)}
    member.peers.stable, member.confirmed = {"n0"}, {"n1"}
    member.forget_former_peers(100, keeping=2)
    assert (set(member.latencies), len(member.bandwidths)) == ({"n0", "n1", "n98", "n99"}, 4 + 32)
    member.forget_former_peers(1000, keeping=2)
    assert (set(member.latencies), member.confirmed) == ({"n0"}, set())


@pytest.mark.parametrize(
    ("rate", "lower_bound", "at", "kept"),
    [
        (5, True, 7200, 10),
        (20, True, 7200, 20),
        (5, False, 7200, 5),
        (5, True, 90_000, 5),
        (3, True, 1, 3),
    ],
)
def test_a_lower_bound_does_not_replace_a_fresh_exact_rate_somewhat_above_it(
    rate, lower_bound, at, kept
):
    member = NodeRecord(name="a")
    member.file_bandwidth("b", Dated(Bandwidth(bytes_per_second=10), 0))
    member.file_bandwidth("b", Dated(Bandwidth(bytes_per_second=rate, lower_bound=lower_bound), at))
    assert (member.bandwidths["b"].value.bytes_per_second, member.tested_at("b")) == (kept, at)


def test_a_probe_whose_pod_never_says_hello_is_silent_until_the_pod_is_gone():
    store, pods = Store(follows_cluster=True, now=0), {"stuck"}
    store.runs_probe, store.knows_nodes = pods.__contains__, True
    for name in "stuck", "virtual":
        store.put_node(name, {}, None)

    def findings(now):
        store.tidy(list(store.members), now, forget_after=600)
        snapshot = Views(store, ExporterSettings()).current(now).snapshot
        return [(x.kind, x.nodes) for x in diagnose(snapshot).document.findings]

    assert findings(LATER) == findings(LATER + 290) == []
    assert findings(LATER + 310) == [("silent_probe", ["stuck"])]
    pods.clear()
    assert findings(LATER + 320) == []


def test_a_node_whose_probes_pod_is_deleted_is_not_unreachable_for_long():
    store = Store(follows_cluster=True, now=0)
    store.knows_nodes, addresses = True, {x: f"127.0.0.{n}" for n, x in enumerate("abcd", 1)}
    for name in addresses:
        store.put_node(name, {}, None)
    sessions = {name: join(store, name, address) for name, address in addresses.items()}

    def findings(now):
        for source, target in product("abc", addresses):
            rtt = None if target == "d" else 0.001
            report_link(store, sessions[source], target, addresses[target], rtt, now)
        return [(x.kind, x.nodes) for x in diagnose(view(store, now).snapshot).document.findings]

    assert findings(LATER) == [("unreachable_node", ["d"])]
    store.leave(store.members["d"])  # What the watch of the probes' pods does.
    assert findings(LATER + 41) == []


def test_a_new_probe_is_not_vouched_for_by_the_values_of_the_one_before(store):
    old = join(store, "a", "10.0.0.1")
    join(store, "b", "10.0.0.2")
    report_link(store, old, "b", "10.0.0.2")
    assert not store.members["a"].awaits_first_answers(LATER)
    new = join(store, "a", "10.0.0.1", now=LATER + 1)
    assert store.members["a"].awaits_first_answers(LATER + 2)
    report_link(store, new, "b", "10.0.0.2", now=LATER + 3)
    assert not store.members["a"].awaits_first_answers(LATER + 3)
