"""`netcost demo`"""

import os
import socket

import click

from netcost.errors import InputError
from netcost.model.addresses import Endpoint
from netcost.serving import open_listener, run_until_signalled
from netcost_cli import options
from netcost_cli.demo.incidents import INCIDENTS
from netcost_cli.demo.stage import USUAL_ENDPOINT, gain_privileges
from netcost_cli.options.config import Command
from netcost_cli.options.values import ENDPOINT


@click.command("demo", cls=Command)
@click.option("--once", is_flag=True, help="Exit after printing, instead of serving the API.")
@click.option(
    "--listen",
    type=ENDPOINT,
    help=f"Where to serve the API; by default {USUAL_ENDPOINT}, or a free port if that is taken.",
)
@click.option(
    "--incident",
    type=click.Choice(list(INCIDENTS)),
    help="Break the network in this way, and show what `netcost doctor` says: one link has "
    "spikes, one of 8 paths drops 20%, or a zone is cut off. Needs namespaces and `nft`. "
    "examples/prometheus.yaml shows the alert.",
)
@options.output("table", "json")
def command(once: bool, listen: Endpoint | None, incident: str | None, output: str) -> None:
    """Measure six hosts in two zones on this machine, and place an application on them.

    The hosts are private network namespaces, with real probes and a real exporter. It needs
    neither a cluster nor root, and leaves nothing behind. Without namespaces, `ip` or `tc`, the
    probes run on loopback with no delay. Without `iperf3`, bandwidth is not measured.

    -o json prints {"matrix": ..., "plan": ...}, or an incident's findings.
    """
    given = {"output": output, "listen": listen, "incident": incident}
    flags = [f"--{name}={value}" for name, value in given.items() if value]
    gain_privileges(["demo", *flags, *["--once"] * once])
    # So small a search ends sooner interpreted, and compiling meanwhile would skew the measuring.
    os.environ["NUMBA_DISABLE_JIT"] = "1"
    from netcost_cli.demo.show import Demo  # Slow to load, and `gain_privileges` may start afresh.

    demo = Demo(
        once=once,
        as_json=output == "json",
        listener=_listener(listen, once=once),
        incident=INCIDENTS[incident] if incident else None,
    )
    run_until_signalled(demo.run())
    if not demo.has_printed:
        raise click.Abort


def _listener(listen: Endpoint | None, *, once: bool) -> socket.socket | None:
    if listen:
        return open_listener(listen)
    if once:
        return None
    try:
        return open_listener(USUAL_ENDPOINT)
    except InputError:
        return open_listener(USUAL_ENDPOINT._replace(port=0))
