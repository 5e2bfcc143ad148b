"""Who may be evicted for some waiting pods: by priority, quota, toleration and budget.

Unlike upstream, a quota is never reclaimed from system-critical pods, and a missing PriorityClass
spares only its own pod, not the node.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from netcost.caching import cached_property
from netcost.model.groups import PodGroup
from netcost.model.objects import Pod, unix_seconds
from netcost.model.sharing import PriorityClass
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.cache.quotas import Quotas, QuotaStanding, requests_of
from netcost_scheduler.planner import toleration
from netcost_scheduler.planner.budgets import DisruptionBudgets
from netcost_scheduler.planner.gangs import Gang, gangs_among
from netcost_scheduler.planner.policy import Policy
from netcost_scheduler.planner.simulation import Simulation
from netcost_scheduler.workloads.grouping import identify
from netcost_scheduler.workloads.priorities import (
    SYSTEM_CRITICAL,
    Classes,
    class_of,
    priority_of,
)
from netcost_scheduler.workloads.selectors import required_terms
from netcost_scheduler.workloads.training import owners_in

OVERDUE_SECONDS = 60.0
"""This long after its grace period, a pod is taken to be stuck, and its room is not counted on."""


@dataclass(frozen=True, eq=False)
class Victim:
    """A gang that has no pod to spare, or any other pod."""

    pods: Sequence[PodInfo]

    @property
    def namespace(self) -> str:
        return self.pods[0].namespace

    @cached_property
    def requests(self) -> Counter[str]:
        return requests_of(self.pods)

    @cached_property
    def priority(self) -> int:
        return max(pod.pod.spec.priority for pod in self.pods)

    @cached_property
    def importance(self) -> tuple[int, float, str]:
        """Of equals, the one that has run longest has most to lose."""
        since = min(pod.pod.scheduled_at or math.inf for pod in self.pods)
        return self.priority, -since, self.pods[0].key


def is_leaving(pod: Pod, *, now: float) -> bool:
    """The deletion timestamp is the end of the grace period."""
    due = pod.metadata.deletion_timestamp
    return due is not None and now < unix_seconds(due) + OVERDUE_SECONDS


def is_daemon(pod: Pod) -> bool:
    return any(owner.kind in ("DaemonSet", "Node") for owner in pod.metadata.owner_references)


def outranked_by(waiting: Collection[PodInfo], quotas: Quotas) -> Callable[[Pod], bool]:
    """The pods that could be preempted, were nothing to protect them."""
    namespace, priority = next(iter(waiting)).namespace, priority_of(p.pod for p in waiting)
    match quotas.standing(waiting):
        case QuotaStanding.WITHIN_MINIMUM:
            borrowers = quotas.borrowers.keys() - {namespace}
            return lambda p: p.metadata.namespace in borrowers and p.spec.priority < SYSTEM_CRITICAL
        case QuotaStanding.BORROWING:
            return lambda p: p.spec.priority < priority and p.metadata.namespace == namespace
        case QuotaStanding.NO_QUOTA:
            return lambda p: p.spec.priority < priority and p.metadata.namespace not in quotas


def exempt_until(pod: Pod, classes: Classes, *, against: int) -> float:
    """A class that is gone may have had a toleration, so its pods stay."""
    if not pod.spec.priority_class_name:
        return -math.inf
    found = class_of(pod, classes)
    return toleration.exempt_until(pod, found, against=against) if found else math.inf


class Victims:
    """As the simulation stands when it is made."""

    def __init__(
        self,
        waiting: Sequence[PodInfo],
        simulation: Simulation,
        *,
        policy: Policy,
        quotas: Quotas,
        budgets: DisruptionBudgets,
    ) -> None:
        self.candidates: list[Victim] = []
        """Least important first. Each could go if it went alone."""
        self.protection: str | None = None
        """Why the least important of the others may not."""
        self.exempt_until = math.inf
        """When the first toleration ends."""
        self.elastic: list[Gang] = []
        """Gangs above their minimum. Each pod is a victim, but if too many go, all do."""
        self._waiting = waiting
        self._simulation = simulation
        self._policy = policy
        self._budgets = budgets
        self._priority = priority_of(pod.pod for pod in waiting)
        self._classes = simulation.objects.by_name(PriorityClass)
        self._outranks = outranked_by(waiting, quotas)
        reclaims = quotas.standing(waiting) is QuotaStanding.WITHIN_MINIMUM
        self._loans = quotas.borrowers if reclaims else {}
        if any(pod.pod.spec.preemption_policy == "Never" for pod in waiting):
            self.protection = "its `preemptionPolicy` is Never"
            return
        if policy.backs_off:
            self.protection = "its last evictions led to no start, so it backs off"
            return
        for victim in sorted(self._outranked(), key=lambda victim: victim.importance):
            if protection := self._protection(victim):
                self.protection = self.protection or protection
            else:
                self.candidates.append(victim)

    def with_dependents(self, victims: Collection[Victim]) -> set[Victim]:
        """These, and the rest of each gang that they would take below its minimum."""
        rest = {pod.key for gang in self._felled_by(victims) for pod in gang.pods}
        return {*victims, *(v for v in self.candidates if rest and v.pods[0].key in rest)}

    def may_fall(self, gang: Gang) -> bool:
        return all(pod.key in self._evictable for pod in gang.pods)

    def refusal(self, victims: Collection[Victim]) -> str | None:
        """Why these may not all go."""
        for gang in self._felled_by(victims):
            if not self.may_fall(gang):
                return f"{gang.identity.key} would fall below its minimum, and not all of it may go"
        victims = self.with_dependents(victims)
        for namespace, loan in self._loans.items():
            own = [victim for victim in victims if victim.namespace == namespace]
            taken = requests_of(pod for victim in own for pod in victim.pods)
            # A quota gives way only while it is over its minimum: so before the last, at least.
            if own and not any(loan + last.requests - taken for last in own):
                return f"the namespace {namespace} would fall below its quota's `min`"
        return self._budgets.refusal(pod.pod for victim in victims for pod in victim.pods)

    def allowances(self, victims: Sequence[Victim]) -> Iterator[tuple[list[int], int]]:
        """What each would use up, and how much there is. A set beyond one of these is refused."""
        charges = [self._budgets.charges(pod.pod for pod in victim.pods) for victim in victims]
        for key in sorted({key for charged in charges for key in charged}):
            yield [charged[key] for charged in charges], self._budgets.left[key]
        for namespace, loan in self._loans.items():
            own = [victim for victim in victims if victim.namespace == namespace]
            most = max(_most_until(amount, own, resource) for resource, amount in loan.items())
            yield [int(victim.namespace == namespace) for victim in victims], most

    def _outranked(self) -> Iterator[Victim]:
        cluster = self._simulation.cluster
        lower = (pod for pod in cluster.pods.values() if pod.node and self._outranks(pod.pod))
        namespaces, objects = sorted({pod.namespace for pod in lower}), self._simulation.objects
        near = [pod for name in namespaces for pod in cluster.occupancy.in_namespace(name)]
        groups: dict[str, Sequence[PodInfo]] = {pod.key: [pod] for pod in near if pod.pod.live}
        for gang in gangs_among(
            near, pod_groups=objects.by_key(PodGroup), owners=owners_in(objects)
        ):
            if gang.spare and all(pod.pod.spec.node_name for pod in gang.pods):
                self.elastic.append(gang)
            else:
                groups[gang.pods[0].key] = gang.pods
                for pod in gang.pods[1:]:
                    del groups[pod.key]
        return (Victim(pods) for pods in groups.values() if all(map(self._could_go, pods)))

    def _felled_by(self, victims: Collection[Victim]) -> list[Gang]:
        keys = {victim.pods[0].key for victim in victims} if self.elastic else set()
        return [gang for gang in self.elastic if gang.falls_without(keys)]

    @cached_property
    def _evictable(self) -> set[str]:
        return {victim.pods[0].key for victim in self.candidates}

    def _could_go(self, pod: PodInfo) -> bool:
        """A pod that is only planned has nothing to evict yet. A daemon would come right back."""
        return bool(pod.pod.spec.node_name) and self._outranks(pod.pod) and not is_daemon(pod.pod)

    def _protection(self, victim: Victim) -> str | None:
        for pod in victim.pods:
            if pod.key in self._needed:
                return f"it needs {pod.key}"
            if pod.key in self._policy.spared:
                return f"Kubernetes refused to evict {pod.key}"
            until = exempt_until(pod.pod, self._classes, against=self._priority)
            if until > self._policy.now:
                self.exempt_until = min(self.exempt_until, until)
                is_known = class_of(pod.pod, self._classes)
                state = "tolerates preemption" if is_known else "is unknown"
                return f"the PriorityClass {pod.pod.spec.priority_class_name} of {pod.key} {state}"
        return self._budgets.refusal(pod.pod for pod in victim.pods)

    @cached_property
    def _needed(self) -> set[str]:
        """Its own members, its declared peers, and those that its affinity names."""
        cluster, own = self._simulation.cluster, identify(self._waiting[0].pod)
        neighbours = cluster.occupancy.in_namespace(own.namespace) if own.is_declared else ()
        needed = {pod.key for pod in neighbours if identify(pod.pod) == own}
        for pod in {pod.workload or pod.key: pod for pod in self._waiting}.values():
            for peer in pod.declaration.peers if pod.declaration.names_peers else ():
                needed.update(other.key for other in cluster.directory.find(peer, pod.namespace))
            for named, _ in required_terms(pod.pod, self._simulation.namespaces, anti=False):
                near = (p for n in named.namespaces for p in cluster.occupancy.in_namespace(n))
                needed.update(other.key for other in near if named.includes(other.pod))
        return needed


def _most_until(amount: int, victims: Iterable[Victim], resource: str) -> int:
    """How many can go before they have given back this much."""
    totals = accumulate(sorted(victim.requests[resource] for victim in victims), initial=0)
    return sum(total < amount for total in totals)
