"""The exporter's traffic. Who talks to whom needs a token, which the kubeconfig can get."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from netcost.client import ExporterClient
from netcost.errors import NetcostError, RefusedError
from netcost.kube.api import KubeApi
from netcost.kube.watch import list_objects
from netcost.model.addresses import Endpoint
from netcost.model.edges import TrafficDocument
from netcost.model.objects import KubeObject, Part
from netcost_cli.options import connection

_EXPORTERS = {
    "labelSelector": "app.kubernetes.io/name=netcost,app.kubernetes.io/component=exporter"
}
_TOKEN_REQUEST = {"spec": {"audiences": ["netcost"], "expirationSeconds": 600}}


class _ExporterSpec(Part):
    cluster_ips: tuple[str, ...] = msgspec.field(default=(), name="clusterIPs")


class _ExporterService(KubeObject):
    spec: _ExporterSpec = msgspec.field(default_factory=_ExporterSpec)

    def is_at(self, host: str) -> bool:
        """Loopback is taken for a port-forward."""
        name = f"{self.metadata.name}.{self.metadata.namespace}.svc"
        known = name, f"{name}.cluster.local", *self.spec.cluster_ips
        return host in known or Endpoint(host, 0).is_loopback


class _IssuedToken(msgspec.Struct):
    token: str


class _TokenRequest(msgspec.Struct):
    status: _IssuedToken


def read_traffic(
    exporter: str, kubeconfig: Path | None, namespaces: Sequence[str] = (), limit: int | None = None
) -> TrafficDocument:
    return asyncio.run(fetch_traffic(exporter, kubeconfig, namespaces, limit))


async def fetch_traffic(
    exporter: str,
    kubeconfig: Path | None,
    namespaces: Sequence[str] = (),
    limit: int | None = None,
    *,
    context: str | None = None,
) -> TrafficDocument:
    async with connection.client(exporter) as client:
        try:
            return await client.traffic(namespaces=namespaces, limit=limit)
        except RefusedError as refusal:
            if refusal.status not in (401, 403):
                raise
            if client.has_token:
                message = f"{refusal}. Set NETCOST_TOKEN to a reader's token, or give none"
                raise RefusedError(message, status=refusal.status) from None
            try:
                await log_in(client, kubeconfig, context)
            except NetcostError as error:
                message = f"{refusal}. The kubeconfig gave none: {error}"
                raise RefusedError(message, status=401) from None
        return await client.traffic(namespaces=namespaces, limit=limit)


async def log_in(
    client: ExporterClient, kubeconfig: Path | None, context: str | None = None
) -> None:
    """Gives it a short-lived token that only reads, if it is a client of the cluster's exporter."""
    host = urlsplit(client.url).hostname or ""
    if client.url.startswith("http:") and not Endpoint(host, 0).is_loopback:
        raise NetcostError("it would cross the network as plain HTTP. Use https, or a port-forward")
    async with KubeApi(kubeconfig, context=context) as api:
        found = next((x.metadata for x in await _exporters(api) if x.is_at(host)), None)
        if found is None:
            raise NetcostError(f"its cluster has no exporter at {host}")
        account = f"{found.name.removesuffix('-exporter')}-reader"
        path = f"/api/v1/namespaces/{found.namespace}/serviceaccounts/{account}/token"
        answer = await api.call("POST", path, body=_TOKEN_REQUEST)
    client.token = msgspec.json.decode(answer, type=_TokenRequest).status.token


async def _exporters(api: KubeApi) -> list[_ExporterService]:
    try:
        found, _ = await list_objects(api, "/api/v1/services", _ExporterService, query=_EXPORTERS)
    except RefusedError:
        path = "/api/v1/namespaces/netcost/services"
        found, _ = await list_objects(api, path, _ExporterService, query=_EXPORTERS)
    return found
