"""Kubeconfig files, merged as kubectl does. The client library lets the last file choose the
context, and so would act on another cluster than kubectl."""

import os
from pathlib import Path
from typing import Any

from kubernetes.aio.client import Configuration
from kubernetes.aio.config import kube_config

from netcost.errors import InputError
from netcost.formats.text import read_text
from netcost.formats.yaml import parse_typed_documents

_LISTS = ("clusters", "contexts", "users")
_library: Any = kube_config


async def load_kubeconfig(paths: str, context: str | None, into: Configuration) -> None:
    merged = _merge(paths)
    context = context or merged.get("current-context")
    if not context:
        raise InputError("it has no current context; choose one with `kubectl config use-context`")
    config = _library.ConfigNode("kubeconfig", merged)
    await _library.KubeConfigLoader(config, context, config_base_path=None).load_and_set(into)


def list_contexts(paths: str) -> list[str]:
    return [entry["name"] for entry in _merge(paths)["contexts"]]


def _merge(paths: str) -> dict[str, Any]:
    """The first file that has a name, or a current context, wins."""
    named = (Path(path).expanduser() for path in paths.split(os.pathsep) if path)
    files = [path for path in named if path.exists()]
    if not files:
        raise InputError("there is no such file; give --kubeconfig")
    current = None
    entries: dict[str, dict[str, Any]] = {key: {} for key in _LISTS}
    for path in files:
        for document in parse_typed_documents(read_text(path), origin=str(path))[:1]:
            if not isinstance(document, dict):
                raise InputError(f"{path} is not a kubeconfig")
            current = current or document.get("current-context")
            for key in _LISTS:
                for entry in document.get(key) or []:
                    # An entry keeps its file, since the paths in it are relative to that.
                    node = _library.ConfigNode(f"{path}/{key}", entry, str(path))
                    entries[key].setdefault(node["name"], node)
    return {"current-context": current} | {key: list(entries[key].values()) for key in _LISTS}
