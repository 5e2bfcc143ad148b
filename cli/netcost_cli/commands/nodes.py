"""`netcost nodes`"""

import asyncio

import click
import msgspec

from netcost.model.api import NodesDocument
from netcost_cli import connection, options
from netcost_cli.config import Command
from netcost_cli.display.nodes import print_nodes
from netcost_cli.display.terminal import open_console


@click.command("nodes", cls=Command)
@options.exporter
@options.output("table", "json")
def command(exporter: str, output: str) -> None:
    """Show each node's load, GPUs and probe health."""
    document = asyncio.run(_fetch(exporter))
    if output == "json":
        click.echo(msgspec.json.encode(document))
    else:
        print_nodes(open_console(), document.nodes)


async def _fetch(url: str) -> NodesDocument:
    async with connection.client(url) as exporter:
        snapshot = await exporter.snapshot()
    return NodesDocument(generated_at=snapshot.generated_at, nodes=snapshot.nodes)
