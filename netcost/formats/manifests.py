"""Kubernetes objects in a file: manifests, or what `kubectl get -o yaml` or `-o json` printed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from netcost.errors import InputError
from netcost.formats.text import read_text
from netcost.formats.words import bare_word
from netcost.formats.yaml import convert, parse_documents
from netcost.model.objects import KubeObject, Node, OwnerReference, Part, Pod, Service

T = TypeVar("T", bound=KubeObject)

_WORKLOAD_KINDS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job")
_SPELLINGS = {kind.lower(): kind for kind in ("List", "Node", "Pod", "Service", *_WORKLOAD_KINDS)}


class _WorkloadSpec(Part):
    template: Pod


class _Workload(KubeObject, kw_only=True):
    spec: _WorkloadSpec


@dataclass
class Manifests:
    nodes: list[Node] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)
    services: list[Service] = field(default_factory=list)
    templates: list[Pod] = field(default_factory=list)
    """The first pod of each workload, `<workload>-0`."""


def read_manifests(*paths: Path, namespace: str = "default") -> Manifests:
    """Other kinds are skipped. An object that names no namespace is in `namespace`."""
    found = Manifests()
    for path in paths:
        _read_into(found, path, namespace)
    return found


def _read_into(found: Manifests, path: Path, namespace: str) -> None:
    origin = "standard input" if str(path) == "-" else str(path)
    for kind, data in _objects(parse_documents(read_text(path), origin=origin), origin):
        if kind == "Node":
            found.nodes.append(_decode(data, Node, namespace, f"{origin}: {kind}"))
        elif kind == "Pod":
            found.pods.append(_decode(data, Pod, namespace, f"{origin}: {kind}"))
        # Custom resources reuse these kinds' names: Knative's Service, Volcano's Job.
        elif kind == "Service" and _group(data) == "":
            found.services.append(_decode(data, Service, namespace, f"{origin}: {kind}"))
        elif kind in _WORKLOAD_KINDS and _group(data) in ("", "apps", "batch"):
            workload = _decode(data, _Workload, namespace, f"{origin}: {kind}")
            found.templates.append(_pod_of(workload, kind))


def _objects(
    documents: list[Any], origin: str, implied_kind: str = ""
) -> Iterator[tuple[str, dict[str, Any]]]:
    """With lists unpacked. The items of a `PodList` carry no kind of their own."""
    for document in documents:
        kind = document.get("kind", implied_kind) if isinstance(document, dict) else ""
        if isinstance(document, list):
            yield from _objects(document, origin)
        elif not kind or not isinstance(kind, str):
            raise InputError(
                f"{origin}: expected Kubernetes objects, each with a `kind`, "
                "as `kubectl get -o yaml` prints them"
            )
        elif (spelling := _SPELLINGS.get(bare_word(kind), kind)) != kind:
            raise InputError(f"{origin}: `kind` is {kind!r}; Kubernetes spells it {spelling}")
        elif kind.endswith("List"):
            items = convert(document.get("items", []), list[Any], origin=f"{origin}: `items`")
            yield from _objects(items, origin, kind.removesuffix("List"))
        else:
            yield kind, document


def _group(data: dict[str, Any]) -> str:
    return str(data.get("apiVersion", "")).rpartition("/")[0]


def _decode(data: dict[str, Any], kind: type[T], namespace: str, origin: str) -> T:
    metadata = convert(data.get("metadata", {}), dict[str, Any], origin=f"{origin}: `metadata`")
    name = metadata.get("name") or metadata.get("generateName")
    if not name:
        raise InputError(f"{origin} has no `metadata.name`")
    metadata |= {"name": name, "namespace": metadata.get("namespace") or namespace}
    return convert(data | {"metadata": metadata}, kind, origin=f"{origin} {name}")


def _pod_of(workload: _Workload, kind: str) -> Pod:
    template, name = workload.spec.template, workload.metadata.name
    metadata = replace(
        template.metadata,
        name=f"{name}-0",
        namespace=workload.metadata.namespace,
        owner_references=(OwnerReference(kind=kind, name=name),),
    )
    return replace(template, metadata=metadata)
