"""Whose bytes a count is, and which one of the nodes that saw them counts them.

Each connection is counted once: by the client's node, or for an outside client by the node that
forwards or serves it.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from netcost.model.edges import NODE, OUTSIDE_CLUSTER
from netcost.model.traffic_protocol import THIS_NODE, PairCount, TrafficReading
from netcost_exporter.store import Store
from netcost_exporter.traffic.addresses import AddressBook, End

_OUTSIDE = End(OUTSIDE_CLUSTER, None)
_EXPORTER = End("netcost-exporter", None, is_own=True)
_TUNNEL_PORTS = frozenset({4789, 6081, 8472, 41641, 51820, 51821, 51871})
"""VXLAN, Geneve and WireGuard, as network plugins use them. What they carry is counted itself."""


class Route(NamedTuple):
    """Connections from a workload's pods on one node to a workload's on another."""

    source: str
    target: str
    source_node: str | None
    target_node: str | None
    is_own: bool


class Attribution:
    """Of one node's reading, which came at the Unix time `now`."""

    def __init__(
        self,
        book: AddressBook,
        store: Store,
        *,
        node: str,
        addresses: Collection[str],
        exporter: tuple[str, int],
    ) -> None:
        self._book, self._store = book, store
        self._node, self._addresses, self._exporter = node, addresses, exporter

    def routes(self, reading: TrafficReading, now: float) -> Iterator[tuple[Route, PairCount]]:
        ended = now - reading.age_seconds
        addresses = {end for count in reading.counts for end in (count.client, count.server)}
        pods = {x: self._book.pod_at(x, ended - reading.seconds, ended) for x in addresses}
        for count in reading.counts:
            client = pods[count.client] or self._host(count.client)
            server = pods[count.server] or self._listener(count)
            is_to_node = not pods[count.server] and server.node is not None
            if is_to_node and not pods[count.client] and _is_tunnel(count):
                continue
            if count.is_translated and self._has_counted(client):
                if server.node in (None, self._node):
                    continue  # As to a container's published port.
                client = self._host(THIS_NODE)  # The second hop is left.
            if self._counts_here(count, client, server, is_to_node):
                is_own = client.is_own or server.is_own
                yield (
                    Route(client.workload, server.workload, client.node, server.node, is_own),
                    count,
                )

    def _has_counted(self, client: End) -> bool:
        """A plain host cannot know that its call is passed on, and counts it as one to here."""
        return not self._store.follows_cluster and client.node not in (None, self._node)

    def _counts_here(self, count: PairCount, client: End, server: End, is_to_node: bool) -> bool:
        """The node that knows both real ends: the client's, unless another passes it on."""
        if client.node == self._node:
            port, forwarded = (count.port, count.is_udp), self._book.forwarded
            is_passed_on = is_to_node and (forwarded[None, port] or forwarded[server.node, port])
            return not is_passed_on
        return count.is_translated or (client.node is None and server.node == self._node)

    def _host(self, address: str) -> End:
        # Its own list first, since every node may have a bridge with the same address.
        is_here = address == THIS_NODE or address in self._addresses
        node = self._node if is_here else self._book.nodes.get(address)
        if node is None:
            return _OUTSIDE
        return End(NODE if self._store.follows_cluster else node, node)

    def _listener(self, count: PairCount) -> End:
        host = self._host(count.server)
        if (count.server, count.port) == self._exporter:
            return _EXPORTER._replace(node=host.node)
        if host.node is None:
            return host
        for pod in self._book.listeners.get((host.node, (count.port, count.is_udp)), {}).values():
            return pod
        member = self._store.members.get(host.node)
        session = member.session if member else None
        is_own = bool(session and count.port in (session.port, session.bandwidth_port))
        return host._replace(is_own=is_own)


def _is_tunnel(count: PairCount) -> bool:
    return count.is_udp and count.port in _TUNNEL_PORTS
