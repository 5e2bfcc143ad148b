"""Kubeconfig files, found, merged and checked as kubectl does.

Kubernetes' Python client ignores `as`, continues anonymously when a credential plugin fails, and
merges files differently.
"""

import os
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import field

from netcost.errors import InputError
from netcost.formats.fields import convert
from netcost.formats.text import read_text
from netcost.formats.yaml import parse_typed_documents
from netcost.model.addresses import Endpoint

T = TypeVar("T")

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_DEFAULT = "~/.kube/config"
_PATHS = {"certificate-authority", "client-certificate", "client-key", "tokenFile"}
_EXCLUSIVE = (
    ("certificate-authority", "certificate-authority-data"),
    ("certificate-authority", "insecure-skip-tls-verify"),
    ("certificate-authority-data", "insecure-skip-tls-verify"),
    ("client-certificate", "client-certificate-data"),
    ("client-key", "client-key-data"),
    ("token", "username"),
    ("exec", "auth-provider"),
)
_Entries = dict[tuple[str, str], tuple[dict[str, Any], Path]]
"""By kind and name, each with its file, since the paths in an entry are relative to that."""


class Cluster(msgspec.Struct, rename="kebab", omit_defaults=True):
    server: str
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[dict[str, Any]] = []


class Variable(msgspec.Struct):
    name: str
    value: str = ""


class Exec(msgspec.Struct, rename="camel"):
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    command: str
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = "IfAvailable"


class AuthProvider(msgspec.Struct):
    name: str
    config: dict[str, str] = {}


class User(msgspec.Struct, rename="kebab"):
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    exec: Exec | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class Context(msgspec.Struct):
    """With its names looked up, and its paths absolute."""

    cluster: Cluster
    user: User
    namespace: str
    origin: str

    def unusable(self, cause: object) -> InputError:
        return _unusable(self.origin, cause)


class _Names(msgspec.Struct):
    cluster: str
    user: str = ""
    namespace: str = ""


class _Entry(msgspec.Struct):
    name: str = ""
    cluster: dict[str, Any] = {}
    context: dict[str, Any] = {}
    user: dict[str, Any] = {}


class _File(msgspec.Struct, rename="kebab"):
    current_context: str = ""
    clusters: list[_Entry] = []
    contexts: list[_Entry] = []
    users: list[_Entry] = []


def load_context(kubeconfig: Path | None, name: str | None = None) -> Context:
    """By default the current one. A pod that has no kubeconfig uses its service account."""
    chosen = kubeconfig or name or os.environ.get("KUBECONFIG") or _files(None)
    if not chosen and (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
        return _in_cluster(host)
    try:
        current, entries = _merge(kubeconfig)
        if not (name := name or current):
            raise InputError(
                "it has no current context; choose one with `kubectl config use-context`"
            )
        names = _look_up(entries, "context", name, _Names)
        cluster = _look_up(entries, "cluster", names.cluster, Cluster)
        user = _look_up(entries, "user", names.user, User) if names.user else User()
    except InputError as error:
        raise _unusable(_origin(kubeconfig), error) from None
    return Context(cluster, user, names.namespace or "default", _origin(kubeconfig))


def context_namespaces(kubeconfig: Path | None) -> dict[str, str]:
    """Of every context, even one that is of no use."""
    try:
        _, entries = _merge(kubeconfig)
    except InputError as error:
        raise _unusable(_origin(kubeconfig), error) from None
    contexts = {name: given for (kind, name), (given, _) in entries.items() if kind == "context"}
    return {name: str(given.get("namespace") or "default") for name, given in contexts.items()}


def _in_cluster(host: str) -> Context:
    server = Endpoint(host, int(os.environ.get("KUBERNETES_SERVICE_PORT") or 443))
    file = SERVICE_ACCOUNT / "namespace"
    own = read_text(file).strip() if file.exists() else "default"
    return Context(
        Cluster(f"https://{server}", certificate_authority=str(SERVICE_ACCOUNT / "ca.crt")),
        User(token_file=str(SERVICE_ACCOUNT / "token")),
        os.environ.get("POD_NAMESPACE") or own,
        "the pod's service account",
    )


def _origin(kubeconfig: Path | None) -> str:
    return str(kubeconfig or os.environ.get("KUBECONFIG") or _DEFAULT)


def _unusable(origin: str, cause: object) -> InputError:
    return InputError(f"cannot load Kubernetes access from {origin}: {cause}")


def _files(kubeconfig: Path | None) -> list[Path]:
    named = [str(kubeconfig)] if kubeconfig else _origin(None).split(os.pathsep)
    # Unlike pathlib, these do not raise for a user who has no home, or may not look into it.
    return [Path(path) for path in map(os.path.expanduser, named) if os.path.exists(path)]  # noqa: PTH110


def _merge(kubeconfig: Path | None) -> tuple[str, _Entries]:
    """The first file that has a name, or a current context, wins."""
    if not (files := _files(kubeconfig)):
        raise InputError("there is no such file; give --kubeconfig")
    current = ""
    entries: _Entries = {}
    for path in files:
        text = read_text(path) if path.is_file() else _read_pipe(path)
        document: object = next(iter(parse_typed_documents(text, origin=str(path))), {})
        file = convert(document, _File, origin=f"{path} is not a kubeconfig")
        current, seen = current or file.current_context, set()
        for kind in "cluster", "context", "user":
            for entry in getattr(file, f"{kind}s"):
                if (key := (kind, entry.name)) in seen:
                    raise InputError(f"{path} has two {kind}s named {entry.name!r}")
                seen.add(key)
                entries.setdefault(key, (getattr(entry, kind), path))
    return current, entries


_read_pipe = cache(read_text)
"""`--kubeconfig <(...)` can be read only once."""


def _look_up(entries: _Entries, kind: str, name: str, struct: type[T]) -> T:
    if (kind, name) not in entries:
        raise InputError(f"it has no {kind} named {name!r}")
    given, path = entries[kind, name]
    fields = {key: value for key, value in given.items() if value not in (None, "", [], {})}
    folder = path.absolute().parent
    for one, other in _EXCLUSIVE:
        if fields.get(one) and fields.get(other):
            raise InputError(f"the {kind} {name!r} has both `{one}` and `{other}`")
    for key in ("as-uid", "as-groups", "as-user-extra"):
        if key in fields and "as" not in fields:
            raise InputError(f"the {kind} {name!r} has `{key}`, which needs `as`")
    for key in fields.keys() & _PATHS:
        fields[key] = str(folder / str(fields[key]))
    found = convert(fields, struct, origin=f"the {kind} {name!r}")
    if isinstance(found, User) and found.exec and os.sep in found.exec.command:
        found.exec.command = str(folder / found.exec.command)
    return found
