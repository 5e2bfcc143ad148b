"""`netcost remeasure`"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import click
import msgspec

from netcost.client import ExporterClient
from netcost.model import units
from netcost.model.api import Progress, Remeasurement, RemeasureRequest
from netcost_cli import options
from netcost_cli.display.terminal import counted, open_console, plain
from netcost_cli.options import connection
from netcost_cli.options.config import Command
from netcost_cli.options.values import bounded

_POLL_SECONDS = 0.25


@click.command("remeasure", cls=Command)
@click.argument("nodes", nargs=-1, metavar="[NODE]...")
@options.exporter
@click.option("--wait", is_flag=True, help="Return once the measurements are in.")
@click.option(
    "--timeout",
    type=bounded("duration", units.parse_duration, "1ms", "1d"),
    default="5m",
    help="The longest that --wait waits.",
)
@click.option("--no-bandwidth", is_flag=True, help="Only latency and load, which cost no budget.")
@options.output("table", "json")
def command(
    nodes: Sequence[str],
    exporter: str,
    wait: bool,
    timeout: float,
    no_bandwidth: bool,
    output: str,
) -> None:
    """Measure the given nodes and their links again now; by default all.

    Exits with 1 if something was skipped, or if --wait ran out of time.
    """
    client = connection.client(exporter)
    request = RemeasureRequest(nodes=list(nodes), pairs=[] if no_bandwidth else None)
    result = asyncio.run(_remeasure(client, request, patience=timeout if wait else None))
    timed_out = wait and result.state != "done"
    if output == "json":
        click.echo(msgspec.json.encode(result))
    else:
        _print_result(result, waited=timeout if timed_out else None)
    if timed_out or result.latency.skipped or result.bandwidth.skipped:
        click.get_current_context().exit(1)


async def _remeasure(
    client: ExporterClient, request: RemeasureRequest, *, patience: float | None
) -> Remeasurement:
    async with client:
        result = await client.remeasure(request)
        if patience is None:
            return result
        with (
            open_console(stderr=True).status(_progress(result)) as status,
            suppress(TimeoutError),
        ):
            async with asyncio.timeout(patience):
                while result.state != "done":
                    await asyncio.sleep(_POLL_SECONDS)
                    result = await client.remeasurement(result.id)
                    status.update(_progress(result))
        return result


def _progress(result: Remeasurement) -> str:
    nodes, links = _share(result.latency, "node"), _share(result.bandwidth, "link")
    return f"Measured {nodes} and {links}" if result.bandwidth.total else f"Measured {nodes}"


def _share(progress: Progress, noun: str) -> str:
    return f"{progress.measured:,} of {counted(progress.total, noun)}"


def _print_result(result: Remeasurement, *, waited: float | None) -> None:
    console = open_console()
    for title, noun, progress in (
        ("Latency and load", "node", result.latency),
        ("Bandwidth", "link", result.bandwidth),
    ):
        if progress.total or noun == "node":
            console.print(f"{title}: {_share(progress, noun)} measured")
        if pending := progress.total - progress.measured - sum(progress.skipped.values()):
            console.print(f"  {pending:,} to come")
        for reason, count in progress.skipped.items():
            console.print(plain(f"  {count:,} skipped: {reason}", "yellow"))
    if waited is not None:
        console.print(f"Stopped waiting after {units.format_duration(waited)}; measuring goes on.")
    elif result.state != "done":
        console.print("The exporter is measuring; --wait would wait for it.")
