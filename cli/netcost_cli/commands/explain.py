"""`netcost explain`: why a pod would go to a node, or to none."""

import asyncio
from datetime import UTC, datetime
from pathlib import Path

import click
import msgspec
from click.core import ParameterSource
from msgspec.structs import replace

from netcost.client import ExporterClient
from netcost.errors import InputError
from netcost.formats.load_file import read_load, with_load
from netcost.formats.manifests import Manifests, read_manifests
from netcost.formats.matrix_file import read_matrix
from netcost.model.objects import Node, Pod, Service
from netcost.model.snapshot import Snapshot
from netcost_cli import options, plugin_options
from netcost_cli.config import Command
from netcost_cli.display.explanation import print_explanation
from netcost_cli.display.terminal import open_console
from netcost_scheduler.cluster.measurements import EMPTY_SNAPSHOT
from netcost_scheduler.explanation import Explanation, explain
from netcost_scheduler.plugins.profile import PLUGINS, Profile

NO_NODE_FITS = 1

_NOT_CHOSEN_FOR_THIS_RUN = (ParameterSource.DEFAULT, ParameterSource.DEFAULT_MAP)

_SCHEDULER_KEYS = (
    "token",
    "token-file",
    "listen",
    "metrics-listen",
    "lease",
    "snapshot-interval",
    "update-timeout",
    "log-level",
)


@click.command("explain", cls=Command, ignored_keys=_SCHEDULER_KEYS)
@click.argument("name", metavar="[POD]", required=False)
@click.option(
    "-f",
    "--filename",
    "filenames",
    multiple=True,
    type=options.FILE,
    help="A manifest with the pod or its workload. Repeatable. Of several, POD chooses one.",
)
@click.option("-n", "--namespace", default="default", help="Unless POD or the manifest names one.")
@click.option(
    "--cluster",
    type=options.FILE,
    help="What `kubectl get nodes,pods,services -A -o yaml` printed, instead of the live cluster.",
)
@click.option("--matrix", type=options.FILE, help="A snapshot or CSV, instead of the exporter.")
@click.option("--load", type=options.FILE, help="A load-watcher document, for CPU and memory.")
@options.exporter
@options.kubeconfig
@options.scheduler_names
@plugin_options.plugins
@click.option(
    "--score",
    type=click.Choice(list(PLUGINS)),
    metavar="PLUGIN",
    help=f"Run only this plugin, even if it is off: {', '.join(PLUGINS)}.",
)
@options.output("table", "json")
@click.pass_context
def command(
    ctx: click.Context,
    *,
    name: str | None,
    filenames: tuple[Path, ...],
    namespace: str,
    cluster: Path | None,
    matrix: Path | None,
    load: Path | None,
    exporter: str,
    kubeconfig: Path | None,
    scheduler_names: tuple[str, ...],
    plugins: Profile | None,
    score: str | None,
    output: str,
) -> None:
    """Show why a pod would go to a node, or to none.

    POD is NAME, pod/NAME or NAMESPACE/NAME. The exit status is 1 if no node fits. --config also
    takes the scheduler's own file.
    """
    if not name and not filenames:
        raise InputError("name a POD, or give its manifest with -f")
    profile = plugin_options.complete(plugins)
    manifests = read_manifests(*filenames, namespace=namespace)
    objects = read_manifests(cluster) if cluster else asyncio.run(_list_objects(kubeconfig))
    if cluster and not objects.nodes:
        raise InputError(f"{cluster} holds no Node; save `kubectl get nodes,pods -A -o yaml`")
    if filenames:
        origin = " + ".join(map(str, filenames))
        pod = _choose([*manifests.pods, *manifests.templates], name, namespace, origin)
    else:
        pod = _choose(objects.pods, name, namespace, str(cluster or "the cluster"))

    # Someone who gives files expects no connection, unless they name an exporter too.
    named = ctx.get_parameter_source("exporter") not in _NOT_CHOSEN_FOR_THIS_RUN
    live = named or not (cluster or load)
    explanation = explain(
        pod,
        nodes=objects.nodes,
        pods=[*manifests.templates, *manifests.pods, *objects.pods],
        services=[*objects.services, *manifests.services],
        snapshot=_measurements(matrix, load, exporter if live else None),
        profile=profile.only(score) if score else profile,
        scheduler_names=scheduler_names,
    )
    if output == "json":
        click.echo(msgspec.json.encode(_document(explanation)))
    else:
        print_explanation(open_console(), explanation)
    if not explanation.best:
        ctx.exit(NO_NODE_FITS)


def _choose(pods: list[Pod], name: str | None, namespace: str, origin: str) -> Pod:
    if name is None:
        if len(pods) == 1:
            return pods[0]
        if not pods:
            raise InputError(f"{origin} holds no pod and no workload")
        some = ", ".join(pod.key for pod in pods[:10])
        raise InputError(f"{origin} holds {len(pods)} pods; name one as POD: {some}")
    by_key = {pod.key: pod for pod in pods}
    # kubectl's spelling, unless a namespace that is so named has the pod.
    if name.lower().startswith(("pod/", "pods/", "po/")) and name not in by_key:
        name = name.partition("/")[2]
    key = name if "/" in name else f"{namespace}/{name}"
    if pod := by_key.get(key) or by_key.get(f"{key}-0"):
        return pod
    raise InputError(f"there is no pod {key} in {origin}")


async def _list_objects(kubeconfig: Path | None) -> Manifests:
    # The Kubernetes client takes long to import, and an answer from files does without it.
    from netcost.kube.api import KubeApi
    from netcost.kube.watch import list_objects
    from netcost_scheduler.sources.objects import NODES, PODS, SERVICES, UNFINISHED

    async with KubeApi(kubeconfig) as api:
        nodes, _ = await list_objects(api, NODES, Node)
        pods, _ = await list_objects(api, PODS, Pod, query=UNFINISHED)
        services, _ = await list_objects(api, SERVICES, Service)
    return Manifests(nodes=nodes, pods=pods, services=services)


def _measurements(matrix: Path | None, load: Path | None, exporter: str | None) -> Snapshot:
    if matrix:
        snapshot = read_matrix(matrix)
    else:
        snapshot = asyncio.run(_fetch(exporter)) if exporter else EMPTY_SNAPSHOT
    return with_load(snapshot, read_load(load)) if load else snapshot


async def _fetch(url: str) -> Snapshot:
    async with ExporterClient(url) as exporter:
        return replace(await exporter.snapshot(), generated_at=datetime.now(UTC))


def _document(explanation: Explanation) -> object:
    return {
        "nodes": {
            name: {"refused": verdict.refused, "scores": verdict.scores}
            for name, verdict in explanation.nodes.items()
        },
        "weights": explanation.weights,
        "notices": [notice._asdict() for notice in explanation.notices],
    }
