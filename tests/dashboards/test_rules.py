"""The rules by promtool, and that each alert has its cases and its runbook entry."""

import re
from pathlib import Path

import pytest
import yaml

from lab import programs
from lab.requirements import require_programs
from netcost.model.findings import KINDS
from netcost_cli.demo.processes import run
from tests.dashboards.shipped import ALERTS, RULES, RULES_FILE

CASES = Path(__file__).with_name("rule_cases.yaml")
RUNBOOK = (programs.REPOSITORY / "docs" / "alerts.md").read_text()


@pytest.mark.slow
def test_promtool_accepts_the_rules_and_their_cases():
    require_programs("promtool")
    promtool = programs.find("promtool")

    assert f"{len(RULES)} rules found" in run(
        promtool, "check", "rules", "--lint-fatal", RULES_FILE
    )
    assert "SUCCESS" in run(promtool, "test", "rules", CASES)


def test_each_alert_has_a_case_in_which_it_fires_and_one_in_which_it_does_not():
    cases = [
        case
        for test in yaml.safe_load(CASES.read_text())["tests"]
        for case in test.get("alert_rule_test", [])
    ]

    assert {(case["alertname"], bool(case.get("exp_alerts"))) for case in cases} == {
        (alert, fires) for alert in ALERTS for fires in (True, False)
    }


def test_the_runbook_has_each_alert_with_its_severity_and_wait_and_each_recording_rule():
    rows = re.findall(r"^\| (Netcost\w+) \| (\w+) \| (\w+) \|", RUNBOOK, re.MULTILINE)

    assert rows == [(x["alert"], x["labels"]["severity"], x["for"]) for x in RULES if "alert" in x]
    assert re.findall(r"^\| `(\w+:\w+:\w+)` \|", RUNBOOK, re.MULTILINE) == [
        rule["record"] for rule in RULES if "record" in rule
    ]


def test_each_kind_of_finding_has_one_alert_but_for_two_that_have_none():
    patterns = re.findall(r'kind=~?"([^"]+)"', " ".join(rule["expr"] for rule in RULES))
    alerts = {kind: sum(bool(re.fullmatch(x, kind)) for x in patterns) for kind in KINDS}

    assert {kind: n for kind, n in alerts.items() if n != 1} == {
        "slow_link": 0,
        "throttled_link": 0,
    }
