"""An application's edges, from the traffic that netcost itself counts."""

from collections import defaultdict
from collections.abc import Iterator

from netcost.model.edges import TrafficDocument, TrafficEdge
from netcost.model.traffic import Party
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.cache.traffic import flow_of, is_to_platform
from netcost_scheduler.events import Event, Reason, some
from netcost_scheduler.offline.suggest.calls import Calls, Names, owners, pods_of, resolve
from netcost_scheduler.offline.suggest.running import Running


def measured_calls(document: TrafficDocument, running: Running, cluster: Cluster) -> Calls:
    """Anyone can send to a pod, so what another namespace sends must not decide where it runs."""
    namespace, names = running.namespace, _MeasuredNames(running, cluster)
    flows = [flow for edge in document.edges if (flow := flow_of(edge))]
    own = (flow for flow in flows if flow.source.namespace == namespace)
    calls = resolve((flow for flow in own if not is_to_platform(flow, cluster)), names)
    calls.events.extend(_gaps(document, namespace, cluster))
    callers = {f.source for f in flows if f.source.namespace != namespace == f.target.namespace}
    if callers:
        message = (
            f"calls from {some(sorted(map('/'.join, callers)))} move no pod, as from another "
            "namespace; to stay near such a caller, name it in netcost.io/peers"
        )
        calls.events.append(Event(Reason.UNKNOWN_PEER, message))
    return calls._replace(counted=document)


def is_called_across_zones(document: TrafficDocument, namespace: str) -> bool:
    """Then routing may gain, even if the namespace's own workloads call nothing."""
    return any(
        edge.target.startswith(f"{namespace}/") and edge.cross_zone_bytes_per_second
        for edge in document.edges
    )


class _MeasuredNames(Names):
    """The exporter names pods by their owners, and never by a Service or a label."""

    def __init__(self, running: Running, cluster: Cluster) -> None:
        super().__init__(running, cluster)
        self._pods = defaultdict[Party, list[PodInfo]](list)
        for pod in cluster.pods.values():
            if pod.node:
                self._pods[pod.party].append(pod)

    def pods(self, party: Party) -> list[PodInfo]:
        return self._pods.get(party, [])

    def workloads(self, party: Party) -> dict[Party, float]:
        """A CronJob's or an operator's name outlasts its pods', so it stays if it finds them."""
        pods = self.pods(party)
        is_peer = pods and set(pods) == set(pods_of(party, self.cluster))
        return {party: 1.0} if is_peer else owners(pods)


def _gaps(document: TrafficDocument, namespace: str, cluster: Cluster) -> Iterator[Event]:
    """An edge is counted on its caller's node, so only the nodes of the namespace's pods matter."""
    if bursts := [
        f"{edge.source} -> {edge.target}"
        for edge in document.edges
        if edge.source.startswith(f"{namespace}/") and _is_mostly_bursts(edge)
    ]:
        message = f"the GiB a month leave out new edges and bursts: {some(bursts)}"
        yield Event(Reason.TRAFFIC_UNMEASURED, message)
    unseen = set(document.unseen_nodes)
    if pods := [pod for pod in cluster.directory.in_namespace(namespace) if pod.node in unseen]:
        nodes = sorted({pod.node for pod in pods})
        reason = document.unseen_reasons.get(nodes[0], "it is unseen")
        message = (
            f"calls from {some(sorted(party.name for party in owners(pods)))} may be missing or "
            f"too low, for lack of the traffic of {some(nodes)} ({nodes[0]}: {reason})"
        )
        yield Event(Reason.TRAFFIC_UNMEASURED, message)
    if document.omitted_edges:
        message = f"the file lacks {document.omitted_edges:,} of the edges; save it without --limit"
        yield Event(Reason.TRAFFIC_UNMEASURED, message)


def _is_mostly_bursts(edge: TrafficEdge) -> bool:
    return 2 * edge.burst_bytes_per_second > (edge.bytes_per_second or 0)
