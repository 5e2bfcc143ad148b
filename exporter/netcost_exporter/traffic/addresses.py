"""Who has an address, or had it lately. No I/O and no clock: times are Unix seconds."""

import math
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Container, Iterable
from ipaddress import ip_address, ip_network
from typing import Literal, NamedTuple

from netcost.model.edges import UNKNOWN
from netcost.model.traffic_protocol import PRIVATE_NETWORKS, bucket_of

_REMEMBER_SECONDS = 600.0
_PRIVATE = [*map(ip_network, PRIVATE_NETWORKS)]

Port = tuple[int, bool]
"""Its number, and whether it is UDP."""
Witness = Literal["collector", "probe", "pods"]
"""Who tells of a node's addresses. Each knows only some."""


class End(NamedTuple):
    """Of a connection."""

    workload: str
    node: str | None
    is_own: bool = False


class _Tenancy(NamedTuple):
    end: End
    pod: str
    since: float
    until: float = math.inf


class AddressBook:
    def __init__(self) -> None:
        self.nodes: dict[str, str] = {}
        """By address."""
        self.pods_on: Counter[str | None] = Counter()
        """How many addresses a node's pods have."""
        self.second_networks: Counter[str] = Counter()
        """How many of a node's pods have one."""
        self.listeners: dict[tuple[str, Port], dict[str, End]] = {}
        """The pods on the host's network that declare a node's port, by UID."""
        self.forwarded: Counter[tuple[str | None, Port]] = Counter()
        """Host ports, and with no node NodePorts: the node passes such a connection on."""
        self.known_since = -math.inf
        """Pods that ended before this were never seen."""
        self._tenancies: dict[str, list[_Tenancy]] = {}
        self._ended: deque[tuple[float, str]] = deque()
        self._buckets: dict[int, set[str]] = defaultdict(set)
        self.public_networks: Counter[str] = Counter()
        """With how many addresses each has."""
        self._listed: dict[tuple[str, Witness], tuple[str, ...]] = {}
        self._unlisted: set[str] = set()

    def give(self, address: str, end: End, *, pod: str, since: float, now: float) -> None:
        """A pod that still shows the address is one whose status is behind."""
        for earlier in self._tenancies.get(address, [])[-1:]:
            self.take(address, pod=earlier.pod, now=now)
        self._tenancies.setdefault(address, []).append(_Tenancy(end, pod, min(since, now)))
        self.pods_on[end.node] += 1
        self.note(address)

    def recall(self, address: str, end: End, *, pod: str, since: float, now: float) -> None:
        """Of a pod that has finished. A short Job may show its address no sooner."""
        if since > now - _REMEMBER_SECONDS:
            tenancies = self._tenancies.setdefault(address, [])
            ended = sum(x.until < math.inf for x in tenancies)
            tenancies.insert(ended, _Tenancy(end, pod, min(since, now), now))
            self._ended.append((now, address))
            self.note(address)

    def take(self, address: str, *, pod: str, now: float) -> None:
        tenancies = self._tenancies.get(address)
        if tenancies and (last := tenancies[-1]).pod == pod and last.until == math.inf:
            tenancies[-1] = last._replace(until=now)
            self.pods_on[last.end.node] -= 1
            self._ended.append((now, address))

    def put_node(self, node: str, addresses: Iterable[str], witness: Witness) -> None:
        """In place of those that this witness gave before."""
        listed = self._listed[node, witness] = tuple(map(sys.intern, addresses))
        for address in listed:
            if self.nodes.get(address) != node:
                self.nodes[address] = node
                self.note(address)

    def note(self, address: str) -> None:
        """Collectors may name it from now on."""
        if address not in (bucket := self._buckets[bucket_of(address)]):
            bucket.add(address)
            self.public_networks.update(_public_network(address))

    def in_buckets(self, buckets: Iterable[int]) -> list[str]:
        return [address for bucket in buckets for address in self._buckets.get(bucket, ())]

    def pod_at(self, address: str, began: float, ended: float) -> End | None:
        """Who had it in that time. Bytes that may be either of two workloads' are neither's."""
        tenancies = self._tenancies.get(address, [])
        if tenancies and began < tenancies[0].since <= self.known_since:
            return End(UNKNOWN, tenancies[0].end.node)
        if len(tenancies) == 1 and (only := tenancies[0]).since <= ended and only.until >= began:
            return only.end  # Nearly always, and at a third of the cost.
        ends = [x.end for x in tenancies if x.since <= ended and x.until >= began]
        if ends and all(end.workload == ends[0].workload for end in ends):
            return ends[-1]
        if ends or (tenancies and address not in self.nodes):
            return End(UNKNOWN, tenancies[-1].end.node)
        return None

    def tidy(self, now: float, nodes: Container[str]) -> None:
        gone = self._tidy_nodes(nodes)
        while self._ended and self._ended[0][0] < now - _REMEMBER_SECONDS:
            gone.append(address := self._ended.popleft()[1])
            del self._tenancies[address][0]
            if not self._tenancies[address]:
                del self._tenancies[address]
        for address in set(gone):
            if address not in self._tenancies and address not in self.nodes:
                self._buckets[bucket_of(address)].remove(address)
                self.public_networks -= Counter(_public_network(address))
        self.pods_on, self.forwarded = +self.pods_on, +self.forwarded
        self.second_networks = +self.second_networks

    def _tidy_nodes(self, nodes: Container[str]) -> list[str]:
        """An address that no node lists goes the second time, since readings may still have it."""
        self._listed = {key: listed for key, listed in self._listed.items() if key[0] in nodes}
        holders = {x: node for (node, _), listed in self._listed.items() for x in listed}
        gone = []
        for address, node in list(self.nodes.items()):
            if address in holders:
                self.nodes[address] = node if node in nodes else holders[address]
            elif address in self._unlisted or node not in nodes:
                gone.append(address)
                del self.nodes[address]
        self._unlisted = self.nodes.keys() - holders.keys()
        return gone


def _public_network(address: str) -> list[str]:
    """None of a private address."""
    parsed = ip_address(address)
    if parsed.is_loopback or any(parsed in network for network in _PRIVATE):
        return []
    return [str(ip_network((parsed, 16 if parsed.version == 4 else 48), strict=False))]
