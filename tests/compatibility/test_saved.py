"""What a release wrote, or a user wrote for it, opens whole. Never write these files anew."""

import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest
import yaml
from click.core import ParameterSource

from lab import programs
from lab.release import CHART
from lab.requirements import require_programs
from netcost import Network, Snapshot, State
from netcost.model.objects import Pod
from netcost_cli import main
from netcost_cli.demo.processes import run
from netcost_scheduler.controllers.gang.annotation import Signer

SAVED = Path(__file__).with_name("saved")


def lost(saved, read, path=""):
    """The places at which `read` lacks or changes a value of `saved`."""
    if isinstance(saved, dict) and isinstance(read, dict):
        return [x for key in saved for x in lost(saved[key], read.get(key), f"{path}.{key}")]
    if isinstance(saved, list) and isinstance(read, list) and len(saved) == len(read):
        return [x for at, item in enumerate(saved) for x in lost(item, read[at], f"{path}[{at}]")]
    return [] if saved == read else [path]


def test_a_snapshot_of_format_1_loses_nothing():
    saved = (SAVED / "snapshot.json").read_bytes()
    assert lost(json.loads(saved), json.loads(Snapshot.from_json(saved).to_json())) == []


def test_a_snapshot_of_format_1_and_its_model_mean_the_same():
    # The release took a GPU that tells no utilisation for fully busy.
    text = (SAVED / "snapshot.json").read_bytes()
    text = text.replace(b'"utilization_ratio":null', b'"utilization_ratio":1')
    matrix = Network(Snapshot.from_json(text)).matrix()
    then = json.loads((SAVED / "matrix.json").read_text())
    assert [[State(x).name.lower() for x in row] for row in matrix.state] == then["state"]
    for field in "rtt_seconds", "cost_seconds":
        expected = np.array(then[field], dtype=float)
        assert getattr(matrix, field) == pytest.approx(expected, rel=0.01, nan_ok=True), field


def test_a_plan_of_format_1_is_still_honoured():
    pod = msgspec.json.decode((SAVED / "planned-pod.json").read_bytes(), type=Pod)
    ticket = Signer(b"the key of the saved plan").read(pod)
    assert ticket, "an upgrade would drop the plans that are under way"
    saved = json.loads(pod.metadata.annotations["netcost.io/plan"])
    assert lost(saved, json.loads(msgspec.json.encode(ticket))) == []


@pytest.mark.parametrize("name", ["exporter", "probe", "scheduler"])
def test_every_key_of_a_settings_file_is_read(name):
    path, command = SAVED / f"{name}.yaml", main.netcost.get_command(None, name)
    context = command.make_context(name, ["--config", str(path)])
    read = {
        max(option.opts, key=len).removeprefix("--")
        for option in command.params
        if context.get_parameter_source(option.name) is ParameterSource.DEFAULT_MAP
    }
    assert read == set(yaml.safe_load(path.read_text()))


def test_the_chart_renders_with_only_the_released_values(tmp_path):
    """`helm upgrade --reuse-values` gives the new templates none of the new defaults."""
    require_programs("helm")
    chart = shutil.copytree(CHART, tmp_path / "chart")
    shutil.copy(SAVED / "values.yaml", chart)
    rendered = run(programs.find("helm"), "template", "netcost", chart, "--kube-version=1.30.0")
    selectors = {
        made["metadata"]["name"]: made["spec"]["selector"]["matchLabels"]
        for made in yaml.safe_load_all(rendered)
        if made and made["kind"] in ("DaemonSet", "Deployment")
    }
    # The API server refuses an upgrade that changes a selector.
    assert selectors == {
        f"netcost-{component}": {
            "app.kubernetes.io/name": "netcost",
            "app.kubernetes.io/instance": "netcost",
            "app.kubernetes.io/component": component,
        }
        for component in ("exporter", "probe", "scheduler")
    }
