"""A token for Prometheus, whose ServiceMonitor takes one only from a Secret.

A service account's token in a Secret would be valid at the API server too, and never expire.
"""

import asyncio
import logging
import secrets

from netcost.errors import NetcostError, RefusedError
from netcost.kube.api import KubeApi
from netcost.kube.secrets import stored

log = logging.getLogger(__name__)

_READ_SECONDS = 30.0


class ReaderSecret:
    def __init__(self, api: KubeApi, secret: str) -> None:
        self._api = api
        self._namespace, _, self._name = secret.partition("/")
        self.token = b""

    async def run(self) -> None:
        while True:
            await self.read()
            await asyncio.sleep(_READ_SECONDS)

    async def read(self) -> None:
        """An emptied Secret gets a new token. While the API server is down, the last one holds."""
        own = {"token": secrets.token_hex(32).encode()}
        try:
            data = await stored(self._api, self._namespace, self._name, instead=own)
            self.token = data["token"].strip()
        except NetcostError as error:
            if isinstance(error, RefusedError) and error.status in (403, 404):
                self.token = b""
            log.warning("cannot keep the Secret %s/%s: %s", self._namespace, self._name, error)
