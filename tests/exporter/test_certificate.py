"""The self-signed certificate without its Secret, which the exporter may not create."""

import msgspec
import pytest

from lab.requirements import require_programs
from netcost.errors import RefusedError
from netcost_exporter.certificate import Certificate


class Api:
    def __init__(self, status):
        self.status = status
        self.objects = {"configmaps": {}}

    async def call(self, method, path, *, body=None, content_type=None):
        kind = path.split("/")[5]
        if kind not in self.objects:
            raise RefusedError("no Secret", status=403 if method == "POST" else self.status)
        self.objects[kind] |= body or {}
        return msgspec.json.encode(self.objects[kind])


@pytest.fixture(autouse=True)
def _openssl():
    require_programs("openssl")


async def test_a_start_without_the_secret_serves_a_new_one_and_stores_it_later():
    api = Api(404)
    certificate = Certificate(api, "netcost/netcost-exporter")
    with pytest.raises(RefusedError):
        await certificate.reconcile()
    context, published = certificate.context(), api.objects["configmaps"].get("data")
    assert context
    assert published

    api.objects["secrets"] = {"metadata": {"name": "netcost-exporter"}}
    await certificate.reconcile()
    assert certificate.context() is context
    assert api.objects["secrets"]["data"]["tls.crt"].decode() == published["ca.crt"]


async def test_a_failing_api_server_replaces_no_certificate():
    api = Api(503)
    certificate = Certificate(api, "netcost/netcost-exporter")
    with pytest.raises(RefusedError):
        await certificate.reconcile()
    assert (certificate.context(), api.objects["configmaps"]) == (None, {})
