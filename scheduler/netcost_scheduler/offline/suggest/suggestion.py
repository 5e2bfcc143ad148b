"""What routing would gain for an application that runs, and what placement would add.

Routing comes first. No placement keeps calls in their zone without giving up a zone, while one
field of a Service does, and restarts nothing.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from netcost.errors import InputError
from netcost.model.labels import PEERS
from netcost.model.objects import PodSpec
from netcost.model.storage import PersistentVolumeClaim
from netcost.model.traffic import Party
from netcost_scheduler.cache.closeness import is_endpoint
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.members import pools_of
from netcost_scheduler.cache.mismatches import unknown_nodes, unmeasured_nodes
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.cache.survivors import BeforeAndAfter, Redundancy
from netcost_scheduler.cache.traffic import use_traffic
from netcost_scheduler.events import Event, Reason
from netcost_scheduler.offline.suggest import declaring
from netcost_scheduler.offline.suggest.calls import Calls, owner_of, pods_of
from netcost_scheduler.offline.suggest.figures import Figures, unused_routing, with_routing
from netcost_scheduler.offline.suggest.routing import Router, Routing
from netcost_scheduler.offline.suggest.running import Manifest, Running
from netcost_scheduler.planner.graph import MAX_PAIRS, TooManyPairsError
from netcost_scheduler.planner.layout import Layout, LayoutPlanner
from netcost_scheduler.planner.rebalance.guard import survivors
from netcost_scheduler.workloads.admission import Admission
from netcost_scheduler.workloads.dialects import declared_by


class Change(NamedTuple):
    """To one workload."""

    manifest: Manifest
    peers: str | None
    """Its new annotation, if it needs one."""
    is_netcosts: bool
    """Whether netcost places its next pods with no patch."""
    present: Counter[str]
    planned: Counter[str]
    """How many of its pods each node has."""

    @property
    def is_patched(self) -> bool:
        return bool(self.peers) or not self.is_netcosts


@dataclass(frozen=True, kw_only=True)
class Suggestion:
    namespace: str
    calls: Calls
    routing: Routing
    present: Figures
    routed: Figures
    """With the routing that needs no placement."""
    reachable: Figures | None
    """With all advice taken."""
    needs_placement: Mapping[str, str] = field(default_factory=dict)
    """The advised Services that would be held back as the pods are now, with reasons."""
    refusal: str | None = None
    """Why there is no advice, and so nothing reachable."""
    changes: Sequence[Change] = ()
    left_alone: dict[str, str] = field(default_factory=dict)
    """The workloads that have edges but get no patch, with reasons."""
    without_edges: Sequence[str] = ()
    """The workloads that run and have none, and so get no patch either."""
    redundancy: Redundancy = field(default_factory=dict)
    """Of the workloads that have edges."""
    events: Sequence[Event] = ()
    can_hand_over: bool = False
    """Whether the namespace's label would give netcost workloads that the default scheduler has."""

    @property
    def needs_label(self) -> bool:
        """The default scheduler's next rollout may leave zones uneven, and undo the routing."""
        return self.can_hand_over and bool(self.routing.advised) and not self.patched

    @property
    def needs_reconnects(self) -> bool:
        return any(event.reason is Reason.ROUTING_UNUSED for event in self.events)

    @property
    def gain(self) -> float | None:
        """The part of the present cost that goes."""
        before, after = self.present.seconds, self.reachable and self.reachable.seconds
        return 1 - after / before if before and isinstance(after, float) else None

    @property
    def patched(self) -> list[Change]:
        return [change for change in self.changes if change.is_patched]

    @property
    def has_patches(self) -> bool:
        return bool(self.routing.advised or self.patched)

    @property
    def restarts(self) -> int:
        return sum(change.present.total() for change in self.changes)


def suggest(running: Running, calls: Calls, planner: LayoutPlanner) -> Suggestion:
    """The planner's cluster is the present one."""
    present = planner.cluster.copy()
    if calls.counted:
        use_traffic(present, calls.counted)
    try:
        figures = Figures.of(calls.edges, present, present)
    except TooManyPairsError:
        raise InputError(
            f"an edge joins more pairs of pods than the limit of {MAX_PAIRS:,}"
        ) from None
    router = Router(running, calls, present)
    routing = router.advise(present)
    routed = Figures.of(calls.edges, with_routing(present, routing.values), present)
    linked = _with_edges(running.namespace, calls, present)
    manifests, left_alone = _sort_out(running, sorted(linked), present)
    others = (m for m in running.manifests if m.party not in linked and _replicas(m, present))
    routing_alone = Suggestion(
        namespace=running.namespace,
        calls=calls,
        routing=routing,
        present=figures,
        routed=routed,
        reachable=routed,
        left_alone=left_alone,
        without_edges=sorted(manifest.party.name for manifest in others),
        redundancy=_redundancy(linked, present, present),
        events=[
            *calls.events,
            *unknown_nodes(present),
            *unmeasured_nodes(figures.nodes, present),
            *unused_routing(calls.edges, figures, present),
        ],
        can_hand_over=_can_hand_over(running, manifests),
    )
    planner = replace(planner, cluster=present)
    return _Placement(routing_alone, manifests, router, planner, running.scheduler_names).added()


@dataclass(frozen=True)
class _Placement:
    so_far: Suggestion
    manifests: Sequence[Manifest]
    """Those that may be restarted."""
    router: Router
    planner: LayoutPlanner
    scheduler_names: Sequence[str]

    def added(self) -> Suggestion:
        """The suggestion with what placement adds, or with why it adds nothing."""
        if not self.so_far.calls.edges:
            return self._refused("its workloads call no other")
        if not self.manifests:
            return self._refused("no workload can be restarted safely")
        if isinstance(found := self._plan(self.router.at_best), str):
            return self._refused(found)
        layout, changes, routing = found
        so_far, present = self.so_far, self.planner.cluster
        harmed = {party.name: harm for party, harm in layout.left_alone.items()}
        so_far = replace(so_far, left_alone=so_far.left_alone | harmed)
        unrouted = dict.fromkeys(self.router.at_best, "")
        after = with_routing(layout.cluster, unrouted | routing.values)
        reachable = Figures.of(so_far.calls.edges, after, present)
        unlocked = {k: why for k, why in so_far.routing.held_back.items() if k in routing.advised}
        unlocks = not routing.advised.keys() <= so_far.routing.advised.keys()
        if why := self._lack_of_gain(layout, reachable, unlocks=unlocks):
            return replace(so_far, events=[*so_far.events, Event(Reason.NO_GAIN, why)])
        if later := routing.after_rollout:
            reachable = Figures.of(so_far.calls.edges, with_routing(after, later), present)
        linked = _with_edges(so_far.namespace, so_far.calls, present)
        return replace(
            so_far,
            routing=routing,
            needs_placement=unlocked,
            reachable=reachable,
            changes=changes,
            redundancy=_redundancy(linked, present, after),
            events=list(dict.fromkeys([*so_far.events, *layout.events])),
        )

    def _plan(
        self, values: Mapping[str, str], *, again: bool = True
    ) -> tuple[Layout, list[Change], Routing] | str:
        """Under this routing and, if its layout calls for another, once more under that."""
        if isinstance(layout := self._best(values), str):
            return layout
        changes = self._changes(layout)
        routing = self._routing(layout, changes)
        wanted = dict.fromkeys(routing.held_back) | routing.values
        if again and any(values.get(key) != value for key, value in wanted.items()):
            return self._plan(routing.values, again=False)
        return layout, changes, routing

    def _best(self, values: Mapping[str, str]) -> Layout | str:
        present, peers, pods = self.planner.cluster, self._peers(self.manifests), []
        for manifest in self.manifests:
            for pod in _replicas(manifest, present):
                text = peers.get(manifest.party)
                own = declared_by({**pod.annotations, PEERS: text}) if text else pod.declaration
                pods.append(replace(pod, declaration=own))
        return replace(
            self.planner,
            cluster=with_routing(present, values),
            surging={manifest.party for manifest in self.manifests if manifest.surges},
            traffic=lambda cluster: Figures.of(self.so_far.calls.edges, cluster).traffic,
        ).best(pods)

    def _peers(self, manifests: Sequence[Manifest]) -> dict[Party, str]:
        """The scheduler reads netcost's own counts by itself."""
        calls = self.so_far.calls
        return (
            {} if calls.counted else declaring.annotations(manifests, calls, self.planner.cluster)
        )

    def _changes(self, layout: Layout) -> list[Change]:
        manifests = [m for m in self.manifests if m.party not in layout.left_alone]
        admit, peers, changes = Admission(self.planner.objects).admit, self._peers(manifests), []
        for manifest in manifests:
            pods = _replicas(manifest, self.planner.cluster)
            change = Change(
                manifest,
                peers.get(manifest.party),
                admit(manifest.workload.pod(0)).spec.scheduler_name in self.scheduler_names,
                present=Counter(pod.node for pod in pods),
                planned=Counter(layout.placements[pod.key] for pod in pods),
            )
            if change.is_patched or change.planned != change.present:
                changes.append(change)
        return changes

    def _routing(self, layout: Layout, changes: Sequence[Change]) -> Routing:
        routing, now = self.router.advise(layout.cluster, layout.placements), self.so_far.routing
        if all(change.is_patched for change in changes):
            return routing
        # No patch starts the rollout that some pods need, so only what is safe until then goes.
        later = {
            key: f"{why}. Run this again after the rollout" if key in routing.advised else why
            for key, why in now.held_back.items()
        }
        safe = {key: route for key, route in now.advised.items() if key not in routing.held_back}
        waiting = {key: value for key, value in routing.values.items() if key in later}
        return Routing(safe, {**routing.held_back, **later}, waiting)

    def _lack_of_gain(self, layout: Layout, reachable: Figures, *, unlocks: bool) -> str | None:
        """The planner judged under the new routing, but the choice is against routing alone."""
        before, after, gain = self.so_far.routed.traffic, reachable.traffic, self.planner.gain
        if unlocks and gain.is_made(before, after):
            return None
        is_known = before.seconds is not None and after.seconds is not None
        if is_known and (after.seconds or 0) > (before.seconds or 0) + gain.least(before):
            return "the best plan costs no less than the present layout"
        return layout.lack_of_gain

    def _refused(self, why: str) -> Suggestion:
        so_far = self.so_far
        if so_far.routing.advised or so_far.needs_reconnects:
            return replace(so_far, events=[*so_far.events, Event(Reason.NO_GAIN, why)])
        redundancy = {key: BeforeAndAfter(now, None) for key, (now, _) in so_far.redundancy.items()}
        return replace(so_far, refusal=why, reachable=None, redundancy=redundancy)


def _can_hand_over(running: Running, manifests: Sequence[Manifest]) -> bool:
    admission, pods = Admission(running.objects), (each.workload.pod(0) for each in manifests)
    return bool(admission.has_policy) and any(
        admission.scheduler_of(pod) == PodSpec().scheduler_name for pod in pods
    )


def _replicas(manifest: Manifest, cluster: Cluster) -> list[PodInfo]:
    """The newest, if a rollout has more than are wanted."""
    pods = [pod for pod in pods_of(manifest.party, cluster) if pod.workload == manifest.party.name]
    pods.sort(key=lambda pod: pod.pod.scheduled_at or 0, reverse=True)
    return pods[: manifest.workload.spec.replicas]


def _with_edges(namespace: str, calls: Calls, cluster: Cluster) -> dict[Party, PodInfo]:
    """The namespace's workloads and bare pods, each with one of its pods."""
    ends = {end for call in calls.edges for end in call.flow[:2]}
    pods = (pod for end in ends for pod in pods_of(end, cluster))
    return {owner_of(pod): pod for pod in pods if pod.namespace == namespace}


def _redundancy(linked: Mapping[Party, PodInfo], before: Cluster, after: Cluster) -> Redundancy:
    return {
        "/".join(party): BeforeAndAfter(survivors(pod, before), survivors(pod, after))
        for party, pod in sorted(linked.items())
        if pod.workload
    }


def _sort_out(
    running: Running, parties: Sequence[Party], cluster: Cluster
) -> tuple[list[Manifest], dict[str, str]]:
    """Those to patch, and why the others are not."""
    claims = running.objects.by_key(PersistentVolumeClaim)
    admit, patched, left_alone = Admission(running.objects).admit, [], {}
    for party in parties:
        found = [manifest for manifest in running.manifests if manifest.party == party]
        if len(found) != 1 or not _replicas(found[0], cluster):
            left_alone[party.name] = "it is not the pods of one Deployment or StatefulSet"
        elif (pools := pools_of(_replicas(found[0], cluster), cluster)) and pools.obstacle:
            left_alone[party.name] = pools.obstacle
        elif obstacle := found[0].obstacle(claims, running.scheduler_names):
            left_alone[party.name] = obstacle
        elif not all(is_endpoint(pod, cluster) for pod in _replicas(found[0], cluster)):
            left_alone[party.name] = "not all of its pods are ready"
        elif rejection := admit(_replicas(found[0], cluster)[0].pod).spec.rejection:
            left_alone[party.name] = f"the API server would reject its new pods: {rejection}"
        else:
            patched.append(found[0])
    return patched, left_alone
