"""The key that plans are signed with. Replicas and restarts share it through a Secret."""

import asyncio
import logging

from netcost.errors import NetcostError, RefusedError
from netcost.kube.api import KubeApi
from netcost.kube.secrets import stored
from netcost_scheduler.settings import ObjectName

log = logging.getLogger(__name__)


async def signing_key(api: KubeApi, secret: ObjectName, *, instead: bytes) -> bytes:
    """Without the Secret, `instead` lasts until a restart."""
    while True:
        try:
            return (await stored(api, *secret, instead={"plan-key": instead}))["plan-key"]
        except NetcostError as error:
            status = error.status if isinstance(error, RefusedError) else None
            if status in (403, 404):
                log.warning("a restart will lose the plans of starting applications: %s", error)
                return instead
            if status != 409:  # Another replica was quicker.
                log.warning("cannot read the Secret %s/%s: %s", *secret, error)
        await asyncio.sleep(1)
