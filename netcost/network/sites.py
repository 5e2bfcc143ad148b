"""Which nodes share a site: those with the same site label or, unlabelled, a short round trip."""

from collections.abc import Sequence

import numpy as np

from netcost.model.snapshot import MeasuredNode
from netcost.network.links import LinkTable
from netcost.network.pairs import Indices, components

SAME_SITE_RTT_SECONDS = 0.002


def site_numbers(nodes: Sequence[MeasuredNode], links: LinkTable) -> Indices:
    """By position, counted from 0. Short links never join two labelled sites.

    The last position, that of unknown nodes, is a site of its own.
    """
    first: dict[str, int] = {}
    labelled = [
        first.setdefault(node.site, at) if node.site else -1 for at, node in enumerate(nodes)
    ]
    sites = np.array([*labelled, -1])
    loose = sites < 0
    short = links.rtt[:-1] <= SAME_SITE_RTT_SECONDS
    sources, targets, rtts = links.sources[short], links.targets[short], links.rtt[:-1][short]
    both = loose[sources] & loose[targets]
    islands = components(sources[both], targets[both], links.size)

    # An island of unlabelled nodes joins the labelled site that is nearest to it.
    bridges = np.flatnonzero(loose[sources] != loose[targets])
    bridges = bridges[np.argsort(rtts[bridges], kind="stable")]
    ends = sources[bridges], targets[bridges]
    joining, nearest = np.unique(islands[np.where(loose[ends[0]], *ends)], return_index=True)
    joined = np.arange(links.size)
    joined[joining] = np.maximum(sites[ends[0]], sites[ends[1]])[nearest]
    return np.unique(np.where(loose, joined[islands], sites), return_inverse=True)[1]
