"""From pods to the applications that they form.

A pod's workload and job are read from the pod alone. So live and offline answers agree, and need no
permission for each kind of owner.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from netcost.model.groups import AppGroup, PodGroup
from netcost.model.labels import (
    APP_GROUP,
    APP_GROUP_WORKLOAD,
    APPLICATION,
    LWS,
    LWS_GROUP,
    PATTERN,
    POD_GROUP,
    POOLS,
)
from netcost.model.objects import Pod
from netcost_scheduler.events import Event, Reason
from netcost_scheduler.workloads import app_group, native, pod_group, setpodnet, training
from netcost_scheduler.workloads.dialects import declared_by
from netcost_scheduler.workloads.model import (
    Application,
    Declaration,
    Kind,
    Member,
    Pattern,
    Terms,
)
from netcost_scheduler.workloads.patterns import pattern_of
from netcost_scheduler.workloads.pools import lists_pools

MEMBERSHIP_LABELS = {
    APPLICATION: Kind.APP_AD,
    POD_GROUP: Kind.POD_GROUP,
    APP_GROUP: Kind.APP_GROUP,
}
"""Of those that a pod has, the first names its application."""
_POOLED = {"pooled_workload": Kind.WORKLOAD, "pooled_pod": Kind.POD}
"""A workload that lists pools is to land in one of them as a whole."""


class Identity(NamedTuple):
    namespace: str
    source: str
    """The label that gives the name; else its `Kind`."""
    name: str

    @property
    def is_declared(self) -> bool:
        """Whether its pods asked to be placed as one."""
        return self.source in MEMBERSHIP_LABELS or self.is_job or self.source in _POOLED

    @property
    def is_job(self) -> bool:
        return self.source in training.OWNERS

    @property
    def kind(self) -> Kind:
        return MEMBERSHIP_LABELS.get(self.source) or _POOLED.get(self.source) or Kind(self.source)

    @property
    def labels(self) -> dict[str, str]:
        """Those that hold its name on each of its pods."""
        if self.source == Kind.LEADER_WORKER_SET:
            return dict(zip((LWS, LWS_GROUP), self.name.rsplit("-", 1), strict=True))
        named = self.source in MEMBERSHIP_LABELS
        label = self.source if named else training.NAME_LABELS.get(self.source)
        return {label: self.name} if label else {}

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


def identify(pod: Pod) -> Identity:
    """A pod that joins no application forms one with the other replicas of its workload."""
    metadata = pod.metadata
    for label in MEMBERSHIP_LABELS:
        if name := metadata.labels.get(label):
            return Identity(metadata.namespace, label, name)
    if (job := training.job_of(pod)) and native.pattern(pod)[0] is not Pattern.NONE:
        return Identity(metadata.namespace, *job)
    pooled = POOLS in metadata.annotations and lists_pools(pod)
    if pod.workload:
        source = "pooled_workload" if pooled else "workload"
        return Identity(metadata.namespace, source, pod.workload)
    return Identity(metadata.namespace, "pooled_pod" if pooled else "pod", metadata.name)


def singled_out(pod: Pod) -> Identity:
    """For a pod that is planned alone, whatever it belongs to."""
    return Identity(pod.metadata.namespace, "pod", pod.metadata.name)


def application_of_one(pod: Pod, *, app_groups: Mapping[str, AppGroup]) -> Application:
    return replace(_application(singled_out(pod), [pod], {}, app_groups, {}), wants_update=False)


def applications_of(
    identities: Iterable[Identity],
    pods: Iterable[Pod],
    *,
    pod_groups: Mapping[str, PodGroup],
    app_groups: Mapping[str, AppGroup],
    owners: training.Owners = training.NO_OWNERS,
) -> list[Application]:
    """These applications, each with its live members among `pods`. Groups are given by key."""
    members: dict[Identity, list[Pod]] = {identity: [] for identity in identities}
    for pod in pods:
        if (identity := identify(pod)) in members:
            members[identity].append(pod)
    return [
        _application(identity, found, pod_groups, app_groups, owners)
        for identity, found in members.items()
        if any(pod.live for pod in found)
    ]


def _completions(
    identity: Identity, pods: Sequence[Pod], live: Sequence[Pod], owners: training.Owners
) -> list[tuple[Pod, int]]:
    """The members that are done, so that the rest need not wait for them: a sample, and how many.

    Those of an earlier run count only if their Job is still at work, or if all that is left are
    services: a migration does not run again because a Deployment replaces its last pod.
    """
    if identity.source not in MEMBERSHIP_LABELS:  # A job's owner counts them.
        return []
    only_services = all(pod.workload and not pod.of_job for pod in live)
    began = min((pod.created_at for pod in live if pod.waiting), default=math.inf)
    at_work = {pod.workload for pod in live if pod.of_job}
    jobs = {
        job.metadata.name: job
        for job in training.jobs_in(owners).values()
        if job.spec.template.metadata.labels.get(identity.source) == identity.name
        and job.metadata.namespace == identity.namespace
    }
    # A Job waits for its replacements, so its run began before they were created.
    since = min([began, *(job.created_at for name, job in jobs.items() if name in at_work)])
    done = [
        pod
        for pod in pods
        if pod.status.phase == "Succeeded"
        and (
            only_services
            or (pod.of_job and pod.workload in at_work)
            or (pod.scheduled_at or -math.inf) >= began
        )
    ]
    seen = Counter(pod.workload for pod in done if pod.of_job)
    # Finished pods may be deleted at any time, but their Job keeps count.
    gone = (
        (job.spec.template, job.pods_done - seen[name])
        for name, job in jobs.items()
        if job.pods_done > seen[name] and (only_services or job.finished_at >= since)
    )
    return [*((pod, 1) for pod in done), *gone]


def _application(
    identity: Identity,
    found: Sequence[Pod],
    pod_groups: Mapping[str, PodGroup],
    app_groups: Mapping[str, AppGroup],
    owners: training.Owners,
) -> Application:
    """The dialect that names it gives its size. Peers and limits of all dialects count."""
    namespace, source, name = identity
    pods = sorted(
        (pod for pod in found if pod.live and not pod.gated), key=attrgetter("created_at")
    )
    job, done = Terms(), _completions(identity, found, pods, owners)
    if identity.is_job:
        pods.sort(key=training.rank_of)
        job = training.terms(identity.kind, identity.key, pods, owners)
    labels = setpodnet.terms(pods, named=source == APPLICATION, updates=job.wants_update)
    dialects = {(APPLICATION, name): labels, **({(source, name): job} if identity.is_job else {})}
    if source == POD_GROUP:
        dialects[source, name] = pod_group.terms(pod_groups.get(identity.key), name, pods)
    for title, labelled in _by_label(pods, APP_GROUP).items():
        group = app_group.find(app_groups, namespace, title)
        dialects[APP_GROUP, title] = app_group.terms(group, title, labelled)
        known = [*labelled, *(sample for sample, _ in done)]
        if group and source == APP_GROUP and (absent := _absent_workloads(group, known)):
            obstacle = f"no pod exists of its workload {absent[0]!r}"
            dialects[APP_GROUP, title] = replace(dialects[APP_GROUP, title], obstacle=obstacle)
    own = dialects.get((source, name), Terms())
    # Kubernetes runs as many of a plain workload's replicas as fit.
    size = own.size if identity.is_declared and identity.kind is not Kind.POD else 1
    completions = sum(count for _, count in done)
    pattern = pattern_of(identity.kind, pods) if identity.is_declared else None
    return Application(
        kind=identity.kind,
        namespace=namespace,
        name=name,
        members=_members(pods, list(dialects.values()), pattern),
        gated=sum(pod.gated for pod in found),
        pattern=pattern,
        size=max(size - completions if size else len(pods), 1),
        gives_size=bool(size) and not completions and not own.is_elastic,
        wants_update=labels.wants_update,
        min_resources={} if completions else own.min_resources,
        time_limit=labels.time_limit,
        timeout=own.timeout,
        obstacle=own.obstacle,
    )


def _absent_workloads(group: AppGroup, pods: Sequence[Pod]) -> list[str]:
    present = _by_label(pods, APP_GROUP_WORKLOAD)
    listed = (
        entry.workload.selector
        for entry in app_group.workloads_in(group, pods[0].metadata.namespace)
    )
    return [selector for selector in listed if selector not in present]


def _members(
    pods: Sequence[Pod], dialects: Sequence[Terms], pattern: Pattern | None
) -> tuple[Member, ...]:
    # Two dialects' ranks cannot be compared, so the first that has any orders all pods.
    ranks = next((terms.start_ranks for terms in dialects if terms.start_ranks), {})
    events: dict[str, list[Event]] = {pod.key: _overruled(pod) for pod in pods}
    for key, event in (entry for terms in dialects for entry in terms.events):
        events[key].append(event)

    def member(pod: Pod) -> Member:
        annotated = declared_by(pod.metadata.annotations)
        spread, problems = native.spread(pod, in_collective=bool(pattern))
        start_when, more_problems = native.start_when(pod)
        problems += more_problems + _pattern_problems(pod, pattern)
        peers = (peer for terms in dialects for peer in terms.peers.get(pod.key, ()))
        return Member(
            pod=pod,
            declaration=Declaration(
                (*annotated.peers, *peers), (*annotated.events, *problems, *events[pod.key])
            ),
            spread=spread,
            start_rank=ranks.get(pod.key, math.inf),
            start_when=start_when,
        )

    return tuple(map(member, pods))


def _pattern_problems(pod: Pod, used: Pattern | None) -> list[Event]:
    named, problems = native.pattern(pod)
    if named in (None, used or Pattern.NONE):
        return problems
    cause = (
        "another member's counts" if identify(pod).is_declared else "the pod is of no application"
    )
    return [Event(Reason.INVALID_ANNOTATION, f"`{PATTERN}`: {cause}; ignored")]


def _overruled(pod: Pod) -> list[Event]:
    if not (pod.metadata.labels.get(APPLICATION) and pod.metadata.labels.get(POD_GROUP)):
        return []
    message = f"`{POD_GROUP}`: `{APPLICATION}` already names the pod's application; ignored"
    return [Event(Reason.INVALID_LABEL, message)]


def _by_label(pods: Iterable[Pod], label: str) -> dict[str, list[Pod]]:
    groups: dict[str, list[Pod]] = {}
    for pod in pods:
        if value := pod.metadata.labels.get(label):
            groups.setdefault(value, []).append(pod)
    return groups
