"""The pinger's rules, on a simulated link and clock. tests/mesh runs it on real links."""

import random
from types import SimpleNamespace

import pytest

from netcost.model.protocol import AssignedPeer
from netcost.network.cost import proven_loss
from netcost_probe.health import Health
from netcost_probe.latency import pinger as pinger_module
from netcost_probe.latency.pinger import Pinger
from netcost_probe.latency.transport import REFUSED


class Simulation:
    """`link(method, size)` gives a packet's round trip, or None to lose it. It may read `flow`."""

    def __init__(self, monkeypatch):
        self.now = self._next_tick = 1000.0
        self.link = lambda method, size: 0.001
        self.sent, self.news = [], []
        transports = {method: self._transport(method) for method in ("icmp", "udp", "tcp")}
        monkeypatch.setattr(pinger_module, "_TRANSPORTS", transports)
        monkeypatch.setattr(pinger_module, "time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr(pinger_module, "route_mtu", lambda _: 65536)
        monkeypatch.setattr(Pinger, "_tick_in", self._tick_in)
        self.pinger = Pinger(["127.0.0.1"], Health(), on_news=self._note_news)
        self.assign(1)

    def assign(self, count, mtu=1500, **more):
        peers = [
            AssignedPeer(name=f"p{n}", address="127.0.0.1", port=1, mtu=mtu) for n in range(count)
        ]
        self.pinger.assign(peers, **more)

    def run(self, seconds):
        """The first peer's latency, that much later."""
        end = self.now + seconds
        while self._next_tick <= end:
            self.now = self._next_tick
            self.pinger._tick()
        self.now = end
        return next((link.latency for link in self.pinger.report()), None)

    def _tick_in(self, seconds):
        self._next_tick = self.now + seconds

    def _note_news(self):
        self.news += [link.latency for link in self.pinger.report()[:1]]

    def _transport(self, method):
        arriving = {}

        def send(peer, token, size, flow):
            self.flow = flow
            self.sent.append((self.now, peer.name))
            if (rtt := self.link(method, size)) is not None:
                arriving[token] = rtt

        def answers():
            while arriving:
                yield arriving.popitem()

        return lambda address: SimpleNamespace(
            address=address,
            send=send,
            answers=answers,
            forget=lambda _: None,
            publish=lambda flow: 100 + flow,
        )


@pytest.fixture(params=[1, 2, 3])
def simulation(monkeypatch, request):
    random.seed(request.param)
    return Simulation(monkeypatch)


def test_a_clean_link_reads_no_loss_for_a_packet_a_second(simulation):
    latency = simulation.run(120)
    assert (latency.rtt_seconds, latency.jitter_seconds, latency.loss_ratio) == (0.001, 0, 0)
    assert 120 <= len(simulation.sent) <= 135
    assert len(simulation.news) == 1


def test_one_stray_slow_packet_changes_nothing(simulation):
    simulation.run(20)
    stray = iter([0.5])
    simulation.link = lambda method, size: 0.001 if size else next(stray, 0.001)
    seen = {(x.rtt_seconds, x.jitter_seconds) for x in (simulation.run(1) for _ in range(15))}
    assert seen == {(0.001, 0)}
    assert len(simulation.news) == 1


@pytest.mark.parametrize("first", [0.010, 0.0055], ids=["at once", "with a packet under way"])
def test_a_tenfold_round_trip_is_news(simulation, first):
    simulation.run(20)
    rtts = iter([first])
    simulation.link = lambda _, size: 0.010 if size else next(rtts, 0.010)
    simulation.run(8)
    assert simulation.news[-1].rtt_seconds == 0.010


def test_five_percent_loss_is_read_and_clears_again(simulation):
    simulation.run(100)
    simulation.link = lambda *_: None if random.random() < 0.05 else 0.001
    assert 0.03 <= simulation.run(120).loss_ratio <= 0.07
    simulation.link = lambda *_: 0.001
    assert simulation.run(65).loss_ratio == 0


def test_heavy_loss_is_neither_a_cut_nor_a_black_hole(simulation):
    simulation.run(10)
    simulation.link = lambda *_: None if random.random() < 0.5 else 0.001
    readings = [simulation.run(1) for _ in range(300)]
    assert all(latency.reachable and not latency.mtu_black_hole for latency in readings)
    assert readings[-1].loss_ratio == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("peers", [1, 64])
def test_a_cut_is_news_and_leaves_no_loss_behind(simulation, peers):
    simulation.assign(peers)
    simulation.run(20)
    simulation.link = lambda *_: None
    simulation.run(8)
    assert not simulation.news[-1].reachable
    assert simulation.news[-1].rtt_seconds is None
    simulation.run(60)
    simulation.link = lambda *_: 0.002
    latency = simulation.run(15)
    assert (latency.rtt_seconds, latency.loss_ratio, latency.method) == (0.002, 0, "udp")
    assert not any(latency.mtu_black_hole for latency in simulation.news)


def test_a_filter_moves_a_link_down_the_methods_and_back_with_no_alarm(simulation):
    simulation.run(10)
    for filtered, method in [({"udp"}, "icmp"), ({"icmp", "udp"}, "tcp"), (set(), "udp")]:
        simulation.link = lambda used, size, filtered=filtered: None if used in filtered else 0.001
        latency = simulation.run(35)
        assert (latency.method, latency.loss_ratio) == (method, 0)
    assert all(latency.reachable and not latency.mtu_black_hole for latency in simulation.news)


def test_a_black_hole_shows_and_clears(simulation):
    simulation.link = lambda method, size: None if size > 1400 else 0.001
    latency = simulation.run(25)
    assert (latency.mtu_black_hole, latency.loss_ratio) == (True, 0)
    simulation.link = lambda *_: 0.001
    assert not simulation.run(11).mtu_black_hole


@pytest.mark.parametrize("restarts_after", range(0, 30, 3))
def test_a_peers_probe_that_restarts_hides_no_black_hole(simulation, restarts_after):
    def link(method, size):
        is_down = 0 <= simulation.now - began - restarts_after < 8
        return None if size > 1400 or (is_down and method == "udp") else 0.001

    simulation.run(30)
    began, simulation.link = simulation.now, link
    readings = [simulation.run(1) for _ in range(60)]
    shown = [latency.mtu_black_hole for latency in readings if latency]
    assert shown == sorted(shown)
    assert shown[25 + 8]


def test_250_peers_at_once_are_spread_out(simulation):
    simulation.assign(250)
    simulation.run(5)
    assert len(simulation.pinger.report()) == 250
    times = [at for at, _ in simulation.sent]
    assert max(map(times.count, set(times))) <= 2 * 8


def test_packets_during_a_bandwidth_test_are_no_samples_but_still_find_a_cut(simulation):
    simulation.run(10)
    simulation.assign(1, hushed=["p0"])
    simulation.link = lambda *_: None if random.random() < 0.1 else 0.5
    latency = simulation.run(30)
    assert (latency.rtt_seconds, latency.loss_ratio) == (0.001, 0)
    simulation.link = lambda *_: None
    assert not simulation.run(8).reachable


@pytest.mark.parametrize("seconds", [2.5, 3, 3.5, 4, 6, 30])
def test_a_peer_whose_probe_restarts_shows_no_loss(simulation, seconds):
    simulation.run(60 + random.random())
    back_at = simulation.now + seconds
    simulation.link = lambda method, _: (
        0.001 if method == "icmp" or simulation.now > back_at else None
    )
    readings = [latency for _ in range(50) if (latency := simulation.run(1))]
    assert all(x.reachable and not x.bad_flows and proven_loss(x) < 0.01 for x in readings)
    assert readings[-1].method == "udp"


@pytest.mark.parametrize("seconds", [2.5, 3, 3.5, 4, 4.5, 6, 30])
@pytest.mark.parametrize("handshake", [REFUSED, 0.001], ids=["killed", "frozen"])
def test_nor_does_it_where_icmp_is_filtered(simulation, seconds, handshake):
    simulation.run(60 + random.random())
    back_at = simulation.now + seconds
    simulation.link = lambda method, _: (
        0.001
        if method != "icmp" and simulation.now > back_at
        else (handshake if method == "tcp" else None)
    )
    for _ in range(50):
        simulation.run(1)
        for link in simulation.pinger.report():
            assert link.refused or (link.latency.reachable and proven_loss(link.latency) < 0.01)
    assert link.latency.method == "udp"


@pytest.mark.parametrize("icmp", [0.001, None])
def test_nor_does_it_between_bandwidth_tests(monkeypatch, icmp):
    for seed in range(40):
        random.seed(seed)
        simulation = Simulation(monkeypatch)
        simulation.run(20 + random.random())
        back_at = simulation.now + random.uniform(2, 5)
        simulation.link = lambda method, _, up=back_at, clock=simulation: (
            0.001 if clock.now > up else {"icmp": icmp, "tcp": REFUSED}.get(method)
        )
        for _ in range(8):
            simulation.assign(1, hushed=random.choice([["p0"], []]))
            simulation.run(1)
        simulation.assign(1)
        assert proven_loss(simulation.run(5)) < 0.02, seed


def test_a_probe_that_thaws_is_soon_echoed_again_where_icmp_is_filtered(simulation):
    simulation.run(20)
    simulation.link = lambda method, _: 0.001 if method == "tcp" else None
    assert simulation.run(10).method == "tcp"
    simulation.link = lambda method, _: None if method == "icmp" else 0.001
    assert simulation.run(5).method == "udp"


def test_a_host_that_stops_refusing_is_plainly_unreachable(simulation):
    simulation.run(20)
    for handshake in REFUSED, None:
        simulation.link = lambda method, _, answer=handshake: answer if method == "tcp" else None
        simulation.run(10)
        (link,) = simulation.pinger.report()
        assert (link.latency.reachable, link.refused) == (False, bool(handshake))


def test_a_probe_that_freezes_during_a_bandwidth_test_is_no_cut(simulation):
    simulation.run(10)
    simulation.assign(1, hushed=["p0"])
    simulation.link = lambda method, _: 0.5 if method == "icmp" else None
    assert {simulation.run(1).rtt_seconds for _ in range(15)} == {0.001}


@pytest.mark.parametrize(("loss", "excess"), [(1, 0), (0.2, 0), (0, 0.0025)])
def test_bad_flows_are_named_and_cleared_again(simulation, loss, excess):
    def link(method, size):
        # ICMP is on the bad path, too.
        if method == "udp" and simulation.flow % 5:
            return 0.001
        return None if random.random() < loss else 0.001 + excess

    simulation.run(20)
    simulation.link = link
    latency = simulation.run(110)
    flows = latency.bad_flows
    assert (latency.method, latency.rtt_seconds, latency.mtu_black_hole) == ("udp", 0.001, False)
    assert sorted(flows.source_ports) == list(range(100, 132, 5))
    assert flows.sound_port % 5
    assert (flows.loss_ratio or 0) == pytest.approx(loss, abs=0.08)
    assert (flows.excess_seconds or 0) == excess
    simulation.link = lambda *_: 0.001
    assert simulation.run(65).bad_flows is None


@pytest.mark.parametrize(
    "link",
    [
        lambda now: None if random.random() < 0.2 else 0.001,
        lambda now: None if now % 8 < 0.3 else 0.001,
        lambda now: 0.3 if now % 16 < 5 else 0.001,
        lambda now: random.choice([0.001, 0.01]),
    ],
    ids=["even loss", "periodic loss", "long spikes", "jitter"],
)
def test_trouble_of_the_whole_link_is_no_flows(simulation, link):
    simulation.link = lambda *_: link(simulation.now)
    assert not any(latency.bad_flows for _ in range(40) if (latency := simulation.run(5)))


def test_jitter_costs_few_extra_packets(simulation):
    simulation.link = lambda *_: random.choice([0.001, 0.01])
    simulation.run(1800)
    assert len(simulation.sent) < 2.2 * 1800


def test_a_black_hole_on_one_path_is_found_and_stays(simulation):
    simulation.link = lambda _, size: None if size and simulation.flow % 2 else 0.001
    simulation.run(300)
    assert all(simulation.run(5).mtu_black_hole for _ in range(20))


@pytest.mark.parametrize(("passing", "seconds"), [(1500, 27), (8951, 247)])
def test_a_link_between_sites_is_cheap_and_still_finds_black_holes(simulation, passing, seconds):
    simulation.assign(1, mtu=9001, cross_site=["p0"])
    simulation.run(30)
    simulation.pinger.take_bytes()
    simulation.run(480)
    counted = simulation.pinger.take_bytes()
    assert counted.same_site == 0
    assert 195 < counted.cross_site / 480 < 220
    simulation.link = lambda _, size: None if size > passing else 0.001
    assert simulation.run(seconds).mtu_black_hole


def test_a_peer_that_a_restarted_exporter_leaves_out_for_a_while_keeps_its_history(simulation):
    simulation.link = lambda method, size: None if size else 0.001
    assert simulation.run(25).mtu_black_hole
    simulation.assign(0)
    assert simulation.run(10) is None
    simulation.assign(1)
    assert simulation.run(0).mtu_black_hole


def test_an_echo_that_is_told_of_its_peer_late_shows_no_loss(simulation):
    simulation.pinger._transports.pop(("icmp", False))
    simulation.pinger._schedules.clear()
    told_at = simulation.now + 1
    simulation.link = lambda method, size: 0.001 if simulation.now > told_at else None
    simulation.assign(1)
    latency = simulation.run(10)
    assert (latency.method, latency.loss_ratio) == ("udp", 0)


def test_an_answer_that_is_read_late_keeps_its_age(monkeypatch):
    simulation = Simulation(monkeypatch)
    simulation.run(20)
    while simulation.sent[-1][0] != simulation.now or not simulation.pinger._unanswered:
        simulation.now = simulation._next_tick
        simulation.pinger._tick()
    simulation.now += 300  # The probe was frozen, with that answer in its socket.
    (link,) = simulation.pinger.report()
    assert link.latency.age_seconds == pytest.approx(300, abs=0.01)
