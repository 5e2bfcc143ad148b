"""The cluster that a campaign runs on: three real nodes, and the chart with two schedulers."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from chaos.history import History
from chaos.processes import Process, descendants
from lab import http, images
from lab.cluster import running_cluster
from lab.daemons import flags
from lab.release import NAME, NAMESPACE, Release, install
from lab.waiting import wait_for

EXPORTERS_NODE, WORKER = "node-a", "node-c"
ZONES = {EXPORTERS_NODE: "east", "node-b": "east", WORKER: "west"}
ELASTIC_POOL = "cloud"
AUDIT_LOG = "audit.log"

_BITS_PER_SECOND = 100e6
_SCHEDULER = f"{NAME}-scheduler"
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {
            "level": "Metadata",
            "users": [f"system:serviceaccount:{NAMESPACE}:{_SCHEDULER}"],
            "verbs": ["create", "update", "patch", "delete"],
        }
    ],
}
# A container's first restart is immediate, and later ones wait for up to five minutes. Faults
# that come seconds apart are each to be treated like a first.
_KUBELET = {
    "featureGates": {"KubeletCrashLoopBackOffMax": True},
    "crashLoopBackOff": {"maxContainerRestartPeriod": "1s"},
}


def chart_values(revision: int = 0) -> dict[str, object]:
    """Each revision replaces every pod. Only probes run on the node that gets deleted."""
    common = {"podAnnotations": {"chaos/revision": str(revision)}}
    return {
        "probe": common,
        "exporter": {
            **common,
            "nodeSelector": {"kubernetes.io/hostname": EXPORTERS_NODE},
            "topologyLabels": True,
        },
        "scheduler": {
            **common,
            "nodeSelector": {"topology.kubernetes.io/zone": ZONES[EXPORTERS_NODE]},
            "replicas": 2,
            "pools": [
                {"name": ELASTIC_POOL, "nodeSelector": {"pool": ELASTIC_POOL}, "elastic": True}
            ],
            "placeholderImage": images.BUSYBOX,
            "policies": {"nodeLabels": True},
        },
    }


class Stage:
    def __init__(self, release: Release, marks_before: dict[str, set[str]]) -> None:
        self.release = release
        self.cluster = release.cluster
        self.control_plane = release.cluster.control_plane
        self.marks_before = marks_before
        """What `node_marks` gave before netcost was installed."""
        self.history = History()

    def items(self, path: str) -> Any:
        return self.control_plane.request("GET", path)["items"]

    def ask_exporter(self, path: str) -> Any:
        """It soon gives up, so that a request lost in a fault does not hide the recovery."""
        return http.request("GET", self.release.exporter_url + path, timeout=2)

    def leader(self) -> str:
        """The pod that holds the Lease."""
        path = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/{_SCHEDULER}"
        holder = self.control_plane.request("GET", path)["spec"].get("holderIdentity", "")
        return str(holder.partition("_")[0])

    def processes(self, *nodes: str) -> list[Process]:
        """On these nodes, by default on all."""
        daemons = [self.cluster.daemons[node] for node in nodes or self.cluster.daemons]
        return [found for daemon in daemons for found in descendants(daemon.process.pid)]

    def process(self, program: str, *nodes: str, pod: str | None = None) -> Process:
        def find() -> Process | None:
            running = (x for x in self.processes(*nodes) if x.program == program)
            return next((x for x in running if pod in (None, x.pod)), None)

        return wait_for(find, f"a running {program}")

    def add_node(self, name: str) -> None:
        host = self.cluster.network.add_host(name, ZONES[WORKER])
        host.throttle(egress=_BITS_PER_SECOND)
        self.cluster.add_nodes(host)


def node_marks(nodes: Any) -> dict[str, set[str]]:
    """The keys of each Node's labels and annotations."""
    return {
        metadata["name"]: {
            *metadata.get("labels", ()),
            *metadata.get("annotations", ()),
        }
        for metadata in (node["metadata"] for node in nodes)
    }


@contextmanager
def running_stage(directory: Path) -> Iterator[Stage]:
    (store := directory / "images").mkdir()
    (policy := directory / "audit-policy.json").write_text(json.dumps(_AUDIT_POLICY))
    audit = flags(audit_policy_file=policy, audit_log_path=directory / AUDIT_LOG)
    with (
        images.image_store(store) as root,
        running_cluster(directory, ZONES, root, api_server=audit, kubelet=_KUBELET) as cluster,
    ):
        for host in cluster.nodes.values():
            host.throttle(egress=_BITS_PER_SECOND)  # Or bandwidth tests take a whole core.
        before = node_marks(cluster.control_plane.request("GET", "/api/v1/nodes")["items"])
        yield Stage(install(cluster, chart_values()), before)
