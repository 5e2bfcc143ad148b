"""The exporter beside a real API server, with plain Node objects."""

import pytest

from netcost import RefusedError
from netcost.kube.api import KubeApi
from netcost_exporter.settings import AccessSettings
from tests.support import eventually

ACCESS = AccessSettings(
    token="shared", probe_account="default/probe", remeasure_accounts=("default/operator",)
)
PODS = "/api/v1/namespaces/default/pods"


def add_pod(control_plane, name, node, *, labels=None, **spec):
    spec |= {"nodeName": node, "containers": [{"name": "main", "image": "none"}]}
    spec.setdefault("serviceAccountName", "operator")
    control_plane.request(
        "POST", PODS, {"metadata": {"name": name, "labels": labels}, "spec": spec}
    )


@pytest.fixture
async def cluster(control_plane, rig):
    control_plane.clear()
    control_plane.apply(
        *(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}
            for name in ("probe", "operator")
        )
    )
    for name in "abc":
        control_plane.add_node(name, labels={"topology.kubernetes.io/zone": f"zone-{name}"})
    add_pod(control_plane, "labelled-long-ago", "c", labels={"app_ad": "x", "update": "True"})
    api = await rig.stack.enter_async_context(KubeApi(control_plane.kubeconfig))
    await rig.start(api, access=ACCESS)
    await rig.wait_for_states(a="no_probe", b="no_probe", c="no_probe")
    return control_plane


async def test_the_nodes_are_the_clusters(cluster, rig):
    for name in "abc":
        await rig.add(name, labels={"topology.kubernetes.io/zone": "ignored"})
    with pytest.raises(RefusedError, match=r"404.*'stranger'"):
        await rig.add("stranger")
    await rig.wait_for_links(6)
    assert (await rig.client.snapshot()).nodes[0].zone == "zone-a"

    cluster.kubectl("cordon", "a")
    down = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    cluster.request("PATCH", "/api/v1/nodes/b/status", down)
    await rig.wait_for_states(a="drained", b="not_ready", c="ready")
    assert "netcost_link_up{" not in await rig.get("/metrics")

    cluster.kubectl("uncordon", "a")
    cluster.kubectl("delete", "node", "b")
    await rig.wait_for_states(a="ready", c="ready")
    await rig.wait_for_links(2)
    assert '"b"' not in await rig.get("/metrics")


async def test_labels_ask_to_measure_again(cluster, rig):
    a, b, c = [await rig.add(name) for name in "abc"]
    add_pod(cluster, "ours", "a", labels={"app_ad": "shop", "update": "False"})
    add_pod(cluster, "not-ours", "c")
    cluster.kubectl("label", "pod", "not-ours", "update=True")
    cluster.kubectl("label", "pod", "labelled-long-ago", "unrelated=change")
    cluster.kubectl("label", "node", "c", "unrelated=change")

    cluster.kubectl("label", "--overwrite", "pod", "ours", "update=tRUE")
    await eventually(lambda: a.work.refresh)
    for value in "12":
        before = b.work.refresh
        cluster.kubectl("label", "--overwrite", "node", "b", f"netcost.io/update={value}")
        await eventually(lambda before=before: b.work.refresh != before)
    assert not c.work.refresh


async def test_a_node_that_an_autoscaler_removes_is_drained(cluster, rig):
    cluster.kubectl("taint", "node", "a", "ToBeDeletedByClusterAutoscaler=1:NoSchedule")
    cluster.kubectl("taint", "node", "b", "karpenter.sh/disrupted:NoSchedule")
    cluster.kubectl("taint", "node", "c", "dedicated=gpu:NoSchedule")
    await rig.wait_for_states(a="drained", b="drained", c="no_probe")
