"""From a collector's counts, through the real exporter, to the real kube-scheduler's choice."""

import time

import msgspec
import pytest

from lab import http
from lab.daemons import flags
from lab.waiting import wait_for
from netcost.model.labels import ZONE
from netcost.model.second_networks import ATTACHMENTS, UNSEEN_REASON
from netcost.model.traffic_protocol import ROUTE, CollectorCall, PairCount, TrafficReading
from tests.scheduler.builders import pod
from tests.scheduler.rig import NETCOST, Rig, start_kube_scheduler
from tests.scheduler.simulated_probe import SimulatedProbe

TOKEN = "sesame"
NODES = ("a1", "b1", "c1")
RUNNING = {"web-0": ("a1", "10.244.0.1"), "db-0": ("c1", "10.244.0.2")}


def replica(name, **fields):
    manifest = pod(name, owner=f"ReplicaSet/{name.partition('-')[0]}", **fields)
    manifest["metadata"]["ownerReferences"][0] |= {"apiVersion": "apps/v1", "uid": name}
    return manifest


def report(rig, node):
    """Both ends see it."""
    counts = [PairCount(*(x[1] for x in RUNNING.values()), 80, False, False, 10**6, 1, 500)]
    reading = TrafficReading(number=1, seconds=1, counts=counts * (node != "b1"), pod_interfaces=1)
    address = f"127.0.1.{NODES.index(node) + 1}"
    call = CollectorCall(node=node, run="one", addresses=[address], reading=reading)
    return http.request("POST", rig.exporter_url + ROUTE, msgspec.to_builtins(call), token=TOKEN)


@pytest.fixture
def rig(control_plane):
    """Nodes are 20 ms apart, and `b1` is the least busy. No pod names netcost yet."""
    rig = Rig(control_plane, *start_kube_scheduler(control_plane))
    for name in NODES:
        control_plane.add_node(name, labels={ZONE: name[0]})
    for name, (node, address) in RUNNING.items():
        fields = {"annotations": {ATTACHMENTS: "storage"}} if node == "a1" else {}
        rig.create(replica(name, on=node, schedulerName="default-scheduler", **fields))
        status = {"status": {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}}
        control_plane.request("PATCH", f"/api/v1/namespaces/default/pods/{name}/status", status)
    created = time.time()
    options = flags(
        listen=rig.exporter_url.removeprefix("http://"),
        kubeconfig=control_plane.kubeconfig,
        traffic_account="default/traffic",
        token=TOKEN,
    )
    rig.exporter = control_plane.start("exporter", *NETCOST, "exporter", *options)
    rig.start_extender(token=TOKEN)
    for number, name in enumerate(NODES, start=1):
        cpu = 0.1 if name == "b1" else 0.4
        probe = wait_for(
            lambda: SimulatedProbe(rig.exporter_url, name, number, cpu=cpu, token=TOKEN),  # noqa: B023
            "the exporter",
        )
        rig.probes[name], probe.rtt_ms = probe, dict.fromkeys(NODES, 20)
    wait_for(lambda: all(len(probe.peers) == 2 for probe in rig.probes.values()), "all peers")
    rig.publish()
    wait_for(lambda: time.time() > created + 1, "the pods to be older than the reading")
    for node in NODES:
        wait_for(lambda node=node: report(rig, node), "the exporter to know the cluster")
    yield rig
    rig.stop()


def test_a_pod_with_no_annotation_joins_what_it_calls_also_once_the_exporter_is_gone(rig):
    def favourite():
        asking = {"Pod": replica("web-x"), "NodeNames": ["b1", "c1"]}
        rig.call("filter", asking)
        return max(rig.call("prioritize", asking), key=lambda x: x["Score"])["Host"]

    wait_for(lambda: favourite() == "c1", "the measured peer to count")
    seen = http.request("GET", f"{rig.exporter_url}/api/v1/traffic", token=TOKEN)
    assert seen["unseen_reasons"] == {"a1": UNSEEN_REASON}
    assert rig.place(replica("other-0")) == "b1"
    rig.exporter.stop()
    assert rig.place(replica("web-1")) == "c1"
    assert rig.events("web-1", "UnknownPeer") == []
