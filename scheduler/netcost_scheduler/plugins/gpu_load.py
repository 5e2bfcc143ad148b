"""For a pod that asks for GPUs: prefer the nodes whose GPUs are least busy."""

import numpy as np

from netcost.network.pairs import Floats, fill
from netcost_scheduler.cluster.edges import Incoming
from netcost_scheduler.cluster.ledger import Sum
from netcost_scheduler.cluster.measurements import Reading
from netcost_scheduler.cluster.resources import count_gpus
from netcost_scheduler.cluster.view import Candidates, Cluster
from netcost_scheduler.notices import Notice, Reason
from netcost_scheduler.plugins.base import MAX_SCORE, Plugin, ratio


class GpuLoad(Plugin, frozen=True, kw_only=True):
    def applies(self, pod: Incoming) -> bool:
        return count_gpus(pod.info.requests) > 0

    def score(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> Floats:
        just_taken = ratio(nodes.sums[Sum.RECENT_GPUS], nodes.sums[Sum.GPU_ALLOCATABLE])
        busy = fill(nodes.readings[Reading.GPU], 1.0) + just_taken
        return MAX_SCORE * np.maximum(1 - busy, 0)

    def notices(self, pod: Incoming, cluster: Cluster) -> list[Notice]:
        if not np.isnan(cluster.measurements.worst[Reading.GPU]):
            return []
        return [Notice(Reason.LOAD_UNMEASURED, "no GPU is measured, so GPU load was not used")]
