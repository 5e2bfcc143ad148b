import json
import re
from pathlib import Path

import pytest

import dashboards
from dashboards.files import rendered
from lab import programs
from lab.plain_hosts import running_plain_hosts
from lab.prometheus import running_prometheus
from lab.requirements import require_programs
from lab.waiting import wait_for

COMMITTED = {path: path.read_text() for path in Path(dashboards.__file__).parent.glob("*.json")}
BOARDS = [json.loads(text) for text in COMMITTED.values()]
PANELS = [panel for board in BOARDS for panel in board["panels"] if panel["type"] != "row"]
GPU_FILES = {
    "vendor": "0x1002",
    "gpu_busy_percent": "40",
    "mem_info_vram_used": "1073741824",
    "mem_info_vram_total": "4294967296",
}


def test_the_committed_json_is_current():
    assert rendered() == COMMITTED, "run `python -m dashboards`"


def test_panels_need_no_plugin_and_follow_the_data_source_variable():
    assert {panel["type"] for panel in PANELS} <= {"stat", "table", "timeseries"}
    assert {panel["datasource"]["uid"] for panel in PANELS} == {"${datasource}"}


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    require_programs(*programs.PROMETHEUS, "iperf3")
    folder = tmp_path_factory.mktemp("dashboards")
    device = folder / "sys/class/drm/card0/device"
    device.mkdir(parents=True)
    for name, value in GPU_FILES.items():
        (device / name).write_text(f"{value}\n")
    probes = {"a": ["--zone=east", f"--sys-root={folder}/sys"], "b": ["--zone=west"]}
    with (
        running_plain_hosts(folder, probes) as hosts,
        running_prometheus(folder, [hosts.url]) as prometheus,
    ):
        tested = "count(netcost_link_bandwidth_bytes_per_second) == 2"
        wait_for(lambda: prometheus.query(tested), "both bandwidths in Prometheus", timeout=60)
        yield prometheus


def answer(prometheus, panel):
    """With "All" chosen, which Grafana spells as a list of the values."""
    (target,) = panel["targets"]
    query = target["expr"].replace("$node", "(a|b)")
    assert "$" not in query
    return wait_for(lambda: prometheus.query(query), f"data for {query}", timeout=15)


@pytest.mark.slow
@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_every_panel_has_data_with_the_labels_that_it_shows(prometheus, panel):
    shown = set(re.findall(r"{{(\w+)}}", panel["targets"][0].get("legendFormat", "")))
    for step in panel.get("transformations", []):
        shown |= {step["options"]["rowField"], step["options"]["columnField"]}

    for labels, value in answer(prometheus, panel):
        assert labels.keys() == shown
        assert value >= 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("title", "value"), [("Nodes", 2), ("Unreachable links", 0), ("GPU", 0.4), ("GPU memory", 0.25)]
)
def test_known_values_come_through(prometheus, title, value):
    (panel,) = [panel for panel in PANELS if panel["title"] == title]

    assert [found for _, found in answer(prometheus, panel)] == [pytest.approx(value)]


@pytest.mark.slow
def test_the_variables_have_choices(prometheus):
    choices = {}
    for variable in (v for board in BOARDS for v in board["templating"]["list"]):
        if match := re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]):
            series = prometheus.query(match[1].replace("$zone", "east"))
            choices[variable["name"]] = {labels[match[2]] for labels, _ in series}

    assert choices == {"zone": {"east", "west"}, "node": {"a"}}
