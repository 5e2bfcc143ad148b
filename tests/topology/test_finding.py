import random
import re
from itertools import islice

import pytest
from msgspec.structs import replace

from benchmarks.data_centre import DataCentre
from netcost.network.topology.finding import find_topology
from netcost.network.topology.model import labels_of, place_in
from tests.topology.networks import by_prefix, distances, found, measured, tree

NODES = tree(3, 3, 4)
RTT = distances(1.5, 0.2, 0.06)
TRUTH = {"zone": by_prefix(NODES, 1), "rack": by_prefix(NODES, 2)}


def slowed(rtt, seconds, *ends):
    """One node's links, or one link."""
    return lambda a, b: rtt(a, b) + seconds * ({*ends} <= {a, b})


@pytest.mark.parametrize(
    ("milliseconds", "levels"),
    [
        ((0.2, 0.06), ["rack"]),
        ((10, 0.03), ["zone"]),
        ((1.5, 0.2, 0.06), ["zone", "rack"]),
        ((0.35, 0.14, 0.05), ["zone", "rack"]),
        ((10, 1, 0.1), ["region", "zone"]),
        ((120, 25, 1, 0.2, 0.06), ["continent", "region", "zone", "rack"]),
    ],
)
def test_each_step_in_distance_is_a_level(milliseconds, levels):
    nodes = tree(*[2] * len(levels), 4)
    topology = find_topology(measured(nodes, distances(*milliseconds), noise=0.1))
    assert found(topology) == {name: by_prefix(nodes, at) for at, name in enumerate(levels, 1)}


@pytest.mark.parametrize("size", [2, 3, 6, 12, 60])
@pytest.mark.parametrize(("milliseconds", "noise"), [(0.025, 0.3), (0.3, 0.15), (30, 0.15)])
def test_a_flat_network_is_one_group(size, milliseconds, noise):
    for seed in range(3):
        snapshot = measured(tree(size), distances(milliseconds), noise=noise, seed=seed)
        assert len(set(find_topology(snapshot).places.values())) == 1


def test_lasting_noise_on_few_nodes_is_no_level():
    for seed in range(40):
        assert found(find_topology(measured(tree(6), distances(1), noise=0.3, seed=seed))) == {}


def test_two_lucky_links_are_no_racks():
    assert found(find_topology(measured(tree(2, 2), distances(0.34, 0.2)))) == {}


@pytest.mark.parametrize("seconds", [0.0001, 0.001, 0.05])
def test_a_slow_node_or_a_bad_link_changes_nothing(seconds):
    for ends in ["0"], ["0", "1"]:
        for size in 3, 4, 8:
            flat = measured(tree(size), slowed(distances(0.1), seconds, *ends), noise=0.02)
            assert found(find_topology(flat)) == {}
    for ends in ["0-0-0"], ["0-0-0", "0-0-1"], ["0-0-0", "1-0-0"]:
        assert found(find_topology(measured(NODES, slowed(RTT, seconds, *ends)))) == TRUTH


def test_a_node_that_is_far_from_all_zones_alike_has_its_own():
    nodes = [*tree(2, 3), "2-0"]
    topology = find_topology(measured(nodes, distances(10, 0.05), noise=0.05))
    assert found(topology) == {"zone": by_prefix(nodes, 1)}


def test_one_zone_may_have_racks_that_are_closer_than_the_nodes_of_another():
    nodes = tree(2, 2, 3)

    def rtt(a, b):
        return 0.0003 if a[0] == b[0] == "1" else RTT(a, b)

    racks = [*by_prefix(nodes[:6], 2), nodes[6:]]
    assert found(find_topology(measured(nodes, rtt)))["rack"] == racks


def test_noise_moves_no_node_even_where_the_groups_are_barely_apart():
    nodes, rtt = tree(3, 5), distances(0.4, 0.26)
    first = find_topology(measured(nodes, rtt))
    later = [measured(nodes, rtt, noise=0.08, seed=seed) for seed in range(20)]
    assert found(first) == {"zone": by_prefix(nodes, 1)}
    assert all(find_topology(snapshot, first.places) == first for snapshot in later)
    assert any(find_topology(snapshot) != first for snapshot in later)


def test_a_node_between_two_zones_stays_until_one_is_clearly_nearer():
    def snapshot(*to_zones):
        def rtt(a, b):
            return to_zones[int(min(a, b)[0])] if "x" in (a, b) else distances(10, 0.1)(a, b)

        return measured([*tree(2, 3), "x"], rtt)

    first = find_topology(snapshot(0.0049, 0.0051)).places
    assert first["x"] == first["0-0"]
    assert find_topology(snapshot(0.0055, 0.0045), first).places == first
    assert find_topology(snapshot(0.01, 0.0001), first).places == first | {"x": first["1-0"]}


def test_a_node_that_becomes_very_slow_keeps_its_rack():
    first = find_topology(measured(NODES, RTT))
    slow = measured(NODES, slowed(RTT, 0.1, "0-0-0"), noise=0.05)
    assert find_topology(slow, first.places) == first


def rack_of_newcomer(*microseconds):
    """It measures the first nodes of each of three racks, and is 2 ms slower than they are."""
    nodes, rtt = tree(3, 8), distances(0.25, 0.1)
    own = {
        f"{rack}-{at}": 0.002 + extra * 1e-6
        for rack, extras in enumerate(microseconds)
        for at, extra in enumerate(extras)
    }
    snapshot = measured(
        [*nodes, "x"],
        lambda a, b: own[b] if a == "x" else rtt(a, b),
        peers=lambda a: own if a == "x" else nodes,
    )
    racks = found(find_topology(snapshot))["rack"]
    return next(rack[0][0] for rack in racks if "x" in rack)


def test_a_slow_newcomer_gets_the_rack_that_explains_all_of_its_round_trips():
    assert rack_of_newcomer([90, 110], [230, 250, 270], [240, 260]) == "0"


def test_a_slow_newcomer_gets_no_rack_for_a_few_lucky_links():
    assert rack_of_newcomer([150, 170, 230, 330, 400], [190, 300], [210, 350]) == "x"


def test_a_node_that_was_alone_joins_a_rack_that_it_is_about_as_near_as_its_members():
    nodes = tree(2, 6)

    def rtt(a, b):
        return 0.00013 if "x" in (a, b) else distances(0.125, 0.1)(a, b)

    earlier = find_topology(measured(nodes, distances(0.25, 0.1))).places
    earlier["x"] = (*earlier["0-0"][:3], "rack-x")
    places = find_topology(measured([*nodes, "x"], rtt), earlier).places
    assert places["x"] in (places["0-0"], places["1-0"])


def test_names_outlive_every_node_that_they_began_with():
    first = places = find_topology(measured(NODES, RTT)).places
    for step in range(1, 6):
        nodes = [f"{rack}-{number}" for rack in tree(3, 3) for number in range(step, step + 4)]
        places = find_topology(measured(nodes, RTT, noise=0.1, seed=step), places).places
        assert places == {node: first[f"{node[:3]}-0"] for node in nodes}


def test_a_new_zone_renames_nothing_and_its_last_node_keeps_it():
    one = find_topology(measured(NODES[12:24], RTT)).places
    two = find_topology(measured(NODES[:24], RTT), one).places
    assert one.items() < two.items()
    assert found(find_topology(measured(NODES[:24], RTT), one))["zone"] == TRUTH["zone"][:2]
    shrunk = find_topology(measured(NODES[11:24], RTT), two).places
    assert shrunk.items() < two.items()


def test_groups_that_are_gone_do_not_linger_and_new_ones_show():
    racks = find_topology(measured(NODES, RTT))
    flat = find_topology(measured(NODES, distances(0.1, 0.1, 0.1), noise=0.05), racks.places)
    assert found(flat) == {}
    assert found(find_topology(measured(NODES, RTT), flat.places)) == TRUTH


def test_a_new_group_never_takes_the_name_of_an_absent_one():
    snapshot = measured(tree(3), distances(0.1))
    place = find_topology(snapshot).places["0"]
    assert not {*place} & {*find_topology(snapshot, {"absent": place}).places["0"]}


def test_names_are_valid_whatever_the_nodes_are_called():
    nodes = ["a." * 126 + "a", "Ünï code/_", "-"]
    for place in find_topology(measured(nodes, lambda *_: 0.001)).places.values():
        assert all(re.fullmatch(r"[a-z]+-[0-9a-f]{6}", name) for name in place)
        assert place_in(labels_of(place)) == place
        assert place_in(labels_of((*place[:3], "rack-Not_valid"))) is None


def test_unmeasured_nodes_are_left_out_and_a_partition_is_told():
    def rtt(a, b):
        return 0.0001 if a[0] == b[0] else None

    topology = find_topology(measured([*tree(2, 2), "2-0"], rtt, idle=["idle"]))
    assert (topology.unmeasured, topology.partitioned) == (["2-0", "idle"], True)
    assert found(topology) == {"continent": by_prefix(tree(2, 2), 1)}


def test_the_order_of_the_links_does_not_matter():
    snapshot = measured(NODES, RTT, noise=0.3)
    assert find_topology(snapshot) == find_topology(replace(snapshot, links=snapshot.links[::-1]))


def test_a_few_random_peers_show_the_zones_and_invent_no_racks():
    nodes = tree(3, 40, 5)
    snapshot = measured(nodes, RTT, noise=0.1, peers=lambda a: random.Random(a).sample(nodes, 16))
    assert found(find_topology(snapshot)) == {"zone": by_prefix(nodes, 1)}


def test_a_node_that_comes_from_another_zone_does_not_turn_racks_into_zones():
    snapshot = measured(NODES, distances(1.5, 0.3, 0.06))
    first = find_topology(snapshot)
    assert find_topology(snapshot, first.places | {"0-0-0": first.places["1-0-0"]}) == first


def test_two_zones_that_are_a_little_closer_than_the_third_are_no_region():
    def rtt(a, b):
        return 0.0007 if {a[0], b[0]} == {"0", "1"} else RTT(a, b)

    assert found(find_topology(measured(NODES, rtt))) == TRUTH


def test_the_exporters_choice_of_peers_shows_a_data_centres_zones():
    centre = DataCentre(120)
    topology = find_topology(next(centre.turns(labelled=False)))
    zones = [[centre.names[at] for at in (centre.zones == zone).nonzero()[0]] for zone in range(3)]
    assert found(topology)["zone"] == sorted(zones)


@pytest.mark.parametrize("piece", [["0-0"], ["0-0", "0-1"], ["0-0", "0-1", "0-2"]])
def test_nodes_with_no_link_into_their_zone_wait_for_one_or_stay_where_they_were(piece):
    nodes, rtt = tree(3, 8), distances(1.5, 0.2)

    def peers(a):
        return [b for b in nodes if a[0] != b[0] or (a in piece) == (b in piece)]

    sparse, whole = measured(nodes, rtt, peers=peers), find_topology(measured(nodes, rtt))
    topology = find_topology(sparse)
    assert topology.unmeasured == piece
    assert found(topology) == {"zone": by_prefix(nodes[len(piece) :], 1)}
    assert find_topology(measured(nodes, rtt), topology.places).places.keys() == set(nodes)
    assert find_topology(sparse, whole.places) == whole


def test_a_small_zone_outlasts_a_turn_with_no_link_to_a_large_one():
    nodes, rtt = [*tree(2, 8), "2-0", "2-1"], distances(1.5, 0.2)
    first = find_topology(measured(nodes, rtt))
    sparse = measured(nodes, rtt, peers=lambda a: [b for b in nodes if {a[0], b[0]} != {"0", "2"}])
    assert found(first) == {"zone": by_prefix(nodes, 1)}
    assert find_topology(sparse, first.places) == first


def test_a_node_too_slow_to_show_its_zone_gets_none():
    def rtt(a, b):
        return 0.004 if "x" in (a, b) else distances(1, 0.2)(a, b)

    topology = find_topology(measured([*tree(3, 3), "x"], rtt))
    assert (topology.unmeasured, found(topology)) == (["x"], {"zone": by_prefix(tree(3, 3), 1)})


def test_racks_that_were_taken_for_zones_do_not_stay_zones():
    wrong = find_topology(measured(NODES, distances(1.5, 1.5, 0.06))).places
    assert found(find_topology(measured(NODES, distances(1.5, 0.25, 0.06)), wrong)) == TRUTH


def test_a_node_a_continent_away_has_its_own_unless_all_are_that_far_apart():
    far = measured(NODES, slowed(RTT, 0.1, "0-0-0"))
    topology = find_topology(far)
    assert found(topology)["continent"] == [NODES[:1], NODES[1:]]
    assert find_topology(far, topology.places) == topology
    assert find_topology(measured(NODES, RTT), topology.places).dividing_levels() == [2, 3]
    assert found(find_topology(measured(tree(4), distances(100), noise=0.05))) == {}


def test_many_unlabelled_zones_get_no_false_one_and_fill_up():
    centre, places = DataCentre(300, regions=2, seed=11), {}
    zone_of = dict(zip(centre.names, centre.zones.tolist(), strict=True))
    for snapshot in islice(centre.turns(labelled=False), 3):
        topology = find_topology(snapshot, places)
        places = topology.places
        zones = [sorted({zone_of[node] for node in nodes}) for nodes in found(topology)["zone"]]
        assert sorted(zones) == [[zone] for zone in range(6)]
    assert len(topology.unmeasured) < 15


@pytest.mark.slow
def test_ten_turns_show_whole_racks_without_labels():
    centre, places = DataCentre(300, regions=2), {}
    for snapshot in islice(centre.turns(labelled=False), 10):
        places = find_topology(snapshot, places).places

    racks = zip(centre.names, centre.racks.tolist(), centre.slow, strict=True)
    matches = {(places[node], rack) for node, rack, is_slow in racks if not is_slow}
    assert len(matches) == len(dict(matches)) == 15
    slow = [(places[centre.names[at]], centre.racks[at]) for at in centre.slow.nonzero()[0]]
    assert len(matches.intersection(slow)) >= len(slow) / 2
