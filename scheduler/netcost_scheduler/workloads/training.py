"""Training jobs' dialect: the labels that their operators give pods, and what the owner adds.

If the owner cannot be read, the job starts once no more pods arrive. So a missing CRD or permission
costs only a second's wait.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, cast

from netcost.model import jobs, labels
from netcost.model.inventory import Inventory
from netcost.model.jobs import LAUNCHER, LEADER, WORKER, Role, TrainingJob
from netcost.model.objects import KubeObject, Pod
from netcost.model.workloads import Job, Workload
from netcost_scheduler.workloads.dialects import declared_by
from netcost_scheduler.workloads.model import Kind, Pattern, Terms

_KUBEFLOW: dict[Kind, type[KubeObject]] = {
    Kind.PYTORCH_JOB: jobs.PyTorchJob,
    Kind.TF_JOB: jobs.TFJob,
    Kind.XGBOOST_JOB: jobs.XGBoostJob,
    Kind.PADDLE_JOB: jobs.PaddleJob,
    Kind.JAX_JOB: jobs.JAXJob,
    Kind.MPI_JOB: jobs.MPIJob,
}
OWNERS: dict[str, type[KubeObject]] = {
    **dict(_KUBEFLOW.items()),
    Kind.JOB_SET: jobs.JobSet,
    Kind.VOLCANO_JOB: jobs.VolcanoJob,
    Kind.LEADER_WORKER_SET: jobs.LeaderWorkerSet,
    Kind.INDEXED_JOB: Job,
}
Owners = Mapping[str, Mapping[str, KubeObject]]
"""For each kind of job, its objects by key."""
NO_OWNERS: Owners = {kind: {} for kind in OWNERS}
NAME_LABELS: dict[str, str] = {
    **dict.fromkeys(_KUBEFLOW, labels.KUBEFLOW_JOB),
    Kind.JOB_SET: labels.JOB_SET,
    Kind.VOLCANO_JOB: labels.VOLCANO_JOB,
}

_KUBEFLOW_KINDS = {
    **{owner.__name__: kind for kind, owner in _KUBEFLOW.items()},
    **{f"{owner.__name__.lower()}-controller": kind for kind, owner in _KUBEFLOW.items()},
    "mpi-operator": Kind.MPI_JOB,
}
"""By owner or by operator. An MPI launcher is owned by a Job of its own."""
_ROLE_KEYS = (
    labels.KUBEFLOW_REPLICA_TYPE,
    labels.KUBEFLOW_ROLE,
    labels.JOB_SET_ROLE,
    labels.VOLCANO_TASK,
)
_INDEX_KEYS = (
    labels.KUBEFLOW_INDEX,
    labels.VOLCANO_INDEX,
    labels.LWS_INDEX,
    labels.COMPLETION_INDEX,
)
_LEADING_ROLES = ("master", "chief", LEADER, "driver", "mpimaster", LAUNCHER)
_ORDINAL = re.compile(r"(?<![0-9])[0-9]{1,9}\Z")


class JobRank(NamedTuple):
    """A pod's place in its job. Its replacement has the same, and a ring follows their order."""

    follows: bool
    role: str
    child_job: int
    number: int


def job_of(pod: Pod) -> tuple[Kind, str] | None:
    """The kind and the name of the training job that the pod belongs to."""
    metadata = pod.metadata
    if name := metadata.labels.get(labels.KUBEFLOW_JOB):
        makers = [owner.kind for owner in metadata.owner_references]
        makers.append(metadata.labels.get(labels.KUBEFLOW_OPERATOR, ""))
        if kind := next(filter(None, map(_KUBEFLOW_KINDS.get, makers)), None):
            return kind, name
    for kind in Kind.JOB_SET, Kind.VOLCANO_JOB:
        if name := metadata.labels.get(NAME_LABELS[kind]):
            return kind, name
    if (name := metadata.labels.get(labels.LWS)) and _said(pod, [labels.LWS_SIZE]) != "1":
        group = metadata.labels.get(labels.LWS_GROUP)
        return (Kind.LEADER_WORKER_SET, f"{name}-{group}") if group else None
    if _said(pod, [labels.COMPLETION_INDEX]) and pod.of_job and (name := pod.workload):
        return (Kind.INDEXED_JOB, name) if _has_pattern(pod) or _needs_its_like(pod) else None
    return None


def _has_pattern(pod: Pod) -> bool:
    return labels.PATTERN in pod.metadata.annotations


def _needs_its_like(pod: Pod) -> bool:
    """Whether it shows that it talks to the other pods of its Job. A subdomain is their address."""
    if pod.spec.subdomain or any(container.has_rendezvous for container in pod.spec.containers):
        return True
    own = pod.metadata
    names = {pod.workload, *map(own.labels.get, labels.APP_NAMES)} - {None}
    return any(
        peer.name in names or (peer.selector is not None and peer.selector.matches(own.labels))
        for peer in declared_by(own.annotations).peers
        if peer.namespace in (None, own.namespace)
    )


def rank_of(pod: Pod) -> JobRank:
    """Without an index, the number that ends its name has to do."""
    role = _said(pod, _ROLE_KEYS).lower()
    if in_group := pod.metadata.labels.get(labels.LWS_INDEX):
        role = LEADER if in_group == "0" else WORKER
    index = _said(pod, _INDEX_KEYS) or ("" if role == LAUNCHER else pod.metadata.name)
    child_job = _number(_said(pod, [labels.JOB_SET_INDEX]))
    return JobRank(role not in _LEADING_ROLES, role, child_job, _number(index))


def cannot_gather(pod: Pod) -> bool:
    """Whether its job's pods must be placed one by one.

    With exclusive placement, an operator creates the other pods only once the first has a node.
    """
    annotations = pod.metadata.annotations
    return labels.LWS_EXCLUSIVE in annotations or (
        labels.JOB_SET_EXCLUSIVE in annotations and labels.JOB_SET_SELECTS not in annotations
    )


def terms(kind: Kind, key: str, pods: Sequence[Pod], owners: Owners) -> Terms:
    """Only pods that are sure to come are waited for. With no owner, none is."""
    if any(map(cannot_gather, pods)):
        return Terms(size=1)
    owner, has_links = owner_of(kind, key, owners), len(pods) > 1
    if isinstance(owner, Workload):
        # Pods that never all run at once cannot need each other, whatever they show.
        in_waves = (owner.spec.completions or 0) > owner.spec.parallelism
        # With an index done it has started, even if no pod of it runs at the moment.
        if owner.pods_done or (in_waves and not any(map(_has_pattern, pods))):
            return Terms(size=1)
        return Terms(size=owner.size or None, wants_update=has_links and not in_waves)
    if not isinstance(owner, TrainingJob):
        return Terms(wants_update=has_links)
    roles, names = _roles(owner, owners), {rank_of(pod).role for pod in pods}
    present = [role for role in roles if role.name in names]
    turns, allegiances = {r.after for r in present}, set(map(_allegiance, present))
    due = [role for role in roles if role.after in turns and _allegiance(role) in allegiances]
    total = sum(role.pods for role in due)
    optional = sum(role.optional for role in due)
    size = min(owner.min_available or total - optional, total)
    steps = _numbered({role.name: role.after for role in roles})
    return Terms(
        size=max(size, 1) if total else None,
        is_elastic=size < total,
        wants_update=has_links,
        # A pod that exists has had its wait.
        start_ranks={p.key: 0 if p.metadata.uid else steps.get(rank_of(p).role, 0) for p in pods},
    )


def owner_of(kind: Kind, key: str, owners: Owners) -> KubeObject | None:
    """A LeaderWorkerSet's groups are named after it."""
    return owners[kind].get(key.rpartition("-")[0] if kind is Kind.LEADER_WORKER_SET else key)


def next_stage(kind: Kind, key: str, pods: Collection[Pod], owners: Owners) -> Collection[Pod]:
    """The first stage that has a waiting pod. It starts as one, though pods of others are left."""
    stages = _numbered({r.name: r.stage for r in _roles(owner_of(kind, key, owners), owners)})
    if not any(stages.values()):
        return pods
    staged = [(stages.get(rank_of(pod).role, 0), pod) for pod in pods]
    first = min((stage for stage, pod in staged if pod.waiting), default=None)
    return [pod for stage, pod in staged if first in (stage, None)]


def later_roles(owner: TrainingJob, pods: Collection[Pod], owners: Owners) -> list[Role]:
    """Those that are created only once some of these pods run, and that the job needs as well."""
    roles = _roles(owner, owners)
    steps = _numbered({role.name: role.after for role in roles})
    is_elastic = 0 < (owner.min_available or 0) < sum(role.pods for role in roles)
    if is_elastic or not any(steps.values()) or any(map(cannot_gather, pods)):
        return []
    names = {rank_of(pod).role for pod in pods}
    return [
        role
        for role in roles
        if any(
            (first.stage, _allegiance(first)) == (role.stage, _allegiance(role))
            for first in roles
            if first.name in names and steps[first.name] < steps[role.name]
        )
    ]


def _allegiance(role: Role) -> tuple[object, ...]:
    """Roles that differ in this have other schedulers, or are of other applications."""
    joins = (labels.APPLICATION, labels.POD_GROUP, labels.APP_GROUP)
    return (
        role.says("spec", "schedulerName") or role.default_scheduler,
        role.says("metadata", "annotations", labels.PATTERN).strip().lower() == Pattern.NONE,
        *(role.says("metadata", "labels", label) for label in joins),
    )


def owners_in(objects: Inventory) -> Owners:
    """A Job is a `Workload` if it was read from a file."""
    jobs = {job.key: job for job in (*objects[Workload], *objects[Job]) if job.kind == "Job"}
    return {**{name: objects.by_key(kind) for name, kind in OWNERS.items()}, Kind.INDEXED_JOB: jobs}


def jobs_in(owners: Owners) -> Mapping[str, Workload]:
    """All Jobs, Indexed or not."""
    return cast(Mapping[str, Workload], owners[Kind.INDEXED_JOB])


def _roles(owner: KubeObject | None, owners: Owners) -> list[Role]:
    return owner.roles(jobs_in(owners)) if isinstance(owner, TrainingJob) else []


def _numbered(conditions: Mapping[str, frozenset[str]]) -> dict[str, int]:
    """Equal conditions get one number, and an empty one comes first."""
    distinct = list(dict.fromkeys(sorted(conditions.values(), key=bool)))
    return {name: distinct.index(condition) for name, condition in conditions.items()}


def _said(pod: Pod, keys: Sequence[str]) -> str:
    """Older versions of the controllers wrote some of these as annotations alone."""
    for key in keys:
        if value := pod.metadata.labels.get(key) or pod.metadata.annotations.get(key):
            return value
    return ""


def _number(text: str) -> int:
    return int(found[0]) if (found := _ORDINAL.search(text)) else -1
