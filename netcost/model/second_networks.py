"""A pod's second interface, or RDMA. netcost neither measures such a network nor counts its use."""

import re
from collections.abc import Iterable, Mapping

ATTACHMENTS = "k8s.v1.cni.cncf.io/networks"
"""The annotation that asks Multus for more interfaces, SR-IOV ones included."""
UNSEEN_REASON = "a pod's second interface or RDMA is not counted"

_FABRIC = re.compile(r"rdma|infiniband|mlnx|(?<![a-z])(efa|roce(v2)?|ib)(?![a-z])", re.IGNORECASE)
"""Operators name these resources freely: `rdma/hca`, `nvidia.com/roce_gdr` and so on."""


def is_fabric(resource: str) -> bool:
    return "/" in resource and bool(_FABRIC.search(resource))


def unseen_on_pod_network(unseen: Iterable[str], reasons: Mapping[str, str]) -> set[str]:
    """Calls to Services use the first interface, so a second hides none of those."""
    return {node for node in unseen if reasons.get(node) != UNSEEN_REASON}
