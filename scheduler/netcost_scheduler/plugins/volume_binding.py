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
from netcost_scheduler.solver import Affinity, AntiAffinity, Rule, Spread
from netcost_scheduler.workloads.grouping import identify


class VolumeBinding(InTreeFilter, frozen=True, kw_only=True):
    chain_position: ClassVar[int] = 40

    def applies(self, pod: Incoming) -> bool:
        return bool(pod.info.pod.spec.volumes)

    def filter(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> dict[str, str]:
        if refusal := Volumes.of(cluster).storage.refusal(pod.info.pod):
            return dict.fromkeys(nodes.names, refusal)
        refused, reaches = {}, _reaches(pod.info, cluster)
        if any(reach.pool for reach in reaches.values()):
            free = Volumes.of(cluster).free()
            for node in nodes.names:
                if key := free.shortage(pod.info, node):
                    whose = f"the claim {key}" if key in reaches else "another pod's claim as well"
                    refused[node] = f"has no volume left for {whose}"
        for key, reach in reaches.items():
            users = cluster.occupancy.using_claim(key)
            homes = _homes(pod.info, users) if reach.one_node else ()
            for node in nodes.names:
                if reach.nodes is not None and node not in reach.nodes:
                    refused[node] = f"has no volume for the claim {key}"
                elif users and reach.one_pod:
                    refused[node] = f"the claim {key} is ReadWriteOncePod, and another pod has it"
                elif homes and node not in homes:
                    refused[node] = f"the claim {key} is ReadWriteOnce, and another node has it"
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
) -> Iterator[Resource | Spread]:
    """A pool must serve every claim that has no choice outside it."""
    volumes = Volumes.of(cluster)
    held = Counter(need.volumes for need in volumes.free().needs.values() if need.is_required)
    # Pools that overlap can also run out together.
    overlapping = [frozenset[str]().union(*(p for p in takers if p & pool)) for pool in takers]
    for pool in dict.fromkeys([*takers, *overlapping]):
        counts = sum((found for own, found in takers.items() if own <= pool), Counter[int]())
        supplies = [volumes.storage.supply(pool)[node] for node in nodes.names]
        left = {
            supply: max(len(supply) - sum(n for own, n in held.items() if own and own <= supply), 0)
            for supply in dict.fromkeys(supplies)
        }
        yield Resource([counts[at] for at in range(size)], [left[supply] for supply in supplies])
        if any(n > 1 and 0 < left[supply] < len(counts) for supply, n in Counter(supplies).items()):
            # Nodes with the same volumes are a domain. Beside an empty domain, a skew is a limit.
            numbers = {supply: at for at, supply in enumerate(left)}
            yield Spread(
                pods=sorted(counts),
                domains=np.array([numbers[supply] for supply in supplies], dtype=np.int64),
                running=[*(max(len(counts) - room, 0) for room in left.values()), 0],
                max_skew=len(counts),
            )


def _reaches(pod: PodInfo, cluster: Cluster) -> dict[str, ClaimReach]:
    storage = Volumes.of(cluster).storage
    return {key: reach for key in pod.pod.claim_keys if (reach := storage.reach(key))}
