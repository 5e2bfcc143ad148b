"""`netcost.io/spread` for a replica that is placed on its own."""

from typing import ClassVar

import numpy as np

from netcost.network.pairs import Floats
from netcost_scheduler.applications import native
from netcost_scheduler.applications.model import Spread
from netcost_scheduler.cluster.closeness import zones_of
from netcost_scheduler.cluster.collectives import may_be_worker, wiring_of
from netcost_scheduler.cluster.edges import Incoming
from netcost_scheduler.cluster.view import Candidates, Cluster
from netcost_scheduler.plugins.base import MAX_SCORE, Plugin


class Redundancy(Plugin, frozen=True, kw_only=True):
    """Until a workload uses two nodes and two zones, a node loses half for each that it shares."""

    default_weight: ClassVar[int] = 80
    """Half its score outweighs the whole of NetworkCost's, and of the load's."""

    def applies(self, pod: Incoming) -> bool:
        return bool(pod.info.workload) and native.spread(pod.info.pod)[0] != Spread.NONE

    def score(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> Floats:
        zone = zones_of(cluster)
        scores = np.full(len(nodes), float(MAX_SCORE))
        is_worker = may_be_worker(pod.info) and bool(wiring_of(pod.info, cluster))
        spread, _ = native.spread(pod.info.pod, in_collective=is_worker)
        if spread == Spread.NONE:
            return scores
        by_zone = len(cluster.zones) > 1 and spread == Spread.ZONE
        used: set[str] = set()
        zones: set[str | None] = set()
        for sibling in cluster.directory.siblings(pod.info):
            # Those that a rollout is about to remove give no redundancy.
            if sibling.node and sibling.pod.template_hash == pod.info.pod.template_hash:
                used.add(sibling.node)
                zones.add(zone(sibling.node))
                if len(used) > 1 and (len(zones - {None}) > 1 or not by_zone):
                    return scores
        if len(used) == 1:
            scores -= MAX_SCORE / 2 * nodes.named(used)
        if used and by_zone:
            zones.add(None)
            scores -= MAX_SCORE / 2 * nodes.in_zones(zones)
        return scores
