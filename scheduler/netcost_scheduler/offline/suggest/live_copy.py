"""A stand-in for an object's manifest, which `kubectl apply` takes without changing anything.

Client-side apply deletes each field that was applied last time and is not now. So a bare patch
would strip the object. A full copy would not, but would make every default and every other
tool's field count as applied, and the owner's next apply would delete those.
"""

import json
from collections.abc import Hashable, Mapping
from typing import Any

from netcost.errors import InputError
from netcost.formats.fields import convert
from netcost.model.labels import LAST_APPLIED
from netcost.model.objects import KubeObject
from netcost_scheduler.offline.suggest.running import Exact

_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "volumes": "name",
    "imagePullSecrets": "name",
    "ports": "containerPort",
    "volumeMounts": "mountPath",
}
"""Lists that apply merges item by item. Others are copied whole, which is safe for any list."""
_REPLACED = ("strategy", "volumes")
"""In these, apply also clears the keys that it is not given."""
_OWN_METADATA = ("labels", "annotations", "finalizers")


def live_copy(live: Exact, namespace: str) -> Exact:
    """The fields that were last applied, with the values that they have now.

    Those would undo a later change, so its `resourceVersion` makes the API server refuse it then.
    A change of status counts too, so an object that was never applied, such as Helm's, gets none.
    """
    kind, name = live["kind"], live["metadata"].get("name")
    annotations = convert(live, KubeObject, origin=f"{kind} {name}").metadata.annotations
    try:
        applied = json.loads(annotations.get(LAST_APPLIED, "{}"))
        metadata = {key: applied.get("metadata", {}).get(key) for key in _OWN_METADATA}
    except (ValueError, AttributeError, RecursionError):
        raise InputError(f"{kind} {name}: `{LAST_APPLIED}` is not a manifest") from None
    is_service = kind == "Service"
    shape = {
        "metadata": {k: v for k, v in metadata.items() if v},
        "spec": applied.get("spec") or ({} if is_service else _required(live["spec"])),
    }
    copy: Exact = _in_shape(live, shape, "", {"ports": "port"} if is_service else _MERGE_KEYS)
    (copy["metadata"].get("annotations") or {}).pop(LAST_APPLIED, None)
    if applied and (version := live["metadata"].get("resourceVersion")):
        copy["metadata"]["resourceVersion"] = version
    return {
        "apiVersion": api_version(kind),
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace} | copy["metadata"],
        "spec": copy["spec"],
    }


def api_version(kind: str) -> str:
    return "v1" if kind == "Service" else "apps/v1"


def _required(spec: Exact) -> Exact:
    """The least that passes kubectl's own validation."""
    listed = (spec["template"].get("spec") or {}).get("containers") or []
    containers = [{"name": container.get("name")} for container in listed]
    named = {key: spec.get(key) for key in ("selector", "serviceName")}
    return named | {"template": {"spec": {"containers": containers}}}


def _in_shape(live: Any, shape: Any, field: str, keys: Mapping[str, str]) -> Any:
    if isinstance(live, list) and isinstance(shape, list) and (key := keys.get(field)):
        named = (x for x in shape if isinstance(x, Mapping) and isinstance(x.get(key), Hashable))
        shapes = {item.get(key): item for item in named}
        kept = [item for item in live if item.get(key) in shapes]
        if len(kept) > len({item.get(key) for item in kept}):  # One port for TCP and for UDP.
            return kept
        return [_in_shape(item, shapes[item.get(key)], field, keys) for item in kept]
    if isinstance(live, Mapping) and isinstance(shape, Mapping) and field not in _REPLACED:
        return {key: _in_shape(live[key], shape[key], key, keys) for key in shape if key in live}
    return live
