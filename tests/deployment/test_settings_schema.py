"""Helm refuses the `*.settings` that would stop a pod."""

import json
import os

import click
import msgspec
import pytest
import yaml

from lab.release import CHART
from lab.requirements import require_programs
from netcost.errors import InputError
from netcost.model import units
from netcost_cli import main
from netcost_cli.demo.processes import CommandError
from netcost_scheduler.framework.load import LoadPlugin
from netcost_scheduler.plugins.registry import _WATCHER_ARGUMENTS, PLUGINS
from tests.compatibility.test_saved import SAVED
from tests.deployment.test_chart import render

COMPONENTS = "probe", "exporter", "scheduler"
SCHEMA = CHART / "values.schema.json"


def block(entries, depth):
    """One entry a line, for readable diffs."""
    lines = ",\n".join(f"{'  ' * depth}  {json.dumps(key)}: {x}" for key, x in entries.items())
    return f"{{\n{lines}\n{'  ' * depth}}}"


def arguments_of(plugin):
    names = ["weight", *(field.encode_name for field in msgspec.structs.fields(plugin))]
    names += _WATCHER_ARGUMENTS if issubclass(plugin, LoadPlugin) else ()
    return json.dumps({"additionalProperties": False, "properties": dict.fromkeys(names, True)})


def value_of(option):
    if option.name == "plugins":  # Any other name may be a plugin in the user's own image.
        known = {name: arguments_of(plugin) for name, plugin in sorted(PLUGINS.items())}
        return f'{{"properties": {block(known, 4)}}}'
    if isinstance(kind := option.type, click.Choice):
        choices = "|".join(kind.normalize_choice(choice, None) for choice in kind.choices)
        return json.dumps({"pattern": f"{'' if kind.case_sensitive else '(?i)'}^({choices})$"})
    return '{"$ref": "#/definitions/duration"}' if kind.name == "duration" else "true"


def duration():
    """Only 0 needs no unit. `M` may be a month."""
    spellings = "|".join(unit for unit in units._SECONDS if unit != "m")
    part = rf"{units._NUMBER}\s*(m|(?i:{spellings}))\s*"
    pattern = rf"^\s*({part})*(0*\.?0*\s*)$"
    kinds = ["string", "number", "null"]
    return json.dumps({"type": kinds, "pattern": pattern, "minimum": 0, "maximum": 0})


def settings_of(component):
    """A key may have any case, underscores and leading dashes."""
    options = main.netcost.get_command(None, component)._options
    keys = {f"(?i)^-*{key.replace('-', '[-_]')}$": value_of(x) for key, x in options.items()}
    closed = {"type": '"object"', "additionalProperties": "false"}
    return block(closed | {"patternProperties": block(keys, 3)}, 2)


def test_the_schema_follows_the_options():
    written = SCHEMA.read_text().partition('    "probeSettings": ')[0]
    parts = [f'    "{name}Settings": {settings_of(name)}' for name in COMPONENTS]
    parts.append(f'    "duration": {duration()}')
    current = written + ",\n".join(parts) + "\n  }\n}\n"
    if os.environ.get("REWRITE"):
        SCHEMA.write_text(current)
    assert SCHEMA.read_text() == current, "run `make reference`"


def start(component, settings, tmp_path):
    (path := tmp_path / "settings.yaml").write_text(json.dumps(settings))
    main.netcost.get_command(None, component).make_context(component, ["--config", str(path)])


@pytest.mark.parametrize(
    ("component", "settings", "named"),
    [
        ("probe", {"log-levl": "debug"}, "log-levl"),
        ("probe", {"site-penalty": "5ms"}, "site-penalty"),
        ("exporter", {"sitePenalty": "5ms"}, "sitePenalty"),
        ("exporter", {"log-level": "verbose"}, "log-level"),
        ("scheduler", {"plugins": {"NetworkCost": {"wieght": 1}}}, "wieght"),
        *(("scheduler", {"hold-timeout": x}, "hold-timeout") for x in (30, "30", "3 sek", "5M")),
    ],
)
def test_helm_refuses_what_the_program_would(component, settings, named, tmp_path):
    require_programs("helm")
    with pytest.raises(InputError, match=named):
        start(component, settings, tmp_path)
    with pytest.raises(CommandError, match=named):
        render({component: {"settings": settings}})


@pytest.mark.parametrize("value", ["1s500ms", "1s 5 MS", " .5Sec", "250µs", 0, "0", None])
def test_helm_takes_a_duration_that_the_program_does(value, tmp_path):
    require_programs("helm")
    start("exporter", settings := {"site-penalty": value}, tmp_path)
    assert "ConfigMap/netcost-exporter" in render({"exporter": {"settings": settings}})


def test_helm_takes_the_released_settings_in_any_spelling(tmp_path):
    require_programs("helm")
    values = {}
    for name in COMPONENTS:
        saved = yaml.safe_load((SAVED / f"{name}.yaml").read_text())
        respelt = {f"--{key.upper().replace('-', '_')}": value for key, value in saved.items()}
        start(name, respelt, tmp_path)
        values[name] = {"settings": saved | respelt}
    values["scheduler"]["settings"]["Plugins"] = {"CoolNodes": {"limit": 70}}
    assert "CoolNodes" in render(values)["ConfigMap/netcost-scheduler"]["data"]["settings.yaml"]
