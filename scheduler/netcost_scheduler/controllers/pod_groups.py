"""Keeps the status of the PodGroups whose pods netcost places, as upstream's controller does.

It counts only the group's own namespace, where upstream counts all.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from netcost.errors import NetcostError
from netcost.model.groups import PodGroup, PodGroupStatus
from netcost.model.labels import POD_GROUP
from netcost.model.objects import KubeObject, Pod
from netcost_scheduler.kube.context import OptionalInformers
from netcost_scheduler.kube.roster import ApplicationInformer
from netcost_scheduler.kube.writer import Writer
from netcost_scheduler.workloads.grouping import Identity

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.5
"""A pod that finishes leaves one watch a moment before or after it enters another."""


def status_of(group: PodGroup, pods: Sequence[Pod], *, now: datetime) -> PodGroupStatus:
    if group.status.phase in ("Failed", "Finished"):
        return group.status
    needed = max(group.spec.min_member or 1, 1)
    counts = Counter(pod.status.phase for pod in pods)
    running, succeeded, failed = counts["Running"], counts["Succeeded"], counts["Failed"]
    phases = {
        "Pending": len(pods) < needed,
        "Finished": succeeded >= needed,
        "Failed": failed and failed + running + succeeded >= needed,
        "Running": running + succeeded >= needed,
        "Scheduling": True,
    }
    phase = next(name for name, holds in phases.items() if holds)
    owners = min(filter(None, map(_owners, pods)), default="")
    return PodGroupStatus(
        phase=phase,
        occupied_by=group.status.occupied_by or owners,
        running=running,
        succeeded=succeeded,
        failed=failed,
        schedule_start_time=group.status.schedule_start_time
        or (None if phase == "Pending" else now.replace(microsecond=0)),
    )


def _owners(pod: Pod) -> str:
    names = (f"{pod.metadata.namespace}/{owner.name}" for owner in pod.metadata.owner_references)
    return ",".join(sorted(names))


class PodGroupKeeper:
    def __init__(
        self, *, roster: ApplicationInformer, context: OptionalInformers, writer: Writer
    ) -> None:
        self._roster = roster
        self._groups = context[PodGroup]
        self._writer = writer
        self._changed: set[Identity] = set()
        self._ours: set[Identity] = set()
        """So that a group is still known as ours when its last pod has gone."""
        roster.listeners.append(self._on_pod)
        context.listeners.append(self._on_object)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            self._changed = {found for found in self._changed if self._group(found)}
            for identity in list(self._changed) if self._writer.leading else ():
                self._changed.discard(identity)
                await self._update(identity)

    async def _update(self, identity: Identity) -> None:
        group, pods = self._group(identity), self._roster.pods(identity)
        if any(map(self._roster.is_ours, pods)):
            self._ours.add(identity)
        if group and identity in self._ours:
            status = status_of(group, pods, now=datetime.now(UTC))
            try:
                if status != group.status:
                    await self._writer.set_status(group, status)
            except NetcostError as error:
                log.warning("cannot write the status of PodGroup %s: %s", group.key, error)
                self._changed.add(identity)
                await asyncio.sleep(10 * _PAUSE_SECONDS)

    def _group(self, identity: Identity) -> PodGroup | None:
        return self._groups.get(f"{identity.namespace}/{identity.name}")

    def _on_pod(self, identity: Identity) -> None:
        if identity.source == POD_GROUP:
            self._changed.add(identity)

    def _on_object(self, changed: KubeObject) -> None:
        if isinstance(changed, PodGroup):
            identity = Identity(changed.metadata.namespace, POD_GROUP, changed.metadata.name)
            self._changed.add(identity)
            if changed.key not in self._groups:
                self._ours.discard(identity)
