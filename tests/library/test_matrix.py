from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netcost import CostSettings, InputError, Network, Snapshot, State
from netcost.model.measurements import Bandwidth, Gpu, Latency, Load, Spikes
from netcost.model.snapshot import Link, MeasuredNode
from netcost.network.cost import proven_loss
from netcost.network.documents import link_document, matrix_document
from netcost.network.links import LinkTable
from netcost.network.sites import site_numbers


def node(name, cpu=None, **fields):
    load = None if cpu is None else Load(latest=cpu, mean=cpu, deviation=0)
    return MeasuredNode(name=name, cpu=load, **fields)


def link(ends, rtt, rate=None, **fields):
    return Link(
        source=ends[0],
        target=ends[1],
        latency=Latency(reachable=rtt is not None, rtt_seconds=rtt, **fields),
        bandwidth=rate and Bandwidth(bytes_per_second=rate),
    )


def snapshot(nodes, links=()):
    nodes = [node(each) if isinstance(each, str) else each for each in nodes]
    return Snapshot(generated_at=datetime.now(UTC), nodes=nodes, links=list(links))


def cell(taken, ends, **settings):
    return Network(taken).matrix([ends[0]], [ends[1]], settings=CostSettings(**settings))


def test_the_cost_takes_in_latency_loss_bandwidth_and_the_targets_load():
    gpus = [Gpu(id=str(n), vendor="amd", utilization_ratio=u) for n, u in enumerate([0.1, 0.3])]
    taken = snapshot(
        [node("a", cpu=0.9), node("b", cpu=0.5, gpus=gpus)],
        [link("ab", 0.010, 65536 * 100, loss_ratio=0.05)],
    )
    assert cell(taken, "ab").cost_seconds.item() == pytest.approx((0.01 + 0.01 + 0.01) * 1.7)
    changed = cell(
        taken,
        "ab",
        message_bytes=0,
        retransmit_timeout=1,
        cpu_weight=2,
        gpu_weight=0,
        site_penalty=1,
    )
    assert changed.cost_seconds.item() == pytest.approx((0.01 + 0.05 + 1) * 2)


def test_one_node_gives_a_one_by_one_matrix():
    document = matrix_document(Network(snapshot("a")))
    assert (document.cost_seconds, document.state) == ([[0]], [["self"]])


def test_no_node_gives_an_empty_matrix():
    assert matrix_document(Network(snapshot(""))).cost_seconds == []


def test_with_nothing_measured_every_value_is_unknown_and_not_zero():
    document = matrix_document(Network(snapshot("ab")))
    assert document.state[0] == ["self", "unknown"]
    for rows in document.cost_seconds, document.rtt_seconds, document.loss_ratio:
        assert rows[0] == [0, None]


def test_an_unreachable_pair_has_no_cost_in_either_direction():
    taken = snapshot("abc", [link("ab", None, 1e9), link("ac", 0.001, 1e9)])
    for ends in "ab", "ba":
        cut = cell(taken, ends)
        assert cut.state.item() == cut.bandwidth_state.item() == State.UNREACHABLE
        assert np.isnan([cut.cost_seconds, cut.rtt_seconds, cut.bandwidth_bytes_per_second]).all()


def test_a_node_that_is_not_ready_has_no_estimates():
    taken = snapshot(["a", "b", node("c", state="not_ready")], [link("ab", 0.001)])
    assert cell(taken, "ac").state.item() == State.UNKNOWN
    assert np.isnan(cell(taken, "ac").cost_seconds.item())


def test_a_gap_gets_the_worst_value_between_the_same_sites():
    nodes = [node(name, site=site) for name, site in zip("abcxy", "11122", strict=True)]
    links = [link("ab", 0.0001, 9e8), link("ax", 0.010, 2e7), link("bx", 0.012, 3e7)]
    taken = snapshot(nodes, links)
    expected = {"ac": (0.0001, 9e8), "yc": (0.012, 2e7), "xa": (0.010, 2e7), "a?": (0.012, 2e7)}
    for ends, values in expected.items():
        estimate = cell(taken, ends)
        assert estimate.state.item() == estimate.bandwidth_state.item() == State.ESTIMATED
        assert (estimate.rtt_seconds.item(), estimate.bandwidth_bytes_per_second.item()) == values


def test_no_pair_is_estimated_between_sites_whose_links_are_all_cut():
    nodes = [node(name, site=site) for name, site in zip("abxy", "1122", strict=True)]
    taken = snapshot(nodes, [link("ab", 0.0001), link("ax", None)])
    states = [cell(taken, ends).state.item() for ends in ("xa", "by", "xy")]
    assert states == [State.UNREACHABLE, State.UNKNOWN, State.ESTIMATED]


def test_a_node_that_never_reported_gains_nothing_on_one_with_busy_gpus():
    busy = node("b", cpu=0.5, gpus=[Gpu(id="0", vendor="amd", utilization_ratio=0.9)])
    taken = snapshot([node("a", cpu=0), busy, "z"], [link("ab", 0.01)])
    assert Network(taken).matrix(["a"]).cost_seconds[0] == pytest.approx([0, 0.024, 0.03])


def test_two_strangers_are_not_taken_for_one_node():
    matrix = Network(snapshot("ab", [link("ab", 0.01)])).matrix(["x", "y"], ["x"])
    assert matrix.cost_seconds.tolist() == [[0], [0.01]]


@pytest.mark.parametrize(
    ("cpu", "vendors", "factor"), [(None, [], 2), (0.2, [], 1.2), (0.2, ["intel"], 1.4)]
)
def test_unknown_cpu_counts_as_full_and_an_unread_gpu_as_the_cpu(cpu, vendors, factor):
    target = node("b", cpu=cpu, gpus=[Gpu(id="0", vendor=vendor) for vendor in vendors])
    taken = snapshot([node("a", cpu=0.1), target], [link("ab", 0.01)])
    assert cell(taken, "ab").cost_seconds.item() == pytest.approx(0.01 * factor)


@given(
    st.lists(
        st.tuples(st.floats(1e-5, 1), st.floats(1e4, 1e10), st.floats(0, 1)), min_size=3, max_size=3
    )
)
def test_an_unmeasured_node_is_never_cheaper_than_a_measured_one(values):
    measured = list(zip("bcd", values, strict=True))
    taken = snapshot(
        [node("a", cpu=0), *(node(name, cpu=cpu) for name, (_, _, cpu) in measured), node("z")],
        [link("a" + name, rtt, rate) for name, (rtt, rate, _) in measured],
    )
    costs = Network(taken).matrix(["a"]).cost_seconds[0]
    assert costs[-1] == costs.max()


@pytest.mark.parametrize(
    ("lost", "sent", "low", "high"),
    [(0, 60, 0, 0), (1, 60, 0, 0), (1, 5, 0, 0), (100, 1000, 0.08, 0.085), (5, 100, 0.01, 0.02)],
)
def test_only_proven_loss_costs(lost, sent, low, high):
    latency = link("ab", 0.001, loss_ratio=lost / sent, packets=sent).latency
    assert low <= proven_loss(latency) <= high


SPIKES = Spikes(count=12, ratio=0.2, packets=120, rtt_seconds=0.302, usual_rtt_seconds=0.002)


def test_spikes_cost_what_losing_as_many_packets_would_with_their_height_as_the_timeout():
    spiky = snapshot("ab", [link("ab", 0.002, spikes=SPIKES)])
    lossy = snapshot("ab", [link("ab", 0.002, loss_ratio=0.2, packets=120)])
    cost = cell(lossy, "ab", retransmit_timeout=0.3).cost_seconds.item()
    assert 0.04 < cost < 0.062
    assert [cell(spiky, x).cost_seconds.item() for x in ("ab", "ba")] == pytest.approx([cost] * 2)
    inside_one = snapshot("ab", [link("ab", 0.302, spikes=SPIKES)])
    assert cell(inside_one, "ab").cost_seconds.item() == 0.302


def test_a_node_with_spikes_is_dear_to_those_that_do_not_measure_it():
    names = "abcdefghijklmnop"
    ends = [(x, y) for x in names for y in names if x != y and {x, y} not in ({*"ab"}, {*"bc"})]
    links = [link(x, 0.002, spikes=SPIKES if "a" in x else None) for x in ends]
    costs = Network(snapshot(names, links)).matrix(["b", "d"], ["a", "c"]).cost_seconds
    assert costs[0] == pytest.approx(costs[1], rel=0.2)
    assert costs[0, 0] > 10 * costs[0, 1]


def test_tails_are_never_estimated():
    tails = {"rtt_p99_seconds": 0.1, "rtt_max_seconds": 0.3}
    network = Network(snapshot("abc", [link("ab", 0.002, **tails), link("ac", 0.002)]))
    matrix = matrix_document(network)
    assert matrix.rtt_p99_seconds == [[0, 0.1, None], [None, 0, None], [None, None, 0]]
    found = [link_document(network, *ends).rtt_max_seconds for ends in ("ab", "ba", "ac")]
    assert [(x.value, x.state) for x in found] == [(0.3, "measured"), *[(None, "unknown")] * 2]


def test_a_black_hole_costs_its_own_pair_a_whole_timeout():
    taken = snapshot("abc", [link("ab", 0.001, loss_ratio=0, mtu_black_hole=True)])
    costs = [cell(taken, ends).cost_seconds.item() for ends in ("ab", "ba", "ac")]
    assert costs == pytest.approx([0.201, 0.201, 0.001])


def test_sites_follow_labels_and_else_short_round_trips():
    nodes = [node("a", site="1"), node("b", site="2"), node("c", site="2"), *"wxyz"]
    near = [link(ends, 0.0005) for ends in ("ab", "wa", "wb", "xy")]
    taken = snapshot(nodes, [*near, link("bc", 0.1), link("yz", 0.003)])
    sites = dict(zip("abcwxyz", site_numbers(taken.nodes, LinkTable(taken))[:-1], strict=True))
    groups = {"".join(n for n in sites if sites[n] == site) for site in sites.values()}
    assert groups == {"aw", "bc", "xy", "z"}


def test_a_snapshot_survives_saving():
    taken = snapshot([node("a", cpu=0.5), "b"], [link("ab", 0.01, 1e6, loss_ratio=0.0)])
    assert Snapshot.from_json(taken.to_json()) == taken


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2, "nodes": 5}, "format 2"),
        ({"links": [{"source": "a", "target": "gone"}]}, "'gone'"),
        ({"nodes": [{"name": "a"}, {"name": "a"}]}, "twice"),
        ({"nodes": [{"name": "a", "cpu": {"latest": 2}}]}, r"nodes\[0\].cpu.latest"),
    ],
)
def test_a_wrong_snapshot_is_refused_with_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        Snapshot.from_json(msgspec.json.encode(msgspec.to_builtins(snapshot("a")) | change))
