"""The names that netcost reads on pods and nodes."""

SCHEDULER_NAMES = ("netcost-scheduler", "setpodnet-scheduler", "setpod-scheduler")

ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
NODE_UPDATE = "netcost.io/update"

APPLICATION = "app_ad"
APPLICATION_SIZE = "nb_pods"
UPDATE = "update"

COMMUNICATION_WITH = "communication-with"
PEERS = "netcost.io/peers"
