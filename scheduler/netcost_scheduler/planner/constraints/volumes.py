"""A pod runs where its volumes can be used, and shares them as their access modes allow."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from netcost_scheduler.cluster.pods import PodInfo
from netcost_scheduler.notices import Notice, Reason
from netcost_scheduler.planner.constraints.base import Constraint, Resource
from netcost_scheduler.planner.draft import Draft
from netcost_scheduler.planner.storage import Reach, Storage
from netcost_scheduler.solver import Affinity, AntiAffinity, Rule


class Volumes(Constraint):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._storage = Storage(draft.objects, draft.cluster.nodes)
        self._supply = cache(self._storage.supply)

    def refusals(self, pod: PodInfo, nodes: Sequence[str]) -> dict[str, str]:
        refused = {}
        for key, reach in self._reaches(pod).items():
            users = {other.node for other in self.draft.users_of(key)}
            for node in nodes:
                if reach.nodes is not None and node not in reach.nodes:
                    refused[node] = f"has no volume for the claim {key}"
                elif users and reach.one_pod:
                    refused[node] = f"the claim {key} is ReadWriteOncePod, and another pod has it"
                elif users and reach.one_node and node not in users:
                    refused[node] = f"the claim {key} is ReadWriteOnce, and another node has it"
                elif reach.pool is not None and not self._has_enough(node, reach.pool, pod):
                    refused[node] = f"has no volume left for the claim {key}"
        return refused

    def terms(self, pods: Sequence[PodInfo]) -> Iterator[Rule | Resource]:
        sharers: dict[tuple[str, Reach], list[int]] = {}
        for at, pod in enumerate(pods):
            for claim in self._reaches(pod).items():
                sharers.setdefault(claim, []).append(at)
        takers: dict[str, Counter[int]] = {}
        nodes = self.draft.each_node_a_domain
        for (key, reach), group in sharers.items():
            if len(group) > 1 and reach.one_pod:
                yield AntiAffinity(pods=group, peers=group, domains=np.zeros_like(nodes))
            elif len(group) > 1 and reach.one_node:
                yield Affinity(pods=group, peers=group[:1], domains=nodes)
            if reach.pool is not None and not self.draft.users_of(key):
                takers.setdefault(reach.pool, Counter())[group[0]] += 1
        for pool, counts in takers.items():
            room = [self._supply(pool)[n] - len(self._taken(n, pool)) for n in self.draft.nodes]
            yield Resource([counts[at] for at in range(len(pods))], room)

    def notices(self, pod: PodInfo) -> list[Notice]:
        return [
            Notice(
                Reason.UNKNOWN_VOLUME,
                f"the claim {key} or its volume is not known, so it did not limit the placement",
            )
            for key in pod.pod.claim_keys
            if not self._storage.reach(key)
        ]

    def _reaches(self, pod: PodInfo) -> dict[str, Reach]:
        return {key: reach for key in pod.pod.claim_keys if (reach := self._storage.reach(key))}

    def _taken(self, node: str, pool: str, *newcomers: PodInfo) -> set[str]:
        """The claims of the node's pods that still need a volume of the pool."""
        pods = (*self.draft.pods_on(node), *newcomers)
        return {key for pod in pods for key, r in self._reaches(pod).items() if r.pool == pool}

    def _has_enough(self, node: str, pool: str, pod: PodInfo) -> bool:
        return len(self._taken(node, pool, pod)) <= self._supply(pool)[node]
