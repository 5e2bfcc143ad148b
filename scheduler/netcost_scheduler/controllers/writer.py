"""All that the scheduler writes to Kubernetes, which it does only beside the leader."""

import secrets

from netcost.errors import NetcostError
from netcost.kube.api import MERGE_PATCH, KubeApi
from netcost.kube.events import EventRecorder
from netcost.kube.lease import Leadership
from netcost.model.objects import Pod
from netcost.serving import run_together
from netcost_scheduler.notices import Notice, Reason
from netcost_scheduler.sources.objects import pod_path

RETRY_ANNOTATION = "netcost.io/retry"


class Writer:
    """With no `leadership` it always writes."""

    def __init__(self, api: KubeApi, leadership: Leadership | None) -> None:
        self._api = api
        self._leadership = leadership
        self._events = EventRecorder(api, component="netcost-scheduler")

    @property
    def leading(self) -> bool:
        return self._leadership is None or self._leadership.held

    async def run(self) -> None:
        following = [self._leadership.run()] if self._leadership else []
        await run_together(self._events.run(), *following)

    def tell(self, pod: Pod, notice: Notice) -> None:
        if self.leading:
            warning = notice.reason is not Reason.REMEASURED
            self._events.record(pod, notice.reason, notice.message, warning=warning)

    async def wake(self, pod: Pod) -> None:
        """kube-scheduler retries a pod at once when it changes, but else only after 5 minutes."""
        await self._require_lead()
        metadata = pod.metadata
        change = {"uid": metadata.uid, "annotations": {RETRY_ANNOTATION: secrets.token_hex(4)}}
        path = pod_path(metadata.namespace, metadata.name)
        await self._api.call("PATCH", path, body={"metadata": change}, content_type=MERGE_PATCH)

    async def bind(self, *, namespace: str, name: str, uid: str, node: str) -> None:
        await self._require_lead()
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": name, "uid": uid},
            "target": {"kind": "Node", "name": node},
        }
        await self._api.call("POST", f"{pod_path(namespace, name)}/binding", body=binding)

    async def _require_lead(self) -> None:
        if self._leadership and not await self._leadership.confirm():
            raise NetcostError("the kube-scheduler beside this extender does not hold the Lease")
