"""`netcost scheduler-config`: the configuration for the kube-scheduler beside the extender."""

import click
import yaml

from netcost_cli import options
from netcost_cli.options.config import Command
from netcost_cli.options.values import URL, Parsed
from netcost_scheduler.extender.configuration import kube_scheduler_configuration
from netcost_scheduler.settings import ObjectName, parse_object_name


@click.command("scheduler-config", cls=Command)
@click.option(
    "--extender", type=URL, default="http://127.0.0.1:2023", help="Where the extender listens."
)
@options.scheduler_names
@click.option(
    "--lease",
    type=Parsed("namespace/name", parse_object_name),
    help="The Lease by which replicas elect a leader. Without it, run only one.",
)
@click.option(
    "--kubeconfig",
    type=click.Path(readable=False),
    metavar="FILE",
    help="The path at which kube-scheduler finds its kubeconfig. In a pod it needs none.",
)
@click.option(
    "--shortlist/--no-shortlist",
    default=True,
    help="Of over 100 nodes that fit a pod, have kube-scheduler score only netcost's best.",
)
def command(
    *,
    extender: str,
    scheduler_names: tuple[str, ...],
    lease: ObjectName | None,
    kubeconfig: str | None,
    shortlist: bool,
) -> None:
    """Print the kube-scheduler configuration that matches the extender."""
    configuration = kube_scheduler_configuration(
        extender_url=extender,
        scheduler_names=scheduler_names,
        lease=lease,
        kubeconfig=kubeconfig,
        shortlist=shortlist,
    )
    click.echo(yaml.safe_dump(configuration, sort_keys=False), nl=False)
