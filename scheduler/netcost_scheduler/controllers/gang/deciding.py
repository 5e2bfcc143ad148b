"""Measures and searches for an application, off the path of kube-scheduler's calls."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

from netcost.model.groups import PodGroup
from netcost.model.inventory import Inventory
from netcost_scheduler import clock
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.controllers.measurer import Measurer, Wanted, unconfirmed
from netcost_scheduler.controllers.metrics import Metrics
from netcost_scheduler.events import Event
from netcost_scheduler.framework.profile import Profile
from netcost_scheduler.kube.context import OptionalInformers
from netcost_scheduler.kube.roster import Gathering
from netcost_scheduler.planner.decision import Code, Decision
from netcost_scheduler.planner.offers import Offer
from netcost_scheduler.planner.planning import TimeLimits, plan
from netcost_scheduler.planner.policy import Policy
from netcost_scheduler.settings import GangSettings
from netcost_scheduler.solver import warm_up

_CONCURRENT_SEARCHES = 2
"""A namespace gets one, so that its long searches keep no other waiting."""
_PROVISIONAL_SHARE = 0.1
"""Of the wait for a measurement."""
_PLANS_TO_CONFIRM = 5
_A_YEAR = 365 * 86400.0


@dataclass(kw_only=True, eq=False)
class Decider:
    cluster: Cluster
    context: OptionalInformers
    profile: Profile
    settings: GangSettings
    measurer: Measurer
    metrics: Metrics

    def __post_init__(self) -> None:
        self.compiled = asyncio.Event()
        self._limits = TimeLimits(self.settings.default_time_limit, self.settings.max_time_limit)
        self._turns = asyncio.Semaphore(_CONCURRENT_SEARCHES)
        self._tenants: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def compile(self) -> None:
        await asyncio.to_thread(warm_up)
        self.compiled.set()

    async def update(
        self, gathering: Gathering, offers: Mapping[str, Offer], policy: Policy, *, since: float
    ) -> Event | None:
        """Refreshes round trips and load, and then the busiest links of a provisional plan."""
        if not self.measurer.wait:
            return None

        async def then() -> Wanted:
            brief = min(self.measurer.wait * _PROVISIONAL_SHARE, self._limits.cap)
            limits = self._limits._replace(cap=brief)
            decision = await self._search(gathering, offers, limits, policy)
            return self.measurer.wanted_for(decision.links, decision.placements.values())

        await self.compiled.wait()
        return await self.measurer.update(list, then, since=since)

    async def decide(
        self, gathering: Gathering, offers: Mapping[str, Offer], policy: Policy
    ) -> Decision:
        """A plan stands once its hard limits are measured. Each one that fails teaches the next."""
        await self.compiled.wait()
        for _ in range(_PLANS_TO_CONFIRM):
            chosen_on = self.cluster.measurements
            decision = await self._search(gathering, offers, self._limits, policy)
            self.metrics.plans.labels(decision.code or "fits").inc()
            limits = await self.measurer.confirm(decision.links, chosen_on)
            if limits is None:
                return decision
            if not limits.broken:
                doubts = {event: list(decision.placements) for event in unconfirmed(limits)}
                return replace(decision, events={**decision.events, **doubts})
        refusal = f"the links of {_PLANS_TO_CONFIRM} plans in a row broke a limit when measured"
        return Decision(application=gathering.application, refusal=refusal, code=Code.OUT_OF_TIME)

    async def _search(
        self, gathering: Gathering, offers: Mapping[str, Offer], limits: TimeLimits, policy: Policy
    ) -> Decision:
        skipped = 0.0
        tenant = self._tenants.setdefault(gathering.application.namespace, asyncio.Lock())
        async with tenant, self._turns:
            members = [member.pod for member in gathering.application.members]
            try:
                with self.metrics.searches.time():
                    (decision,) = await asyncio.to_thread(
                        plan,
                        self.cluster.still(afresh=members),
                        [gathering.application],
                        objects=inventory_for(gathering, self.context),
                        profile=self.profile,
                        clock=lambda: clock.now() + skipped,
                        time_limits=limits,
                        offers=offers,
                        max_members=self.settings.max_members,
                        policy=policy,
                    )
            finally:
                skipped = _A_YEAR  # A thread cannot be cancelled, but its time can run out.
        return decision


def inventory_for(gathering: Gathering, context: OptionalInformers) -> Inventory:
    """Groups and jobs say how many pods a victim needs."""
    jobs = (job for found in context.owners.values() for job in found.values())
    claims = *context.nominated_claims(), *gathering.expected_claims
    return context.inventory([*claims, *context[PodGroup].values(), *jobs])
