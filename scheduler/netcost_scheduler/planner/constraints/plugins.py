"""The filters of netcost's own plugins, among them the limits on edges."""

from collections.abc import Sequence

from netcost_scheduler.cluster.pods import PodInfo
from netcost_scheduler.planner.constraints.base import Constraint
from netcost_scheduler.planner.draft import Draft
from netcost_scheduler.plugins.profile import Profile
from netcost_scheduler.plugins.runner import Runner


class Plugins(Constraint):
    def __init__(self, draft: Draft, profile: Profile) -> None:
        super().__init__(draft)
        self._profile = profile

    def refusals(self, pod: PodInfo, nodes: Sequence[str]) -> dict[str, str]:
        return Runner(self._profile, self.draft.cluster, pod.key).filter(nodes)
