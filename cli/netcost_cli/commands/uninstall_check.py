"""`netcost uninstall-check`"""

import asyncio
from pathlib import Path

import click

from netcost.kube.api import KubeApi
from netcost.kube.watch import list_objects
from netcost_cli import options
from netcost_cli.installation import deployments
from netcost_cli.installation.workloads import workloads_naming
from netcost_cli.options.config import Command
from netcost_cli.options.values import Parsed
from netcost_scheduler.settings import ObjectName, parse_object_name

WORKLOADS_FOUND = 1


@click.command("uninstall-check", cls=Command)
@click.option(
    "--deployment",
    type=Parsed("namespace/name", parse_object_name),
    default="netcost/netcost-scheduler",
    help="The scheduler's. If it is gone, so is the reason to wait.",
)
@options.kubeconfig
def command(deployment: ObjectName, kubeconfig: Path | None) -> int:
    """Name the workloads that would get no new pod placed without the scheduler.

    Exits 1 if there are any. `helm uninstall` runs it first, and then stops.
    """
    workloads = asyncio.run(_workloads(deployment, kubeconfig))
    if workloads is None:
        click.echo(f"There is no Deployment {'/'.join(deployment)}, so nothing is checked.")
        return 0
    if not workloads:
        click.echo("No workload names netcost's scheduler.")
        return 0
    click.echo("These name netcost's scheduler, and would get no new pod placed without it:")
    for workload in workloads:
        click.echo(f"  {workload}")
    click.echo("Take schedulerName out of them, wait for their rollouts, and uninstall again.")
    click.echo("One that has it only from its namespace's label has a pending pod:")
    click.echo("wait until that is placed, or delete it.")
    click.echo("To uninstall anyway, first run")
    click.echo(f"  kubectl --namespace {deployment.namespace} delete deployment {deployment.name}")
    return WORKLOADS_FOUND


async def _workloads(deployment: ObjectName, kubeconfig: Path | None) -> list[str] | None:
    only = f"metadata.namespace={deployment.namespace},metadata.name={deployment.name}"
    async with KubeApi(kubeconfig) as api:
        found, _ = await list_objects(
            api, deployments.PATH, deployments.Deployment, query={"fieldSelector": only}
        )
        return await workloads_naming(api, found[0].option("--scheduler-name")) if found else None
