"""Where the lab finds the programs that it runs."""

import os
import shutil
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
TOOLS = REPOSITORY / ".tools"

NETWORK = ("unshare", "nsenter", "ip", "tc", "nft", "iperf3", "ping")
CONTROL_PLANE = (
    "openssl",
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubectl",
    "helm",
)
NODES = ("containerd", "ctr", "runc", "kubelet", "kube-proxy", "coredns")
IMAGES = ("buildah", "mmdebstrap", "busybox")
PROMETHEUS = ("prometheus", "promtool")


def find(name: str) -> str:
    """The program's path: the copy that `make tools` installed, or else the one on PATH."""
    if path := _locate(name):
        return path
    raise FileNotFoundError(f"{name} is not installed; `make tools` installs it")


def missing(*names: str) -> list[str]:
    return [name for name in names if not _locate(name)]


def _locate(name: str) -> str | None:
    version = os.environ.get("KUBERNETES")
    own = str(TOOLS / (f"kubernetes-{version}" if version else "kubernetes") / "bin")
    # A run that names a version must not pass with another.
    folders = [own] if version and name.startswith("kube") else [own, *os.get_exec_path()]
    return shutil.which(name, path=os.pathsep.join(folders))
