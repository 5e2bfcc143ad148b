"""Which series `/metrics` holds when all would be more than its budget.

A fifth goes to traffic, if it is counted, and a tenth to links, faulty ones first. Then come nodes'
state and load; aggregates by zone and by node; GPUs, bandwidth budgets and collectors; the
histogram, at 17 series for each pair of zones; and more links.
"""

from collections.abc import Iterable, Mapping, Sequence

from netcost_exporter.assignments.budgets import Account
from netcost_exporter.outputs.link_series import LinkSeries
from netcost_exporter.outputs.node_series import NodeSeries, budget_families
from netcost_exporter.outputs.series import Family, Omitted, label, label_sets
from netcost_exporter.outputs.zone_histogram import zone_histogram
from netcost_exporter.round_trips import ZonePair
from netcost_exporter.snapshots import View

_LINKS_SHARE = 0.1
"""Of the room, what is held for links, so that faulty ones always have some."""
_FIRST = (
    "netcost_zone_",
    "netcost_node_rtt_",
    "netcost_node_unreachable_",
    "netcost_node_loss_",
    "netcost_gpu_utilization_",
    "netcost_node_bandwidth_",
    "netcost_node_",
    "netcost_gpu_",
)
"""The order of claims to room, after the nodes' own state and load."""


class _SeriesAllowance:
    """Takes a family whole or not at all, since a sum over a part of the nodes would mislead."""

    def __init__(self, series: int) -> None:
        self.left, self.omitted = series, 0
        self.families: list[Family] = []

    def offer(self, families: Iterable[Family | Omitted]) -> None:
        for family in families:
            if isinstance(family, Family) and family.size <= self.left:
                self.families.append(family)
                self.left -= family.size
            else:
                self.omitted += family.size


def choose_families(
    view: View,
    accounts: Mapping[str, Account],
    now: float,
    round_trips: Mapping[ZonePair, Sequence[float]],
    *,
    series: int,
) -> list[Family]:
    """At most `series` series, and two more that say how many are left out."""
    nodes, links = NodeSeries(view.snapshot.nodes), LinkSeries(view)
    held = min(links.size, int(_LINKS_SHARE * series))
    room = _SeriesAllowance(series - held)
    room.offer(nodes.states())
    room.offer(sorted([*links.aggregates(nodes.labels), *nodes.gpus()], key=_claim))
    room.offer(budget_families(accounts, now, room.left))
    room.offer(nodes.collectors(room.left))
    room.offer([zone_histogram(round_trips, room.left)])
    own, omitted = links.own(room.left + held)
    shortfall = Family(
        "series_omitted",
        "Series that the budget leaves out, of links or of all else. Both are 0 while all fit.",
        label_sets(label("of", ["links", "nodes"])),
        [omitted, room.omitted],
    )
    return [*own, *room.families, shortfall]


def _claim(family: Family) -> int:
    return next(rank for rank, start in enumerate(_FIRST) if family.name.startswith(start))
