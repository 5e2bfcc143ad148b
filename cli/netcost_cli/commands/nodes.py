"""`netcost nodes`"""

import click
import msgspec

from netcost.model.api import NodesDocument
from netcost_cli import options
from netcost_cli.display.nodes import print_nodes
from netcost_cli.display.terminal import open_console
from netcost_cli.inputs.snapshot import read_snapshot
from netcost_cli.options.config import Command


@click.command("nodes", cls=Command)
@options.exporter
@options.output("table", "json")
def command(exporter: str, output: str) -> None:
    """Show each node's load, GPUs and probe health."""
    snapshot = read_snapshot(exporter)
    document = NodesDocument(generated_at=snapshot.generated_at, nodes=snapshot.nodes)
    if output == "json":
        click.echo(msgspec.json.encode(document))
    else:
        print_nodes(open_console(), document.nodes)
