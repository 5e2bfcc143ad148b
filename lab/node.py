"""A real node on a lab host: containerd, kubelet and kube-proxy. Resource limits do not apply."""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from lab import images, programs
from lab.addresses import is_ipv6
from lab.daemons import Daemon
from lab.waiting import wait_for
from netcost_cli.demo.network import Host

_CONTAINERD = """
version = 2
root = "{directory}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{sandbox_image}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{directory}/cni" }}
"""


def start_node(
    host: Host,
    directory: Path,
    *,
    kubeconfig: Path,
    pod_ranges: Sequence[str],
    dns_address: str,
    image_store: Path,
    cpus: int | None,
    kubelet: Mapping[str, object],
) -> Daemon:
    """Start a node named like `host`. It ends, with all its pods, when the host is closed.

    `kubelet` holds further fields of its configuration.
    """
    (directory / "cni").mkdir(parents=True)
    _share_images(image_store, directory / "containerd")
    (directory / "kubeconfig").symlink_to(kubeconfig)
    (directory / "containerd.toml").write_text(
        _CONTAINERD.format(directory=directory, sandbox_image=images.BUSYBOX)
    )
    (directory / "cni/lab.conflist").write_text(json.dumps(_cni_config(pod_ranges)))
    kubelet_config = {**_kubelet_config(directory, dns_address, cpus), **kubelet}
    (directory / "kubelet.json").write_text(json.dumps(kubelet_config))
    (directory / "kube-proxy.json").write_text(json.dumps(_kube_proxy_config(host)))
    host.sysctl("net.ipv4.ip_forward", "1")
    host.sysctl("net.ipv6.conf.all.forwarding", "1")

    labels = f"topology.kubernetes.io/zone={host.zone}" if host.zone else ""
    return Daemon.start(
        host,
        directory / "node.log",
        *("unshare", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"),
        *("sh", str(Path(__file__).with_name("node.sh"))),
        *(host.name, ",".join(host.addresses), labels),
        cwd=directory,
        env={"PATH": f"{Path(programs.find('kubelet')).parent}:{os.environ['PATH']}"},
    )


def remove_node(directory: Path) -> None:
    """Remove all but the logs of a node that has been killed."""
    root = directory / "containerd"
    # runc makes a cgroup for each container, named like it, and had no chance to remove it.
    containers = {task.name for task in root.glob("io.containerd.runtime.v2.task/k8s.io/*")}
    for parent, cgroups, _ in os.walk("/sys/fs/cgroup"):
        for name in containers.intersection(cgroups):
            wait_for(partial(_remove_cgroup, Path(parent, name)), f"container {name} to end")
    shutil.rmtree(root, ignore_errors=True)


def _remove_cgroup(path: Path) -> bool:
    path.rmdir()
    return True


def _share_images(store: Path, root: Path) -> None:
    """Layers never change, so nodes link to the store's. Only the databases are each node's own."""
    layers = {*store.glob("*/snapshots/*/fs"), *store.glob("*/blobs/*/*")}

    def layers_among(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if Path(folder, name) in layers]

    shutil.copytree(store, root, ignore=layers_among)
    for layer in layers:
        (root / layer.relative_to(store)).symlink_to(layer)


def _cni_config(pod_ranges: Sequence[str]) -> dict[str, object]:
    addresses = {
        "type": "host-local",
        "ranges": [[{"subnet": subnet}] for subnet in pod_ranges],
        "routes": [{"dst": "::/0" if is_ipv6(subnet) else "0.0.0.0/0"} for subnet in pod_ranges],
    }
    # Routed, not bridged: a Service's replies within one node then need no br_netfilter.
    return {"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "ptp", "ipam": addresses}]}


def _kubelet_config(directory: Path, dns_address: str, cpus: int | None) -> dict[str, object]:
    reserved_cpus = os.sysconf("SC_NPROCESSORS_ONLN") - cpus if cpus else 0
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": [dns_address],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "podLogsDir": str(directory / "pods"),
        "systemReserved": {"cpu": str(reserved_cpus)},
        # The rest keeps kubelet from changing, or judging, the machine that it shares.
        "volumePluginDir": "/var/lib/volume-plugins",
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": False,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
    }


def _kube_proxy_config(host: Host) -> dict[str, object]:
    return {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": "kubeconfig"},
        "bindAddress": host.address,
        "mode": "nftables",
        # Zero leaves the machine's own settings alone.
        "oomScoreAdj": 0,
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    }
