"""`netcost plan`, as users call it."""

import json

import pytest
import yaml

from lab.daemons import free_port
from lab.programs import REPOSITORY
from netcost_cli.display.plan import _comparison
from tests.scheduler.planner.builders import app_group, gang, member, workload

EXAMPLES = REPOSITORY / "examples"
SHOP = ("-f", EXAMPLES / "shop.yaml")
CLUSTER = ("--cluster", EXAMPLES / "cluster.yaml")
FILES = (*CLUSTER, "--matrix", EXAMPLES / "matrix.csv", "--load", EXAMPLES / "load.json")


def planned(outcome):
    return json.loads(outcome.out)["applications"]


@pytest.mark.slow
def test_json_has_every_documented_key(netcost):
    (shop,) = planned(netcost("plan", *SHOP, *FILES, "-o", "json", "--time-limit=5s", "--seed=3"))
    manual = (REPOSITORY / "docs/applications.md").read_text()
    assert [key for key in shop if f"`{key}`" not in manual] == []
    assert (shop["name"], shop["namespace"], shop["fits"]) == ("shop", "default", True)
    assert (shop["reason"], shop["pool"], shop["scale_up"], shop["evict"]) == (
        None,
        None,
        False,
        [],
    )
    assert shop["placements"]["default/catalog"] == "east-2"
    assert shop["start_order"][-1] == ["default/frontend-0", "default/frontend-1"]
    assert shop["cost_seconds"] == pytest.approx(sum(e["cost_seconds"] for e in shop["edges"]))


@pytest.mark.slow
def test_several_files_in_turn_with_numbers_unquoted(netcost, write):
    files = [
        write(yaml.safe_dump_all(manifests), f"{at}.yaml")
        for at, manifests in enumerate(
            [
                gang(2, minimum=2, minResources={"cpu": 1.5}),
                app_group({"x": "y"}, maxNetworkCost=5, minBandwidth=1000),
                [workload(member("big", cpu=3, labels={"nb_pods": 5, "id": 1}), replicas=5)],
            ]
        )
    ]
    outcome = netcost("plan", "-f", files[0], "-f", *files[1:], *FILES, "-o", "json")
    assert outcome.status == 1
    found = [(entry["name"], entry["fits"], entry["notices"]) for entry in planned(outcome)]
    assert found == [("job", True, []), ("a1", True, []), ("shop", False, [])]


@pytest.mark.slow
def test_kinds_tell_namesakes_apart_and_codes_refusals(netcost, write):
    manifests = [
        member("x", app="web", labels={"nb_pods": "2"}),
        workload(member("web", app=None)),
        member("web", app=None, cpu="99"),
    ]
    outcome = netcost("plan", "-f", write(yaml.safe_dump_all(manifests)), *FILES, "-o", "json")
    assert [(entry["kind"], entry["name"], entry["code"]) for entry in planned(outcome)] == [
        ("app_ad", "web", "incomplete"),
        ("workload", "web", None),
        ("pod", "web", "cannot_fit"),
    ]


@pytest.mark.slow
def test_a_short_time_limit_is_not_the_labels_fault(netcost, write):
    file = write(json.dumps(member("a", labels={"nb_pods": "1", "timelimit": "30"})))
    (shop,) = planned(netcost("plan", "-f", file, *FILES, "-o", "json", "--time-limit=1s"))
    assert shop["notices"] == []


@pytest.mark.slow
def test_a_refusal_is_printed_with_users_text_as_text(netcost, write):
    manifest = member("a", nodeSelector={"disk": "[bold]\x1b[2J"}, labels={"nb_pods": "[red]"})
    outcome = netcost("plan", "-f", write(json.dumps(manifest)), *CLUSTER)
    assert outcome.status == 1
    assert outcome.out.startswith("default/shop does not fit.\ndefault/a fits on no node: east-1")
    assert r"disk=[bold]\x1b[2J" in outcome.out
    assert "InvalidLabel (a): `nb_pods`: '[red]' is not" in outcome.out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (CLUSTER, "with -f"),
        ((*SHOP, "--cluster", EXAMPLES / "pod.yaml"), "holds no Node"),
        ((*SHOP, *CLUSTER, "--time-limit", "10"), "unit"),
        ((*SHOP, *CLUSTER, "--seed", "-1"), "--seed"),
        ((*SHOP, *CLUSTER, "--exporter", f"127.0.0.1:{free_port()}"), "cannot reach the exporter"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_call(netcost, arguments, words):
    assert words in netcost("plan", *arguments).complaint


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"kind": "ConfigMap"}, "has a pod to plan"),
        (workload(member("web"), replicas="two"), "replicas"),
        (gang(0, minimum="all")[0], "minMember"),
        ({"kind": "podgroup"}, "spells it PodGroup"),
        (member("a", topologySpreadConstraints=[{"topologyKey": "x"}]), "maxSkew"),
    ],
)
def test_a_wrong_manifest_is_named_with_its_field(netcost, write, content, words):
    complaint = netcost("plan", "-f", write(json.dumps(content), "wrong.yaml"), *CLUSTER).complaint
    assert "wrong.yaml" in complaint
    assert words in complaint


@pytest.mark.parametrize(("seconds", "explains"), [(0.5, False), (1.001, False), (7, True)])
def test_a_plan_that_costs_more_than_a_blind_one_says_what_else_counts(seconds, explains):
    assert ("netcost explain" in _comparison(seconds, 1.0)) is explains
