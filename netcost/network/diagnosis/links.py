"""The links that the analysis believes, as columns. Unknown is NaN."""

import numpy as np

from netcost.model.protocol import REPORT_SECONDS
from netcost.model.snapshot import MeasuredNode, Snapshot
from netcost.network.links import LinkTable
from netcost.network.pairs import (
    Floats,
    Indices,
    Mask,
    PairIndex,
    column,
    components,
    fill,
    quantiles,
)
from netcost.network.sites import SAME_SITE_RTT_SECONDS

OUT_OF_SERVICE = ("drained", "not_ready")

# Two reports missed. The node's state allows three, which would leave no time to name it.
_SILENT_AFTER_SECONDS = 2.2 * REPORT_SECONDS
_STALE_AFTER_SECONDS = 4 * REPORT_SECONDS


class RecentLinks:
    """What reporting probes have lately measured, between nodes that are in service."""

    def __init__(self, snapshot: Snapshot, table: LinkTable) -> None:
        nodes = self.nodes = snapshot.nodes
        self.names = [node.name for node in nodes]
        self.silent: Mask = np.array([_is_silent(node) for node in nodes], dtype=bool)
        self.reporting: Mask = np.array([n.state == "ready" for n in nodes], bool) & ~self.silent
        self.lost_for: Floats = column([node.lost_age_seconds for node in nodes])[:-1]
        self.lost: Mask = ~np.isnan(self.lost_for)
        self.generated_at = snapshot.generated_at
        in_service = np.array([node.state not in OUT_OF_SERVICE for node in nodes], dtype=bool)

        reachable, targets = table.reachable[:-1], table.targets
        # Without a probe to vouch for its address, only the lack of an answer is a node's own.
        answered = self.reporting[targets] & (reachable == 1)
        unanswered = in_service[targets] & (reachable == 0)
        fresh = ~(table.age[:-1] > _STALE_AFTER_SECONDS)
        kept = np.flatnonzero(self.reporting[table.sources] & (answered | unanswered) & fresh)
        with_silent = self.silent[table.sources] | self.silent[targets]
        near = with_silent & (table.rtt[:-1] <= SAME_SITE_RTT_SECONDS)
        self.near_silent = table.sources[near], targets[near]
        """The ends of short links that are not judged, but still tell where a silent node is."""
        self.answers: Mask = np.zeros(len(nodes), dtype=bool)
        self.answers[targets[self.reporting[table.sources] & (reachable == 1) & fresh]] = True
        links = [snapshot.links[at] for at in kept.tolist()]
        latencies = [link.latency for link in links if link.latency]

        self.source: Indices = table.sources[kept]
        self.target: Indices = targets[kept]
        self.cut: Mask = unanswered[kept]
        self.rtt: Floats = table.rtt[kept]
        self.rtt_max: Floats = table.rtt_max[kept]
        self.spikes = {at: x.spikes for at, x in enumerate(latencies) if x.spikes}
        self.loss: Floats = table.loss[kept]
        self.proven_loss: Floats = table.proven_loss[kept]
        self.packets = column([latency.packets or None for latency in latencies])[:-1]
        self.black_hole: Mask = table.black_hole[kept] == 1
        self.bad_flows = {at: x.bad_flows for at, x in enumerate(latencies) if x.bad_flows}
        self.comparing_paths: Mask = np.array([x.comparing_paths for x in latencies], dtype=bool)
        self.by_udp: Mask = np.array([x.method == "udp" for x in latencies], dtype=bool)
        self.by_tcp: Mask = np.array([x.method == "tcp" for x in latencies], dtype=bool)
        self.rate: Floats = table.bandwidth[kept]
        self.lower_bound: Mask = table.lower_bound[kept] == 1
        ages = column([x.bandwidth.age_seconds if x.bandwidth else None for x in links])
        self.rate_age = fill(ages[:-1], 0)

    def __len__(self) -> int:
        return len(self.source)

    def opposite(self, values: Floats) -> Floats:
        """For each link, the value of the same link in the other direction."""
        index = PairIndex(self.source, self.target, len(self.nodes) + 1)
        return np.append(values, np.nan)[index.find(self.target, self.source)]

    def components(self, joining: Mask) -> Indices:
        """A number for each node, equal for those that the `joining` links connect."""
        return components(self.source[joining], self.target[joining], len(self.nodes))

    def count_by_node(self, chosen: Mask | Indices) -> Indices:
        """At how many of the `chosen` links each node is, at either end."""
        ends = np.concatenate([self.source[chosen], self.target[chosen]])
        return np.bincount(ends, minlength=len(self.nodes))


def _is_silent(node: MeasuredNode) -> bool:
    late = node.probe is not None and node.probe.is_late(_SILENT_AFTER_SECONDS)
    return node.state == "silent" or (node.state == "ready" and late)


def numbered(first: Indices, second: Indices) -> Indices:
    """A small number for each distinct pair."""
    return np.unique(first * (second.max(initial=0) + 1) + second, return_inverse=True)[1]


def in_own_group(groups: Indices, values: Floats, share: float, least: int = 1) -> Floats:
    """For each item, that quantile of its group's known values, if there are at `least` so many."""
    return quantiles(groups, values, groups.max(initial=0) + 1, share, least)[groups]
