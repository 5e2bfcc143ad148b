"""Diktyo's dialect: an AppGroup, and the two labels that tie a pod to one of its workloads.

Unlike upstream, a dependency counts for both ends, and the sort orders the start, not the queue.
"""

from collections.abc import Mapping, Sequence

from netcost.errors import InputError
from netcost.model.groups import AppGroup, AppGroupSpec, AppGroupWorkload, Dependency
from netcost.model.labels import APP_GROUP, APP_GROUP_WORKLOAD
from netcost.model.objects import Pod
from netcost.model.quantities import parse_amount
from netcost.model.selectors import LabelSelector
from netcost.network.sites import SAME_SITE_RTT_SECONDS
from netcost_scheduler.events import Event, Reason
from netcost_scheduler.workloads import start_orders
from netcost_scheduler.workloads.model import MAX_PEERS, Peer, Terms

_HIGHEST_NETWORK_COST = 10_000
_USUAL_NAMESPACE = "default"
"""Where upstream looks for an AppGroup, whatever the pod's namespace."""


def find(groups: Mapping[str, AppGroup], namespace: str, name: str) -> AppGroup | None:
    return groups.get(f"{namespace}/{name}") or groups.get(f"{_USUAL_NAMESPACE}/{name}")


def workloads_in(group: AppGroup, namespace: str) -> Sequence[AppGroupWorkload]:
    """An application stays within a namespace, so a group that names several is one in each."""
    entries = group.spec.workloads
    if len({entry.workload.namespace for entry in entries} - {""}) < 2:
        return entries
    return [entry for entry in entries if entry.workload.namespace in ("", namespace)]


def peers_of(pod: Pod, group: AppGroup) -> list[Peer]:
    selector = pod.metadata.labels.get(APP_GROUP_WORKLOAD)
    entries = (entry for entry in group.spec.workloads if entry.workload.selector == selector)
    return [peer for entry in entries for peer in _peers(group.metadata.name, entry, [])]


def terms(group: AppGroup | None, name: str, pods: Sequence[Pod]) -> Terms:
    if group is None:
        message = f"`{APP_GROUP}`: there is no AppGroup {name!r}; no dependencies were used"
        return Terms(events=[(pod.key, Event(Reason.INVALID_LABEL, message)) for pod in pods])
    problems: list[str] = []
    ranks = {selector: rank for rank, selector in enumerate(_order(group.spec, problems))}
    peers: dict[str, tuple[Peer, ...]] = dict.fromkeys(ranks, ())
    for workload in group.spec.workloads:
        peers[workload.workload.selector] += _peers(name, workload, problems)

    selectors = {pod.key: pod.metadata.labels.get(APP_GROUP_WORKLOAD, "") for pod in pods}
    listed = {key: selector for key, selector in selectors.items() if selector in ranks}
    events = [
        (key, Event(Reason.INVALID_GROUP, f"AppGroup {name}: {problem}"))
        for problem in problems
        for key in selectors
    ]
    events += [(key, _unlisted(name, s)) for key, s in selectors.items() if key not in listed]
    here = workloads_in(group, pods[0].metadata.namespace)
    return Terms(
        size=group.spec.num_members if len(here) == len(group.spec.workloads) else len(here),
        start_ranks={key: ranks[selector] for key, selector in listed.items()},
        peers={key: peers[selector] for key, selector in listed.items()},
        events=events,
    )


def _order(spec: AppGroupSpec, problems: list[str]) -> list[str]:
    graph: dict[str, list[str]] = {entry.workload.selector: [] for entry in spec.workloads}
    for entry in spec.workloads:
        for called in (dependency.workload.selector for dependency in entry.dependencies):
            graph.setdefault(called, [])
            if called != entry.workload.selector:
                graph[entry.workload.selector].append(called)
    algorithm = spec.topology_sorting_algorithm
    if algorithm not in start_orders.ALGORITHMS:
        problems.append(
            f"`topologySortingAlgorithm`: {algorithm[:40]!r} is none of "
            f"{', '.join(start_orders.ALGORITHMS)}; used {start_orders.DEFAULT}"
        )
        algorithm = start_orders.DEFAULT
    order = start_orders.start_order(graph, algorithm)
    if order is None:
        problems.append("`dependencies` form a cycle; workloads start in declared order")
    return order or list(graph)


def _peers(name: str, caller: AppGroupWorkload, problems: list[str]) -> tuple[Peer, ...]:
    if len(caller.dependencies) > MAX_PEERS:
        problems.append(f"`dependencies`: only a workload's first {MAX_PEERS} were used")
    return tuple(
        Peer(
            annotation=f"AppGroup {name}",
            title=called.selector,
            selector=LabelSelector(
                match_labels={APP_GROUP: name, APP_GROUP_WORKLOAD: called.selector}
            ),
            # Upstream ignores these namespaces, so they often say `default` wherever pods run.
            namespace=called.namespace
            if caller.workload.namespace not in ("", called.namespace)
            else None,
            max_rtt_seconds=_max_rtt(dependency, problems),
            min_bytes_per_second=_min_rate(dependency, problems),
        )
        for dependency in caller.dependencies[:MAX_PEERS]
        for called in [dependency.workload]
    )


def _max_rtt(dependency: Dependency, problems: list[str]) -> float | None:
    """Upstream measures costs in milliseconds, and allows a pod's own zone at any limit."""
    cost = dependency.max_network_cost
    if not 0 <= cost <= _HIGHEST_NETWORK_COST:
        problems.append(f"`maxNetworkCost`: not from 0 to {_HIGHEST_NETWORK_COST}; ignored")
        return None
    return max(cost / 1000, SAME_SITE_RTT_SECONDS)


def _min_rate(dependency: Dependency, problems: list[str]) -> float | None:
    """In bits per second, like Kubernetes' own bandwidth annotations."""
    try:
        return parse_amount("minBandwidth", str(dependency.min_bandwidth or 0)) / 8 or None
    except InputError as error:
        problems.append(f"{error}; ignored")
        return None


def _unlisted(name: str, selector: str) -> Event:
    problem = f"{selector!r} is no workload of AppGroup {name}"
    message = f"`{APP_GROUP_WORKLOAD}`: {problem}; the pod has no dependencies, and starts last"
    return Event(Reason.INVALID_LABEL, message)
