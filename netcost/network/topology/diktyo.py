"""Measured costs for Diktyo's plugin, which knows nodes only by the well-known region and zone.

A cost is the median round trip in milliseconds, rounded up.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from statistics import median

from netcost.model.labels import REGION, ZONE
from netcost.network.matrix import Network
from netcost.network.topology.exports import Object, new_object
from netcost.network.topology.model import LEVELS, Place

_LEVEL_OF = {REGION: LEVELS.index("region"), ZONE: LEVELS.index("zone")}
# The plugin charges 1 within a zone, and no AppGroup may allow over 10,000.
_LEAST_COST, _UNREACHABLE_COST = 2, 10_001


def measured_well_known(place: Place, labels: Mapping[str, str], was: Place) -> dict[str, str]:
    """The measured region and zone, for a node that has none from anywhere else."""
    return {
        key: place[level]
        for key, level in _LEVEL_OF.items()
        if labels.get(key) in (None, "", place[level], *was[level : level + 1])
    }


def network_topology(network: Network, labels: Mapping[str, Mapping[str, str]]) -> Object:
    """The costs between the regions, and between the zones, that the nodes' `labels` name."""
    topologies = [
        {
            "topologyKey": key,
            "originList": _origins(
                network, {node: own[key] for node, own in labels.items() if own.get(key)}
            ),
        }
        for key in sorted(_LEVEL_OF)
    ]
    spec = {
        "configmapName": "netcost",
        "weights": [{"name": "UserDefined", "topologyList": topologies}],
    }
    # Both names are the plugin's defaults.
    return new_object(
        "networktopology.diktyo.x-k8s.io/v1alpha1", "NetworkTopology", "nt-default", spec
    )


def _origins(network: Network, group_of: Mapping[str, str]) -> list[Object]:
    rtts, placed = defaultdict(list), group_of.keys()
    for link in network.snapshot.links:
        if link.latency and link.latency.rtt_seconds and {link.source, link.target} <= placed:
            ends = frozenset((group_of[link.source], group_of[link.target]))
            rtts[ends].append(link.latency.rtt_seconds)
    one_node = {group: node for node, group in group_of.items()}
    groups = sorted(one_node)
    nodes = [one_node[group] for group in groups]
    estimates = network.matrix(nodes, nodes).rtt_seconds.tolist()
    return [
        {
            "origin": origin,
            "costList": [
                {
                    "destination": other,
                    "networkCost": _cost(median(rtts.get(frozenset((origin, other)), [estimate]))),
                }
                for other, estimate in zip(groups, row, strict=True)
                if other != origin
            ],
        }
        for origin, row in zip(groups, estimates, strict=True)
    ]


def _cost(rtt: float) -> int:
    """Milliseconds, rounded up so that a link within `maxNetworkCost` really is."""
    if math.isnan(rtt):
        return _UNREACHABLE_COST
    return min(max(math.ceil(round(rtt * 1000, 6)), _LEAST_COST), _UNREACHABLE_COST)
