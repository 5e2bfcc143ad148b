"""`netcost scheduler`: the extender."""

from pathlib import Path
from typing import Any

import click

from netcost.client import ExporterClient
from netcost.kube.api import KubeApi
from netcost.model.units import parse_duration
from netcost.serving import run_until_signalled
from netcost_cli import options, plugin_options
from netcost_cli.config import Command
from netcost_cli.values import ENDPOINT, Parsed, bounded
from netcost_scheduler.plugins.profile import Profile
from netcost_scheduler.service import Scheduler
from netcost_scheduler.settings import Settings, parse_lease_name


@click.command("scheduler", cls=Command)
@options.exporter
@options.token
@options.token_file
@options.kubeconfig
@click.option(
    "--listen",
    type=ENDPOINT,
    default="127.0.0.1:2023",
    help="Where kube-scheduler calls. It sends no credentials, so keep this on loopback.",
)
@click.option(
    "--metrics-listen",
    type=ENDPOINT,
    help="A second address, which serves only /metrics, /healthz and /readyz.",
)
@options.scheduler_names
@click.option(
    "--lease",
    type=Parsed("namespace/name", parse_lease_name),
    help="kube-scheduler's leader Lease. Write only while this host's kube-scheduler holds it.",
)
@plugin_options.plugins
@click.option(
    "--snapshot-interval",
    type=bounded("duration", parse_duration, "100ms", "1m"),
    default="5s",
    help="How often to ask the exporter for its snapshot.",
)
@click.option(
    "--update-timeout",
    type=bounded("duration", parse_duration, "0", "4m"),
    default="10s",
    help='The longest that a pod labelled `update: "True"` waits; 0 ignores the label.',
)
@options.log_level
def command(
    *,
    exporter: str,
    token: str | None,
    token_file: Path | None,
    kubeconfig: Path | None,
    plugins: Profile | None,
    **settings: Any,
) -> None:
    """Run the scheduler extender.

    It works beside a stock kube-scheduler, whose configuration `netcost scheduler-config` prints.
    """
    profile = plugin_options.complete(plugins)

    async def serve() -> None:
        client = ExporterClient(exporter, token=token, token_file=token_file)
        async with KubeApi(kubeconfig) as api, client:
            await Scheduler(Settings(**settings), profile, api, client).run()

    run_until_signalled(serve())
