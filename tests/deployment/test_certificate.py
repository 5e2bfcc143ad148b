"""The self-signed certificate, with Helm, a real API server and the chart's rights."""

import asyncio
import ssl
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from lab.prometheus import running_prometheus
from lab.release import apply_chart
from lab.requirements import require_programs
from netcost.client import ExporterClient
from netcost.errors import ConnectionFailedError, InputError, RefusedError
from netcost.kube.api import KubeApi
from netcost.model.addresses import Endpoint
from netcost.serving import listening
from netcost.tls_listener import Tls
from netcost_exporter.certificate import Certificate
from tests.support import eventually

VALUES = {"traffic": {"enabled": True, "namespace": "agents"}}
HOST = "netcost-exporter.netcost.svc"
SECRET = "/api/v1/namespaces/netcost/secrets/netcost-exporter"
CONFIG_MAPS = [
    f"/api/v1/namespaces/{namespace}/configmaps/netcost-exporter-ca"
    for namespace in ("netcost", "agents")
]


@pytest.fixture(scope="module")
def cluster(control_plane):
    require_programs("helm", "openssl", "prometheus")
    for name in "netcost", "agents":
        control_plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    apply_chart(control_plane, VALUES)
    return control_plane


@pytest.fixture
async def start(cluster):
    """Makes the certificate of an exporter that has just started."""
    async with KubeApi(cluster.kubeconfig_for("netcost", "netcost-exporter")) as api:
        yield lambda: Certificate(api, "netcost/netcost-exporter", "agents/netcost-traffic")


def published(cluster):
    (same,) = {cluster.request("GET", path)["data"]["ca.crt"] for path in CONFIG_MAPS}
    return same


def empty(cluster):
    for path in SECRET, *CONFIG_MAPS:
        cluster.request("PATCH", path, {"data": None})


@asynccontextmanager
async def serving(certificate):
    async def metrics(_):
        return web.Response(text="answer 1\n")

    app = web.Application()
    app.router.add_get("/metrics", metrics)
    tls = Tls(certificate.context, allows_plain=True)
    async with listening(app, Endpoint("127.0.0.1", 0), tls=tls) as endpoint:
        yield endpoint


async def reaches(url, **options):
    async with ExporterClient(url, **options) as client:
        with pytest.raises((RefusedError, ConnectionFailedError)) as raised:
            await client.findings()
    return raised.type is RefusedError


@pytest.mark.parametrize("made_by", ["helm", "exporter"])
async def test_clients_and_prometheus_trust_what_is_published(made_by, cluster, start, tmp_path):
    empty(cluster)
    if made_by == "helm":
        apply_chart(cluster, VALUES)
        by_helm = published(cluster)
    certificate, trusted = start(), tmp_path / "ca.crt"
    async with serving(certificate) as endpoint:
        await certificate.reconcile()
        trusted.write_text(published(cluster))
        assert made_by != "helm" or trusted.read_text() == by_helm

        assert await reaches(f"http://{endpoint}")
        assert await reaches(f"https://{endpoint}", ca_file=trusted, tls_server_name=HOST)
        assert not await reaches(f"https://{endpoint}", ca_file=trusted, tls_server_name="other")

        strict = ssl.create_default_context(cafile=trusted)
        strict.verify_flags |= ssl.VERIFY_X509_STRICT  # The default from Python 3.13 on.
        _, writer = await asyncio.open_connection(*endpoint, ssl=strict, server_hostname=HOST)
        writer.transport.abort()

        tls = {"ca_file": str(trusted), "server_name": HOST}
        with running_prometheus(tmp_path, [f"https://{endpoint}"], tls_config=tls) as prometheus:
            await eventually(lambda: asyncio.to_thread(prometheus.query, "answer"), timeout=60)


async def test_it_outlasts_a_restart_an_upgrade_and_the_loss_of_its_secret(cluster, start):
    empty(cluster)
    running = start()
    await running.reconcile()
    first = published(cluster)

    await start().reconcile()
    assert published(cluster) == first
    apply_chart(cluster, VALUES)
    assert published(cluster) == first
    empty(cluster)
    await running.reconcile()
    assert published(cluster) == first
    cluster.request("DELETE", SECRET)
    apply_chart(cluster, VALUES)
    await running.reconcile()
    assert published(cluster) == first


async def test_a_running_exporter_takes_a_new_one_and_refuses_a_broken_one(cluster, start):
    running = start()
    await running.reconcile()
    old, first = running.context(), published(cluster)
    cluster.request("PATCH", SECRET, {"data": None})
    await start().reconcile()
    apply_chart(cluster, VALUES)
    await running.reconcile()
    new, second = running.context(), published(cluster)
    assert new is not old
    assert second != first

    cluster.request("PATCH", SECRET, {"stringData": {"tls.crt": "none"}})
    with pytest.raises(InputError, match="netcost/netcost-exporter holds no PEM certificate"):
        await running.reconcile()
    assert (running.context(), published(cluster)) == (new, second)


async def test_until_it_is_read_only_plain_http_is_served(start):
    async with serving(start()) as endpoint:
        assert await reaches(f"http://{endpoint}")
        assert not await reaches(f"https://{endpoint}")
