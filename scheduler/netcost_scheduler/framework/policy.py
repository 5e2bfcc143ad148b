"""What the plugins share that follow objects and resources which few clusters have.

A cluster without them pays nothing. What is left of NUMA zones and GPU cards is derived from a
node's pods, so there is no second ledger to drift.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import ClassVar, TypeVar

from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.edges import Incoming
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.framework.plugin import Plugin, Resource

T = TypeVar("T")

_KEPT_ANSWERS = 32
"""For one node."""


class PolicyPlugin(Plugin, frozen=True, kw_only=True):
    """It is on by default, but takes no part, and has no weight, unless `is_needed`."""

    on_by_default: ClassVar[bool] = True
    chain_position: ClassVar[int] = 150

    def is_needed(self, pod: Incoming, cluster: Cluster) -> bool:
        """It is asked for every pod, so it must look at no node."""
        return self.applies(pod)

    def shape(self, pod: Incoming) -> Hashable | None:
        """Equal for pods that use up the same parts of a node; None if it counts no parts."""
        return None

    def slots(self, pod: Incoming, node: str, cluster: Cluster, most: int) -> int:
        """How many pods of this shape the node has room for, up to `most`."""
        return most

    def terms(
        self, pods: Sequence[PodInfo], nodes: Candidates, cluster: Cluster
    ) -> Iterator[Resource]:
        """Among pods of one shape. The replay settles the rest."""
        incoming = [Incoming(pod, [], []) for pod in pods]
        alike: defaultdict[Hashable, set[int]] = defaultdict(set)
        for at, pod in enumerate(incoming):
            if self.is_needed(pod, cluster) and (shape := self.shape(pod)):
                alike[shape].add(at)
        for members in (members for members in alike.values() if len(members) > 1):
            pod, count = incoming[min(members)], len(members)
            slots = [self.slots(pod, node, cluster, count) for node in nodes.names]
            if min(slots, default=count) < count:
                yield Resource([int(at in members) for at in range(len(pods))], slots)


def unanswered(title: str, metrics: Iterable[str], cluster: Cluster) -> str | None:
    """Why a pod waits: after a restart, no node would be refused until its metrics are read."""
    pending = next((metric for metric in metrics if cluster.series(metric).is_pending), None)
    return pending and f"{title} waits for a first value of {pending}"


def missing(title: str, metrics: Iterable[str], cluster: Cluster) -> Iterator[str]:
    """Words for each metric that no node has."""
    for metric in metrics:
        series = cluster.series(metric)
        if not series.is_pending and series.values.keys().isdisjoint(cluster.nodes):
            cause = f" ({series.problem})" if series.problem else ""
            yield f"{title}: `{metric}` has no value for any node{cause}"


def neighbours(pod: Incoming, node: str, cluster: Cluster) -> Iterator[PodInfo]:
    """The others on the node. At bind the pod is there itself."""
    return (other for other in cluster.occupancy.on_node(node) if other.key != pod.info.key)


def remembered(
    judge: Callable[[str], T],
    question: Hashable,
    pod: Incoming,
    nodes: Iterable[str],
    cluster: Cluster,
) -> Iterator[tuple[str, T]]:
    """Each node's answer. It is kept until the node, its pods or its zones change.

    `question` must hold all that `judge` reads of the pod, so that replicas share answers.
    """
    if pod.victims or pod.info.node:
        yield from ((node, judge(node)) for node in nodes)
        return
    kept, topologies, asked = (
        cluster.platform.answers,
        cluster.platform.topologies,
        _token(question),
    )
    if len(kept) > 2 * len(cluster.nodes):
        kept.clear()  # Most are of nodes that are gone.
    for node in nodes:
        # The ledger makes a new counter whenever one of the node's pods changes.
        pods, found, zones = (
            cluster.ledger.requests(node),
            cluster.nodes.get(node),
            topologies.get(node),
        )
        then = kept.get(node)
        if not (then and then[0] is pods and then[1] is found and then[2] is zones):
            then = kept[node] = pods, found, zones, {}
        if (answer := then[3].get(asked, asked)) is asked:
            if len(then[3]) >= _KEPT_ANSWERS:
                then[3].clear()
            answer = then[3][asked] = judge(node)
        yield node, answer


def remembered_of(
    node: str, work_out: Callable[[], T], question: Hashable, pod: Incoming, cluster: Cluster
) -> T:
    """For what pods of all shapes share. The caller must not change it."""
    ((_, answer),) = remembered(lambda _: work_out(), question, pod, [node], cluster)
    return answer


@lru_cache(maxsize=256)
def _token(question: Hashable) -> object:
    """A stand-in that is quicker to hash, which is done for every node."""
    return object()
