"""Plugins from other packages, and what the policies cost a cluster that has none."""

import json
import sys
from runpy import run_path

import msgspec
import pytest

from lab.programs import REPOSITORY
from netcost.errors import InputError
from netcost_scheduler.cache.edges import Incoming
from netcost_scheduler.cache.names import Names
from netcost_scheduler.cache.telemetry import Series
from netcost_scheduler.framework.chain import Chain
from netcost_scheduler.plugins import Plugin
from netcost_scheduler.plugins.registry import profile_of
from tests.scheduler.builders import pod, refusals, scores
from tests.scheduler.planner.builders import hosts, messages, nodes_of, zoned
from tests.scheduler.plugins.builders import (
    cluster_of,
    decide,
    is_admitted,
    judge,
    metric_list,
    notices,
    policy,
)

EXAMPLE = REPOSITORY / "examples" / "plugin" / "cool_nodes.py"
NODES = hosts("a1 a2 a3 a4")
CELSIUS = {"celsius": {"a1": 90, "a2": 60, "a3": 20}}


def profile_with(kind, **arguments):
    return profile_of({"Mine": arguments}, installed=lambda: {"Mine": lambda: kind})


def heavy(name="web"):
    return pod(name, requests={"cpu": "1"})


def test_the_example_filters_and_scores_pods_and_applications():
    profile = profile_with(run_path(EXAMPLE)["CoolNodes"], weight="7", maxCelsius="80")
    found = judge(heavy(), *NODES, metrics=CELSIUS, profile=profile)
    assert refusals(found) == {"a1": "Mine: is over 80 degrees"}
    assert (scores(found, "Mine"), found.weights["Mine"]) == ({"a2": 40, "a3": 100, "a4": 0}, 7)
    assert "Mine" not in judge(pod(), *NODES, metrics=CELSIUS, profile=profile).weights
    members, links = [heavy("web"), heavy("db")], zoned("a1 a2 a3 a4")
    decision = decide(members, NODES, metrics=CELSIUS, measured=links, profile=profile)
    assert nodes_of(decision) == {"web": "a3", "db": "a3"}


class Alone(Plugin, frozen=True):
    def filter(self, pod, nodes, cluster):
        return {node: "has a pod" if cluster.pods_on(node) else None for node in nodes.names}


def test_a_filter_sees_a_pod_that_was_bound_since_it_passed_the_node():
    cluster, profile = cluster_of(*NODES, pod("p"), pod("q")), profile_with(Alone)
    assert [is_admitted(cluster, name, "a1", profile) for name in "pq"] == [True, False]


class ListUser(Plugin, frozen=True):
    def filter(self, pod, nodes, cluster):
        return dict.fromkeys(nodes.names + ["other"], "is refused")  # noqa: RUF005

    def score(self, pod, nodes, cluster):
        (ranked := nodes.names.copy()).sort()
        return [100 * (name == ranked[-1]) for name in nodes.names]


def test_a_plugin_gets_a_real_list_however_many_the_nodes():
    cluster, names = cluster_of(*NODES, pod("p")), [f"node-{n:04}" for n in range(1000)]
    read = cluster.measurements.name_table.read(msgspec.json.encode(names))
    assert isinstance(read, Names)
    runner = Chain(profile_with(ListUser).for_extender, cluster, "default/p")
    assert list(runner.filter(read).refused) == names
    assert runner.score(read).scores["Mine"].argmax() == 999


def test_a_filter_waits_for_its_metric_and_a_missing_one_is_reported():
    cluster, profile = cluster_of(*NODES, heavy()), profile_with(run_path(EXAMPLE)["CoolNodes"])
    cluster.platform.metrics["celsius"] = Series(is_pending=True)
    refused = Chain(profile, cluster, "default/web").filter(["a1"]).refused
    assert refused == {"a1": "Mine waits for a first value of celsius"}
    (message,) = notices(judge(heavy(), *NODES, profile=profile), "MetricMissing")
    assert message.startswith("Mine: `celsius` has no value for any node")


def test_a_plugin_sees_the_members_that_are_planned_before_its_pod():
    members, links = [pod(name) for name in "pqr"], zoned("a1 a2 a3 a4")
    decision = decide(members, NODES, measured=links, profile=profile_with(Alone))
    assert len(set(nodes_of(decision).values())) == 3


@pytest.mark.parametrize(
    ("method", "body", "words"),
    [
        ("applies", lambda *_: 1 / 0, "ZeroDivisionError"),
        ("filter", lambda *_: sys.exit("enough"), "SystemExit: enough"),
        ("filter", lambda *_: ["a1"], "expected reasons by node name"),
        ("filter", lambda _, pod, *__: pod.labels.clear(), "AttributeError"),
        ("score", lambda *_: {}["key"], "KeyError"),
        ("score", lambda *_: [1, 2], "one number for each"),
        ("score", lambda *_: None, "one number for each"),
    ],
)
def test_one_that_fails_is_reported_and_stops_nothing(caplog, method, body, words):
    profile = profile_with(type(Plugin)("Faulty", (Plugin,), {method: body}, frozen=True))
    decision = decide([pod("web"), pod("db")], NODES, profile=profile)
    found = judge(pod(), *NODES, profile=profile)
    assert (len(found.best), decision.fits) == (4, True)
    for (message,) in notices(found, "PluginFailed"), messages(decision, "PluginFailed"):
        assert message.startswith(f"Mine.{method} failed")
        assert words in message
    assert caplog.text.count("Traceback") == 1


@pytest.mark.parametrize(
    ("load", "words"), [(lambda: __import__("absent"), "absent"), (lambda: len, "no subclass")]
)
def test_one_that_cannot_be_loaded_stops_nothing_either(caplog, load, words):
    found = judge(pod(), *NODES, profile=profile_of("Mine", installed=lambda: {"Mine": load}))
    assert len(found.best) == 4
    assert words in notices(found, "PluginFailed")[0]
    assert words in caplog.text


def test_wrong_settings_are_errors_and_a_weight_of_0_is_off():
    kind = run_path(EXAMPLE)["CoolNodes"]
    with pytest.raises(InputError, match=r"Mine: .*maxCelsius"):
        profile_with(kind, maxCelsius="warm")
    with pytest.raises(InputError, match="did you mean Mine"):
        profile_of("Minee", installed=lambda: {"Mine": None})
    assert "celsius" in profile_with(kind).metrics()
    assert "celsius" not in profile_with(kind, weight=0).metrics()


def test_an_entry_point_is_off_until_it_is_named(netcost, write, tmp_path, monkeypatch):
    (tmp_path / "mine-1.dist-info").mkdir()
    write("Name: mine\n", "mine-1.dist-info/METADATA")
    write("[netcost.plugins]\nMine = mine:CoolNodes\n", "mine-1.dist-info/entry_points.txt")
    write(EXAMPLE.read_text(), "mine.py")
    monkeypatch.syspath_prepend(tmp_path)
    files = (
        *("--cluster", write(json.dumps([*NODES, heavy()]), "cluster.json")),
        *("--metrics", write(json.dumps(metric_list("celsius", CELSIUS["celsius"])), "m.json")),
    )

    def weights(*options):
        return json.loads(netcost("explain", "web", *files, "-o", "json", *options).out)["weights"]

    assert "Mine" not in weights()
    assert "mine" not in sys.modules
    assert weights("--plugins", "{Mine: {weight: 3}}")["Mine"] == 3
    assert weights("--score", "Mine") == {"Mine": 1}


def test_no_policy_plugin_takes_part_for_an_ordinary_pod():
    cluster, profile = cluster_of(*NODES, heavy(), policy()), profile_of()
    assert len(profile.standby) == 3
    pod = Incoming.of(cluster.pods["default/web"], cluster)
    assert profile.weights_for(pod, cluster) == profile.weights
