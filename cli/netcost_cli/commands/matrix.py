"""`netcost matrix`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from netcost.errors import InputError, UnknownNodeError
from netcost.formats.matrix_csv import format_matrix_csv
from netcost.model.phrases import did_you_mean
from netcost.model.snapshot import Snapshot
from netcost.network.documents import MAX_CELLS, matrix_document
from netcost.network.matrix import Network
from netcost_cli import options
from netcost_cli.display.matrix import print_matrix
from netcost_cli.display.metrics import METRICS
from netcost_cli.display.terminal import open_console
from netcost_cli.inputs.snapshot import read_snapshot
from netcost_cli.options.config import Command


@click.command("matrix", cls=Command)
@options.exporter
@click.option(
    "--from",
    "file",
    type=options.FILE,
    help="Read a snapshot or CSV instead; - is standard input. Gaps are estimated.",
)
@click.option(
    "--metric",
    type=click.Choice(list(METRICS), case_sensitive=False),
    default="cost",
    help="What the table shows. JSON and snapshots hold every metric.",
)
@click.option("--nodes", multiple=True, metavar="A,B", help="Only these nodes. Repeatable.")
@options.output("table", "json", "csv", "snapshot")
@options.cost
def command(
    exporter: str, file: Path | None, metric: str, nodes: Sequence[str], output: str, **cost: Any
) -> None:
    """Show what it costs for each node to talk to each other node.

    The cost is a time: what one typical message and its answer take.

    Rows are sources. ~ marks an estimate, > a lower bound, ? an unknown value and X an unreachable
    pair. NO_COLOR turns colours off. Above 32 nodes on a terminal, or 200 in a pipe, the table
    shows medians between zones and the ten worst links.

    -o json prints what the API gives. Save -o snapshot to read it later with --from.
    """
    snapshot = read_snapshot(exporter, file)
    if snapshot.warming_up:
        click.echo("netcost: the exporter has just started; more nodes may follow", err=True)
    overrides = {name: value for name, value in cost.items() if value is not None}
    network = Network(replace(snapshot, cost=replace(snapshot.cost, **overrides)))
    names = _chosen(network, nodes)
    if output in ("json", "csv") and len(names) ** 2 > MAX_CELLS:
        raise InputError(
            f"{len(names):,} nodes are too many for -o {output}, which holds up to "
            f"{MAX_CELLS:,} pairs; choose some --nodes, or use -o snapshot"
        )
    match output:
        case "json":
            click.echo(msgspec.json.encode(matrix_document(network, sources=names, targets=names)))
        case "csv":
            click.echo(format_matrix_csv(network, names).encode(), nl=False)
        case "snapshot":
            click.echo(_narrowed(network.snapshot, set(names)).to_json())
        case _:
            print_matrix(open_console(), network, names, METRICS[metric])


def _chosen(network: Network, lists: Sequence[str]) -> list[str]:
    names = sorted({name.strip() for text in lists for name in text.split(",")} - {""})
    for name in names:
        if name not in network:
            hint = did_you_mean(name, network.names, repr)
            raise InputError(f"--nodes: {UnknownNodeError(name)}{hint}")
    return names or network.names


def _narrowed(snapshot: Snapshot, names: set[str]) -> Snapshot:
    if len(names) == len(snapshot.nodes):
        return snapshot
    return replace(
        snapshot,
        estimator=None,
        nodes=[node for node in snapshot.nodes if node.name in names],
        links=[link for link in snapshot.links if link.source in names and link.target in names],
    )
