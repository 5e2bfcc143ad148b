"""netcost installed only to measure, on an IPv6-only cluster."""

import pytest

from lab import images
from lab.cluster import running_cluster
from lab.release import install

pytestmark = pytest.mark.cluster

ZONES = {"one": "zone-a", "two": "zone-a"}
NO_SCHEDULER = {"scheduler": {"enabled": False}}


@pytest.fixture(scope="module")
def release(image_store, tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    with running_cluster(directory, ZONES, image_store, family="ipv6") as cluster:
        cluster.nodes["one"].throttle(egress=200e6, ingress=200e6)
        release = install(cluster, NO_SCHEDULER)
        release.wait_until_measured()
        yield release


def test_every_pair_is_measured(release):
    assert all(":" in probe["status"]["podIP"] for probe in release.pods("probe"))
    assert set(release.pairs("state").values()) == {"measured"}
    assert release.pods("scheduler") == []


def test_a_new_value_of_the_node_label_measures_again(release):
    release.cluster.nodes["one"].throttle(egress=50e6, ingress=50e6)

    release.cluster.control_plane.kubectl("label", "node", "one", "netcost.io/update=1")

    release.wait_for_bandwidth(50e6)


def test_labelling_a_running_pod_measures_again(release):
    kubectl = release.cluster.control_plane.kubectl
    kubectl("run", "web", f"--image={images.BUSYBOX}", "--annotations=communication-with=db")
    kubectl("wait", "pod/web", "--for=condition=Ready", "--timeout=60s")
    release.cluster.nodes["one"].throttle(egress=12e6, ingress=12e6)

    kubectl("label", "pod", "web", "update=True")

    release.wait_for_bandwidth(12e6)
