"""The chart with TLS and a token for reads."""

import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab import http
from lab.certificates import Authority
from lab.cluster import Cluster
from lab.control_plane import ControlPlane
from lab.release import NAME, NAMESPACE, Release, install

HOST = f"{NAME}-exporter.{NAMESPACE}.svc"
READ_TOKEN = "only-reads"


@dataclass(frozen=True)
class PrivateRelease(Release):
    authority: Authority

    def get(self, path: str, *, token: str | None = READ_TOKEN) -> Any:
        tls = ssl.create_default_context(cafile=self.authority.certificate)
        tls.check_hostname = False  # It is reached through loopback.
        return http.request("GET", self.exporter_url + path, token=token, tls=tls)


def install_privately(
    cluster: Cluster, values: Mapping[str, object], *, pod_security: str = "restricted"
) -> PrivateRelease:
    control_plane = cluster.control_plane
    with suppress(http.HttpError):
        control_plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
    authority = Authority(control_plane.directory / "authority")
    store_secrets(control_plane, authority)
    exporter = {"tls": {"secretName": "tls", "caConfigMap": "trust"}, "readTokenSecret": "read"}
    release = install(cluster, {**values, "exporter": exporter}, pod_security=pod_security)
    return PrivateRelease(cluster, release.exporter_url.replace("http:", "https:"), authority)


def store_secrets(control_plane: ControlPlane, authority: Authority) -> None:
    """With a new certificate each time."""
    files: list[Path] = [authority.certificate.with_name(name) for name in ("tls.crt", "tls.key")]
    authority.issue(HOST, *files)

    def holding(kind: str, name: str, data: Mapping[str, str]) -> dict[str, Any]:
        metadata = {"namespace": NAMESPACE, "name": name}
        field = "stringData" if kind == "Secret" else "data"
        return {"apiVersion": "v1", "kind": kind, "metadata": metadata, field: data}

    control_plane.apply(
        holding("Secret", "tls", {file.name: file.read_text() for file in files}),
        holding("Secret", "read", {"token": READ_TOKEN}),
        holding("ConfigMap", "trust", {"ca.crt": authority.certificate.read_text()}),
    )
