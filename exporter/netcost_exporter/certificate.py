"""The exporter's self-signed certificate: kept in a Secret, and published in ConfigMaps.

Clients trust this one certificate, as SSH does a host's key. An expiry would only cause an outage.
"""

import asyncio
import logging
import ssl
import subprocess
import tempfile
from pathlib import Path

import msgspec

from netcost.errors import InputError, NetcostError, RefusedError
from netcost.kube.api import MERGE_PATCH, KubeApi
from netcost.kube.secrets import stored
from netcost.tls import server_context

log = logging.getLogger(__name__)

_CERTIFICATE, _KEY = "tls.crt", "tls.key"
_DAYS = 36500
_READ_SECONDS, _RETRY_SECONDS = 30.0, 2.0


class Certificate:
    """For the Service that is named like the Secret. The ConfigMaps' name adds `-ca` to that."""

    def __init__(self, api: KubeApi, secret: str, traffic_account: str | None = None) -> None:
        self._api = api
        self._namespace, _, self._name = secret.partition("/")
        # A pod can mount a ConfigMap only from its own namespace.
        self._client_namespaces = [self._namespace]
        if traffic_account and not traffic_account.startswith(f"{self._namespace}/"):
            self._client_namespaces.append(traffic_account.partition("/")[0])
        self._pair = _self_signed(f"{self._name}.{self._namespace}.svc")
        self._context: ssl.SSLContext | None = None

    def context(self) -> ssl.SSLContext | None:
        return self._context

    async def run(self) -> None:
        complaint = None
        while True:
            try:
                await self.reconcile()
                complaint = None
            except NetcostError as error:
                if str(error) != complaint:
                    log.warning("cannot keep the certificate: %s", complaint := str(error))
            await asyncio.sleep(_RETRY_SECONDS if complaint else _READ_SECONDS)

    async def reconcile(self) -> None:
        """An emptied Secret gets the last pair back, since a sync that replaces it does that."""
        try:
            found = await stored(self._api, self._namespace, self._name, instead=self._pair)
        except RefusedError as error:
            if error.status in (403, 404):  # Without the Secret, a pair lasts until a restart.
                await self._serve(self._pair)
            raise
        await self._serve({name: found[name] for name in self._pair})

    async def _serve(self, pair: dict[str, bytes]) -> None:
        if pair != self._pair or self._context is None:
            self._context, self._pair = self._load(pair), pair
        wanted = {"ca.crt": pair[_CERTIFICATE].decode(errors="replace")}
        for namespace in self._client_namespaces:
            path = f"/api/v1/namespaces/{namespace}/configmaps/{self._name}-ca"
            if msgspec.json.decode(await self._api.call("GET", path)).get("data") != wanted:
                await self._api.call("PATCH", path, body={"data": wanted}, content_type=MERGE_PATCH)

    def _load(self, pair: dict[str, bytes]) -> ssl.SSLContext:
        with tempfile.TemporaryDirectory() as directory:  # OpenSSL takes a key only from a file.
            for name, content in pair.items():
                Path(directory, name).write_bytes(content)
            try:
                return server_context(Path(directory, _CERTIFICATE), Path(directory, _KEY))
            except InputError:
                raise InputError(
                    f"the Secret {self._namespace}/{self._name} holds no PEM certificate with its "
                    "unencrypted key; empty it"
                ) from None


def _self_signed(host: str) -> dict[str, bytes]:
    command = [
        *("openssl", "req", "-x509", "-subj", "/CN=netcost", "-days", str(_DAYS)),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"),
        *("-addext", f"subjectAltName=DNS:{host}", "-addext", "basicConstraints=CA:FALSE"),
        *("-out", _CERTIFICATE, "-keyout", _KEY),
    ]
    try:
        with tempfile.TemporaryDirectory() as directory:
            subprocess.run(command, cwd=directory, check=True, capture_output=True)
            return {name: Path(directory, name).read_bytes() for name in (_CERTIFICATE, _KEY)}
    except (OSError, subprocess.CalledProcessError) as error:
        raise InputError(f"cannot make a certificate with openssl: {error}") from None
