"""`python -m benchmarks [NAME...]`. Exits 1 if a figure misses its target.

Those that measure a network need root.
"""

import sys
from importlib import import_module
from itertools import groupby
from pathlib import Path

import click

from benchmarks.replicated import PARTS, TURNS
from benchmarks.rig import Result

MEASURING = ("rtt", "loss", "bandwidth", "reaction", "remeasure", "restart", "probe_cost")
SOLVING: tuple[str, ...] = ("qap", "call_graphs", "solver_speed", "close_routing")
SOLVING += ("estimates", "placement_on_estimates", "topology")
DEPLOYING = ("replicated", "all_reduce")
DIAGNOSING = ("diagnosis", "diagnosis_cost", "diagnosis_lab", "spikes", "link_history", "incidents")
SCALING = ("exporter_load", "rude_readers", "metrics_render", "self_check", "many_probes")
SCHEDULING = ("scheduling_rate", "extender_load", "binding", "dump")
PATHS = ("paths", "paths_lab", "healthy_day", "link_bytes")
TRAFFIC = ("traffic_accuracy", "traffic_cost", "traffic_load", "measured_peers")
SHOWING = ("web_page",)
NAMES = (
    DIAGNOSING + PATHS + MEASURING + SOLVING + DEPLOYING + SCALING + SCHEDULING + SHOWING + TRAFFIC
)
VERDICTS = {True: "met", False: "MISSED", None: ""}


@click.command(add_help_option=False)
@click.argument("names", type=click.Choice(NAMES), nargs=-1)
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Public data, laid out as docs/solver.md says. Without it, instances are generated.",
)
@click.option(
    "--part", type=click.Choice(PARTS), multiple=True, help="Of `replicated`; by default all."
)
@click.option(
    "--turns", type=click.IntRange(1), default=TURNS, help="Deployments a way in `replicated`."
)
@click.option(
    "--baseline",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Another checkout with its own .venv, which `exporter_load` compares with.",
)
@click.option("--tls", is_flag=True, help="The probes of `exporter_load` use TLS.")
@click.option(
    "--help", "explain", is_flag=True, help="Show this, or each named benchmark's method."
)
def main(
    names: tuple[str, ...],
    data: Path | None,
    part: tuple[str, ...],
    turns: int,
    baseline: Path | None,
    tls: bool,
    explain: bool,
) -> None:
    """Run the named benchmarks, or all of them, and print a Markdown table for each.

    Links are shaped with `tbf`, and delayed by a program that adds about 0.5 ms of its own.
    """
    if explain:
        methods = [f"{name}: {import_module(f'benchmarks.{name}').__doc__}" for name in names]
        click.echo("\n".join(methods) or click.get_current_context().get_help())
        return
    missed = False
    arguments = {"replicated": (part, turns), **dict.fromkeys((*SOLVING, "self_check"), (data,))}
    arguments["exporter_load"] = baseline, tls
    for name in names or NAMES:
        run = import_module(f"benchmarks.{name}").run
        results: list[Result] = list(run(*arguments.get(name, ())))
        click.echo(f"## {name}")
        for columns, table in groupby(results, lambda row: list(row.cells)):
            rows = [
                [*columns, "Target"],
                ["---"] * (len(columns) + 1),
                *([*row.cells.values(), VERDICTS[row.met]] for row in table),
            ]
            click.echo("".join(f"| {' | '.join(row)} |\n" for row in rows))
        missed |= any(VERDICTS[result.met] == "MISSED" for result in results)
    sys.exit(missed)


main()
