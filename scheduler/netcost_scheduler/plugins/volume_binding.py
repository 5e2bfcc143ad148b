"""kube-scheduler's VolumeBinding and VolumeZone, and what a claim's access modes allow.

A ReadWriteOnce claim ties pods together only within an application, since `explain` must agree with
kube-scheduler on single pods.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

import numpy as np

from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.edges import Incoming
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.cache.storage import ClaimReach, VolumePool
from netcost_scheduler.cache.volumes import Volumes
from netcost_scheduler.events import Event, Reason
from netcost_scheduler.framework.plugin import InTreeFilter, Resource
from netcost_scheduler.solver import Affinity, AntiAffinity, Rule
from netcost_scheduler.workloads.grouping import identify


class VolumeBinding(InTreeFilter, frozen=True, kw_only=True):
    chain_position: ClassVar[int] = 40

    def applies(self, pod: Incoming) -> bool:
        return bool(pod.info.pod.spec.volumes)

    def filter(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> dict[str, str]:
        if refusal := Volumes.of(cluster).storage.refusal(pod.info.pod):
            return dict.fromkeys(nodes.names, refusal)
        refused = {}
        for key, reach in _reaches(pod.info, cluster).items():
            users = cluster.occupancy.using_claim(key)
            homes = _homes(pod.info, users) if reach.one_node else ()
            for node in nodes.names:
                if reach.nodes is not None and node not in reach.nodes:
                    refused[node] = f"has no volume for the claim {key}"
                elif users and reach.one_pod:
                    refused[node] = f"the claim {key} is ReadWriteOncePod, and another pod has it"
                elif homes and node not in homes:
                    refused[node] = f"the claim {key} is ReadWriteOnce, and another node has it"
                elif reach.needs_pool(node) and not _has_enough(node, pod.info, cluster):
                    refused[node] = f"has no volume left for the claim {key}"
        return refused

    def terms(
        self, pods: Sequence[PodInfo], nodes: Candidates, cluster: Cluster
    ) -> Iterator[Rule | Resource]:
        sharers: dict[tuple[str, ClaimReach], list[int]] = {}
        for at, pod in enumerate(pods):
            for claim in _reaches(pod, cluster).items():
                sharers.setdefault(claim, []).append(at)
        takers: dict[VolumePool, Counter[int]] = {}
        hosts = np.arange(len(nodes), dtype=np.int64)
        for (key, reach), group in sharers.items():
            if len(group) > 1 and reach.one_pod:
                yield AntiAffinity(pods=group, peers=group, domains=np.zeros_like(hosts))
            elif len(group) > 1 and reach.one_node:
                yield Affinity(pods=group, peers=group[:1], domains=hosts)
            if reach.pool and not reach.provisioned and not cluster.occupancy.using_claim(key):
                takers.setdefault(reach.pool, Counter())[group[0]] += 1
        if takers:
            yield from _pools(takers, len(pods), nodes, cluster)

    def events(self, pod: Incoming, cluster: Cluster) -> list[Event]:
        storage = Volumes.of(cluster).storage
        if storage.refusal(pod.info.pod):
            return []
        unknown = (key for key in pod.info.pod.claim_keys if not storage.reach(key))
        words = "or its volume is not known, so it did not limit the placement"
        return [Event(Reason.UNKNOWN_VOLUME, f"the claim {key} {words}") for key in unknown]


def _homes(pod: PodInfo, users: Iterable[PodInfo]) -> set[str]:
    """kube-scheduler lets a ReadWriteOnce claim's pods part. Only a plan keeps them together."""
    is_planned = identify(pod.pod).is_declared
    return {other.node for other in users if is_planned or not other.pod.spec.node_name}


def _pools(
    takers: dict[VolumePool, Counter[int]], size: int, nodes: Candidates, cluster: Cluster
) -> Iterator[Resource]:
    """A pool must serve every claim that has no choice outside it."""
    waiting = {node: _waiting(node, cluster).values() for node in nodes.names}
    pools = dict.fromkeys([*takers, *(pool for held in waiting.values() for pool in held)])
    # Pools that overlap can also run out together.
    overlapping = [frozenset[str]().union(*(p for p in pools if p & pool)) for pool in pools]
    for pool in dict.fromkeys([*pools, *overlapping]):
        counts = sum((found for own, found in takers.items() if own <= pool), Counter[int]())
        room = [
            max(len(Volumes.of(cluster).supply(pool)[node]) - sum(own <= pool for own in held), 0)
            for node, held in waiting.items()
        ]
        yield Resource([counts[at] for at in range(size)], room)


def _reaches(pod: PodInfo, cluster: Cluster) -> dict[str, ClaimReach]:
    storage = Volumes.of(cluster).storage
    return {key: reach for key in pod.pod.claim_keys if (reach := storage.reach(key))}


def _waiting(node: str, cluster: Cluster, *newcomers: PodInfo) -> dict[str, VolumePool]:
    """The claims of the node's pods that still need a volume."""
    pods = (*cluster.occupancy.on_node(node), *newcomers)
    reaches = (entry for pod in pods for entry in _reaches(pod, cluster).items())
    return {key: reach.pool for key, reach in reaches if reach.pool and reach.needs_pool(node)}


def _serves_in_turn(node: str, pod: PodInfo, cluster: Cluster) -> bool:
    """In kube-scheduler, each claim takes the smallest volume, though a later one may need it."""
    volumes, reaches, taken = Volumes.of(cluster), _reaches(pod, cluster), set[str]()
    for key in volumes.storage.smallest_first(reaches):
        pool = reaches[key].pool
        free = [name for name in volumes.supply(pool)[node] if name not in taken] if pool else []
        if not free and reaches[key].needs_pool(node):
            return False
        taken.update(free[:1])
    return True


def _has_enough(node: str, pod: PodInfo, cluster: Cluster) -> bool:
    """Whether each of the pod's claims gets a volume, and no other claim loses its own."""
    choices = {
        key: Volumes.of(cluster).supply(pool)[node]
        for key, pool in _waiting(node, cluster, pod).items()
    }
    holders: dict[str, str] = {}

    def serve(key: str, tried: set[str]) -> bool:
        for volume in sorted(choices[key], key=holders.__contains__):
            if volume not in tried:
                tried.add(volume)
                if volume not in holders or serve(holders[volume], tried):
                    holders[volume] = key
                    return True
        return False

    unserved = {key for key in choices if not serve(key, set())}
    return unserved.isdisjoint(pod.pod.claim_keys) and _serves_in_turn(node, pod, cluster)
