"""The names that netcost reads on pods and nodes."""

from collections.abc import Mapping

SCHEDULER_NAMES = ("netcost-scheduler", "setpodnet-scheduler", "setpod-scheduler")

ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
NODE_UPDATE = "netcost.io/update"

APPLICATION = "app_ad"
APPLICATION_SIZE = "nb_pods"
UPDATE = "update"

COMMUNICATION_WITH = "communication-with"
PEERS = "netcost.io/peers"


def asks_for_update(pod_labels: Mapping[str, str]) -> bool:
    return pod_labels.get(UPDATE, "").lower() == "true"
