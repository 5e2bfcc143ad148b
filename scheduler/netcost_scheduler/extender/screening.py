"""A first look at many nodes for a pod whose peers are on many, through a few of those.

The links from each peer's node to all candidates take about 0.15 ms at 5,000 nodes.

It only chooses which nodes are scored: a sample finds the right zone, but would miss one bad link.
Hard limits are always checked in full.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from netcost_scheduler.cache.closeness import zones_of
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.edges import Incoming, PeerEdge
from netcost_scheduler.extender.ranking import MANY_NODES, SHORTLIST, promising, shortlisted
from netcost_scheduler.framework.chain import Chain, Table
from netcost_scheduler.plugins.network_cost import NetworkCost

_MOST_LINKS = 40_000
"""Between candidates and peers' nodes, that are all worked out."""
_DEPUTIES = 6


def shortlist(chain: Chain, names: Sequence[str], cluster: Cluster) -> Table:
    if needs_screening(chain.pod, len(names)):
        return screened(chain, names, cluster)
    return shortlisted(chain.score(names))


def needs_screening(pod: Incoming, candidates: int) -> bool:
    peers = len({node for edge in pod.edges for node in edge.shares})
    return peers > _DEPUTIES and peers * candidates > _MOST_LINKS


def screened(chain: Chain, names: Sequence[str], cluster: Cluster) -> Table:
    """A shortlist with the peers' own nodes. The links of all on it are then scored in full."""
    nodes, own = chain.among(names), chain.pod.peer_nodes()
    rough = chain.score(names, _sketch(chain.pod, _deputies(own, cluster)))
    best = promising(rough, 2 * SHORTLIST)
    kept = rough.of_nodes(np.flatnonzero(best | nodes.named(own[:MANY_NODES])))
    return chain.rescored(kept, NetworkCost.__name__)


def _sketch(pod: Incoming, deputies: Mapping[str, str]) -> Incoming:
    """The pod as if each peer were on one of a few nodes of its own zone."""

    def moved(edge: PeerEdge) -> PeerEdge:
        shares: defaultdict[str, float] = defaultdict(float)
        for node, share in edge.shares.items():
            shares[deputies.get(node, node)] += share
        return replace(edge, shares=shares)

    return replace(pod, edges=[edge if edge.preference else moved(edge) for edge in pod.edges])


def _deputies(nodes: Sequence[str], cluster: Cluster) -> dict[str, str]:
    """The first nodes, which matter most, stand for the others, unless their links say nothing."""
    measured, zone = cluster.measurements, zones_of(cluster)
    by_zone: defaultdict[str | None, list[str]] = defaultdict(list)
    for node in nodes:
        is_cut_off = node in measured.unheard_nodes or node in measured.isolated_nodes
        if node in measured.linked_nodes and not is_cut_off:
            by_zone[zone(node)].append(node)
    deputies: dict[str, str] = {}
    for fellows in by_zone.values():
        count = round(_DEPUTIES * len(fellows) / len(nodes)) or 1
        deputies |= zip(fellows, cycle(fellows[:count]))
    return deputies
