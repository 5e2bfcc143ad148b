"""The lab's nodes behave like machines."""

from pathlib import Path

import pytest

from chaos.processes import descendants
from lab import images
from lab.cluster import running_cluster

pytestmark = pytest.mark.cluster


def test_no_route_to_a_pod_survives_a_power_off(image_store, tmp_path):
    """Even if its namespace does, as when a partition keeps a connection from closing."""
    with running_cluster(tmp_path, {"one": "zone-a"}, image_store) as cluster:
        kubectl, host = cluster.control_plane.kubectl, cluster.nodes["one"]
        kubectl("run", "web", f"--image={images.BUSYBOX}")
        kubectl("wait", "pod/web", "--for=condition=Ready", "--timeout=60s")
        address = kubectl("get", "pod/web", "--output=jsonpath={.status.podIP}")
        assert host.run("ip", "route", "show", address)
        processes = descendants(cluster.daemons["one"].process.pid)
        namespaces = [Path(f"/proc/{process.pid}/ns/net") for process in processes]
        own = Path(f"/proc/{host.pid}/ns/net").readlink()

        with next(x for x in namespaces if x.exists() and x.readlink() != own).open("rb"):
            cluster.power_off("one")
            assert host.run("ip", "route", "show", address) == ""
