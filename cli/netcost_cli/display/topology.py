"""A topology as a table, with a row for each of the narrowest groups."""

from rich.console import Console

from netcost.model.phrases import abridged
from netcost.network.topology.model import LEVELS, Topology
from netcost_cli.display.terminal import columns, counted

MOST_NAMED = 8


def print_topology(console: Console, topology: Topology) -> None:
    levels = topology.shown_levels()
    rows = sorted(
        [
            *(topology.places[nodes[0]][at] for at in levels),
            f"{len(nodes):,}",
            abridged(nodes, MOST_NAMED),
        ]
        for nodes in topology.groups(levels[-1]).values()
    )
    console.print(columns([*(LEVELS[at].upper() for at in levels), "SIZE", "NODES"], rows))
    groups = ", ".join(counted(len(topology.groups(at)), LEVELS[at]) for at in levels)
    shape = groups if topology.dividing_levels() else "one group: the network is flat"
    console.print(f"\n{counted(len(topology.places), 'node')} in {shape}.")
