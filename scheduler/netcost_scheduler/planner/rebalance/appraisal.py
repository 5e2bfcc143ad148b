"""Whether a running application would gain clearly by moving. `plan` and the scheduler both ask."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from netcost.model.inventory import Inventory
from netcost.model.objects import Pod
from netcost.model.sharing import ElasticQuota, PodDisruptionBudget
from netcost.model.workloads import Workload
from netcost.network.pairs import Floats
from netcost_scheduler.cache.closeness import zones_of
from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.edges import Incoming
from netcost_scheduler.cache.pods import PodInfo, as_waiting
from netcost_scheduler.cache.slow_nodes import slow_nodes
from netcost_scheduler.framework.chain import Chain
from netcost_scheduler.framework.load import LoadPlugin
from netcost_scheduler.framework.plugin import MAX_SCORE, Plugin
from netcost_scheduler.framework.profile import Profile
from netcost_scheduler.framework.steering import target_of
from netcost_scheduler.planner.budgets import DisruptionBudgets
from netcost_scheduler.planner.decision import Decision
from netcost_scheduler.planner.graph import TooManyPairsError
from netcost_scheduler.planner.groups import groups_in, workload_of
from netcost_scheduler.planner.offers import Offer
from netcost_scheduler.planner.planning import MAX_MEMBERS, TimeLimits, plan
from netcost_scheduler.planner.policy import Policy
from netcost_scheduler.planner.prices import seconds_a_point
from netcost_scheduler.planner.rebalance.guard import harms, moved
from netcost_scheduler.planner.rebalance.move import Cause, Move
from netcost_scheduler.planner.rebalance.pairing import nearest, paired
from netcost_scheduler.planner.rebalance.quota import quota_doubt
from netcost_scheduler.planner.rebalance.readiness import unready_first
from netcost_scheduler.planner.rebalance.rules import MoveRules, obstacles, opts_in, tie, version_of
from netcost_scheduler.planner.rebalance.traffic import Traffic
from netcost_scheduler.planner.rebalance.waves import waves
from netcost_scheduler.plugins.gpu_load import GpuLoad
from netcost_scheduler.plugins.headroom import Headroom
from netcost_scheduler.workloads import pools
from netcost_scheduler.workloads.grouping import identify
from netcost_scheduler.workloads.model import Application
from netcost_scheduler.workloads.submission import with_new_claims

_SEARCH = TimeLimits(2.0, cap=2.0, chosen=True)
_INERTIA = 0.1
"""What it would cost to move every pod, as a part of what the edges cost now."""
_COLLECTIVE_SHARE = 0.1
"""Of the least gain. A fabric's messages take well under a millisecond, and each step waits."""

_Nodes = Mapping[str, frozenset[str]]
"""By a pod's key."""


class Staying(Plugin, frozen=True, kw_only=True):
    """Among equal layouts, the search would otherwise move pods for nothing."""

    homes: dict[str, str]
    points: float = MAX_SCORE

    def score(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> Floats:
        home = self.homes.get(pod.info.key)
        return np.multiply(nodes.named([home] if home else []), self.points, dtype=np.float64)


def is_at_rest(application: Application, cluster: Cluster) -> bool:
    """Whether it runs in full, in no rollout, on nodes whose state is known."""
    pods = [member.pod for member in application.members]
    templates = {(pod.workload, version_of(pod)) for pod in pods}
    nodes = {pod.spec.node_name for pod in pods}
    return (
        0 < len(pods) <= MAX_MEMBERS
        and len(templates) == len({workload for workload, _ in templates})
        and nodes <= cluster.nodes.keys()
        and nodes.isdisjoint(cluster.measurements.unheard_nodes)
    )


@dataclass(frozen=True, kw_only=True)
class Appraiser:
    """`cluster` is not changed. `objects` are those that the planner reads, with the budgets."""

    cluster: Cluster
    objects: Inventory
    jobs: Mapping[str, Workload]
    profile: Profile
    rules: MoveRules
    policy: Policy
    now: float
    clock: Callable[[], float]
    among: frozenset[str] | None = None
    """The only nodes that pods may go to, if not all."""

    def appraise(self, application: Application) -> Move | None:
        """A move of the pods that may be evicted comes first. Any other is worth a report."""
        if not is_at_rest(application, self.cluster):
            return None
        pods = [member.pod for member in application.members]
        free = [pod for pod in pods if not tie(pod, self.jobs)]
        try:
            present = Traffic.of([pod.key for pod in pods], self.cluster, {})
            choices = filter(None, [free] if len(free) == len(pods) else [free, pods])
            moves = (self._best_move(application, movable, present) for movable in choices)
            move = next(filter(None, moves), None)
        except TooManyPairsError:
            return None
        return replace(move, obstacle=move.obstacle or self._obstacle(move)) if move else None

    def _obstacle(self, move: Move) -> str | None:
        budgets = DisruptionBudgets(self.objects[PodDisruptionBudget], self.cluster)
        found = obstacles(
            move, self.cluster, self.rules, jobs=self.jobs, budgets=budgets, now=self.now
        )
        return next(found, None) or self._quota_doubt(move) or self._restart_doubt(move)

    def _quota_doubt(self, move: Move) -> str | None:
        quotas = self.objects[ElasticQuota] if self.policy.quotas else ()
        return quota_doubt(move.leaving, self.cluster, quotas)

    def _restart_doubt(self, move: Move) -> str | None:
        """With no member left running, it has to meet the terms of a new application."""
        pods = [member.pod for member in move.application.members]
        if len(move.waves[0]) < len(pods) or not identify(pods[0]).is_declared:
            return None
        offers = {key: frozenset([node]) for key, node in move.placements.items()}
        cluster = self.cluster.still(afresh=map(as_waiting, pods))
        if not self._plan(cluster, move.application, self.profile, offers).refusal:
            return None
        why = move.application.missing or "the cluster lacks the free room that it asks for"
        return f"it could not start again as a whole: {why}"

    def _best_move(
        self, application: Application, movable: Sequence[Pod], present: Traffic
    ) -> Move | None:
        pods = [member.pod for member in application.members]
        listed = pools.choose(pods, self.policy.pools or (), homes=[])
        nodes = self.cluster.nodes
        fixed = {pod.key for pod in pods} - {pod.key for pod in movable}
        for pool in listed.pools if listed else ():
            inside = {name for name, node in nodes.items() if pool.has(node)}
            outside = {pod.key for pod in pods if pod.spec.node_name not in inside}
            if not outside:
                return self._for_the_network(application, movable, present, inside, pool.name)
            if inside and fixed.isdisjoint(outside):
                leaving = [pod for pod in movable if pod.key in outside]
                offers = self._calm_nodes(leaving, inside)
                if move := self._search(application, leaving, present, self.profile, offers):
                    return replace(move, cause=Cause.POOL, pool=pool.name)
        return None if listed else self._for_the_network(application, movable, present, nodes, None)

    def _for_the_network(
        self,
        application: Application,
        movable: Sequence[Pod],
        present: Traffic,
        nodes: Collection[str],
        pool: str | None,
    ) -> Move | None:
        """Load keeps a pod from a node, but drives none away: it may be the pod's own."""
        gain = self.rules.gain
        if application.pattern:
            gain = replace(gain, seconds=gain.seconds * _COLLECTIVE_SHARE)
        ways = self._ways_to_target(movable)
        if any(node != self.cluster.pods[key].node for key, node in ways.items()):
            # Any other move could undo that of the workload before, or be undone by a rollout.
            move = self._towards_target(application, movable, nodes, ways)
            if move or not present.is_broken:
                return move and replace(move, pool=pool)
        least, before = gain.least(present._replace(seconds=0.0)), present.seconds or 0.0
        if not present.is_broken and before <= least:
            return None
        profile = self._with_inertia(movable, max(before, least) / (present.weight or 1))
        calm = self._calm_nodes(movable, {*nodes} - {*(slow_nodes(self.cluster) if ways else ())})
        offers = {pod.key: calm[pod.key] | {pod.spec.node_name} for pod in movable}
        move = self._search(application, movable, present, profile, offers)
        if not move or not gain.is_made(present, move.planned):
            return None
        if present.is_broken:
            return replace(move, cause=Cause.BROKEN_LINK, pool=pool)
        return None if move.obstacle else replace(move, pool=pool)

    def _ways_to_target(self, movable: Sequence[Pod]) -> dict[str, str]:
        """The place of each pod of their group that would follow. Empty without a target layout."""
        cluster, keys = self.cluster, {pod.key for pod in movable}

        def follows(pod: PodInfo) -> bool:
            is_willing = pod.key in keys or not tie(pod.pod, self.jobs) or not opts_in(movable[0])
            return is_willing and bool(target_of(pod, cluster))

        if (own := workload_of(cluster.pods[movable[0].key])) not in cluster.targets:
            return {}
        group = next((x for x in groups_in(own.namespace, cluster, follows) if own in x), {})
        ways: dict[str, str] = {}
        for party, pods in group.items():
            if len(pods) == len(target := cluster.targets[party]):
                homes, nodes = [pod.node for pod in pods], [place.node for place in target]
                given = nearest(homes, nodes, zones_of(cluster))
                ways.update(zip([pod.key for pod in pods], given, strict=True))
        return ways if keys <= ways.keys() and {*ways.values()} <= cluster.nodes.keys() else {}

    def _towards_target(
        self,
        application: Application,
        movable: Sequence[Pod],
        nodes: Collection[str],
        ways: Mapping[str, str],
    ) -> Move | None:
        """The gain is its whole group's: one workload alone may lose by going first."""
        cluster = self.cluster
        if all(ways[pod.key] == pod.spec.node_name for pod in movable):
            return None
        present = Traffic.of([*ways], cluster, {})
        planned = Traffic.of([*ways], moved(cluster, ways), {})
        if not self.rules.gain.is_made(present, planned):
            return None
        calm = self._calm_nodes(movable, nodes)
        offers = {x.key: (calm[x.key] | {x.spec.node_name}) & {ways[x.key]} for x in movable}
        if not (move := self._search(application, movable, present, self.profile, offers)):
            return None
        cause = Cause.BROKEN_LINK if present.is_broken else Cause.COST
        return None if move.obstacle else replace(move, cause=cause, planned=planned)

    def _with_inertia(self, pods: Sequence[Pod], message_seconds: float) -> Profile:
        plugins, by_load = self.profile.plugins, (LoadPlugin, GpuLoad, Headroom)
        weights = {
            n: w for n, w in self.profile.weights.items() if not isinstance(plugins[n], by_load)
        }
        staying = Staying(homes={pod.key: pod.spec.node_name for pod in pods})
        points = _INERTIA * message_seconds / seconds_a_point(self.profile)
        weights[staying.name] = max(math.ceil(points / MAX_SCORE), 1)
        return replace(
            self.profile,
            plugins={**plugins, staying.name: staying},
            weights=weights,
            leads={},
        )

    def _calm_nodes(self, pods: Sequence[Pod], nodes: Collection[str]) -> _Nodes:
        """For each pod, those that it would not overload. Among few, the least bad would pass."""
        names = list(self.cluster.nodes)
        allowed = frozenset(nodes) if self.among is None else self.among.intersection(nodes)
        headroom, calm = self.profile.only(Headroom.__name__), {}
        for workload, pod in {pod.workload or pod.key: pod for pod in pods}.items():
            scores = Chain(headroom, self.cluster, pod.key).score(names).totals
            calm[workload] = allowed.intersection(
                names[at] for at in np.flatnonzero(scores).tolist()
            )
        return {pod.key: calm[pod.workload or pod.key] for pod in pods}

    def _search(
        self,
        application: Application,
        movable: Sequence[Pod],
        present: Traffic,
        profile: Profile,
        offers: _Nodes,
    ) -> Move | None:
        """The best move that harms no member, or else the best, with its harm as the obstacle."""
        best = None
        while move := self._cheapest(application, movable, present, profile, offers):
            after = moved(self.cluster, move.placements)
            if not (harmed := harms(self.cluster, after, application.members)):
                return move
            best = best or replace(move, obstacle=next(iter(harmed.values())))
            nearer = {
                pod.key: self._nearer_home(pod, offers[pod.key])
                for pod in movable
                if pod.key in harmed
            }
            if not all(nearer.values()) or nearer.items() <= offers.items():
                break
            offers = {**offers, **nearer}
        return best

    def _nearer_home(self, pod: Pod, nodes: frozenset[str]) -> frozenset[str]:
        """Those of its zone or, if it had no others, its own node."""
        zone, home = zones_of(self.cluster), pod.spec.node_name
        near = frozenset(node for node in nodes if zone(node) == zone(home))
        return near if near != nodes else nodes & {home}

    def _cheapest(
        self,
        application: Application,
        movable: Sequence[Pod],
        present: Traffic,
        profile: Profile,
        offers: _Nodes,
    ) -> Move | None:
        """In free room only: nobody is evicted, and no node is added, for one that already runs."""
        cluster = self.cluster.still(afresh=map(as_waiting, movable))
        whole = replace(application, size=len(application.members), min_resources={}, obstacle=None)
        decision = self._plan(cluster, whole, profile, offers)
        if len(decision.placements) < len(movable):
            return None
        planned = paired(movable, decision.placements, zones_of(cluster))
        homes = {pod.key: pod.spec.node_name for pod in movable}
        starting = (self.cluster.pods[key].pod for step in decision.start_order for key in step)
        in_order = (pod.key for pod in unready_first(starting))
        placements = {key: planned[key] for key in in_order if planned[key] != homes[key]}
        if not placements:
            return None
        after = Traffic.of([member.pod.key for member in application.members], cluster, planned)
        order = waves(
            placements,
            self.cluster,
            objects=with_new_claims(self.objects, movable),
            profile=self.profile,
            at_once=bool(application.pattern),
        )
        if after.is_broken or not order:
            return None
        return Move(
            application=application,
            cause=Cause.COST,
            placements=placements,
            waves=order,
            pool=None,
            present=present,
            planned=after,
        )

    def _plan(
        self, cluster: Cluster, application: Application, profile: Profile, offers: _Nodes
    ) -> Decision:
        moving = (cluster.pods[key].pod for key in offers)
        (decision,) = plan(
            cluster,
            [application],
            objects=with_new_claims(self.objects, moving),
            profile=profile,
            clock=self.clock,
            time_limits=_SEARCH,
            offers={key: Offer(nodes) for key, nodes in offers.items()},
        )
        return decision
