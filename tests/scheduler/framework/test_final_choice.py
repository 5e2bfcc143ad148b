"""The plugins together, and what kube-scheduler is told of them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netcost_scheduler.controllers.measurer import MAX_PAIRS
from netcost_scheduler.controllers.remeasurer import pairs_to_test
from netcost_scheduler.extender.protocol import POINTS_PER_SCORE
from netcost_scheduler.extender.ranking import priorities
from netcost_scheduler.framework.profile import KUBE_SCHEDULER_POINTS
from netcost_scheduler.plugins.registry import profile_of
from tests.scheduler.builders import gpus, judge, links, measured, node, pod, scores, snapshot

CALLS_DB = {"communication-with": "db"}


@pytest.mark.parametrize("plugins", [None, {"NetworkCost": {"weight": 1000}}, "TargetLoadPacking"])
@pytest.mark.parametrize("cpu", [None, 0.95])
def test_no_peer_makes_an_unmeasured_or_overloaded_node_win(plugins, cpu):
    network = snapshot(measured("a", cpu), measured("b", 0.7), links=[links("a", "b", 900)])
    nodes = judge(pod(annotations=CALLS_DB), network, pod("db", on="a"), plugins=plugins).nodes
    assert nodes["b"].total - nodes["a"].total > 1200


def test_an_unmeasured_node_beats_an_overloaded_one():
    assert judge(pod(), snapshot(measured("full", 0.99)), node("new")).best == ["new"]


@pytest.mark.parametrize(("a", "b"), [(0.92, 0.86), (1.0, 0.9), (0.9, 1.0), (1.0, 1.0)])
def test_when_all_nodes_are_about_as_busy_the_network_decides(a, b):
    network = snapshot(measured("a", a, 0.6), measured("b", b), links=[links("a", "b", 20)])
    web = pod(annotations=CALLS_DB, requests={"cpu": "100m"})
    assert judge(web, network, pod("db", on="a")).best == ["a"]


@pytest.mark.parametrize("plugins", [None, "TargetLoadPacking", "LowRiskOverCommitment"])
@pytest.mark.parametrize("annotations", [CALLS_DB, {}])
@pytest.mark.parametrize(
    ("a", "b", "cpu"),
    [
        ((0.99, 0.2), (0.26, 0.2), "3"),
        ((1.0, 0.99), (0.9, 0.1), "100m"),
        ((0.1, 0.98), (0.85, 0.2), "10m"),
        ((0.99, 0.2), (0.86, 0.2), "200m"),
        ((None, None), (0.26, 0.2), "3"),
        ((None, None), (0.2, 0.85), "3500m"),
    ],
)
def test_a_clearly_better_node_wins_even_if_it_is_busy_too(plugins, annotations, a, b, cpu):
    network = snapshot(measured("a", *a), measured("b", *b), links=[links("a", "b", 20)])
    web = pod(annotations=annotations, requests={"cpu": cpu})
    nodes = judge(web, network, pod("db", on="a"), plugins=plugins).nodes
    assert nodes["b"].total - nodes["a"].total > 1200


@pytest.mark.parametrize("resource", ["nvidia.com/gpu", "amd.com/gpu", "gpu.intel.com/i915"])
def test_gpu_load_counts_just_taken_gpus_and_unreadable_requested_ones_as_busy(resource):
    nodes = snapshot(
        measured("idle", gpus=gpus(0, 0.2)),
        measured("half-read", gpus=gpus(0.2, None)),
        measured("unread", gpus=gpus(None, None)),
        measured("unmeasured"),
        measured("just-taken", gpus=gpus(0, 0.2)),
    )
    objects = [node(found.name, resources={resource: "2"}) for found in nodes.nodes]
    objects.append(pod("other", on="just-taken", bound_ago=1, limits={resource: "1"}))
    objects += [pod(on, on=on, limits={resource: "1"}) for on in ("half-read", "unread")]
    found = scores(judge(pod(limits={resource: "1"}), nodes, *objects), "GpuLoad")
    assert found == {"idle": 90, "half-read": 65, "unread": 50, "just-taken": 40, "unmeasured": 0}
    assert "GpuLoad" not in judge(pod(), nodes, *objects).weights


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (None, {"LoadVariationRiskBalancing": 10}),
        ("Peaks", {"Peaks": 10}),
        ({"Peaks": None}, {"Peaks": 10}),
        ({"Peaks": {"weight": "0"}}, {"LoadVariationRiskBalancing": 10}),
        ({"LoadVariationRiskBalancing": {"weight": "0"}}, {}),
        (
            {"LoadVariationRiskBalancing": {}, "LowRiskOverCommitment": {"weight": "3"}},
            {"LoadVariationRiskBalancing": 10, "LowRiskOverCommitment": 3},
        ),
    ],
)
def test_choosing_a_load_plugin_replaces_the_default_one(settings, expected):
    weights = dict(profile_of(settings).weights)
    del weights["Headroom"]
    assert weights == {"NetworkCost": 30, "Collective": 30, "GpuLoad": 10} | expected


def sent_points(totals):
    names = [str(number) for number in range(len(totals))]
    reply = priorities(names, np.array(totals))
    by_host = {entry.host: entry.score * POINTS_PER_SCORE for entry in reply}
    return [by_host.get(name, 0) for name in names]


@given(st.lists(st.integers(0, 2000).map(lambda tens: tens * 10), min_size=1))
def test_the_reply_keeps_every_gap_that_kube_schedulers_scores_could_close(totals):
    points = sent_points(totals)
    expected = [min(max(totals) - total, KUBE_SCHEDULER_POINTS) for total in totals]
    assert [max(points) - sent for sent in points] == expected


def test_the_reply_leaves_out_the_commonest_score():
    assert np.count_nonzero(sent_points([500] * 998 + [900, 0])) == 2


def test_update_tests_both_directions_of_the_best_candidates_first():
    assert pairs_to_test(["a", "p"], ["p"]) == [("a", "p"), ("p", "a")]
    assert pairs_to_test(["a", "b"], []) == []
    pairs = pairs_to_test(list("pqabcdefg"), ["p", "q"])
    assert len(set(pairs)) == len(pairs) == MAX_PAIRS
    assert {source for source, _ in pairs} == set("pqabc")
