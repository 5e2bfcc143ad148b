"""ElasticQuotas: a guaranteed minimum for a namespace, and a loan of what the others leave idle.

Usage is the requests of unfinished pods that have a node or a nomination. Upstream counts a
nomination only against some priorities. An extended resource is checked only for pods that request
it. Of two quotas in a namespace, the older counts.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from netcost.model.objects import unix_seconds
from netcost.model.sharing import ElasticQuota, amounts_of
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.workloads.resources import CPU, MEMORY, format_amount

_BASIC = (CPU, MEMORY, "ephemeral-storage")
"""A `max` that omits one of these allows none of it. Any other resource is then unlimited."""


class QuotaStanding(Enum):
    """Of a namespace, if some of its waiting pods were added."""

    NO_QUOTA = auto()
    WITHIN_MINIMUM = auto()
    BORROWING = auto()


class Ceiling(NamedTuple):
    """On what the pods of some namespaces request together."""

    title: str
    namespaces: Collection[str]
    resource: str
    limit: int
    used: int
    wanted: int

    @property
    def excess(self) -> int:
        return self.used + self.wanted - self.limit


class _Quota(NamedTuple):
    key: str
    minimum: Counter[str]
    maximum: Mapping[str, int]


class Quotas:
    """Answers as the cluster stands. The pods in a question wait, and share a namespace."""

    def __init__(self, quotas: Iterable[ElasticQuota], cluster: Cluster) -> None:
        # Not the cluster, which keeps this: a cycle would keep every copy of it in memory.
        self._occupancy = cluster.occupancy
        self._quotas: dict[str, _Quota] = {}
        for quota in sorted({quota.key: quota for quota in quotas}.values(), key=_age):
            spec = quota.spec
            maximum = {} if spec.max is None else dict.fromkeys(_BASIC, 0) | amounts_of(spec.max)
            read = _Quota(quota.key, Counter(amounts_of(spec.min)), maximum)
            self._quotas.setdefault(quota.metadata.namespace, read)

    @staticmethod
    def of(cluster: Cluster) -> "Quotas":
        """Those that are in force. They are read again only after a change."""
        declared, derived = cluster.platform.quotas, cluster.platform.derived
        if derived.get(Quotas, [None])[0] is not declared:
            derived[Quotas] = declared, Quotas(declared, cluster)
        quotas: Quotas = derived[Quotas][1]
        return quotas

    def __bool__(self) -> bool:
        return bool(self._quotas)

    def __contains__(self, namespace: str) -> bool:
        return namespace in self._quotas

    def refusal(self, pods: Collection[PodInfo]) -> str | None:
        """Why they may not be added, all together."""
        broken = next((found for found in self.ceilings(pods) if found.excess > 0), None)
        if broken is None:
            return None
        amounts = broken.wanted, broken.used, broken.limit
        wanted, used, limit = (format_amount(broken.resource, amount) for amount in amounts)
        return (
            f"{wanted} more of {broken.resource} would exceed {broken.title}: "
            f"{used} of {limit} is in use"
        )

    def ceilings(self, pods: Collection[PodInfo]) -> list[Ceiling]:
        namespace = next((pod.namespace for pod in pods), "")
        if not (quota := self._quotas.get(namespace)):
            return []
        wanted, found = requests_of(pods), []
        own, shared = f"the `max` of the ElasticQuota {quota.key}", "the `min` of all ElasticQuotas"
        for resource in dict.fromkeys([*wanted, *_BASIC]):
            if (limit := quota.maximum.get(resource)) is not None:
                used = self._used(namespace)[resource]
                found.append(Ceiling(own, [namespace], resource, limit, used, wanted[resource]))
        for resource in dict.fromkeys([*wanted, *_BASIC]):
            limit = sum(other.minimum[resource] for other in self._quotas.values())
            used = sum(self._used(name)[resource] for name in self._quotas)
            found.append(Ceiling(shared, self._quotas, resource, limit, used, wanted[resource]))
        return found

    def standing(self, pods: Collection[PodInfo]) -> QuotaStanding:
        namespace = next((pod.namespace for pod in pods), "")
        if not (quota := self._quotas.get(namespace)):
            return QuotaStanding.NO_QUOTA
        wanted = requests_of(pods)
        over = self._used(namespace) + wanted - quota.minimum
        is_over = not over.keys().isdisjoint([*wanted, *_BASIC])
        return QuotaStanding.BORROWING if is_over else QuotaStanding.WITHIN_MINIMUM

    def borrowed(self, namespace: str) -> Counter[str]:
        """What it uses beyond its minimum."""
        quota = self._quotas.get(namespace)
        return self._used(namespace) - quota.minimum if quota else Counter()

    @property
    def borrowers(self) -> dict[str, Counter[str]]:
        return {name: loan for name in self._quotas if (loan := self.borrowed(name))}

    def _used(self, namespace: str) -> Counter[str]:
        return self._occupancy.requests(namespace)


def requests_of(pods: Iterable[PodInfo]) -> Counter[str]:
    total: Counter[str] = Counter()
    for pod in pods:
        total.update(pod.requests)
    return total


def _age(quota: ElasticQuota) -> float:
    created = quota.metadata.creation_timestamp
    return unix_seconds(created) if created else math.inf
