"""Nodes by their GPUs' measured load, and Intel's cards one by one."""

from collections import Counter
from itertools import permutations

import pytest

from netcost.errors import InputError
from netcost.model.measurements import Gpu
from netcost.model.units import GIB
from netcost_scheduler.cache.nominations import Nomination
from netcost_scheduler.controllers.pre_bind import NotAdmittedError, PreBind
from netcost_scheduler.framework.chain import Chain
from netcost_scheduler.plugins.registry import profile_of
from tests.scheduler.builders import measured, node, pod, refusals, scores, snapshot
from tests.scheduler.planner.builders import nodes_of, zoned
from tests.scheduler.plugins.builders import (
    INTEL,
    cluster_of,
    decide,
    gpu_node,
    gpu_pod,
    gpu_share,
    is_admitted,
    judge,
    notices,
)

NVIDIA = "nvidia.com/gpu"
POLICY = "telemetry.aware.scheduling.any/"
CARDS = "gas-container-cards"


def with_gpus(name, *loads):
    """Each load is a utilisation, and the GiB in use of 16."""
    gpus = [
        Gpu(
            id=str(number),
            vendor="any",
            utilization_ratio=busy,
            memory_used_bytes=used and used * GIB,
            memory_total_bytes=16 * GIB,
        )
        for number, (busy, used) in enumerate(loads)
    ]
    return measured(name, gpus=gpus)


LOAD = snapshot(
    with_gpus("calm", (0.1, 12), (0.1, 12)),
    with_gpus("mixed", (0.3, 0), (0.9, 0)),
    with_gpus("unread", (None, None), (None, None)),
    measured("none"),
)
NODES = [node(found.name, resources={NVIDIA: "8", "npu.example/card": "8"}) for found in LOAD.nodes]


def asking(name="web", count=1, *, on=None, **wishes):
    annotations = {f"netcost.io/gpu-{key.replace('_', '-')}": x for key, x in wishes.items()}
    return pod(name, limits={NVIDIA: str(count)}, annotations=annotations, on=on, bound_ago=1)


@pytest.mark.parametrize(
    ("wishes", "calm", "mixed", "unread"),
    [
        ({}, 90, 40, 75),
        ({"strategy": "Pack"}, 10, 60, 25),
        ({"score_by": "memory"}, 25, 100, 0),
        ({"score_by": "memory", "strategy": "pack"}, 75, 0, 0),
        ({"score_by": "both"}, 58, 70, 38),
    ],
)
def test_unknown_utilisation_scores_by_requests_and_unknown_memory_0(wishes, calm, mixed, unread):
    running = asking("running", 2, on="unread")
    found = scores(judge(asking(**wishes), *NODES, running, measured=LOAD), "GpuLoad")
    assert found == {"calm": calm, "mixed": mixed, "unread": unread, "none": 0}


@pytest.mark.parametrize(
    ("count", "wishes", "passing"),
    [
        (1, {"max_utilization": "30%"}, {"calm", "mixed"}),
        (2, {"max_utilization": "30%"}, {"calm"}),
        (4, {"max_utilization": "30%"}, {"calm"}),
        (0, {"min_free_memory": "4Gi"}, {"calm", "mixed"}),
        (1, {"min_free_memory": "5Gi"}, {"mixed"}),
        (1, {"min_free_memory": "5Gi", "max_utilization": "20%"}, set()),
    ],
)
def test_enough_single_gpus_must_meet_every_limit(count, wishes, passing):
    found = judge(asking(count=count, **wishes), *NODES, measured=LOAD)
    assert scores(found, "GpuLoad").keys() == passing


def test_memory_is_kept_for_pods_that_no_sample_shows_yet():
    recent = asking("recent", 2, on="mixed", min_free_memory="10Gi")
    found = judge(asking(min_free_memory="7Gi"), *NODES, recent, measured=LOAD)
    assert refusals(found)["mixed"] == "has too few GPUs with 7 GiB free"
    found = judge(asking(score_by="memory"), *NODES, recent, measured=LOAD)
    assert scores(found, "GpuLoad")["calm"] == 67


def test_the_members_of_an_application_share_out_gpu_memory():
    members = [asking(f"w{n}", min_free_memory="6Gi") for n in range(5)]
    assert set(nodes_of(decide(members[:4], NODES, measured=LOAD)).values()) == {"mixed"}
    assert "too few GPUs with 6 GiB free" in decide(members, NODES, measured=LOAD).refusal


@pytest.mark.parametrize("cpu", ["100m", "3"])
@pytest.mark.parametrize("busy", [(0, 0, 0), (0, 0.05, 0.1)])
@pytest.mark.parametrize(("strategy", "counts"), [("pack", [2, 4]), ("spread", [2, 2, 2])])
def test_the_members_of_an_application_are_packed_or_spread_together(strategy, counts, busy, cpu):
    load = snapshot(*(with_gpus(f"n{at}", *[(ratio, 0)] * 4) for at, ratio in enumerate(busy)))
    nodes = [node(found.name, resources={NVIDIA: "4", "cpu": "16"}) for found in load.nodes]
    members = [asking(f"w{n}", strategy=strategy) for n in range(6)]
    for member in members:
        member["spec"]["containers"][0]["resources"]["requests"] = {"cpu": cpu}
    placed = nodes_of(decide(members, nodes, measured=load))
    assert sorted(Counter(placed.values()).values()) == counts


def test_of_two_pods_that_passed_the_filter_only_one_gets_the_free_memory():
    pods = [asking(name, 2, min_free_memory="10Gi") for name in ("one", "two")]
    cluster = cluster_of(*NODES, *pods, measured=LOAD)
    assert [is_admitted(cluster, name, "mixed") for name in ("one", "two")] == [True, False]


def test_settings_give_the_defaults_for_any_vendors_resource():
    arguments = {"resources": ["npu.example/card"], "strategy": "pack", "maxUtilization": "50%"}
    wanting = pod(limits={"npu.example/card": "1"})
    found = judge(wanting, *NODES, measured=LOAD, plugins={"GpuLoad": arguments})
    assert scores(found, "GpuLoad") == {"calm": 10, "mixed": 60}
    with pytest.raises(InputError, match=r"GpuLoad: '0\.5' is not a percentage"):
        profile_of({"GpuLoad": {"maxUtilization": "0.5"}})


@pytest.mark.parametrize(
    "wish", [{"max_utilization": "101%"}, {"min_free_memory": "much"}, {"strategy": "tight"}]
)
def test_a_wrong_annotation_is_named_and_ignored(wish):
    found = judge(wrong := asking(**wish), *NODES, measured=LOAD)
    (key,) = wrong["metadata"]["annotations"]
    assert notices(found, "InvalidAnnotation")[0].startswith(f"`{key}`")
    assert scores(found, "GpuLoad")["calm"] == 90


def using(cards, *shares):
    return gpu_pod("running", *shares, on="a", annotations={CARDS: cards})


def bind(cluster, name, plugins=None):
    """The cards that the pod gets on node a; None if it is not admitted."""
    pod, pre_bind = cluster.pods[f"default/{name}"].pod, PreBind(cluster, profile_of(plugins))
    try:
        pre_bind.check(pod, "a")
        cluster.assume(pod.key, "a", now=0)
        with pre_bind.annotating(pod, "a") as annotations:
            return annotations[CARDS]
    except NotAdmittedError:
        return None


def waiting(*pods):
    for found in pods:
        found["metadata"]["uid"] = found["metadata"]["name"]
    return pods


@pytest.mark.parametrize(
    ("shares", "annotations", "labels", "expected"),
    [
        ([400], {}, {}, "card0"),
        ([401], {}, {}, "card1"),
        ([600, {}, 600], {}, {}, "card1||card2"),
        ([gpu_share(800, 2)], {}, {}, "card0,card1"),
        ([gpu_share(2000, 4)], {}, {}, None),
        ([gpu_share(cards=0, xe=2)], {}, {}, "card0,card1"),
        ([gpu_share(**{"memory.max": 8001})], {}, {}, None),
        ([1001], {}, {}, None),
        ([100], {"gas-allow": "card3, card2"}, {}, "card2"),
        ([100], {"gas-deny": "card0,card1"}, {}, "card2"),
        ([100], {"gas-allow": "card1", "gas-deny": "card1"}, {}, None),
        ([100], {CARDS: "card3"}, {}, "card0"),
        ([100, 300, 300], {"gas-same-gpu": "c1,c2"}, {}, "card0|card1|card1"),
        ([600, 600], {"gas-same-gpu": "c0,c1"}, {}, None),
        ([100], {}, {POLICY + "gas-disable-card0": "true"}, "card1"),
        (
            [100],
            {},
            {
                POLICY + "gas-disable-card0": "PCI_GROUP",
                INTEL + "pci-groups": "0.1",
                INTEL + "pci-groups2": "Z.2_3",
            },
            "card3",
        ),
        ([100], {}, {POLICY + "gas-prefer-gpu": "card2"}, "card2"),
        ([500], {}, {INTEL + "gpu-numbers": "0.2.10.3"}, "card10"),
        ([500], {}, {INTEL + "gpu-numbers": "", INTEL + "cards": "card0.card7"}, "card0"),
        (
            [gpu_share(1000, 2)],
            {"gas-allocate-single-numa": ""},
            {INTEL + "numa-gpu-map": "0-0.1_1-2.3"},
            "card2,card3",
        ),
    ],
)
def test_the_cards_that_containers_get(shares, annotations, labels, expected):
    wanting = gpu_pod("p", *shares, annotations=annotations)
    assert bind(cluster_of(gpu_node("a", 4, labels), using("card0", 600), wanting), "p") == expected


@pytest.mark.parametrize(
    ("arguments", "annotations", "expected"),
    [
        ({"balancedResource": "millicores"}, {}, "card1"),
        ({"enableAllowlist": False}, {"gas-allow": "card1"}, "card0"),
        ({"enableDenylist": False}, {"gas-deny": "card0"}, "card0"),
    ],
)
def test_upstreams_flags_are_arguments(arguments, annotations, expected):
    cluster = cluster_of(gpu_node("a"), using("card0", 1), gpu_pod("p", 1, annotations=annotations))
    assert bind(cluster, "p", {"IntelGpuCards": arguments}) == expected


def test_a_node_with_enough_in_all_but_on_no_card_is_refused():
    found = judge(gpu_pod("p", 600), gpu_node("a"), gpu_node("b"), using("card0|card1", 600, 600))
    assert refusals(found) == {
        "a": "has too few Intel GPU cards with room for the pod's containers"
    }


@pytest.mark.parametrize("annotations", [{}, {CARDS: "card9|||,"}])
def test_pods_without_a_usable_record_do_no_harm(annotations):
    other = gpu_pod("other", 600, on="a", annotations=annotations)
    cluster = cluster_of(gpu_node("a"), other, gpu_pod("p", 600))
    assert bind(cluster, "p") == ("card0" if annotations else "card1")


def test_a_node_needs_its_label_unless_the_cluster_deals_only_in_whole_cards():
    bare = node("bare", resources=gpu_share(2000, 2))
    assert not refusals(judge(gpu_pod("p", 0), bare))
    assert "gpu-numbers" in refusals(judge(gpu_pod("p", 100), bare))["bare"]
    assert list(refusals(judge(gpu_pod("p", 0), bare, gpu_node("a")))) == ["bare"]


def test_the_node_with_a_preferred_card_wins():
    prefers = gpu_node("b", labels={POLICY + "gas-prefer-gpu": "card1"})
    assert judge(gpu_pod("p", 100), gpu_node("a"), prefers).best == ["b"]


@pytest.mark.parametrize(
    ("shares", "annotations", "words"),
    [
        ([gpu_share(tiles=1)], {}, "allocates no GPU tiles"),
        ([gpu_share(cards=2)], {"gas-allocate-xelink": "true"}, "allocates no Xe links"),
        ([1, 1], {"gas-same-gpu": "c0"}, "two or more different"),
        ([1, 1], {"gas-same-gpu": "c0,c0"}, "two or more different"),
        ([1, 1], {"gas-same-gpu": "c0,other"}, "no container 'other'"),
        ([1, gpu_share(cards=2)], {"gas-same-gpu": "c0,c1"}, "c1 must request exactly one"),
    ],
)
def test_what_cannot_be_served_is_refused_in_clear_words(shares, annotations, words):
    tiled = gpu_node("a")
    tiled["status"]["allocatable"][INTEL + "tiles"] = "4"
    found = judge(gpu_pod("p", *shares, annotations=annotations), tiled)
    assert words in refusals(found)["a"]
    assert words in notices(found, "GpuRequestRefused")[0]


def test_cards_are_taken_from_the_bind_call_on_and_freed_if_it_fails():
    cluster = cluster_of(gpu_node("a"), *waiting(*(gpu_pod(name, 600) for name in "pqr")))
    assert [bind(cluster, name) for name in "pqr"] == ["card0", "card1", None]
    cluster.unassume("default/r")
    admission = PreBind(cluster, profile_of())
    with (
        pytest.raises(OSError, match="lost"),
        admission.annotating(cluster.pods["default/p"].pod, "a"),
    ):
        raise OSError("lost")
    assert list(cluster.platform.promised_cards) == [("q", "a")]


@pytest.mark.parametrize("order", list(permutations("pqr")), ids="".join)
def test_planned_pods_get_their_cards_in_any_order_of_binds(order):
    pods = waiting(gpu_pod("p", 400), gpu_pod("q", 600), gpu_pod("r", 600), gpu_pod("s", 400))
    cluster = cluster_of(gpu_node("a"), *pods)
    for found in list(cluster.pods.values()):
        cluster.nominate(Nomination(found.pod, "a"))
    cards = {name: bind(cluster, name) for name in ("s", *order)}
    assert {cards["p"], cards["s"]} == {cards["q"], cards["r"]} == {"card0", "card1"}


def test_preemption_goes_ahead_only_where_it_frees_a_card():
    small = gpu_pod("small", 100, on="a", annotations={CARDS: "card0"})
    cluster = cluster_of(gpu_node("a", 1), *waiting(using("card0", 600), small), gpu_pod("p", 600))
    for victim, helps in ("running", True), ("small", False):
        runner = Chain(profile_of().for_extender, cluster, "default/p", victims={victim})
        assert (not runner.filter(["a"]).refused) == helps


def test_an_application_is_fitted_card_by_card():
    cluster, members = [gpu_node("a1"), gpu_node("a2")], [gpu_pod(f"w{n}", 600) for n in range(5)]
    placed = nodes_of(decide(members[:4], cluster, measured=zoned("a1 a2")))
    assert Counter(placed.values()) == {"a1": 2, "a2": 2}
    assert "Intel GPU cards" in decide(members, cluster).refusal
