"""Traffic between pods, through the real kube-proxy. The test itself holds the pods' sockets."""

from functools import partial
from ipaddress import ip_address
from pathlib import Path

import pytest

from chaos.processes import descendants
from lab import images
from lab.browser import chromium
from lab.cluster import running_cluster
from lab.release import NAMESPACE, install
from lab.requirements import require_programs
from lab.transfers import Connection
from lab.waiting import wait_for
from netcost_cli.demo.namespace import NetworkNamespace

pytestmark = pytest.mark.cluster

ZONES = {"one": "zone-a", "two": "zone-b"}
VALUES = {"scheduler": {"enabled": False}, "traffic": {"enabled": True}}
SIZE = 5_000_000
# Each case has a client of its own, named for it, on the node `one`.
CLIENTS = "pool cluster-ip headless node-port detour direct same-node udp ipv6 to-host old".split()  # noqa: SIM905
SERVICES = {
    "pool": ("db", {"port": 5432, "targetPort": 7000}, {}),
    "cluster-ip": ("db", {"port": 80, "targetPort": 7001}, {}),
    "headless": ("db", {"port": 7002}, {"clusterIP": "None"}),
    "node-port": ("db", {"port": 7003, "nodePort": 30003}, {"type": "NodePort"}),
    "detour": ("cache", {"port": 7004, "nodePort": 30004}, {"type": "NodePort"}),
    "same-node": ("cache", {"port": 7005}, {}),
    "udp": ("db", {"port": 7006, "protocol": "UDP"}, {}),
    "ipv6": ("db", {"port": 7007}, {"ipFamilies": ["IPv6"]}),
    "outside": ("db", {"port": 7008, "nodePort": 30008}, {"type": "NodePort"}),
}


class PodNetwork(NetworkNamespace):
    pid = None

    def __init__(self, cluster, name):
        self.pid = next(
            process.pid
            for daemon in cluster.daemons.values()
            for process in descendants(daemon.process.pid)
            if process.pod == name
        )


def pod(name, node, ports=(), **spec):
    container = {"name": "main", "image": images.BUSYBOX, "ports": list(ports)}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"pod": name}},
        "spec": {"nodeName": node, "containers": [container], **spec},
    }


def service(name, server, port, spec):
    spec = {"selector": {"pod": server}, "ports": [port], **spec}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def start(cluster, *objects):
    cluster.control_plane.apply(*objects)
    cluster.control_plane.kubectl("wait", "pods", "--all", "--for=condition=Ready", "--timeout=2m")


def address_of(cluster, name):
    return cluster.control_plane.pod(name)["status"]["podIP"]


def connect(cluster, name, client=None, node="two"):
    """To the Service of that name. A NodePort is called on `node`."""
    get = partial(cluster.control_plane.request, "GET")
    spec = get(f"/api/v1/namespaces/default/services/{name}")["spec"]
    (port,) = spec["ports"]
    address = spec["clusterIP"], port["port"]
    if "nodePort" in port:
        address = cluster.nodes[node].address, port["nodePort"]
    elif spec["clusterIP"] == "None":
        endpoints = get(f"/api/v1/namespaces/default/endpoints/{name}")
        address = endpoints["subsets"][0]["addresses"][0]["ip"], port["port"]
    ends = client or PodNetwork(cluster, name), address, PodNetwork(cluster, SERVICES[name][0])
    options = {"port": port["targetPort"], "is_udp": port["protocol"] == "UDP"}
    return wait_for(lambda: Connection(*ends, **options), f"the Service {name}", 60)


def transfer(connection):
    with connection:
        connection.transfer(SIZE)


def edges(release):
    """Those with an end in `default`, whose own programs send nothing."""
    found = release.traffic()["edges"]
    return {
        (x["source"].removeprefix("default/"), x["target"].removeprefix("default/")): x
        for x in found
        if "default/" in x["source"] + x["target"]
    }


def wait_for_transfers(release, expected, count=lambda totals: totals):
    def reached():
        totals = count({edge: x["bytes_total"] / SIZE for edge, x in edges(release).items()})
        assert all(totals.get(edge, 0) >= n for edge, n in expected.items()), totals
        assert release.traffic()["unseen_nodes"] == []
        return totals

    # The surplus is headers.
    assert wait_for(reached, "every edge's bytes", 90) == pytest.approx(expected, rel=0.06)


def shown_to_an_operator(release):
    """What `netcost traffic` prints, and the page's map, each reached as the manual says."""
    require_programs("chromium")
    kubectl = partial(release.cluster.control_plane.kubectl, f"--namespace={NAMESPACE}")
    token = kubectl("create", "token", "netcost-reader", "--audience=netcost").strip()
    with chromium() as browser:
        page = browser.new_page()
        page.goto(release.exporter_url)
        page.get_by_label("Token", exact=True).fill(token)
        page.keyboard.press("Enter")
        page.wait_for_selector(".workload")
        drawn = "\n".join(page.locator(".workload").all_text_contents())
    return kubectl("exec", "deployment/netcost-exporter", "--", "netcost", "traffic"), drawn


def is_counting(node):
    return "netcost_traffic" in node.run("nft", "list", "tables")


def test_each_byte_counts_once_between_the_workloads_that_sent_it(image_store, tmp_path):
    with running_cluster(tmp_path, ZONES, image_store, family="dual") as cluster:
        kubectl, one, two = cluster.control_plane.kubectl, *cluster.nodes.values()
        start(
            cluster,
            *(service(name, *rest) for name, rest in SERVICES.items()),
            *(pod(name, "one") for name in [*CLIENTS, "cache"]),
            pod("db", "two"),
            pod("agent", "two", [{"containerPort": 7100}], hostNetwork=True),
        )
        db, at_db = PodNetwork(cluster, "db"), address_of(cluster, "db")
        with connect(cluster, "pool") as pool:
            release = install(cluster, VALUES, pod_security="privileged")
            wait_for(lambda: release.traffic()["unseen_nodes"] == [], "the collectors", 90)

            pool.transfer(SIZE)
            expected = {(name, SERVICES[name][0]): 1 for name in CLIENTS if name in SERVICES}
            for name, _ in expected.keys() - {("pool", "db")}:
                transfer(connect(cluster, name))
            for name in "direct", "old":
                transfer(Connection(PodNetwork(cluster, name), (at_db, 7200), db))
            transfer(Connection(PodNetwork(cluster, "to-host"), (two.address, 7100), two))
            transfer(connect(cluster, "cluster-ip", client=one))
            stranger = cluster.network.add_host("stranger")
            transfer(connect(cluster, "outside", client=stranger, node="one"))
            expected |= {(name, "db"): 1 for name in ("direct", "old", "(node)", "(outside)")}
            expected["to-host", "agent"] = 1
            wait_for_transfers(release, expected)
            crossings = {
                source: x["cross_zone_bytes_per_second"] / x["bytes_per_second"]
                for (source, _), x in edges(release).items()
            }
            assert crossings == {x: 1 for x, _ in expected} | {"same-node": 0, "detour": 2}
            assert release.traffic()["own_edges"]
            for shown in shown_to_an_operator(release):
                assert "detour" in shown

            # A collector's restart loses nothing from before it, and repeats nothing.
            pool.transfer(SIZE)
            collectors = "--selector=app.kubernetes.io/component=traffic"
            kubectl("delete", "pods", collectors, f"--namespace={NAMESPACE}")
            wait_for(lambda: is_counting(one) and is_counting(two), "new collectors", 60)
            pool.transfer(SIZE)
            expected["pool", "db"] = 3

            # The address of `old` goes to `new`, whose bytes must never be given to `old`.
            address = address_of(cluster, "old")
            kubectl("delete", "pod", "old")
            leases = f"/proc/{cluster.daemons['one'].process.pid}/root/var/lib/cni/networks/lab"
            wait_for(lambda: not Path(leases, address).exists(), "the address to be free")
            Path(leases, "last_reserved_ip.0").write_text(str(ip_address(address) - 1))
            start(cluster, pod("new", "one"))
            assert address_of(cluster, "new") == address
            transfer(Connection(PodNetwork(cluster, "new"), (at_db, 7200), db))

            def with_unknown_as_new(totals):
                unknown = totals.pop(("(unknown)", "db"), 0)
                return totals | {("new", "db"): totals.get(("new", "db"), 0) + unknown}

            wait_for_transfers(release, expected | {("new", "db"): 1}, with_unknown_as_new)

            # What is sent while there is no exporter reaches the next.
            scale = "scale", "deployment/netcost-exporter", f"--namespace={NAMESPACE}"
            kubectl(*scale, "--replicas=0")
            wait_for(lambda: not release.pods("exporter"), "the exporter's end", 60)
            pool.transfer(SIZE)
            kubectl(*scale, "--replicas=1")
            wait_for_transfers(release, {("pool", "db"): 1})

        cluster.control_plane.helm("uninstall", "netcost", f"--namespace={NAMESPACE}")
        wait_for(lambda: not is_counting(one) and not is_counting(two), "the tables' end", 60)
