"""The names that the released user docs show still exist. `documented.yaml` lists them."""

import asyncio
import json
import pkgutil
import re
from pathlib import Path
from unittest.mock import Mock

import msgspec
import pytest
import yaml

import netcost
from lab.programs import REPOSITORY
from lab.release import CHART
from netcost.model import labels
from netcost.network.topology.model import LABELS as TOPOLOGY_LABELS
from netcost_cli import main
from netcost_scheduler.events import Reason
from netcost_scheduler.extender.routes import extender_routes, status_app
from netcost_scheduler.plugins.registry import PLUGINS
from netcost_scheduler.workloads import native, setpodnet
from netcost_scheduler.workloads.pools import Pool
from tests.docs.served import metric_families, saved_snapshot, scheduler_metrics

HERE = Path(__file__).parent
DOCUMENTED = yaml.safe_load((HERE / "documented.yaml").read_text())
MEASURED = "--cluster cluster.yaml --matrix matrix.csv --load load.json"
EXAMPLES = [
    "matrix --from matrix.csv",
    "topology --from matrix.csv",
    f"explain -f pod.yaml {MEASURED}",
    f"plan -f shop.yaml {MEASURED}",
    f"plan -f training.yaml {MEASURED}",
    "plan -f urgent.yaml --cluster full-cluster.yaml --config pools.yaml --when-full preempt",
    "suggest -n shop --cluster running.yaml --matrix matrix.csv --traffic traffic.csv",
    "fleet -f shop.yaml --context a --cluster a=cluster.yaml --matrix a=matrix.csv",
]


def assert_kept(subject, present):
    gone = []
    for group, names in DOCUMENTED[subject].items():
        if group not in present:
            gone.append(group)
        else:
            gone += [f"{group}: {name}" for name in names.split() if name not in present[group]]
    assert not gone, "the released docs show these names: see docs/compatibility.md"


def keys_in(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys_in, value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


def names_in(schema, root):
    """The keys, at any depth, and the listed values that a JSON schema allows."""
    if isinstance(schema, list):
        return set().union(*(names_in(part, root) for part in schema))
    if not isinstance(schema, dict):
        return set()
    if isinstance(reference := schema.get("$ref"), str):
        target = root
        for step in reference.split("/")[1:]:
            target = target[step]
        return names_in(target, root)
    own = {*schema.get("properties", ()), *schema.get("enum", ())}
    return own | names_in(list(schema.values()), root)


def test_commands_and_flags():
    present = {}
    for name in main.COMMANDS:
        options = main.netcost.get_command(None, name).params
        present[name] = {
            x for p in options for x in (*p.opts, *p.secondary_opts, *(p.envvar or ()))
        }
    assert_kept("commands", present)


async def test_routes(rig):
    await rig.start()
    metrics, ready = scheduler_metrics(), asyncio.Event()
    scheduler = status_app(metrics, ready)
    scheduler.add_routes(extender_routes(Mock(), metrics, ready, Mock()))
    apps = {"exporter": rig.exporter.app, "scheduler": scheduler}
    paths = {name: {x.canonical for x in app.router.resources()} for name, app in apps.items()}
    assert_kept("routes", paths)


async def test_parameters_and_keys_of_the_api(rig):
    await rig.start()
    api, present = await rig.get("/openapi.json"), {}
    for path, methods in api["paths"].items():
        for method, operation in methods.items():
            parameters = {parameter["name"] for parameter in operation.get("parameters", ())}
            present[f"{method.upper()} {path}"] = parameters | names_in(operation, api)
    assert_kept("api", present)


async def test_metrics_and_their_labels(rig):
    families = await metric_families(rig)
    assert_kept("metrics", {x.name: x.labels for family in families for x in family.samples})


def test_annotations_labels_and_events():
    keys = {value for name, value in vars(labels).items() if name.isupper() and type(value) is str}
    keys |= {*TOPOLOGY_LABELS, *setpodnet.WEIGHT_PREFIXES}
    for package in "netcost", "cli", "exporter", "scheduler":
        for source in (REPOSITORY / package).rglob("*.py"):
            keys.update(re.findall(r'"(netcost\.io/[\w.-]+)"', source.read_text()))
    events = {reason.value for reason in Reason}
    present = {"keys": keys, "events": events, "schedulerName": labels.SCHEDULER_NAMES}
    assert_kept("kubernetes", present)


def test_keys_of_peers_pools_and_plugins():
    kinds = {"netcost.io/peers": native._Entry, "--pools": Pool, **PLUGINS}
    schemas = {name: msgspec.json.schema(kind) for name, kind in kinds.items()}
    assert_kept("settings", {name: names_in(x, x) for name, x in schemas.items()})


@pytest.mark.slow
def test_keys_that_commands_print(netcost, monkeypatch):
    monkeypatch.chdir(REPOSITORY / "examples")
    present = {}
    for words in map(str.split, EXAMPLES):
        printed = json.loads(netcost(*words, "-o", "json").out)
        present.setdefault(words[0], set()).update(keys_in(printed))
    assert_kept("printed", present)


def test_chart_values():
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert_kept("chart", {key: names_in(x, schema) for key, x in schema["properties"].items()})


def test_python_names():
    present = {}
    for name in DOCUMENTED["python"]:
        owner = pkgutil.resolve_name(name)
        fields = getattr(owner, "__annotations__", ())
        present[name] = getattr(owner, "__all__", None) or {*dir(owner), *fields}
    present["netcost.Network"] = dir(netcost.Network(saved_snapshot()))
    assert_kept("python", present)
