"""netcost's chart, installed on a lab cluster."""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab import http, images, programs
from lab.cluster import Cluster
from lab.control_plane import ControlPlane
from lab.waiting import wait_for
from netcost_cli.demo.processes import run

CHART = programs.REPOSITORY / "daemonset" / "chart"
NAME = NAMESPACE = "netcost"

LAB_IMAGES = {
    "image": {"registry": images.REGISTRY, "tag": images.TAG, "pullPolicy": "Never"},
    "scheduler": {"kubeScheduler": {"repository": images.KUBE_SCHEDULER}},
}


@dataclass(frozen=True)
class Release:
    cluster: Cluster
    exporter_url: str

    def get(self, path: str) -> Any:
        return http.request("GET", self.exporter_url + path)

    def traffic(self) -> Any:
        token = self.cluster.control_plane.token(NAMESPACE, "netcost-reader", audience="netcost")
        return http.request("GET", f"{self.exporter_url}/api/v1/traffic", token=token)

    def pairs(self, field: str) -> dict[tuple[str, str], Any]:
        """One field of the matrix, by source and target, without the diagonal."""
        matrix = self.get("/api/v1/matrix")
        return {
            (source, target): value
            for source, row in zip(matrix["nodes"], matrix[field], strict=True)
            for target, value in zip(matrix["nodes"], row, strict=True)
            if source != target
        }

    def wait_until_measured(self, field: str = "bandwidth_state", timeout: float = 120) -> None:
        """Wait until a state field says that every pair of the cluster's nodes is measured."""
        count = len(self.cluster.nodes)

        def measured() -> bool:
            states = self.pairs(field)
            assert len(states) == count * (count - 1), states
            assert set(states.values()) <= {"measured", "lower_bound"}, states
            return True

        wait_for(measured, f"every pair's {field} to be measured", timeout)

    def wait_for_bandwidth(self, bits_per_second: float) -> None:
        """Wait until every pair reads about this rate."""

        def close_enough() -> bool:
            rates = self.pairs("bandwidth_bytes_per_second")
            assert rates
            assert all(0.6 < 8 * (r or 0) / bits_per_second < 1.4 for r in rates.values()), rates
            return True

        wait_for(close_enough, f"every pair to read {bits_per_second:g} bit/s", 60)

    def remeasure(self) -> None:
        """Measure every node again, as an operator would, and wait for that."""
        control_plane = self.cluster.control_plane
        token = control_plane.directory / "operator.token"
        token.write_text(control_plane.token(NAMESPACE, "netcost-operator", audience="netcost"))
        options = (f"--exporter={self.exporter_url}", f"--token-file={token}", "--wait")
        run(sys.executable, "-m", "netcost_cli", "remeasure", *options, timeout=120)

    def pods(self, component: str) -> Any:
        path = f"/api/v1/namespaces/{NAMESPACE}/pods"
        selector = f"labelSelector=app.kubernetes.io/component%3D{component}"
        return self.cluster.control_plane.request("GET", f"{path}?{selector}")["items"]


def install(
    cluster: Cluster,
    values: Mapping[str, object] | None = None,
    *,
    pod_security: str = "restricted",
    chart: Path = CHART,
) -> Release:
    """Install or upgrade the chart with the lab's images, and wait until its pods are ready.

    With no `values` it runs one scheduler, since each compiles the solver.
    """
    control_plane = cluster.control_plane
    labels = {"pod-security.kubernetes.io/enforce": pod_security}
    control_plane.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}}
    )
    apply_chart(control_plane, values or {"scheduler": {"replicas": 1}}, chart=chart)
    try:
        wait_for(lambda: _is_rolled_out(control_plane), "netcost's pods to be ready", 120)
    except TimeoutError as error:
        error.add_note(control_plane.kubectl("get", "pods,events", f"--namespace={NAMESPACE}"))
        error.add_note(f"The pods' logs are in {control_plane.directory}/*/pods")
        raise
    return Release(cluster, cluster.service_url(NAMESPACE, f"{NAME}-exporter"))


def apply_chart(
    control_plane: ControlPlane, values: Mapping[str, object], *more: str, chart: Path = CHART
) -> None:
    """Install or upgrade, and wait for nothing. `more` are options for Helm."""
    options = [f"--namespace={NAMESPACE}", *more]
    for name, content in ("images", LAB_IMAGES), ("chosen", values):
        path = control_plane.directory / f"values-{name}.json"
        path.write_text(json.dumps(content))
        options.append(f"--values={path}")
    control_plane.helm("upgrade", "--install", NAME, chart, *options)


def _is_rolled_out(control_plane: ControlPlane) -> bool:
    """Unlike `helm --wait`, this gives up at the first crash and quotes the container's log."""
    for pod in control_plane.request("GET", f"/api/v1/namespaces/{NAMESPACE}/pods")["items"]:
        for container in pod["status"].get("containerStatuses", []):
            if container["restartCount"] and (crash := container["lastState"].get("terminated")):
                raise RuntimeError(f"{container['name']} crashed: {crash.get('message', crash)}")
    status = ("rollout", "status", "daemonsets,deployments", "--timeout=3s")
    return bool(control_plane.kubectl(*status, f"--namespace={NAMESPACE}"))
