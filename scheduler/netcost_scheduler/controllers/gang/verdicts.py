"""What kube-scheduler made of a member: by its calls, the pod's spec and claims, and its status.

kube-scheduler calls netcost only if its own filters leave a node. So they have refused a pod that
is `Unschedulable` with no reason of netcost's. Their own wording changes between versions.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from netcost.model.objects import Pod, PodAffinityTerm
from netcost.model.storage import PersistentVolumeClaim
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.free_volumes import FreeVolumes
from netcost_scheduler.cache.nominations import Nomination
from netcost_scheduler.cache.storage import Storage
from netcost_scheduler.controllers.pending import PendingPod, PendingPods
from netcost_scheduler.framework.plugin import BY_NETCOST
from netcost_scheduler.kube.context import OptionalInformers
from netcost_scheduler.kube.roster import Gathering
from netcost_scheduler.planner.offers import Offer
from netcost_scheduler.workloads.model import Application
from netcost_scheduler.workloads.selectors import Term, term_of


def rejection(pod: Pod) -> str | None:
    """kube-scheduler's message, if its own filters last left no node to ask netcost about.

    No annotation requeues such a pod, only a change that those filters care about.
    """
    condition = pod.condition("PodScheduled")
    if not condition or condition.reason != "Unschedulable" or BY_NETCOST in condition.message:
        return None
    return condition.message.partition(" preemption:")[0].rstrip(".")


def depends_on_order(pod: Pod) -> bool:
    """Whether a node that refuses it now may take it once other members have theirs."""
    spread = pod.spec.topology_spread_constraints
    return bool(_affinity(pod)) or any(x.when_unsatisfiable == "DoNotSchedule" for x in spread)


def note_offer(pending: PendingPod, offered: Sequence[str]) -> bool:
    """Whether it is news. A node that kube-scheduler has nominated is first tried alone."""
    known = pending.offered
    if list(offered) != [pending.pod.status.nominated_node_name]:
        pending.offered = _shared(frozenset(offered))
    return pending.offered is not known


@dataclass
class Verdicts:
    cluster: Cluster
    context: OptionalInformers
    pending: PendingPods
    _storage: tuple[int, Storage] | None = None

    def has_looked_at(self, pod: Pod) -> bool:
        return bool(self._offered(pod) or pod.condition("PodScheduled"))

    def offers(
        self,
        gathering: Gathering,
        *,
        failed: Mapping[str, Collection[str]],
        also: frozenset[str],
        has_plan: bool,
    ) -> dict[str, Offer]:
        """Once pods are held or bound, what kube-scheduler offered at first says little."""
        followers = self.followers(gathering.application)

        def offer(pod: Pod) -> Offer:
            tried = frozenset(failed.get(pod.metadata.uid, ()))
            is_early = pod.key in followers and self.awaits_peer(pod)
            if gathering.started or is_early or pod.key in gathering.superseded:
                return Offer(failed=tried)
            if not has_plan and (words := rejection(pod)):
                return Offer(also, reason=f"refused by kube-scheduler ({words})")
            offered = None if depends_on_order(pod) else self._offered(pod)
            return Offer(offered | also if offered is not None and also else offered, tried)

        return {pod.key: offer(pod) for pod in gathering.waiting}

    def followers(self, application: Application) -> set[str]:
        """The members whose required affinity names another member.

        Pods that meet their own terms need nobody, unless a member with other terms does too.
        """
        pods = [member.pod for member in application.members]
        if not any(map(_affinity, pods)):
            return set()
        labels = self.cluster.namespace_labels()
        terms = {pod.key: tuple(term_of(x, pod, labels) for x in _affinity(pod)) for pod in pods}

        def followers_with(wanted: tuple[Term, ...]) -> set[str]:
            alike = {key for key, own in terms.items() if own == wanted}
            named = {p.key for p in pods if all(term.pods.includes(p) for term in wanted)}
            if named - alike:
                return alike
            return alike - named if named else set()

        return set[str]().union(*map(followers_with, filter(None, {*terms.values()})))

    def awaits_peer(self, follower: Pod) -> bool:
        """kube-scheduler will look at it again only when a pod that its affinity names is bound."""
        return bool(rejection(follower)) and not self._unusable_claims(follower)

    def awaits_volume(self, pod: Pod) -> bool:
        """Its claims are being provisioned, which no other node would change."""
        unusable = self._unusable_claims(pod) if rejection(pod) else []
        claims = [self.context[PersistentVolumeClaim].get(key) for key in unusable]
        return bool(claims) and all(x and not x.metadata.deletion_timestamp for x in claims)

    def lacks_volume(self, pod: Pod) -> bool:
        claims = map(self.context[PersistentVolumeClaim].get, pod.claim_keys)
        return any(claim and not claim.spec.volume_name for claim in claims)

    def without_volume(self, planned: Collection[Nomination], *, since: int) -> list[Nomination]:
        """Those of a new plan whose free volumes went to others during its search.

        `since` is the revision that the context had before the search.
        """
        cluster, context = self.cluster, self.context
        own = [
            x
            for x in filter(cluster.honours, planned)
            if x.expected_claims or self.lacks_volume(x.pod)
        ]
        keys = {x.pod.key for x in own}
        others = (x for key, x in cluster.nominations.items() if key not in keys)
        if not own or (since == context.revision and not any(x.pod.claim_keys for x in others)):
            return []
        objects = context.inventory(context.nominated_claims())
        unbound = Storage(objects, {}).unbound_claims
        users = {pod.key: pod for key in unbound for pod in cluster.occupancy.using_claim(key)}
        # Only their nodes, since kube-scheduler's calls wait for this.
        nodes = {x.node: cluster.nodes[x.node] for x in users.values() if x.node in cluster.nodes}
        storage, rivals = Storage(objects, nodes), [users[key] for key in users if key not in keys]
        before = FreeVolumes(storage, rivals).unserved()
        after = FreeVolumes(storage, [*rivals, *(cluster.pods[x.pod.key] for x in own)]).unserved()
        return own if after - before else []

    def _unusable_claims(self, pod: Pod) -> list[str]:
        if not pod.claim_keys:
            return []
        if not self._storage or self._storage[0] != self.context.revision:
            storage = Storage(self.context.inventory(()), self.cluster.nodes)
            self._storage = self.context.revision, storage
        return list(filter(self._storage[1].obstacle, pod.claim_keys))

    def _offered(self, pod: Pod) -> frozenset[str] | None:
        pending = self.pending.by_uid.get(pod.metadata.uid)
        return pending.offered if pending else None


def _affinity(pod: Pod) -> Sequence[PodAffinityTerm]:
    affinity = pod.spec.affinity
    return affinity.pod_affinity.required if affinity and affinity.pod_affinity else ()


@lru_cache(maxsize=64)
def _shared(nodes: frozenset[str]) -> frozenset[str]:
    """Replicas are offered the same nodes, which may be thousands."""
    return nodes
