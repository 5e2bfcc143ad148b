"""`python -m benchmarks [NAME...]`, as root. Exits 1 if a figure misses its target."""

import importlib
import sys

import click

from benchmarks.rig import Result

NAMES = ("rtt", "loss", "bandwidth", "reaction", "remeasure", "restart", "probe_cost")


@click.command()
@click.argument("names", type=click.Choice(NAMES), nargs=-1)
def main(names: tuple[str, ...]) -> None:
    """Run the named benchmarks, or all of them, and print a Markdown table for each."""
    missed = False
    for name in names or NAMES:
        results: list[Result] = list(importlib.import_module(f"benchmarks.{name}").run())
        columns = list(results[0].cells)
        rows = [
            [*columns, "Target"],
            ["---"] * (len(columns) + 1),
            *([*row.cells.values(), "met" if row.met else "MISSED"] for row in results),
        ]
        click.echo("\n".join([f"## {name}", *(f"| {' | '.join(row)} |" for row in rows), ""]))
        missed |= not all(result.met for result in results)
    sys.exit(missed)


main()
