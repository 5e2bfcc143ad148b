"""What a pod asks for that netcost can neither count nor measure, or does not know."""

from collections.abc import Iterator

from netcost.model.labels import KUBEFLOW_JOB
from netcost.model.second_networks import is_fabric
from netcost_scheduler.cache.device_classes import Devices
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.events import Event, Reason
from netcost_scheduler.workloads.grouping import identify
from netcost_scheduler.workloads.training import job_of


def device_events(pod: PodInfo, devices: Devices) -> Iterator[Event]:
    if KUBEFLOW_JOB in pod.pod.metadata.labels and not job_of(pod.pod):
        message = f"`{KUBEFLOW_JOB}`: netcost does not know this kind of job; ignored"
        yield Event(Reason.INVALID_LABEL, message)
    if pod.pod.spec.resource_claims and devices.supply([pod.pod]) is None:
        message = (
            "`resourceClaims`: left to kube-scheduler's filter, since netcost cannot count them"
        )
        if identify(pod.pod).is_job:
            message += "; the job's pods are placed one by one, not all or nothing"
        yield Event(Reason.DEVICES_NOT_PLANNED, message)
    for resource, amount in pod.requests.items():
        if amount and is_fabric(resource):
            message = f"`{resource}`: that fabric was not measured; the nodes' own network was used"
            yield Event(Reason.FABRIC_UNMEASURED, message)
