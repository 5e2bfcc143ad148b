"""Where a pod would go and why, worked out without kube-scheduler."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from netcost.model.objects import Node, Pod, Service
from netcost.model.snapshot import Snapshot
from netcost_scheduler.cluster import rules
from netcost_scheduler.cluster.measurements import EMPTY_SNAPSHOT, Reading
from netcost_scheduler.cluster.pods import as_waiting
from netcost_scheduler.cluster.view import Cluster
from netcost_scheduler.notices import Notice
from netcost_scheduler.plugins.network_cost import message_seconds
from netcost_scheduler.plugins.profile import Profile
from netcost_scheduler.plugins.runner import Runner


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """On one node. A refused node has no scores."""

    refused: str | None = None
    scores: dict[str, int] = field(default_factory=dict)
    total: int = 0
    cpu_ratio: float | None = None
    memory_ratio: float | None = None
    message_seconds: float | None = None
    """To the pod's peers, on average."""


@dataclass(frozen=True, kw_only=True)
class Explanation:
    pod: str
    nodes: dict[str, Verdict]
    """Best first, refused last."""
    weights: dict[str, int]
    """Of the plugins that apply to the pod."""
    notices: list[Notice]

    @property
    def best(self) -> list[str]:
        """The nodes that share the highest total; none if none fits."""
        totals = {name: v.total for name, v in self.nodes.items() if v.refused is None}
        highest = max(totals.values(), default=0)
        return [name for name, total in totals.items() if total == highest]


def explain(
    pod: Pod,
    *,
    nodes: Iterable[Node],
    pods: Iterable[Pod] = (),
    services: Iterable[Service] = (),
    snapshot: Snapshot = EMPTY_SNAPSHOT,
    profile: Profile | None = None,
) -> Explanation:
    """Judges every node for `pod`, as if it were not yet placed."""
    others = {other.key: other for other in pods} | {pod.key: as_waiting(pod)}
    cluster = Cluster.of(nodes=nodes, pods=others.values(), services=services, snapshot=snapshot)
    runner = Runner(profile or Profile.from_settings(), cluster, pod.key)

    names = sorted(cluster.nodes)
    basic = {name: rules.refusal(runner.pod.info, cluster.nodes[name], cluster) for name in names}
    refused = {name: reason for name, reason in basic.items() if reason}
    refused |= runner.filter([name for name in names if name not in refused])
    table = runner.score([name for name in names if name not in refused])

    totals, readings = table.totals, cluster.measurements.readings(table.nodes)
    seconds = message_seconds(runner.pod, table.nodes, cluster.measurements)
    verdicts = {
        table.nodes[at]: Verdict(
            scores={plugin: int(scores[at]) for plugin, scores in table.scores.items()},
            total=int(totals[at]),
            cpu_ratio=_known(readings[Reading.CPU, at]),
            memory_ratio=_known(readings[Reading.MEMORY, at]),
            message_seconds=_known(seconds[at]),
        )
        for at in table.ranking()
    }
    return Explanation(
        pod=pod.key,
        nodes=verdicts | {name: Verdict(refused=refused[name]) for name in sorted(refused)},
        weights={plugin: table.weights[plugin] for plugin in table.scores},
        notices=runner.notices(),
    )


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
