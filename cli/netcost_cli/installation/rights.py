"""Whether the exporter's and the scheduler's accounts may do what they must."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from netcost.kube.api import KubeApi
from netcost.model.findings import Outcome, failed, passed
from netcost.network.diagnosis.wording import listed
from netcost_cli.installation.deployments import Deployment

NAME = "rbac"

_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"

# Verbs, by resource as kubectl writes it. A test holds these and the chart's roles together.
_EXPORTER = {
    "nodes": "list watch",
    "pods": "list watch",
    "tokenreviews.authentication.k8s.io": "create",
}
_EXTENDER = {
    "nodes": "list watch",
    "services": "list watch",
    "pods": "list watch patch",
    "pods/binding": "create",
    "events": "create",
    "namespaces": "list watch",
    "limitranges": "list watch",
    "runtimeclasses.node.k8s.io": "list watch",
    "persistentvolumeclaims": "list watch",
    "persistentvolumes": "list watch",
    "storageclasses.storage.k8s.io": "list watch",
    "csinodes.storage.k8s.io": "list watch",
    "csidrivers.storage.k8s.io": "list watch",
    "csistoragecapacities.storage.k8s.io": "list watch",
    "volumeattachments.storage.k8s.io": "list watch",
    "deviceclasses.resource.k8s.io": "list watch",
    "resourceslices.resource.k8s.io": "list watch",
    "resourceclaims.resource.k8s.io": "list watch",
    "resourceclaimtemplates.resource.k8s.io": "list watch",
    "statefulsets.apps": "list watch",
    "replicasets.apps": "list",
    "jobs.batch": "list watch",
    "pytorchjobs.kubeflow.org": "list watch",
    "tfjobs.kubeflow.org": "list watch",
    "mpijobs.kubeflow.org": "list watch",
    "xgboostjobs.kubeflow.org": "list watch",
    "paddlejobs.kubeflow.org": "list watch",
    "jaxjobs.kubeflow.org": "list watch",
    "leaderworkersets.leaderworkerset.x-k8s.io": "list watch",
    "jobsets.jobset.x-k8s.io": "list watch",
    "jobs.batch.volcano.sh": "list watch",
    "podgroups.scheduling.x-k8s.io": "list watch",
    "podgroups.scheduling.x-k8s.io/status": "patch",
    "appgroups.appgroup.diktyo.x-k8s.io": "list watch",
}
_UNLESS = {
    "--no-telemetry": {
        "taspolicies.telemetry.intel.com": "list watch",
        "taspolicies.telemetry.intel.com/status": "patch",
    },
    # A metric's name is a subresource, and RBAC has no way to say "any of the nodes'".
    "--no-custom-metrics": {"*.custom.metrics.k8s.io": "get"},
    "--no-numa": {"noderesourcetopologies.topology.node.k8s.io": "list watch"},
    "--no-quotas": {"elasticquotas.scheduling.x-k8s.io": "list watch"},
}
"""The extender's further rights, by the flag with which it does without them."""
_EVICTING = {"pods/eviction": "create", "poddisruptionbudgets.policy": "list watch"}
_CLASSES = {"priorityclasses.scheduling.k8s.io": "list watch"}
_PLACEHOLDERS = {"pods": "create delete"}
_NOMINATING = _PLACEHOLDERS | {"pods/status": "patch"}
_OWNERS = {"replicasets.apps": "get", "statefulsets.apps": "get", "jobs.batch": "get"}
"""A move asks whether they would recreate their pods."""
_LEASE = {"leases.coordination.k8s.io": "get list watch update"}
_SECRET = {"secrets": "get patch"}
_AUTHORITY = {"configmaps": "get patch"}
_LAYOUTS = {"configmaps": "list watch patch"}
_BUILT_IN = {"pods/status": "patch", "persistentvolumes": "update"}
"""One right from each of Kubernetes' own two roles for a scheduler."""


class Right(NamedTuple):
    verb: str
    group: str
    resource: str
    subresource: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        kind = ".".join(filter(None, [self.resource, self.group]))
        named = f" {self.namespace}/{self.name}" if self.name else ""
        return f"{self.verb} {'/'.join(filter(None, [kind, self.subresource]))}{named}"


class _AccessReviewStatus(msgspec.Struct):
    allowed: bool = False


class _AccessReview(msgspec.Struct):
    status: _AccessReviewStatus


def chart_rights(deployment: Deployment) -> Iterator[Right]:
    """What the chart's own roles must grant to this part of netcost."""
    if deployment.component == "exporter":
        yield from _rights(_EXPORTER)
        if "--topology-labels" in deployment.words:
            yield from _rights({"nodes": "patch"})
        if deployment.option("--traffic-account"):
            yield from _rights({"services": "list watch"})
        secrets = deployment.option("--tls-secret")
        yield from _rights_to([*secrets, *deployment.option("--reader-secret")], _SECRET)
        yield from _rights_to([f"{name}-ca" for name in secrets], _AUTHORITY)
    else:
        yield from _rights(_EXTENDER)
        for flag, verbs in _UNLESS.items():
            yield from _rights({} if flag in deployment.words else verbs)
        yield from _rights({"nodes": "patch"} if "--policy-labels" in deployment.words else {})
        yield from _rights_when_full(deployment)
        leases = deployment.option("--lease")
        secrets = deployment.option("--plan-secret") or leases
        yield from _rights_to(leases, _LEASE)
        yield from _rights_to(secrets, _SECRET)
        yield from _rights_to([f"{name}-layouts" for name in secrets], _LAYOUTS)


def _rights_to(objects: Sequence[str], verbs: dict[str, str]) -> Iterator[Right]:
    for namespace, _, name in (text.partition("/") for text in objects):
        yield from (x._replace(namespace=namespace, name=name) for x in _rights(verbs))


def _rights_when_full(deployment: Deployment) -> Iterator[Right]:
    moves = deployment.option("--moving") in ([], ["evict"])
    preempts = "--no-preemption" not in deployment.words
    bursts = bool(deployment.option("--placeholder-class"))
    yield from _rights(_OWNERS if moves else {})
    yield from _rights(_EVICTING if moves or preempts else {})
    yield from _rights(_CLASSES if preempts or bursts else {})
    for right in _rights(_NOMINATING if preempts else _PLACEHOLDERS if bursts else {}):
        yield right._replace(namespace=deployment.metadata.namespace)


def _rights(verbs_by_resource: dict[str, str]) -> Iterator[Right]:
    for text, verbs in verbs_by_resource.items():
        kind, _, subresource = text.partition("/")
        resource, _, group = kind.partition(".")
        yield from (Right(verb, group, resource, subresource) for verb in verbs.split())


async def check_rights(api: KubeApi, parts: Sequence[Deployment]) -> Outcome:
    accounts, lacking = [], {}
    for part in parts:
        needed = [*chart_rights(part), *_rights(_BUILT_IN if part.component == "scheduler" else {})]
        allowed = await asyncio.gather(*(_may(api, part, right) for right in needed))
        accounts.append(account := f"{part.metadata.namespace}/{part.account}")
        if missing := [str(right) for right, may in zip(needed, allowed, strict=True) if not may]:
            lacking[account] = missing
    if not lacking:
        return passed(NAME, f"no right is missing for {listed(accounts)}")
    return failed(
        NAME,
        f"Rights are missing for {listed(list(lacking))}",
        evidence=[f"{account} may not {', '.join(rights)}" for account, rights in lacking.items()],
        remedy="Apply this release's chart or manifest again, which restores its roles and their "
        "bindings, or grant these rights in your own.",
    )


async def _may(api: KubeApi, part: Deployment, right: Right) -> bool:
    namespace, everyone = part.metadata.namespace, "system:serviceaccounts"
    spec = {
        "user": f"system:serviceaccount:{namespace}:{part.account}",
        "groups": [everyone, f"{everyone}:{namespace}", "system:authenticated"],
        "resourceAttributes": right._asdict(),
    }
    answer = await api.call("POST", _REVIEWS, body={"spec": spec})
    return msgspec.json.decode(answer, type=_AccessReview).status.allowed
