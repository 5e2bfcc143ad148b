"""The networks that probes can measure, on a dual-stack cluster."""

import socket
from ipaddress import ip_network

import pytest

from lab.cluster import running_cluster
from lab.http import HttpError
from lab.private_release import install_privately
from lab.release import LAB_IMAGES, NAME, NAMESPACE, Release
from lab.waiting import wait_for
from tests.deployment.test_chart import render

pytestmark = pytest.mark.cluster

ZONES = {"one": "zone-a", "two": "zone-a"}
NO_SCHEDULER = {"scheduler": {"enabled": False}}
EVERY_PROTOCOL = socket.htons(3)


@pytest.fixture(scope="module")
def cluster(image_store, tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    with running_cluster(directory, ZONES, image_store, family="dual") as cluster:
        cluster.nodes["one"].throttle(egress=100e6, ingress=100e6)
        yield cluster


@pytest.fixture(autouse=True)
def nothing_is_installed(cluster):
    options = ("--namespace=netcost", "--ignore-not-found", "--wait", "--cascade=foreground")
    cluster.control_plane.helm("uninstall", "netcost", *options)


@pytest.fixture
def applied(cluster):
    """As by GitOps: rendered with no cluster, so the exporter has to make the certificate."""
    kubectl, objects = cluster.control_plane.kubectl, render(LAB_IMAGES | NO_SCHEDULER)
    cluster.control_plane.apply(*objects.values())
    kubectl("rollout", "status", "daemonsets,deployments", "--namespace=netcost", "--timeout=2m")
    yield Release(cluster, cluster.service_url(NAMESPACE, f"{NAME}-exporter"))
    del objects["Namespace/netcost"]
    kubectl("delete", *objects, "--namespace=netcost", "--cascade=foreground")


def test_the_pod_network_is_measured_and_no_token_crosses_it_readably(cluster, applied):
    release = applied
    (exporter,) = release.pods("exporter")
    (remote,) = (x for name, x in cluster.nodes.items() if name != exporter["spec"]["nodeName"])
    with remote.inside():
        wire = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, EVERY_PROTOCOL)
    with wire:
        wire.settimeout(60)
        calls = []
        while sum(map(len, calls)) < 3000:
            packet = wire.recv(65536)
            if packet[0] == 0x45 and packet[22:24] == (2020).to_bytes(2) and len(packet) > 200:
                calls.append(packet)
    assert not [call for call in calls if b"Bearer" in call]

    release.wait_until_measured()

    assert [len(probe["status"]["podIPs"]) for probe in release.pods("probe")] == [2, 2]
    wait_for(lambda: release.get("/api/v1/links/one/two")["method"] == "udp", "the UDP echo")
    release.wait_for_bandwidth(100e6)


def test_a_chosen_interface_of_the_host_is_measured_without_icmp_and_told_over_tls(cluster):
    for host in cluster.nodes.values():
        host.sysctl("net.ipv4.ping_group_range", "1 0")  # The kernel's default: nobody.
    networks = [str(ip_network(a)) for host in cluster.nodes.values() for a in host.addresses]
    probe = {"hostNetwork": True, "interface": "eth0", "networks": networks}
    values = NO_SCHEDULER | {"probe": probe, "traffic": {"enabled": True}}
    release = install_privately(cluster, values, pod_security="privileged")

    release.wait_until_measured("state")

    addresses = {probe["status"]["podIP"] for probe in release.pods("probe")}
    assert addresses == {host.address for host in cluster.nodes.values()}
    assert release.get("/api/v1/links/one/two")["method"] == "udp"
    release.wait_for_bandwidth(100e6)
    wait_for(lambda: not release.get("/api/v1/traffic")["unseen_nodes"], "the collectors", 60)
    in_pod = "exec", "--namespace=netcost", "deployment/netcost-exporter", "--"
    assert "of netcost's tests" in cluster.control_plane.kubectl(*in_pod, "netcost", "traffic")
    with pytest.raises(HttpError, match="401"):
        release.get("/metrics", token=None)
