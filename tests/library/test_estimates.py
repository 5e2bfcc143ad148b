import json
import random
from itertools import islice, pairwise, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from benchmarks.data_centre import ZONES, DataCentre, random_pairs
from netcost import InputError, Network, Snapshot, State
from netcost.model.measurements import Bandwidth, Latency
from netcost.model.snapshot import Estimator, Link, MeasuredNode
from netcost.network.documents import FIELDS, matrix_document
from netcost.network.estimator import fit, gaps
from netcost.network.estimator.model import Model, Predictor
from netcost.network.pairs import PairIndex

SIZE = 150
CENTRE = DataCentre(SIZE, seed=1, rack_size=10)
NODES = np.arange(SIZE)
RTTS = CENTRE.rtt_seconds(NODES[:, None], NODES)
RATES = CENTRE.bytes_per_second(NODES[:, None], NODES)
SAME_RACK = CENTRE.racks[:, None] == CENTRE.racks
SAME_ZONE = CENTRE.zones[:, None] == CENTRE.zones
AT = int(np.flatnonzero(~CENTRE.slow & ~CENTRE.throttled)[0])
NAME = CENTRE.names[AT]
CUT = Latency(reachable=False)


def fitted(snapshot, previous=None):
    return replace(snapshot, estimator=fit(snapshot, previous=previous))


@pytest.fixture(scope="module")
def sparse():
    return fitted(CENTRE.snapshot(random_pairs(SIZE, 12, 0)))


def changed(snapshot, where, change):
    return replace(snapshot, links=[change(x) if where(x) else x for x in snapshot.links])


def touches(link):
    return NAME in (link.source, link.target)


def with_latency(**fields):
    return lambda link: replace(link, latency=replace(link.latency, **fields))


def slower_by(seconds):
    return lambda link: with_latency(rtt_seconds=link.latency.rtt_seconds + seconds)(link)


def estimates(snapshot):
    """The matrix, and where it is estimated with no link in either direction."""
    matrix = Network(snapshot).matrix(CENTRE.names, CENTRE.names)
    estimated = matrix.state == State.ESTIMATED
    return matrix, estimated & estimated.T


def off(values, truth, where, share=0.9):
    assert where.any()
    return np.quantile(np.abs(values[where] / truth[where] - 1), share)


@pytest.mark.parametrize("labelled", [True, False])
def test_estimates_are_near_the_truth_and_say_how_near(labelled):
    snapshot = fitted(CENTRE.snapshot(random_pairs(SIZE, 12, 0), labelled=labelled))
    matrix, gap = estimates(snapshot)
    assert off(matrix.rtt_seconds, RTTS, gap) < 0.15
    assert off(matrix.rtt_seconds, RTTS, gap & SAME_ZONE & ~SAME_RACK) < 0.2
    assert off(matrix.bandwidth_bytes_per_second, RATES, gap) < 0.15
    median = off(matrix.rtt_seconds, RTTS, gap, 0.5)
    assert snapshot.estimator.error.median_ratio == pytest.approx(median, rel=0.4)


def test_a_data_centres_estimates_do_not_follow_the_noise():
    centre, nodes = DataCentre(300), np.arange(300)
    estimated = Network(fitted(centre.snapshot(random_pairs(300, 12, 0)))).matrix().rtt_seconds
    sound = ~centre.slow
    one, other = (nodes[sound & (centre.zones == zone)] for zone in (0, 1))
    by_node = estimated[np.ix_(one, other)].mean(axis=1)
    truly = centre.rtt_seconds(one[:, None], other).mean(axis=1)
    assert np.std(by_node / truly) < 0.012


def test_a_node_with_the_wrong_zone_label_is_still_placed_by_its_links():
    centre, nodes = DataCentre(300, regions=2), np.arange(300)
    taken = centre.snapshot(random_pairs(300, 16, 0))
    stray = int(np.flatnonzero((centre.zones == 0) & ~centre.slow)[0])
    taken.nodes[stray] = replace(taken.nodes[stray], zone="zone-5", site="zone-5")
    model = Model.read(fit(taken), centre.names)
    assert not model.detours.any()
    errors = Predictor(model).rtt(np.full(300, stray), nodes) / centre.rtt_seconds(stray, nodes)
    assert np.median(np.abs(errors - 1)) < 0.1


def test_a_lone_site_that_was_one_point_unfolds_when_its_nodes_move_apart():
    centre, dice = DataCentre(200), np.random.default_rng(0)
    taken = centre.snapshot(random_pairs(200, 16, 0))
    taken = replace(taken, nodes=[replace(node, zone="one", site="one") for node in taken.nodes])
    place = dict(zip(centre.names, dice.random((200, 2)), strict=True))

    def across(seconds):
        def measured(link):
            rtt = 0.004 + seconds * np.linalg.norm(place[link.source] - place[link.target])
            return with_latency(rtt_seconds=float(rtt * dice.normal(1, 0.03)))(link)

        return changed(taken, bool, measured)

    together = fit(across(0))
    assert not np.ptp(Model.read(together, centre.names).points, axis=0).any()
    assert fit(across(0.02), previous=together).error.median_ratio < 0.08


def test_the_error_is_large_where_round_trips_follow_no_pattern(sparse):
    draw = random.Random(0).uniform
    noise = changed(sparse, bool, lambda x: with_latency(rtt_seconds=10 ** draw(-2, -1))(x))
    assert fit(noise).error.median_ratio > 0.3


def test_far_regions_are_found_though_most_links_are_near():
    centre = DataCentre(SIZE, regions=3)
    matrix, gap = estimates(next(centre.turns()))
    assert off(matrix.rtt_seconds, centre.rtt_seconds(NODES[:, None], NODES), gap) < 0.2


def test_racks_are_found_and_remembered_as_peers_rotate():
    *_, last = islice(CENTRE.turns(), 6)
    rotated = replace(last, links=[x for x in last.links if not in_most_racks(x)])
    for snapshot in last, fitted(rotated, last.estimator):
        matrix, gap = estimates(snapshot)
        assert off(matrix.rtt_seconds, RTTS, gap & SAME_RACK, 0.7) < 0.2
        assert off(matrix.rtt_seconds, RTTS, gap & SAME_ZONE & ~SAME_RACK) < 0.2


def in_most_racks(link):
    """One rack of each zone keeps its links: no estimate is below all that a site measures."""
    one, other = (CENTRE.racks[CENTRE.names.index(end)] for end in (link.source, link.target))
    return one == other >= ZONES


def test_a_node_that_turns_slow_is_slow_to_all_after_a_refit(sparse):
    matrix, gap = estimates(fitted(changed(sparse, touches, slower_by(0.005)), sparse.estimator))
    assert off(matrix.rtt_seconds[AT], RTTS[AT] + 0.005, gap[AT], 1) < 0.2
    assert off(matrix.rtt_seconds, RTTS, gap & (NODES != AT) & (NODES[:, None] != AT)) < 0.15


def test_a_zone_that_turns_slow_shows_before_a_refit(sparse):
    zone = {node.name: node.zone for node in sparse.nodes}

    def leaves(link):
        return (zone[link.source] == "zone-0") != (zone[link.target] == "zone-0")

    matrix, gap = estimates(changed(sparse, leaves, slower_by(0.05)))
    crossing = (CENTRE.zones[:, None] == 0) & (CENTRE.zones != 0)
    assert off(matrix.rtt_seconds, RTTS + 0.05, gap & crossing) < 0.1


def test_a_refit_follows_a_zone_that_has_moved_far_away(sparse):
    moved = {name for name, zone in zip(CENTRE.names, CENTRE.zones, strict=True) if zone == 0}
    bare = replace(sparse, nodes=[MeasuredNode(name=name) for name in CENTRE.names])
    far = changed(bare, lambda x: (x.source in moved) != (x.target in moved), slower_by(0.1))
    assert fit(far, previous=sparse.estimator).error.p90_ratio < 0.2


def test_a_refit_of_the_same_links_hardly_moves_the_estimates(sparse):
    before, gap = estimates(sparse)
    after, _ = estimates(fitted(sparse, sparse.estimator))
    assert off(after.rtt_seconds, before.rtt_seconds, gap) < 0.04


def test_one_bad_link_spoils_no_other_estimate(sparse):
    bad = Latency(reachable=True, rtt_seconds=2.0, loss_ratio=0.5, mtu_black_hole=True)

    def spoil(link):
        return replace(link, latency=bad, bandwidth=Bandwidth(bytes_per_second=1e3))

    before, gap = estimates(sparse)
    after, _ = estimates(fitted(changed(sparse, lambda x: x is sparse.links[0], spoil)))
    assert off(after.cost_seconds, before.cost_seconds, gap, 0.99) < 0.2


def test_an_untested_node_ranks_between_a_throttled_one_and_a_tested_one(sparse):
    def throttle(link):
        return replace(link, bandwidth=Bandwidth(bytes_per_second=1e6))

    snapshot = changed(sparse, lambda x: x.source in CENTRE.names[-3:], throttle)
    matrix, gap = estimates(changed(snapshot, touches, lambda x: replace(x, bandwidth=None)))
    rates = matrix.bandwidth_bytes_per_second[AT, gap[AT]]
    assert (rates > 1e8).all()
    assert (rates < RATES[AT, gap[AT]]).all()


@pytest.mark.parametrize("sound", [2, 12])
def test_the_many_tests_of_one_throttled_node_slow_no_other_pair_of_its_zones(sparse, sound):
    zones = [np.flatnonzero((CENTRE.zones == zone) & ~CENTRE.throttled) for zone in (0, 1)]
    (throttled, *near), far = zones
    pairs = [*pairwise(near[:-1]), *zip(near[:sound], far, strict=False)]
    tests = CENTRE.snapshot([*pairs, *((throttled, target) for target in far[:3])]).links
    tests[-3:] = [replace(x, bandwidth=Bandwidth(bytes_per_second=1e6)) for x in tests[-3:]]
    tested = {(x.source, x.target) for x in tests}
    rest = [replace(x, bandwidth=None) for x in sparse.links if (x.source, x.target) not in tested]
    rates = estimates(replace(sparse, links=tests + rest))[0].bandwidth_bytes_per_second
    untested = near[-1], far[-1]
    assert 0.5 < rates[untested] / RATES[untested] < 1
    assert rates[throttled, far[-1]] == 1e6


def test_a_throttle_carries_over_in_its_own_direction(sparse):

    def throttle(link):
        return replace(link, bandwidth=Bandwidth(bytes_per_second=1e6))

    matrix, gap = estimates(changed(sparse, lambda x: x.source == NAME, throttle))
    rates = matrix.bandwidth_bytes_per_second
    assert set(rates[AT, gap[AT]]) == {1e6}
    assert rates[gap[:, AT], AT].min() > 1e7
    assert set(matrix.bandwidth_state[gap]) == {State.ESTIMATED}


@pytest.mark.parametrize(
    ("fault", "seconds"), [({"loss_ratio": 0.1}, 0.02), ({"mtu_black_hole": True}, 0.2)]
)
def test_what_a_node_loses_carries_over_to_it_alone(sparse, fault, seconds):
    matrix, gap = estimates(changed(sparse, touches, with_latency(**fault)))
    expected = seconds * ((NODES[:, None] == AT) | (NODES == AT))
    assert (matrix.latency_seconds - matrix.rtt_seconds)[gap] == pytest.approx(expected[gap])


@pytest.mark.parametrize("links", [0, 2])
@pytest.mark.parametrize("refit", [False, True])
def test_a_node_that_has_just_joined_gains_nothing_by_it(sparse, links, refit):
    zone = sparse.nodes[AT].zone
    own = [replace(x, source="new") for x in sparse.links if x.source == NAME][:links]
    nodes = [*sparse.nodes, MeasuredNode(name="new", zone=zone, site=zone)]
    joined = replace(sparse, nodes=nodes, links=sparse.links + own)
    network = Network(fitted(joined, sparse.estimator) if refit else joined)
    usual = [x for x in NODES[SAME_ZONE[AT] & ~CENTRE.slow] if not CENTRE.throttled[x]]
    targets = sorted(set(CENTRE.names) - {link.target for link in own})
    matrix = network.matrix(["new", *(CENTRE.names[at] for at in usual)], targets)
    assert set(matrix.state[0]) == {State.ESTIMATED}
    assert (matrix.cost_seconds[0] >= matrix.cost_seconds[1:].max(axis=0)).all()


def test_a_model_does_not_outlive_the_links(sparse):
    assert set(Network(replace(sparse, links=[])).matrix([NAME], ["x"]).state[0]) == {State.UNKNOWN}
    lapsed = replace(sparse, links=[link for link in sparse.links if not touches(link)])
    (before, gap), (after, _) = estimates(sparse), estimates(lapsed)
    assert (after.rtt_seconds[AT] >= before.rtt_seconds[AT])[gap[AT]].all()
    assert off(after.rtt_seconds[AT], before.rtt_seconds[AT], gap[AT], 0.5) > 0.1


def test_a_node_whose_every_link_is_cut_has_no_estimates(sparse):
    matrix, gap = estimates(changed(sparse, touches, lambda link: replace(link, latency=CUT)))
    assert set(matrix.state[AT]) == {State.SELF, State.UNREACHABLE, State.UNKNOWN}
    assert np.isnan(np.delete(matrix.cost_seconds[:, AT], AT)).all()
    assert gap.any()


def test_a_model_gives_no_estimate_across_a_partition(sparse):
    zone = {node.name: node.zone for node in sparse.nodes}

    def across(link):
        return {zone[link.source], zone[link.target]} == {"zone-0", "zone-1"}

    matrix, _ = estimates(changed(sparse, across, lambda link: replace(link, latency=CUT)))
    parted = CENTRE.zones[:, None] + CENTRE.zones == 1
    assert (np.isnan(matrix.cost_seconds) == parted).all()


def test_the_fit_does_not_depend_on_the_order_of_nodes_or_links(sparse):
    turned = replace(sparse, nodes=sparse.nodes[::-1], links=sparse.links[::-1])
    assert fit(turned) == sparse.estimator


def test_nothing_is_fitted_if_the_snapshot_has_a_model_or_no_gap(sparse, monkeypatch):
    monkeypatch.setattr(gaps, "fit", lambda _: pytest.fail("fitted"))
    assert matrix_document(Network(sparse)).estimate_error == sparse.estimator.error
    assert matrix_document(Network(DataCentre(20).snapshot())).estimate_error is None
    assert len(Network(replace(sparse, estimator=None)).link_costs()) == len(sparse.links)


def test_equal_round_trips_give_that_round_trip():
    names = [f"n{at}" for at in range(14)]
    latency = Latency(reachable=True, rtt_seconds=0.001)
    links = [Link(source=a, target=b, latency=latency) for a, b in permutations(names, 2)]
    links = [link for link in links if {link.source, link.target} != {"n0", "n1"}]
    snapshot = replace(
        CENTRE.snapshot([(0, 1)]), nodes=[MeasuredNode(name=x) for x in names], links=links
    )
    assert Network(snapshot).matrix(["n0"], ["n1"]).rtt_seconds.item() == pytest.approx(0.001)


def test_lists_blocks_and_reversed_cells_agree(sparse):
    faulty = changed(sparse, touches, with_latency(loss_ratio=0.1))
    network = Network(
        changed(faulty, lambda x: x is faulty.links[-1], lambda x: replace(x, latency=CUT))
    )
    names = [*CENTRE.names, "stranger"]
    whole, at = network.matrix(names, names), network.positions(names)
    rows, columns = np.indices(whole.state.shape).reshape(2, -1)
    listed, few = network.cells(at[rows], at[columns]), network.cells(at[-3:, None], at[None, :])
    for field in FIELDS:
        expected = getattr(whole, field)
        np.testing.assert_allclose(getattr(listed, field), expected.ravel())
        np.testing.assert_allclose(getattr(few, field), expected[-3:])
        np.testing.assert_allclose(getattr(few.reversed(), field), expected[:, -3:].T)


NUMBERS = st.lists(st.integers(0, 5), max_size=7)


@given(st.sets(st.tuples(st.integers(0, 5), st.integers(0, 5))), NUMBERS, NUMBERS)
def test_the_index_finds_each_pair_of_a_block(pairs, rows, columns):
    place = {pair: at for at, pair in enumerate(pairs)}
    index = PairIndex(*np.array(list(place), dtype=np.int64).reshape(-1, 2).T, 6)
    found = index.find(np.array(rows, np.int64)[:, None], np.array(columns, np.int64)[None, :])
    assert found.tolist() == [[place.get((a, b), -1) for b in columns] for a in rows]


def test_a_model_survives_saving(sparse):
    assert Snapshot.from_json(sparse.to_json()) == sparse


@pytest.mark.parametrize("other", [{"kind": "later", "nodes": 7}, {}, [1]])
def test_a_model_of_another_kind_is_ignored(sparse, other):
    document = json.loads(sparse.to_json()) | {"estimator": other}
    assert Snapshot.from_json(json.dumps(document)) == replace(sparse, estimator=None)


def test_a_model_of_the_wrong_length_is_refused(sparse):
    document = json.loads(sparse.to_json())
    document["estimator"]["nodes"].pop()
    with pytest.raises(InputError, match="one row for each"):
        Snapshot.from_json(json.dumps(document))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30, -1e5, 0])
def test_a_damaged_model_gives_no_free_link(sparse, value):
    parameters = np.full(len(sparse.estimator.parameters) // 4, value, "<f4").tobytes()
    damaged = Estimator(nodes=sparse.estimator.nodes, parameters=parameters)
    matrix, gap = estimates(replace(sparse, estimator=damaged))
    assert (matrix.rtt_seconds[gap] >= RTTS.min()).all()
    assert np.isfinite(matrix.cost_seconds).all()
