"""What a cluster would hold once some manifests were applied to it."""

from collections import defaultdict
from collections.abc import Collection
from itertools import count, islice
from typing import NamedTuple

from msgspec.structs import replace

from netcost.errors import InputError
from netcost.model.groups import AppGroup, PodGroup
from netcost.model.inventory import Inventory
from netcost.model.objects import KubeObject, Pod
from netcost.model.storage import PersistentVolume, PersistentVolumeClaim
from netcost.model.workloads import Workload
from netcost_scheduler.applications.grouping import applications_of, identify
from netcost_scheduler.applications.model import Application
from netcost_scheduler.cluster.resources import requested

MAX_PODS = 10_000
"""In all manifests together."""


class Submission(NamedTuple):
    objects: Inventory
    applications: list[Application]
    """Those that the manifests have pods of, in the manifests' order."""


def submit(manifests: Inventory, cluster: Inventory) -> Submission:
    """A pod that runs keeps its node, unless its workload's template has changed."""
    sources = [found for found in manifests if _makes_pods(found)]
    _check(sources)
    pods = cluster.by_key(Pod)
    for pod in manifests[Pod]:
        known = pods.get(pod.key)
        pods[pod.key] = _relabelled(known, pod) if known and known.live else pod
    replicas = defaultdict(list)
    for pod in pods.values():
        replicas[pod.metadata.namespace, pod.workload].append(pod)

    claims: list[KubeObject] = []
    for workload in (found for found in sources if isinstance(found, Workload)):
        existing = replicas[workload.metadata.namespace, workload.metadata.name]
        for pod in _roll_out(workload, existing, pods):
            claims += workload.claims(pod.metadata.name)
    # Applying a claim or a volume again does not undo its binding, so the cluster's comes last.
    stored = (*cluster[PersistentVolumeClaim], *cluster[PersistentVolume])
    others = (x for x in (*claims, *cluster, *manifests, *stored) if not isinstance(x, Pod))
    objects = Inventory([*others, *pods.values()])
    applications = applications_of(
        (
            identify(found.pod(0) if isinstance(found, Workload) else pods[found.key])
            for found in sources
        ),
        pods.values(),
        pod_groups=objects.by_key(PodGroup),
        app_groups=objects.by_key(AppGroup),
    )
    return Submission(objects, applications)


def _makes_pods(found: KubeObject) -> bool:
    """A DaemonSet's pods have no choice of node, and a Deployment speaks for its ReplicaSets."""
    if isinstance(found, Workload):
        owned = any(owner.kind == "Deployment" for owner in found.metadata.owner_references)
        return found.kind != "DaemonSet" and not owned
    return isinstance(found, Pod)


def _check(sources: Collection[KubeObject]) -> None:
    total = sum(found.size if isinstance(found, Workload) else 1 for found in sources)
    if total > MAX_PODS:
        raise InputError(f"the manifests have {total:,} pods; the limit is {MAX_PODS:,}")
    seen = set()
    for found in sources:
        if (title := f"{type(found).__name__.lower()} {found.key}") in seen:
            raise InputError(f"the manifests define the {title} twice")
        seen.add(title)


def _relabelled(known: Pod, given: Pod) -> Pod:
    """A pod that has a node can change in its labels and annotations alone."""
    metadata = replace(
        known.metadata,
        labels=known.metadata.labels | given.metadata.labels,
        annotations=known.metadata.annotations | given.metadata.annotations,
    )
    return replace(known if known.spec.node_name else given, metadata=metadata)


def _roll_out(workload: Workload, existing: list[Pod], pods: dict[str, Pod]) -> list[Pod]:
    """Brings `pods` to the end of the workload's rollout, and returns the new ones."""
    current = 0
    for pod in existing:
        if pod.live and _follows(pod, workload.spec.template):
            current += 1
        elif pod.live or workload.kind == "StatefulSet":  # Its successor needs the name.
            pods.pop(pod.key, None)
    unused = (n for n in count(workload.spec.ordinals.start) if f"{workload.key}-{n}" not in pods)
    new = [workload.pod(ordinal) for ordinal in islice(unused, max(workload.size - current, 0))]
    pods.update((pod.key, pod) for pod in new)
    return new


def _follows(pod: Pod, template: Pod) -> bool:
    """Whether the pod has what the template gives it. Controllers and webhooks add more."""
    requests = [requested(container.resources).items() for container in pod.spec.containers]
    return (
        template.metadata.labels.items() <= pod.metadata.labels.items()
        and template.metadata.annotations.items() <= pod.metadata.annotations.items()
        and template.spec.node_selector.items() <= pod.spec.node_selector.items()
        and all(
            any(requested(container.resources).items() <= given for given in requests)
            for container in template.spec.containers
        )
    )
