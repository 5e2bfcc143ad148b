"""Whom the analysis blames, and what it lets pass."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from benchmarks.simulation.faults import FAULTS, run_trial
from netcost.model.findings import KINDS
from netcost.model.measurements import Gpu
from netcost.network.diagnosis.analysis import diagnose
from tests.doctor.networks import A, B, C, at, between, either, last_diagnosis, named, network, sent

HEALTHY = {
    "no node": network([]),
    "one node": network(["a1"]),
    "a second region": network(),
    "a second region with no labels": network(labelled=False),
    "a region of two with no labels": network(A + C, labelled=False),
    "one node in a zone of its own": network([*A, "b1"]),
    "hosts that are all far apart": network(["a", "b", "c", "d"], labelled=False, ms=at("a", 200)),
    "a lost packet or two": network(loss=at("a1", 2 / 60), packets=at("a1", 60)),
    "another rack": network(extra_ms=at("a1", 0.8), mbit=between("a1", "a", 2500)),
    "one gigabit card": network(mbit=between("a1", "a", 940)),
    "a pool of small machines": network(mbit=either(at("a1", 95), at("b1", 90))),
    "lower bounds": network(mbit=at("a1", 50), bound=at("a1")),
    "a drained node": network(states={"a1": "drained"}, cut=at("a1")),
    "a node that is not ready": network(states={"a1": "not_ready"}, loss=at("a1", 0.5)),
    "a probe that has left": network(states={"a1": "no_probe"}, extra_ms=at("a1", 50)),
    "an exporter that has just started": replace(network(cut=at("a1")), warming_up=True),
}


@pytest.mark.parametrize("case", HEALTHY)
def test_is_no_fault(case):
    assert named(HEALTHY[case]) == named(HEALTHY[case], HEALTHY[case]) == []


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        (network(extra_ms=at("a1", 5)), "slow_node a1"),
        (network(extra_ms=at("b1", 5)), "slow_node b1"),
        (network(A, labelled=False, extra_ms=at("a1", 20)), "slow_node a1"),
        (network(extra_ms=between("a1", "b2", 60)), "slow_link a1 b2"),
        (network(A + B + C, extra_ms=between("a", "b", 200)), "slow_zones a b"),
        (network(loss=at("a1", 0.2)), "lossy_node a1"),
        (network(loss=sent("a1", "a2", 0.1)), "lossy_link a1 a2"),
        (network(loss=between("a", "b", 0.1)), "lossy_zones a b"),
        (network(loss=between("a", "a", 0.1)), "lossy_zones a a"),
        (network(A + B + C, loss=between("c", ("a", "b"), 0.1)), "lossy_zones c"),
        (network(mbit=sent("a1", "", 100)), "throttled_node a1 egress"),
        (network(mbit=sent("", "a1", 100)), "throttled_node a1 ingress"),
        (network(mbit=at("a1", 100)), "throttled_node a1 both"),
        (network(mbit=sent("a1", "a", 1000)), "throttled_node a1 egress"),
        (network(mbit=sent("a2", "a1", 100)), "throttled_link a2 a1 egress"),
        (network(hole=at("a1")), "mtu_black_hole a1"),
        (network(hole=between("a", "b")), "mtu_black_hole a b"),
        (network(cut=at("a1")), "unreachable_node a1"),
        (network(cut=at("a1"), states={"a1": "silent"}), "unreachable_node a1"),
        (network(cut=at("a1"), states={"a1": "no_probe"}), "unreachable_node a1"),
        (network(cut=between("a1", "b1")), "unreachable_link a1 b1"),
        (network(["a1", "a2"], cut=at("a1")), "unreachable_link a1 a2"),
        (network(cut=between("a", "b")), "partition b"),
        (network(cut=between("a", "b"), states=dict.fromkeys(A, "silent")), "partition a"),
        (network(A + B + C, cut=between("a", "b")), "partition a b"),
        (network(cut=between(("a1", "b1"), ("a2", "a3", "a4", "b2", "b3"))), "partition a1 b1"),
        (network(states={"a1": "silent"}), "silent_probe a1"),
        (network(states=dict.fromkeys(B, "silent")), "silent_probe b1 b2 b3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_snapshot_shows(snapshot, expected):
    assert named(snapshot) == [expected]


def test_where_nothing_answers_no_node_is_taken_for_the_healthy_rest():
    (finding,) = last_diagnosis(network(cut=lambda *_: True)).document.findings
    assert (finding.kind, finding.nodes) == ("partition", A + B)
    assert finding.summary == "No node reaches any other"


def test_several_faults_come_worst_first():
    snapshot = network(
        A + B + C,
        mbit=sent("a2", "", 20),
        extra_ms=either(at("a1", 50), between("c1", "a3", 100)),
        loss=at("b1", 0.2),
        cut=at("b2"),
    )
    assert named(snapshot) == [
        "unreachable_node b2",
        "lossy_node b1",
        "slow_node a1",
        "throttled_node a2 egress",
        "slow_link a3 c1",
    ]


def test_delay_explains_a_slow_test_only_if_a_window_was_in_flight():
    def after(mbit):
        return named(network(), network(extra_ms=at("a1", 100), mbit=at("a1", mbit)))

    assert after(100) == ["slow_node a1"]
    assert after(15) == ["slow_node a1", "throttled_node a1 both"]


def test_ways_out_of_a_zone_that_differ_are_two_faults():
    snapshot = network(A + B + C, loss=either(between("c", "a", 0.4), between("c", "b", 0.1)))
    assert named(snapshot) == ["lossy_zones a c", "lossy_zones b c"]


def test_the_last_node_of_a_zone_speaks_for_it():
    snapshot = network(A + B + C, cut=at("c1"), loss=between("b", "c", 0.1))
    assert named(snapshot) == ["unreachable_node c1", "lossy_zones b c"]


def test_a_silent_probe_stays_in_its_unlabelled_site():
    snapshot = network(labelled=False, loss=between("a", "b", 0.1), states={"a1": "silent"})
    assert named(snapshot) == [f"lossy_zones {' '.join(A + B)}", "silent_probe a1"]


def test_a_node_with_no_link_into_a_site_is_in_it_if_it_is_as_far_from_the_others():
    def with_stray(ms):
        rules = {"ms": at("b4", ms), "loss": between("a", "b", 0.1)}
        snapshot = network([*A, *B, "b4"], labelled=False, **rules)
        links = [x for x in snapshot.links if not between("b4", "b")(x.source, x.target)]
        return named(replace(snapshot, links=links))

    assert with_stray(32) == [f"lossy_zones {' '.join(A + B)} b4"]
    assert "slow_node b4" in with_stray(60)


def test_a_silent_probe_whose_node_answers_is_no_part_of_a_partition():
    snapshot = network(cut=between("a", "b"), states=dict.fromkeys(["a1", *B], "silent"))
    links = [x for x in snapshot.links if x.target != "a1" or x.source in A]
    assert named(replace(snapshot, links=links)) == ["partition b", "silent_probe a1"]


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("rule", "value", "kind"),
    [
        ("loss", 0.1, "lossy_zones"),
        ("hole", True, "mtu_black_hole"),
        ("extra_ms", 1.7, "slow_zones"),
    ],
)
def test_an_uplink_of_a_rack_is_one_fault(rule, value, kind, labelled):
    rack, rest = ["ar1", "ar2", "ar3"], A + B
    before = network(rack + rest, labelled=labelled)
    rules = {rule: lambda s, t: value if (s in rack) != (t in rack) else None}
    after = network(rack + rest, labelled=labelled, **rules)
    (finding,) = last_diagnosis(before, after).document.findings
    assert (finding.kind, finding.nodes, finding.groups) == (kind, rack, [rack, rest])
    assert finding.summary.startswith("The path from ar1, ar2 and ar3 to every other node ")


def test_two_nodes_are_no_rack_if_the_link_between_them_is_bad_too():
    snapshot = network(loss=either(at("a1", 0.1), at("a2", 0.1)))
    assert named(snapshot) == ["lossy_node a1", "lossy_node a2"]


def test_a_finding_gives_its_evidence():
    (finding,) = last_diagnosis(network(), network(ms=between("a", "b", 90))).document.findings
    assert finding.summary == "The path between zone a and zone b is slow: 90 ms a round trip"
    assert finding.nodes == A + B
    assert finding.evidence == [
        "seen on all 24 links that could show it, such as a1 to b1",
        "at best they took 30 ms",
    ]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"ms": between("a", "b", 90)}, "slow_zones a b"),
        ({"mbit": sent("b", "a", 100)}, "throttled_zones b a egress"),
        ({"mbit": between("a1", "a", 940)}, "throttled_node a1 both"),
    ],
)
def test_only_a_change_shows_and_it_never_becomes_normal(rules, expected):
    changed = network(**rules, age=lambda s, t: 600 if s[0] == t[0] == "b" else 1)
    assert named(changed) == []
    assert named(network(), *[changed] * 20) == [expected]
    assert named(network(), changed, network()) == []


def test_a_creeping_round_trip_is_found():
    steps = [network(ms=between("a", "b", 30 * 1.03**step)) for step in range(20)]
    assert named(*steps) == ["slow_zones a b"]


def test_a_fault_between_zones_outlasts_all_their_nodes():
    def generation(first, ms):
        names = [f"{zone}{number}" for zone in "ab" for number in range(first, first + 4)]
        return network(names, ms=between("a", "b", ms))

    replaced = [generation(0, 30), *(generation(first, 90) for first in range(6))]
    assert named(*replaced) == ["slow_zones a b"]
    assert named(*replaced, generation(5, 30)) == []


def test_a_node_keeps_its_past_over_a_restart_but_not_in_another_zone():
    before, slow = network([*A, "b1"]), network([*A, "b1"], extra_ms=at("b1", 60))
    assert named(before, network([*A, "b1"], states={"b1": "not_ready"}), slow) == ["slow_node b1"]
    moved = replace(slow, nodes=[*slow.nodes[:-1], replace(slow.nodes[-1], site="elsewhere")])
    assert named(before, moved) == []


def test_the_last_node_of_an_unlabelled_region_is_not_slow():
    shrunk = network([*A, "c1"], labelled=False)
    assert named(shrunk) == ["slow_node c1"]
    assert named(network(A + C, labelled=False), shrunk, shrunk) == []


def test_a_value_at_the_limit_does_not_flap():
    above, below = (network(extra_ms=between("a1", "b1", ms)) for ms in (20, 17))
    assert named(network(), below) == []
    assert named(network(), above, below) == ["slow_link a1 b1"]


def test_one_slow_test_asks_for_those_that_tell_whose_fault_it_is():
    def tested(*pairs):
        return network(
            mbit=lambda *ends: 100 if ends in pairs and ends[0] == "a1" else None,
            age=lambda *ends: 1 if ends in pairs else None,
        )

    first = tested(("a1", "a2"))
    assert named(network(), first) == ["throttled_link a1 a2 egress"]
    (asked,) = last_diagnosis(network(), first).doubts.values()
    assert len(asked) <= 8
    assert named(network(), first, tested(*asked)) == ["throttled_node a1 egress"]


def test_a_very_low_lower_bound_is_no_finding_but_is_tested_again():
    unsteady = network(mbit=sent("a1", "a2", 15), bound=sent("a1", "a2"))
    assert named(network(), unsteady) == []
    (tests,) = last_diagnosis(network(), unsteady).doubts.values()
    assert tests == [("a1", "a2"), ("a1", "a3"), ("a3", "a2")]
    assert last_diagnosis(unsteady, unsteady).doubts == {}


def test_an_unsteady_test_tells_whose_fault_an_exact_one_shows():
    slow = either(sent("a1", "a2", 15), sent("a1", "a3", 15))
    tested = network(mbit=slow, age=slow, bound=sent("a1", "a2"))
    assert named(network(), tested) == ["throttled_node a1 egress"]


def test_a_slow_test_during_another_fault_is_repeated_once_that_is_over():
    slow = sent("a1", "a2", 15)
    lossy = network(loss=at("a1", 0.2), mbit=slow)
    assert last_diagnosis(network(), lossy).doubts == {}
    assert list(last_diagnosis(network(), lossy, network(mbit=slow)).doubts.values()) == [
        [("a1", "a2")]
    ]


def test_one_fast_test_ends_a_throttle_with_all_its_old_tests():
    throttled = network(mbit=sent("a1", "", 100), age=sent("a1", "", 60))
    lifted = network(
        mbit=either(sent("a1", "a2", 10_000), sent("a1", "", 100)),
        age=either(sent("a1", "a2", 1), sent("a1", "", 70)),
    )
    assert named(network(), throttled, lifted, lifted) == []


def test_a_test_over_a_lossy_link_is_no_throttle_then_or_later():
    lossy = network(loss=at("a1", 0.2), mbit=at("a1", 2))
    assert named(network(), lossy) == ["lossy_node a1"]
    assert named(network(), lossy, network(mbit=at("a1", 2))) == []


REFUSED = {"bandwidth": "unable to connect to server"}
TRIED = {"bandwidth": None}


@pytest.mark.parametrize(
    ("snapshot", "expected", "advice"),
    [
        (network(collectors={"a1": {"icmp": "not permitted"}}), "a1 icmp", "ping_group_range"),
        (network(method=at("a1", "tcp")), "a1 icmp", "firewalls"),
        (
            network(collectors={"a2": {"bandwidth": "iperf3 is not installed"}}),
            "a2 iperf3",
            "image",
        ),
        (
            network(collectors={"a1": TRIED, "a2": REFUSED}, mbit=sent("a1", "", 0)),
            "a1 iperf3",
            "2022",
        ),
        (network(collectors={"a1": REFUSED, "a2": REFUSED}), "a1 a2 iperf3", "2022"),
        (network(collectors={"b1": {"nvml": "no library"}}), "b1 gpus", "probe.nvml.enabled"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_of_the_installation_says_what_to_change(snapshot, expected, advice):
    assert named(snapshot) == [f"installation {expected}"]
    document = diagnose(snapshot).document
    assert advice in document.findings[0].remedy
    assert [x.name for x in document.checks if x.state == "failed"] == expected.split()[-1:]


def test_a_probe_that_has_just_frozen_is_not_behind_a_firewall():
    snapshot = network(method=at("a1", "tcp"))
    frozen, *others = snapshot.nodes
    frozen = replace(frozen, probe=replace(frozen.probe, age_seconds=13))
    assert named(replace(snapshot, nodes=[frozen, *others])) == []


def test_a_check_passes_only_on_evidence():
    def states(snapshot):
        return [check.state for check in diagnose(snapshot).document.checks]

    assert states(network(["a1"])) == ["skipped"] * 4
    assert states(network(mbit=lambda *_: 0)) == ["passed"] + ["skipped"] * 3
    working = network(method=lambda *_: "udp")
    gpu = replace(working.nodes[0], gpus=[Gpu(id="0", vendor="amd", utilization_ratio=0)])
    assert states(replace(working, nodes=[gpu, *working.nodes[1:]])) == ["passed"] * 4


def any_network(random, names):
    def any_of(*values):
        return lambda *_: random.choice([*values, *[None] * random.choice([0, 10])])

    states = ["ready"] * 6 + ["silent", "drained", "no_probe"]
    snapshot = network(
        names,
        labelled=random.random() < 0.5,
        states={name: random.choice(states) for name in names},
        ms=any_of(0.001, 3, 5000),
        loss=any_of(0.3, 1),
        mbit=any_of(0, 0.001, 20),
        age=any_of(0, 5),
        **{rule: any_of(True, None, None) for rule in ("cut", "hole", "bound")},
    )
    share = random.random()
    return replace(snapshot, links=[link for link in snapshot.links if random.random() < share])


@given(st.randoms(use_true_random=True), st.lists(st.sampled_from(A + B + C), unique=True))
def test_any_network_gets_well_formed_findings(random, names):
    snapshots = [any_network(random, names) for _ in range(2)]
    in_service = {node.name for node in snapshots[-1].nodes if node.state != "drained"}
    findings = last_diagnosis(*snapshots).document.findings
    assert [x.kind for x in findings] == sorted((x.kind for x in findings), key=KINDS.index)
    for finding in findings:
        assert set() < set(finding.nodes) <= in_service
        assert "nan" not in " ".join([finding.summary, *finding.evidence]).split()


def test_a_silent_probe_is_not_unreachable_on_the_word_of_a_node_that_is():
    snapshot = network(cut=at("b1"), states={"a1": "silent"})
    assert named(snapshot) == ["unreachable_node b1", "silent_probe a1"]


@pytest.mark.parametrize("fault", FAULTS)
def test_simulated_faults_are_named(fault):
    for seed in range(2):
        trial = run_trial(fault, seed, largest=60)
        assert trial.false_alarms == []
        assert trial.truth.is_named_by(trial.watched[0])
