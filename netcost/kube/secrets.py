"""Values that programs share through a Secret, so that no manifest has to hold them."""

import msgspec

from netcost.errors import RefusedError
from netcost.kube.api import MERGE_PATCH, KubeApi
from netcost.model.objects import KubeObject


class _Secret(KubeObject):
    data: dict[str, bytes] | None = None


async def stored(
    api: KubeApi, namespace: str, name: str, *, instead: dict[str, bytes]
) -> dict[str, bytes]:
    """The first to find none stores its own. One that does so at the same time is refused: 409."""
    collection = f"/api/v1/namespaces/{namespace}/secrets"
    path = f"{collection}/{name}"
    try:
        found = msgspec.json.decode(await api.call("GET", path), type=_Secret)
    except RefusedError as error:
        if error.status != 404:
            raise
        body = {"metadata": {"name": name}, "data": instead}
        await api.call("POST", collection, body=body)
        return instead
    if found.data and all(map(found.data.get, instead)):
        return found.data
    unchanged = {"resourceVersion": found.metadata.resource_version}
    body = {"metadata": unchanged, "data": instead}
    await api.call("PATCH", path, body=body, content_type=MERGE_PATCH)
    return instead
