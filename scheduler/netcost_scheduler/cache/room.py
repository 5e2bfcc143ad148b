"""How much of a node is free, by requests as kube-scheduler counts them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.workloads.resources import PODS, format_amount

_UNLIMITED = 2**20


def free_room(node: str, resources: Iterable[str], cluster: Cluster) -> dict[str, int]:
    return {resource: free_on([node], resource, cluster)[0] for resource in resources}


def free_on(nodes: Sequence[str], resource: str, cluster: Cluster) -> list[int]:
    """Below 0 where a node is overbooked. Nominated pods count."""
    ledger, devices = cluster.ledger, cluster.platform.devices
    # A real node always lists `pods`, but one in a typed file often does not.
    unlisted = _UNLIMITED if resource == PODS else 0
    totals = [ledger.allocatable[node].get(resource, unlisted) for node in nodes]
    if "/" in resource:
        totals = [n or devices.allocatable(resource, x) for n, x in zip(totals, nodes, strict=True)]
    return [n - ledger.requests(node)[resource] for n, node in zip(totals, nodes, strict=True)]


def needs(*pods: PodInfo) -> Counter[str]:
    """Their requests, and their places among a node's `pods`."""
    return sum((pod.requests for pod in pods), Counter({PODS: len(pods)}))


def shortage(wanted: Counter[str], node: str, cluster: Cluster) -> str | None:
    """In words, the first of these `needs` that the node has no room for."""
    for resource, free in free_room(node, wanted, cluster).items():
        if wanted[resource] <= free:
            continue
        if resource == PODS:
            return f"is full at {cluster.ledger.allocatable[node][PODS]} pods"
        has, amount = (format_amount(resource, n) for n in (max(free, 0), wanted[resource]))
        return f"has {has} of {resource} unrequested, and the pod requests {amount}"
    return None


def shortfall(wanted: Mapping[str, int], cluster: Cluster) -> str | None:
    """Against all nodes together, as upstream checks a PodGroup."""
    total: Counter[str] = Counter()
    for node in cluster.nodes:
        total += +Counter(free_room(node, wanted, cluster))
    for resource, amount in wanted.items():
        if amount > total[resource]:
            has, asked = (format_amount(resource, n) for n in (total[resource], amount))
            return f"the nodes have {has} of {resource} unrequested, and `minResources` is {asked}"
    return None
