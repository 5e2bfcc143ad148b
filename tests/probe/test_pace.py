"""Which regular reports are left out."""

import random

import pytest
from msgspec.structs import replace

from netcost.model.measurements import CollectorStatus, Gpu, Latency, Load, Spikes
from netcost.model.protocol import PeerLatency, Receipt, Report
from netcost_probe.latency.path import Path
from netcost_probe.pace import Pace

GRACE = Receipt(grace_seconds=20)
CALM = Latency(reachable=True, rtt_seconds=0.001, loss_ratio=0, method="udp")
SPIKES = Spikes(count=3, ratio=0.1, rtt_seconds=0.01, usual_rtt_seconds=0.001)


def load(latest):
    return Load(latest=latest, mean=0.5, deviation=0)


def gpus(busy=0.5, used=50):
    memory = {"memory_used_bytes": used, "memory_total_bytes": 100}
    return [Gpu(id="0", vendor="amd", utilization_ratio=busy, **memory)]


def links(address="127.0.0.2", **changes):
    return [PeerLatency(name="b", address=address, latency=replace(CALM, **changes))]


def statuses(error=None, seconds=0.1):
    return {"cpu": CollectorStatus(success=not error, duration_seconds=seconds, error=error)}


def report(**changes):
    usual = Report(links=links(), cpu=load(0.5), memory=load(0.5), gpus=gpus())
    return replace(usual, **{"collectors": statuses()} | changes)


def is_due(old, new, *, after=10, receipt=GRACE):
    pace = Pace()
    pace.note(old, receipt, 0)
    return pace.is_due(lambda: new, after)


def test_a_report_with_no_news_is_left_out_only_within_the_grace():
    new = report(links=links(rtt_seconds=0.0012), cpu=load(0.55), collectors=statuses(seconds=1))
    assert [is_due(report(), new, after=x) for x in (9, 19, 21, 28)] == [False, False, True, True]
    assert is_due(report(), new, after=0.1, receipt=Receipt())


@pytest.mark.parametrize(
    "change",
    [
        {"links": links(rtt_seconds=0.0014)},
        {"links": links(rtt_seconds=None, reachable=False)},
        {"links": links(loss_ratio=0.01)},
        {"links": links(spikes=SPIKES)},
        {"links": links(mtu_black_hole=True)},
        {"links": links(comparing_paths=True)},
        {"links": links(method="icmp")},
        {"links": links("127.0.0.3")},
        {"cpu": load(0.65)},
        {"memory": load(0.65)},
        {"cpu": None},
        {"gpus": gpus(busy=0.65)},
        {"gpus": gpus(busy=None)},
        {"gpus": gpus(used=65)},
        {"gpus": []},
        {"collectors": statuses("it does not answer")},
    ],
)
def test_a_change_and_its_end_are_reported_at_the_usual_time(change):
    assert is_due(report(), report(**change))
    assert is_due(report(**change), report())


def test_loss_is_reported_for_as_long_as_it_lasts():
    lossy = report(links=links(loss_ratio=0.01))
    assert is_due(lossy, lossy)


@pytest.mark.parametrize("seconds", [0.0001, 0.001, 0.03])
def test_the_noise_of_a_sound_link_is_no_news(seconds):
    chance, path, drafts = random.Random(0), Path("udp", 0), []
    for now in range(1, 1000):
        rtt = seconds * chance.uniform(1, 1.05) + chance.expovariate(1 / 50e-6)
        path.answered("udp", now % 32, rtt, sent_at=now, now=now)
        if now % 10 == 0:
            link = PeerLatency(name="b", address="127.0.0.2", latency=path.report(now))
            drafts.append(Report(links=[link]))
    assert sum(map(is_due, drafts, drafts[1:])) <= 1
