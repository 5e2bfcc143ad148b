"""kube-scheduler's NodeUnschedulable, TaintToleration and NodeAffinity."""

from typing import ClassVar

from netcost_scheduler.cache import rules
from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.edges import Incoming
from netcost_scheduler.cache.names import those
from netcost_scheduler.framework.plugin import InTreeFilter
from netcost_scheduler.framework.preferences import node_requirements


class SuitableNodes(InTreeFilter, frozen=True, kw_only=True):
    chain_position: ClassVar[int] = 30

    def filter(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> dict[str, str]:
        spec = pod.info.pod.spec
        topic = self, node_requirements(spec)

        def judge_all() -> dict[str, str]:
            # Unlike the reasons, the table lasts from one plan to the next.
            table = cluster.topology.table(topic, lambda node: bool(rules.unsuitable(spec, node)))
            names = list(cluster.nodes) if table.any() else []
            unsuitable = those(names, Candidates(names, cluster).of(table) > 0)
            reasons = ((name, rules.unsuitable(spec, cluster.nodes[name])) for name in unsuitable)
            return {name: reason for name, reason in reasons if reason}

        refused = cluster.platform.keep(topic, judge_all)
        return {name: refused[name] for name in nodes.names if name in refused} if refused else {}
