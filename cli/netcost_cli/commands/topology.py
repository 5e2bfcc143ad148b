"""`netcost topology`"""

from collections.abc import Mapping
from pathlib import Path

import click
import yaml

from netcost.errors import InputError
from netcost.formats.topology_file import format_topology, read_places
from netcost.model.labels import REGION, ZONE
from netcost.model.objects import Node
from netcost.model.phrases import abridged
from netcost.model.snapshot import Snapshot
from netcost.network.matrix import Network
from netcost.network.topology import exports
from netcost.network.topology.diktyo import measured_well_known, network_topology
from netcost.network.topology.finding import find_topology
from netcost.network.topology.linkage import round_trips
from netcost.network.topology.model import Topology, labels_of, places_in
from netcost_cli import inputs, options
from netcost_cli.display.terminal import counted, open_console, plain
from netcost_cli.display.topology import MOST_NAMED, print_topology
from netcost_cli.inputs.snapshot import read_snapshot
from netcost_cli.options.config import Command

Labels = Mapping[str, Mapping[str, str]]


@click.command("topology", cls=Command)
@options.exporter
@click.option(
    "--from", "file", type=options.FILE, help="Read a snapshot or CSV instead; - is standard input."
)
@click.option("--previous", type=options.FILE, help="Keep the names in this earlier -o json.")
@click.option(
    "--kubernetes",
    is_flag=True,
    help="Read the cluster's Nodes, and keep the names in their labels. "
    "--kubeconfig and -o labels imply this.",
)
@options.kubeconfig
@click.option(
    "--cluster", type=options.FILE, help="What `kubectl get nodes -o yaml` printed, instead."
)
@click.option(
    "--well-known-labels",
    is_flag=True,
    help=f"With -o labels, also set {REGION} and {ZONE} on nodes that lack them.",
)
@options.output("table", "json", "labels", "kueue", "volcano", "diktyo")
def command(
    *,
    exporter: str,
    file: Path | None,
    previous: Path | None,
    kubernetes: bool,
    kubeconfig: Path | None,
    cluster: Path | None,
    well_known_labels: bool,
    output: str,
) -> None:
    """Group the nodes into racks, zones and wider by their round trips, for any scheduler.

    Pipe -o labels, kueue, volcano or diktyo into

    \b
    kubectl apply --server-side --field-manager=netcost-topology -f -
    """
    snapshot = read_snapshot(exporter, file)
    nodes: dict[str, Node] = {}
    if cluster or kubeconfig or kubernetes or output == "labels":
        nodes = inputs.read_cluster(cluster, kubeconfig, [Node]).by_name(Node)
    labels = _present_labels(snapshot, nodes)
    earlier = places_in(labels) | (read_places(previous) if previous else {})
    topology = find_topology(snapshot, earlier)
    _check(topology, snapshot)
    wanted = {node: labels_of(place) for node, place in topology.places.items()}
    well_known = {
        node: measured_well_known(place, labels[node], earlier.get(node, ()))
        for node, place in topology.places.items()
    }
    match output:
        case "json":
            click.echo(format_topology(topology))
        case "labels":
            for node, added in well_known.items():
                # An apply would remove those that an earlier one set, if it left them out.
                keys = added.keys() if well_known_labels else added.keys() & labels[node].keys()
                wanted[node] |= {key: added[key] for key in sorted(keys)}
            _print_labels(wanted, nodes)
        case "kueue":
            _note_unlabelled(labels, wanted, "")
            _print([exports.kueue_topology()])
        case "volcano":
            _print(exports.volcano_hypernodes(topology))
        case "diktyo":
            _note_unlabelled(labels, well_known, " --well-known-labels")
            # A node that is left out of the groups still counts under the labels that it has.
            seen = {x: {**labels[x], **well_known.get(x, {})} for x in round_trips(snapshot)}
            _print([network_topology(Network(snapshot), seen)])
        case _:
            print_topology(open_console(), topology)


def _present_labels(snapshot: Snapshot, nodes: Mapping[str, Node]) -> Labels:
    in_snapshot = {
        node.name: {key: name for key, name in ((REGION, node.region), (ZONE, node.zone)) if name}
        for node in snapshot.nodes
    }
    return in_snapshot | {name: node.metadata.labels for name, node in nodes.items()}


def _check(topology: Topology, snapshot: Snapshot) -> None:
    if snapshot.warming_up:
        raise InputError("the exporter has just started; try again once its probes have reported")
    if not topology.places:
        raise InputError("no round trip has been measured, so there is nothing to group")
    _note_nodes("left out, for lack of measurements", topology.unmeasured)
    if topology.partitioned:
        _note("some nodes have no working link to the others; they are shown as continents")


def _print_labels(wanted: Labels, nodes: Mapping[str, Node]) -> None:
    objects = exports.node_labels(wanted, nodes)
    if not objects:
        raise InputError("none of the measured nodes is a Node of this cluster")
    _note_nodes(
        "left out, since the cluster has no such Node", sorted(wanted.keys() - nodes.keys())
    )
    _print(objects)


def _note_unlabelled(present: Labels, needed: Labels, option: str) -> None:
    lacking = [node for node in needed if not needed[node].items() <= present[node].items()]
    _note_nodes(f"not known to have the labels that this needs (-o labels{option})", lacking)


def _note_nodes(remark: str, names: list[str]) -> None:
    if names:
        _note(f"{counted(len(names), 'node')} {remark}: {abridged(names, MOST_NAMED)}")


def _note(message: str) -> None:
    open_console(stderr=True).print(plain(f"netcost: {message}"))


def _print(objects: list[exports.Object]) -> None:
    click.echo(yaml.dump_all(objects, Dumper=yaml.CSafeDumper, sort_keys=False), nl=False)
