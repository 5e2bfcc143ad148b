"""Takes a new pod to a free place in its target layout, or as near as there is room.

It only chooses among the nodes that take the pod and that no other outranks, so no pod waits or
gives up a preference for its sake.

It is no score, which would lose to `Headroom`: that counts a rollout's new pods on top of the old.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from netcost.model.objects import Pod
from netcost.model.routing import service_closeness
from netcost.model.traffic import Party
from netcost.network.pairs import Floats, Mask, fill
from netcost_scheduler.cache.closeness import closeness_of, zones_of
from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.layouts import Place
from netcost_scheduler.cache.links import HANDLING_SECONDS
from netcost_scheduler.cache.names import those
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.events import Event, Reason
from netcost_scheduler.framework.load import OVERLOADED_FROM, TOLERANCE
from netcost_scheduler.framework.precedence import Precedence

ELSEWHERE = "is not the pod's node in the target layout"


class Course(NamedTuple):
    nodes: Sequence[str]
    """Those that are left for the scores to choose from."""
    heading: str | None = None
    """The planned node whose place the pod takes, whether or not it gets there."""
    events: Sequence[Event] = ()
    """With a heading, also what the pod gives up: only here is the rollout's size known."""


def target_of(pod: PodInfo, cluster: Cluster) -> Sequence[Place]:
    return cluster.targets.get(Party(pod.namespace, pod.workload or ""), ())


def steer(pod: PodInfo, passing: Sequence[str], cluster: Cluster) -> Course:
    target = target_of(pod, cluster)
    if not (passing and target and (places := _open_places(pod, target, cluster))):
        return Course(passing)
    # After a scale-down, the layout has places that no replica will come to fill.
    sure = len(target) if cluster.directory.replicas(pod) >= len(target) else 0
    precedence, nodes = Precedence(pod, cluster, replicas=sure), Candidates(passing, cluster)
    usable = _calm(nodes, precedence.preferred(nodes), cluster)
    planned = usable & nodes.named(place.node for place in target)
    within_reach = set(those(passing, planned))
    if place := next((place for place in places if place.node in within_reach), None):
        given_up = precedence.events(Candidates([place.node], cluster))
        return Course([place.node], place.node, list(given_up))
    # Beside a sibling, it would undo the redundancy that the layout has.
    near = _near(places[0], those(passing, usable & ~planned) or those(passing, usable), cluster)
    if len(target) > 1 and _is_routed_closely(pod, cluster):
        near = _of_first_zone(near, cluster)
    node = places[0].node
    state = "cannot take the pod now" if node in cluster.nodes else "is gone"
    message = f"{node}, its place in the target layout, {state}; used the nearest node that can"
    given_up = precedence.events(Candidates(near, cluster))
    return Course(near, node, [Event(Reason.DESTINATION_MISSED, message), *given_up])


def _open_places(pod: PodInfo, target: Sequence[Place], cluster: Cluster) -> list[Place]:
    """Those that lack a replica, the emptiest first so that a rollout is redundant early."""
    fellows = {key: x.node for key, x in cluster.steered.items() if _are_fellows(x.pod, pod.pod)}
    siblings = cluster.directory.siblings(pod)
    fellows |= {s.key: s.node for s in siblings if s.node and _are_fellows(s.pod, pod.pod)}
    if len(fellows) >= len(target):
        return []
    wanted, zone = Counter(target), zones_of(cluster)
    by_node = {place.node: place for place in wanted}
    there = Counter(by_node.get(x) or Place(x, zone(x) or "") for x in fellows.values())
    free = wanted - there
    # A replica that is elsewhere has a place of its zone, or the next would join it there.
    strays = Counter(place.zone for place in (there - wanted).elements())
    for place in list(free.elements()):
        if strays[place.zone]:
            strays[place.zone] -= 1
            free[place] -= 1
    in_zone = Counter(place.zone for place in there.elements())
    return sorted(+free, key=lambda place: (in_zone[place.zone], there[place]))


def _are_fellows(other: Pod, pod: Pod) -> bool:
    """Whether they are two replicas of one rollout."""

    def rollout(of: Pod) -> object:
        return of.metadata.namespace, of.workload, of.template_hash

    return other.key != pod.key and rollout(other) == rollout(pod)


def overloaded_nodes(cluster: Cluster) -> set[str]:
    """Both lately and now. The layout has counted a rollout's own pods, and their start passes."""
    measurements = cluster.measurements
    overloaded = np.flatnonzero(measurements.lasting_load >= OVERLOADED_FROM)
    return {measurements.names[at] for at in overloaded.tolist()}


def _calm(nodes: Candidates, usable: Mask, cluster: Cluster) -> Mask:
    """Without the overloaded ones, where another is clearly less busy."""
    measurements = cluster.measurements
    overloaded = measurements.lasting_load.take(nodes.positions, mode="clip") >= OVERLOADED_FROM
    if not overloaded.any():
        return usable
    means = fill(np.fmax.reduce(measurements.mean_load.take(nodes.positions, 1, mode="clip")), 0.0)
    return np.asarray(usable & ~(overloaded & (means >= means[usable].min() + TOLERANCE)))


def _near(place: Place, nodes: Sequence[str], cluster: Cluster) -> Sequence[str]:
    """Those of its zone, and of these the ones that are about as near as the nearest."""
    if place.zone:
        nodes = [node for node in nodes if zones_of(cluster)(node) == place.zone] or nodes
    seconds = _seconds(place.node, nodes, cluster)
    return list(compress(nodes, seconds <= seconds.min() + HANDLING_SECONDS))


def _is_routed_closely(pod: PodInfo, cluster: Cluster) -> bool:
    return any(map(service_closeness, cluster.directory.services_of(pod))) or any(
        closeness_of(peer, pod.namespace, cluster) for peer in pod.declaration.peers
    )


def _of_first_zone(nodes: Sequence[str], cluster: Cluster) -> Sequence[str]:
    """When a zone is lost, all workloads take the same other one.

    If a caller's replacement went to one and its peer's to another, one replica would get the
    calls of two.
    """
    zone = zones_of(cluster)
    first = min(filter(None, map(zone, nodes)), default=None)
    return [node for node in nodes if zone(node) == first]


def _seconds(source: str, targets: Sequence[str], cluster: Cluster) -> Floats:
    """A message's time; infinite where it is unknown."""
    if source not in cluster.measurements.linked_nodes:
        return np.full(len(targets), math.inf)
    links = cluster.measurements.network.matrix([source], targets)
    return fill((links.latency_seconds + links.transfer_seconds)[0], math.inf)
