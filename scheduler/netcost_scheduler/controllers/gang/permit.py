"""Bind calls that are kept open. kube-scheduler counts a pod on its node for as long as one is.

An extender has no permit step, and an open call proves that kube-scheduler accepts the pod. A call
that fails frees the count at once, so nominations last until there is a new plan.
"""

import asyncio
from collections.abc import Mapping

from netcost.errors import NetcostError

WITHDRAWN = "its application's plan was withdrawn"


class WaitingPods:
    """Of one application, by UID. A call outlasts its plan if the next one has the same node."""

    def __init__(self) -> None:
        self.news = asyncio.Event()
        """Set when a call or a member has changed."""
        self.calls: dict[str, tuple[str, asyncio.Future[str | None]]] = {}

    async def wait(self, uid: str, node: str) -> None:
        """Returns when the pod is bound. kube-scheduler may also give the call up."""
        self.end(uid, "a newer call took its place")
        call = self.calls[uid] = node, asyncio.get_running_loop().create_future()
        self.news.set()
        try:
            if failure := await call[1]:
                raise NetcostError(failure)
        finally:
            if self.calls.get(uid) is call:
                del self.calls[uid]
            self.news.set()

    def end(self, uid: str, failure: str | None = None) -> None:
        if (call := self.calls.pop(uid, None)) and not call[1].done():
            call[1].set_result(failure)

    def keep_only(self, nodes: Mapping[str, str]) -> None:
        for uid, (node, _) in list(self.calls.items()):
            if nodes.get(uid) != node:
                self.end(uid, WITHDRAWN)
