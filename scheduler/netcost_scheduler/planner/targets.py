"""Whether a group's target layout still holds, and whether another would be clearly better.

Another replaces it only to leave a slow node, to end a Service's overload, to regain redundancy or
a preference, or for a clear gain.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import NamedTuple

from msgspec import structs

from netcost.model.traffic import Party
from netcost_scheduler.cache.closeness import zones_of
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.layouts import Place, Targets
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.planner.filters import Filters
from netcost_scheduler.planner.groups import Group, is_restarting, replicas_wanted, workload_of
from netcost_scheduler.planner.layout import LayoutPlanner
from netcost_scheduler.planner.planning import MAX_MEMBERS
from netcost_scheduler.planner.rebalance.pairing import nearest
from netcost_scheduler.planner.simulation import Simulation
from netcost_scheduler.workloads.submission import with_new_claims


class Revision(NamedTuple):
    valid: Targets
    """The present targets, mended where replicas, nodes or requests have changed."""
    better: Targets | None
    """Given for a clear gain."""


def revise(group: Group, planner: LayoutPlanner, desired: Mapping[Party, int]) -> Revision | str:
    """Or why the group has no layout. A workload that has no target yet starts from its nodes.

    `desired` has the numbers of replicas that are known from the workloads themselves.
    """
    if sum(max(len(own), desired.get(x, 0)) for x, own in group.items()) > 2 * MAX_MEMBERS:
        return f"it has more than {MAX_MEMBERS:,} pods"
    cluster, known = planner.cluster.copy(), planner.cluster.targets
    namespace = next(iter(group)).namespace
    # Those that are terminating too: it is the end state that counts.
    for pod in [*cluster.occupancy.in_namespace(namespace), *chain(*group.values())]:
        if workload_of(pod) in group:
            cluster.remove_pod(pod.key)
    pods = [
        pod
        for party, own in group.items()
        for pod in _replicas(own, known.get(party, ()), desired.get(party), cluster)
    ]
    planner = replace(
        planner,
        cluster=cluster,
        objects=with_new_claims(planner.objects, (pod.pod for pod in pods)),
        surging={party for party, own in group.items() if own[0].pod.template_hash},
    )
    pods = _where_they_fit(pods, planner)
    if isinstance(valid := _completed(pods, planner), str):
        return valid
    best = replace(planner, cluster=planner.cluster_with(valid)).best(valid)
    if not isinstance(best, str) and (best.restores or not best.lack_of_gain):
        return Revision(_targets(valid, {}, cluster), _targets(valid, best.placements, cluster))
    # Pods that restart anyway need no gain to choose their first places.
    free = {party for party, own in group.items() if party not in known and is_restarting(own)}
    if free == group.keys() and not isinstance(best, str):
        return Revision(_targets(valid, best.placements, cluster), None)
    freed = [replace(pod, node="") if workload_of(pod) in free else pod for pod in valid]
    chosen = _completed(freed, planner)
    return Revision(_targets(valid if isinstance(chosen, str) else chosen, {}, cluster), None)


def _replicas(
    pods: Sequence[PodInfo], target: Sequence[Place], desired: int | None, cluster: Cluster
) -> Iterator[PodInfo]:
    """As many as the workload is to have, each like its newest pod, and on its planned node."""
    newest, count = pods[0], desired or replicas_wanted(pods, len(target))
    running = Counter(pod.node for pod in pods if pod.node)
    planned = Counter(place.node for place in target if place.node in cluster.nodes)
    # The places that are filled come first, then the others, then the nodes of pods beyond them.
    parts = planned & running, planned - running, running - planned
    nodes = [node for part in parts for node in part.elements()][:count]
    if newest.pod.template_hash is None and len(pods) == count:  # Each may have its own volume.
        alike, nodes = (
            [x.pod for x in pods],
            nearest([x.node for x in pods], nodes, zones_of(cluster)),
        )
    else:
        names = (f"{newest.name}-{at}" for at in range(count))
        metadata = (structs.replace(newest.pod.metadata, name=name) for name in names)
        alike = [structs.replace(newest.pod, metadata=own) for own in metadata]
    for pod, node in zip(alike, chain(nodes, repeat("")), strict=False):
        yield replace(newest, pod=pod, key=pod.key, node=node)


def _where_they_fit(pods: Sequence[PodInfo], planner: LayoutPlanner) -> list[PodInfo]:
    """A pod that its node would no longer take, beside all the others, loses that node."""
    waiting = planner.cluster_with(replace(pod, node="") for pod in pods)
    simulation = Simulation(waiting, planner.objects)
    filters, placed = Filters(simulation, planner.profile), [pod for pod in pods if pod.node]
    for pod in placed:
        simulation.place(pod.key, pod.node)
    for pod in placed:
        simulation.take_back([pod.key])
        if pod.node in waiting.nodes and filters.passing(pod, [pod.node]):
            simulation.place(pod.key, pod.node)
    return [replace(pod, node=simulation.cluster.pods[pod.key].node) for pod in pods]


def _completed(pods: list[PodInfo], planner: LayoutPlanner) -> list[PodInfo] | str:
    if all(pod.node for pod in pods):
        return pods
    if isinstance(found := planner.completed(pods), str):
        return found
    return [replace(pod, node=found.get(pod.key, pod.node)) for pod in pods]


def _targets(pods: Sequence[PodInfo], moved: Mapping[str, str], cluster: Cluster) -> Targets:
    found: dict[Party, list[Place]] = {}
    for pod in pods:
        node = moved.get(pod.key, pod.node)
        found.setdefault(workload_of(pod), []).append(Place(node, zones_of(cluster)(node) or ""))
    return {party: tuple(sorted(places)) for party, places in found.items()}
