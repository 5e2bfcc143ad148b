"""Nodes, pods and measurements, kept current one change at a time."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from netcost.caching import cached_property
from netcost.model.groups import AppGroup
from netcost.model.labels import APP_GROUP
from netcost.model.objects import Namespace, Node, Pod, Service
from netcost.model.snapshot import Snapshot
from netcost.model.traffic import Party
from netcost.network.pairs import Floats, Indices, Mask
from netcost_scheduler.cache.columns import Columns
from netcost_scheduler.cache.directory import Directory
from netcost_scheduler.cache.index import ByKey
from netcost_scheduler.cache.layouts import Targets
from netcost_scheduler.cache.ledger import Ledger, allocatable
from netcost_scheduler.cache.measured_nodes import MeasuredNodes
from netcost_scheduler.cache.measurements import EMPTY_SNAPSHOT, Measurements
from netcost_scheduler.cache.names import those_at
from netcost_scheduler.cache.nominations import Nomination
from netcost_scheduler.cache.occupancy import Occupancy
from netcost_scheduler.cache.platform import Platform
from netcost_scheduler.cache.pods import PodInfo, as_waiting
from netcost_scheduler.cache.telemetry import Series
from netcost_scheduler.cache.topology import TopologyDomains
from netcost_scheduler.workloads import app_group
from netcost_scheduler.workloads.model import Declaration, Measured
from netcost_scheduler.workloads.selectors import Labels

START_UP_SECONDS = 60.0
"""A sample taken this soon after a bind does not yet show the pod's load. Trimaran's figure."""
_MANY = 100
_NAME_LABEL = "kubernetes.io/metadata.name"
_Number = TypeVar("_Number", bound=np.generic)


class Cluster:
    """All times are seconds on one clock of the caller's, which counts from the Unix epoch."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.pods: ByKey[PodInfo] = ByKey()
        self.nominations: dict[str, Nomination] = {}
        """By key, for each pod that counts on a node although it still waits."""
        self.steered: dict[str, Nomination] = {}
        """The pods on their way to a place in a target layout. They hold no room."""
        self.targets: Targets = {}
        """Copies of the cluster share the mapping, so it is replaced."""
        self.namespaces: Counter[str] = Counter()
        """How many pods each has."""
        self.ledger = Ledger()
        self.topology = TopologyDomains(self.nodes, self.ledger)
        self.occupancy = Occupancy()
        self.directory = Directory()
        self.platform = Platform()
        self.measurements = Measurements(EMPTY_SNAPSHOT, taken_at=0.0)
        self.measured: dict[Party, Measured] = {}
        """By workload, whether or not it has a pod just now."""
        self.revision = 0
        """Grows with every change."""
        self._recently_bound: dict[str, float] = {}
        self._app_groups: dict[str, AppGroup] = {}
        self._namespace_labels: dict[str, Labels] = {}

    @staticmethod
    def of(
        *,
        nodes: Iterable[Node],
        pods: Iterable[Pod] = (),
        services: Iterable[Service] = (),
        app_groups: Iterable[AppGroup] = (),
        namespaces: Iterable[Namespace] = (),
        snapshot: Snapshot = EMPTY_SNAPSHOT,
        platform: Platform | None = None,
    ) -> "Cluster":
        """The cluster at the moment of the snapshot."""
        cluster = Cluster()
        cluster.measure(Measurements(snapshot, taken_at=snapshot.generated_at.timestamp()))
        cluster.platform = platform or cluster.platform
        cluster.use_app_groups(app_groups)
        cluster.use_namespaces(namespaces)
        for node in nodes:
            cluster.put_node(node)
        for pod in pods:
            cluster.put_pod(pod)
        for service in services:
            cluster.put_service(service)
        return cluster

    def still(self, *, afresh: Iterable[Pod] = ()) -> "Cluster":
        """A copy with some pods exactly as given: not nominated, and existing or not."""
        twin = self.copy()
        for pod in afresh:
            twin._put(self._info(pod), self._recently_bound.get(pod.key, -math.inf))
        return twin

    def copy(self) -> "Cluster":
        """To try things out on, in any thread. A nominated pod is simply placed there."""
        twin = copy(self)
        twin.nodes, twin.pods, twin.nominations = self.nodes.copy(), self.pods.copy(), {}
        twin.namespaces, twin.steered = self.namespaces.copy(), {}
        twin.ledger, twin.directory = self.ledger.copy(), self.directory.copy()
        twin.occupancy, twin._recently_bound = self.occupancy.copy(), self._recently_bound.copy()
        twin.platform, twin.topology = (
            self.platform.copy(),
            TopologyDomains(twin.nodes, twin.ledger),
        )
        twin.topology.kept, twin.measured = self.topology.kept, self.measured.copy()
        return twin

    def labels(self, node: str) -> Mapping[str, str]:
        return MappingProxyType(self.nodes[node].metadata.labels if node in self.nodes else {})

    def allocatable(self, node: str) -> Mapping[str, int]:
        return allocatable(self.nodes[node]) if node in self.nodes else {}

    def pods_on(self, node: str) -> Sequence[PodInfo]:
        return list(self.occupancy.on_node(node))

    def is_unsampled(self, pod: PodInfo) -> bool:
        """Whether it came to its node too recently to show in the measured load."""
        return pod.key in self._recently_bound

    def series(self, metric: str) -> Series:
        return self.platform.series(metric, self.measurements)

    def metric(self, name: str, nodes: Sequence[str]) -> Floats:
        return self.series(name).at(nodes)

    def measure(self, measurements: Measurements) -> None:
        # What was worked out for the old list of nodes goes on serving.
        if measurements.name_table.text == self.measurements.name_table.text:
            measurements.name_table = self.measurements.name_table
        self.measurements = measurements
        surely_recent = measurements.taken_at - START_UP_SECONDS
        for key, bound_at in [x for x in self._recently_bound.items() if x[1] <= surely_recent]:
            if not self._is_recent(self.pods[key], bound_at):
                del self._recently_bound[key]
                self.ledger.remove_recent(self.pods[key])
        self.revision += 1

    def put_node(self, node: Node) -> None:
        old, kept = self.nodes.get(node.metadata.name), self.topology.kept
        self.remove_node(node.metadata.name)
        self.nodes[node.metadata.name] = node
        self.ledger.add_node(node)  # In the row that it had.
        is_alike = old and (old.metadata.labels, old.spec) == (node.metadata.labels, node.spec)
        self.topology.kept = kept if is_alike else {}

    def remove_node(self, name: str) -> None:
        if self.nodes.pop(name, None):
            self.ledger.remove_node(name)
            self.topology.kept = {}
        self.revision += 1

    def use_namespaces(self, namespaces: Iterable[Namespace]) -> None:
        self._namespace_labels = {x.metadata.name: x.metadata.labels for x in namespaces}

    def label_namespace(self, name: str, labels: Labels | None) -> None:
        """None if it is gone. Copies of the cluster share the mapping, so it is replaced."""
        self._namespace_labels = {**self._namespace_labels, name: labels or {}}
        if labels is None:
            del self._namespace_labels[name]

    def namespace_labels(self) -> dict[str, Labels]:
        """One whose object is not given still has the label that every namespace has."""
        given = self._namespace_labels
        names = given.keys() | self.namespaces.keys()
        return {name: {**given.get(name, {}), _NAME_LABEL: name} for name in names}

    def put_service(self, service: Service) -> None:
        self.directory.put_service(service)
        self.revision += 1

    def remove_service(self, key: str) -> None:
        self.directory.remove_service(key)
        self.revision += 1

    def use_app_groups(self, groups: Iterable[AppGroup]) -> None:
        """Their dependencies count among their pods' peers."""
        self._app_groups = {group.key: group for group in groups}
        for pod in [pod for pod in self.pods.values() if APP_GROUP in pod.pod.metadata.labels]:
            self.redeclare(pod.key, self._info(pod.pod).declaration)

    def use_measured(self, party: Party, measured: Measured) -> None:
        """Those of the workload's pods that declare no peers get the measured ones."""
        old = self.measured.pop(party, Measured())
        if any(measured):
            self.measured[party] = measured
        for pod in [*self.directory.measured_as(party)] if old.peers != measured.peers else ():
            self.redeclare(pod.key, pod.declaration)

    def put_pod(self, pod: Pod, *, now: float = math.inf) -> None:
        new, old = self._info(pod), self.pods.get(pod.key)
        if self.steered and not pod.waiting:
            self.steer(pod, None)
        if pod.key in self.nominations and pod.waiting:
            new, bound_at = replace(new, node=self.nominations[pod.key].node), math.inf
        elif self.nominations.pop(pod.key, None):
            bound_at = now
        elif old is None or old.pod.metadata.uid != pod.metadata.uid:
            bound_at = min(pod.scheduled_at or -math.inf, now)
        elif old.node:
            # An update that was under way during `assume` does not show the node yet.
            new = replace(new, node=new.node or old.node)
            bound_at = self._recently_bound.get(old.key, -math.inf)
        else:
            bound_at = now
        self._put(new, bound_at)

    def redeclare(self, key: str, declaration: Declaration) -> None:
        """Gives a pod peers that do not stand in its own annotations."""
        bound_at = self._recently_bound.get(key, -math.inf)
        self._put(self._with_measured(replace(self.pods[key], declaration=declaration)), bound_at)

    def remove_pod(self, key: str) -> None:
        self.nominations.pop(key, None)
        self.steered.pop(key, None)
        self._drop(key)

    def nominate(self, nomination: Nomination) -> None:
        """Counts a pod on the node until it is bound, removed or no longer assumed."""
        self.nominations[nomination.pod.key] = nomination
        self.put_pod(nomination.pod)

    def steer(self, pod: Pod, node: str | None) -> None:
        """kube-scheduler asks about the next pod before it has the last one bound."""
        if node:
            self.steered[pod.key] = Nomination(pod, node)
        elif (found := self.steered.get(pod.key)) and found.uid == pod.metadata.uid:
            del self.steered[pod.key]

    def hand_over(self, old: Nomination, pod: Pod, *, owner: object = None) -> Nomination:
        """Gives the room to a pod of another name, with no moment in which it is free."""
        if self.honours(old):
            (self.unassume if old.uid else self.remove_pod)(old.pod.key)
        self.nominate(new := Nomination(pod, old.node, owner, old.victims, old.expected_claims))
        return new

    def honours(self, nomination: Nomination) -> bool:
        return self.nominations.get(nomination.pod.key) is nomination

    def nomination_of(self, pod: Pod) -> Nomination | None:
        """The one that ties it to a node, and not a predecessor with the same name."""
        found = self.nominations.get(pod.key)
        return found if found and found.owner and found.uid == pod.metadata.uid else None

    def assume(self, key: str, node: str, *, now: float) -> None:
        """Counts a waiting pod on the node that it is being bound to."""
        if (pod := self.pods.get(key)) and not pod.pod.spec.node_name:
            self._put(replace(pod, node=node), now)

    def unassume(self, key: str) -> None:
        self.nominations.pop(key, None)
        if (pod := self.pods.get(key)) and not pod.pod.spec.node_name:
            self._put(replace(pod, node=""), -math.inf)

    @contextmanager
    def with_waiting(self, pod: Pod) -> Iterator[None]:
        """Holds this version of the pod for one request, which may be ahead of the watch."""
        known, revision = self.pods.get(pod.key), self.revision
        if known and not known.node and known.pod.metadata == pod.metadata:
            yield
            return
        bound_at = self._recently_bound.get(pod.key, -math.inf)
        self._put(self._info(as_waiting(pod)), -math.inf)
        try:
            yield
        finally:
            self._drop(pod.key)
            if known:
                self._put(known, bound_at)
            self.revision = revision

    def _info(self, pod: Pod) -> PodInfo:
        info = PodInfo.of(pod, like=self.pods.get(pod.key) or self.directory.most_like(pod))
        name = pod.metadata.labels.get(APP_GROUP)
        if name and (group := app_group.find(self._app_groups, info.namespace, name)):
            peers = (*info.declaration.peers, *app_group.peers_of(pod, group))
            info = replace(info, declaration=replace(info.declaration, peers=peers))
        return self._with_measured(info)

    def _with_measured(self, pod: PodInfo) -> PodInfo:
        declaration = pod.declaration
        if declaration.names_peers or not (self.measured or declaration.peers):
            return pod
        peers = self.measured.get(pod.party, Measured()).peers
        if peers == declaration.peers:
            return pod
        return replace(pod, declaration=Declaration(peers, declaration.events))

    def _drop(self, key: str) -> None:
        if pod := self._unlist(key):
            self._unbook(pod, self._recently_bound.pop(key, None) is not None)

    def _put(self, pod: PodInfo, bound_at: float) -> None:
        if pod.pod.finished:
            self._drop(pod.key)
            return
        old, was_recent = self._unlist(pod.key), self._recently_bound.pop(pod.key, None) is not None
        self._list(pod)
        if is_recent := bool(pod.node) and self._is_recent(pod, bound_at):
            self._recently_bound[pod.key] = bound_at
        if old and (old.share, was_recent) == (pod.share, is_recent):
            return  # As for most changes, which are to the status.
        if old:
            self._unbook(old, was_recent)
        if pod.node:
            self.ledger.add_pod(pod)
        if is_recent:
            self.ledger.add_recent(pod)

    def _list(self, pod: PodInfo) -> None:
        self.pods[pod.key] = pod
        self.namespaces[pod.namespace] += 1
        # A terminating pod holds its room until it is gone, but is nobody's peer.
        if pod.pod.metadata.deletion_timestamp is None:
            self.directory.add_pod(pod)
        if pod.node:
            self.occupancy.add_pod(pod)

    def _unlist(self, key: str) -> PodInfo | None:
        self.revision += 1
        if pod := self.pods.pop(key, None):
            self.directory.remove_pod(pod)
            self.namespaces[pod.namespace] -= 1
            if not self.namespaces[pod.namespace]:
                del self.namespaces[pod.namespace]
            if pod.node:
                self.occupancy.remove_pod(pod)
        return pod

    def _unbook(self, pod: PodInfo, is_recent: bool) -> None:
        if is_recent:
            self.ledger.remove_recent(pod)
        if pod.node:
            self.ledger.remove_pod(pod)

    def _is_recent(self, pod: PodInfo, bound_at: float) -> bool:
        return bound_at > self.measurements.sampled_at(pod.node) - START_UP_SECONDS


class Candidates:
    """The nodes that a pod may go to. Each array has a column for each name."""

    def __init__(self, names: Sequence[str], cluster: Cluster) -> None:
        self.names = names
        self.worked_out: dict[Hashable, Any] = {}
        """What one plugin leaves for the next."""
        self._cluster = cluster

    def __len__(self) -> int:
        return len(self.names)

    @property
    def listed(self) -> "Candidates":
        """With `names` as a real list, which plugins from other packages are promised."""
        return Candidates(list(self.names), self._cluster)

    @cached_property
    def sums(self) -> Columns:
        """Index it with a `Sum`."""
        return self._cluster.ledger.sums_at(self._rows)

    def of(self, table: NDArray[_Number]) -> NDArray[_Number]:
        """Their entries in an array like `TopologyDomains`'s."""
        return table.take(self._rows, mode="clip")

    def named(self, names: Iterable[str]) -> Mask:
        # Quicker than `np.isin`. No position is -1.
        wanted = np.sort(np.append(self._cluster.measurements.network.positions(list(names)), -1))
        nearest = wanted.take(wanted.searchsorted(self.positions), mode="clip")
        return np.asarray(nearest == self.positions)

    @cached_property
    def _rows(self) -> Indices:
        ledger, measured = self._cluster.ledger, self._cluster.measurements.names
        if len(self) < _MANY or not measured:
            return ledger.rows(self.names)
        # Looking up thousands of names is the dearest part of a call, so it is done only once.
        rows = ledger.lasting_rows(measured).take(self.positions, mode="clip")
        if len(others := (self.positions >= len(measured)).nonzero()[0]):
            rows[others] = ledger.rows(those_at(self.names, others))
        return rows

    @cached_property
    def selection(self) -> MeasuredNodes:
        return self._cluster.measurements.selection(self.names)

    @property
    def positions(self) -> Indices:
        """In the measurements' network."""
        return self.selection.positions

    @property
    def readings(self) -> Columns:
        """Index it with a `Reading`."""
        return self.selection.readings
