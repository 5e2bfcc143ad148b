"""Which nodes share a site: those with the same site label or, unlabelled, a short round trip."""

from netcost.model.snapshot import Snapshot

SAME_SITE_RTT_SECONDS = 0.002


def group_into_sites(snapshot: Snapshot) -> dict[str, int]:
    """A number for each node, equal within a site. Short links never join two labelled sites."""
    first_with_label: dict[str, str] = {}
    parent = {
        node.name: first_with_label.setdefault(node.site, node.name) if node.site else node.name
        for node in snapshot.nodes
    }
    labelled = set(first_with_label.values())

    def root(name: str) -> str:
        while parent[name] != name:
            parent[name] = parent[parent[name]]
            name = parent[name]
        return name

    for link in snapshot.links:
        rtt = link.latency.rtt_seconds if link.latency else None
        if rtt is not None and rtt <= SAME_SITE_RTT_SECONDS:
            one, other = root(link.source), root(link.target)
            if one not in labelled:
                parent[one] = other
            elif other not in labelled:
                parent[other] = one

    numbers: dict[str, int] = {}
    return {name: numbers.setdefault(root(name), len(numbers)) for name in parent}
