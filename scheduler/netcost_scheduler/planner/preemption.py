"""Makes room for some pods: first a complete placement, and then the cheapest way to one.

kube-scheduler looks for victims on one node only, and an extender cannot make it start.
"""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.planner.budgets import DisruptionBudgets
from netcost_scheduler.planner.placing import Placer
from netcost_scheduler.planner.policy import Policy
from netcost_scheduler.planner.simulation import Simulation
from netcost_scheduler.planner.victim_program import clearing_for, promising_nodes, returned
from netcost_scheduler.planner.victims import Victim, Victims, is_leaving, outranked_by
from netcost_scheduler.solver import Status
from netcost_scheduler.solver.clearing import Clearing
from netcost_scheduler.workloads.priorities import priority_of

_FIRST_NODES = 64
"""Or two for each pod. A large cluster is cleared in growing parts, until one holds a placement."""
_WIDENING = 8
_VICTIMS_ELSEWHERE = 256
"""That the program may take from other nodes, only for the quota that they use."""
_PROPOSALS = 12
_NO_USE = "it would not fit even without the pods that it outranks"

_Placements = dict[str, str]
"""In an order in which each pod passes the filters."""


@dataclass
class PreemptionPlan:
    """What was made of it."""

    placed: list[str] = field(default_factory=list)
    """Empty if there is no way."""
    evicted: list[PodInfo] = field(default_factory=list)
    awaited: list[PodInfo] = field(default_factory=list)
    """The terminating pods whose room it takes."""
    hindrance: str | None = None
    """Why no eviction helps, if there are pods that it outranks."""
    retry_at: float = math.inf
    frees_quota: bool = False
    """Whether those pods hold all the quota that it lacks."""


def make_room(
    pods: Sequence[PodInfo],
    placer: Placer,
    *,
    policy: Policy,
    budgets: DisruptionBudgets,
    until: float,
) -> PreemptionPlan:
    """The simulation has the pods afterwards, and not the victims. Or nothing has changed."""
    simulation, quotas = placer.filters.simulation, placer.filters.quotas
    outranks = outranked_by(pods, quotas)
    present = [pod for pod in simulation.cluster.pods.values() if pod.node]
    if not any(outranks(pod.pod) for pod in present):
        return PreemptionPlan()
    if doubt := _doubt(pods, simulation):
        return PreemptionPlan(hindrance=doubt)
    leaving = [pod for pod in present if is_leaving(pod.pod, now=policy.now)]
    nominees = _nominees(pods, simulation)
    for key, node in nominees.items():
        simulation.place(key, node)
    room = _clear(pods, leaving, placer, policy=policy, budgets=budgets, until=until)
    simulation.take_back(nominees)
    return room


def _claim_devices(pods: Sequence[PodInfo]) -> bool:
    return any(pod.pod.spec.resource_claims for pod in pods)


def _doubt(pods: Sequence[PodInfo], simulation: Simulation) -> str | None:
    """Why kube-scheduler might refuse the pods even where a plan has made room for them."""
    if _claim_devices(pods) and not simulation.cluster.platform.devices.supply(x.pod for x in pods):
        return "only kube-scheduler knows which devices its claims could get"
    # The claims of a pod that does not exist yet may come with it.
    claims = [key for pod in pods if pod.pod.metadata.uid for key in pod.pod.claim_keys]
    obstacles = ((key, simulation.storage.obstacle(key)) for key in claims)
    return next((f"the claim {key} {found}" for key, found in obstacles if found), None)


def _nominees(pods: Sequence[PodInfo], simulation: Simulation) -> dict[str, str]:
    """kube-scheduler has preempted for these, and gives their room to no pod that is not higher."""
    own, priority = {pod.key for pod in pods}, priority_of(pod.pod for pod in pods)
    return {
        key: node
        for key, other in simulation.cluster.pods.items()
        if (node := other.pod.status.nominated_node_name) in simulation.cluster.nodes
        and not other.node
        and other.pod.waiting
        and other.pod.spec.priority >= priority
        and key not in own
    }


def _clear(
    pods: Sequence[PodInfo],
    leaving: Sequence[PodInfo],
    placer: Placer,
    *,
    policy: Policy,
    budgets: DisruptionBudgets,
    until: float,
) -> PreemptionPlan:
    simulation, quotas = placer.filters.simulation, placer.filters.quotas
    # Nobody is evicted for room that is on its way to being free.
    simulation.evict(leaving)
    victims = Victims(pods, simulation, policy=policy, quotas=quotas, budgets=budgets)
    trials = _EvictionTrials(pods, placer, until)
    hindrance = _Search(trials, victims).run() if victims.candidates or leaving else None
    if trials.placements is None:
        trials.remove(())
        frees_quota = all(
            sum(returned(ceiling, victims.candidates)) >= ceiling.excess
            for ceiling in quotas.ceilings(pods)
        )
        simulation.reinstate(leaving)
        hindrance = victims.protection or hindrance
        return PreemptionPlan(
            hindrance=hindrance, retry_at=victims.exempt_until, frees_quota=frees_quota
        )
    evicted = [pod for victim in trials.needed for pod in victim.pods]
    awaited = trials.awaited(leaving)
    for key, node in trials.placements.items():
        simulation.place(key, node)
    budgets.spend(pod.pod for pod in evicted)
    return PreemptionPlan(list(trials.placements), evicted, awaited)


class _EvictionTrials:
    """Tries the pods with one set of victims after another, and keeps the last that worked."""

    def __init__(self, pods: Sequence[PodInfo], placer: Placer, until: float) -> None:
        self.pods = pods
        self.placer = placer
        self.simulation = placer.filters.simulation
        self.placements: _Placements | None = None
        self.needed: set[Victim] = set()
        """Those without whom the placements hold."""
        self._until = until
        self._gone: set[Victim] = set()

    @property
    def seconds_left(self) -> float:
        return self._until - self.placer.clock()

    def remove(self, victims: Iterable[Victim]) -> None:
        """Just these are out of the simulation afterwards."""
        gone = set(victims)
        self.simulation.reinstate([pod for victim in self._gone - gone for pod in victim.pods])
        self.simulation.evict([pod for victim in gone - self._gone for pod in victim.pods])
        self._gone = gone

    def fits_without(self, victims: Collection[Victim], *, share: float) -> bool:
        """Searches for this share of the time that is left."""
        self.remove(victims)
        result = self.placer.search(
            self.pods, until=self.placer.clock() + share * self.seconds_left
        )
        if result.refusal is None:
            self.placements = {key: self.simulation.cluster.pods[key].node for key in result.placed}
            self.needed = set(victims)
            self.simulation.take_back(result.placed)
        return result.refusal is None

    def spare_by_searching(self) -> None:
        """Each that another placement does without, for as long as there is time."""

        def spare(victims: Sequence[Victim]) -> bool:
            rest = self.needed.difference(victims)
            return self.seconds_left > 0 and self.fits_without(rest, share=1 / 16)

        _halving(_most_important_first(self.needed), spare)

    def spare_bystanders(self) -> None:
        """Each that this very placement does without."""

        def spare(victims: Sequence[Victim]) -> bool:
            self.remove(self.needed.difference(victims))
            if holds := self._holds_beside([pod for victim in victims for pod in victim.pods]):
                self.needed.difference_update(victims)
            return holds

        _halving(_most_important_first(self.needed), spare)
        self.remove(self.needed)

    def awaited(self, leaving: Sequence[PodInfo]) -> list[PodInfo]:
        """Puts back those that are not in the way, and returns the others."""
        in_the_way = {pod.key for pod in leaving}

        def put_back(victims: Sequence[Victim]) -> bool:
            self.simulation.reinstate(pods := [victim.pods[0] for victim in victims])
            if holds := self._holds_beside(pods):
                in_the_way.difference_update(pod.key for pod in pods)
            else:
                self.simulation.evict(pods)
            return holds

        _halving([Victim([pod]) for pod in leaving], put_back)
        return [pod for pod in leaving if pod.key in in_the_way]

    def _holds_beside(self, back: Sequence[PodInfo]) -> bool:
        """Without rules among pods, only the nodes of those that came back can have changed."""
        filters, nodes = self.placer.filters, {pod.node for pod in back}
        if self.placer.lack() or filters.quotas.refusal(self.pods):
            return False
        far_reaching = any(map(_has_rules, (*self.pods, *back)))
        placements = (self.placements or {}).items()
        doubtful = [(key, node) for key, node in placements if far_reaching or node in nodes]
        placed = []
        for key, node in doubtful:
            if not filters.passing(self.simulation.cluster.pods[key], [node]):
                break
            self.simulation.place(key, node)
            placed.append(key)
        self.simulation.take_back(placed)
        return len(placed) == len(doubtful)


class _Search:
    def __init__(self, trials: _EvictionTrials, victims: Victims) -> None:
        self._trials = trials
        self._victims = victims
        filters, pods = trials.placer.filters, trials.pods
        self._ceilings = [found for found in filters.quotas.ceilings(pods) if found.excess > 0]
        self._nodes = promising_nodes(
            pods, filters.suitable(pods), victims.candidates, trials.simulation
        )
        self._width = max(_FIRST_NODES, 2 * len(pods))

    def run(self) -> str | None:
        """Leaves the trials with a placement. Or without, and says why if anyone could go."""
        trials, victims = self._trials, self._victims
        if not self._find_placement():
            kept = ", if they keep their devices" if _claim_devices(trials.pods) else ""
            return _NO_USE + kept if victims.candidates else None
        cleared = sorted(trials.needed, key=lambda victim: victim.importance)
        if cleared and not self._choose_exactly(cleared):
            self._choose_greedily(cleared)
        trials.spare_bystanders()
        if refusal := victims.refusal(trials.needed):
            trials.placements = None
        else:
            trials.needed = victims.with_dependents(trials.needed)
            trials.remove(trials.needed)
        return refusal

    def _find_placement(self) -> bool:
        width = self._width
        while not self._trials.fits_without(self._standing_on(self._nodes[:width]), share=1 / 4):
            if width >= len(self._nodes) or self._trials.seconds_left <= 0:
                return False
            width *= _WIDENING
        return True

    def _standing_on(self, nodes: Iterable[str]) -> list[Victim]:
        """With some elsewhere, whose quota is needed or whose rules may reach that far."""
        names, candidates = set(nodes), self._victims.candidates
        near = {v for v in candidates if any(pod.node in names for pod in v.pods)}
        if self._ceilings or any(map(_has_rules, self._trials.pods)):
            count = max(_VICTIMS_ELSEWHERE, len(names))
            near.update([victim for victim in candidates if victim not in near][:count])
        return [victim for victim in candidates if victim in near]

    def _choose_exactly(self, cleared: Sequence[Victim]) -> bool:
        """The program lacks some filters, so each of its proposals is tried, cheapest first."""
        trials = self._trials
        nodes = {*self._nodes[: self._width], *(trials.placements or {}).values()}
        offered = [v for v in self._standing_on(nodes) if v in trials.needed]
        program = self._program(offered, sorted(nodes))
        for _ in range(_PROPOSALS):
            status, gone = program.cheapest(trials.seconds_left / 4)
            if status is not Status.FITS:
                break
            chosen = {offered[at] for at in gone if at < len(offered)}
            if self._victims.refusal(chosen):
                program.at_most([victim in chosen for victim in offered], len(chosen) - 1)
            elif trials.fits_without(chosen, share=1 / 2):
                return True
            else:
                program.at_most([-(victim not in chosen) for victim in offered], -1)
        return False

    def _program(self, offered: Sequence[Victim], nodes: Sequence[str]) -> Clearing:
        trials = self._trials
        trials.remove(offered)
        posed = trials.placer.pose(trials.pods)
        keys, victims = {victim.pods[0].key for victim in offered}, self._victims
        elastic = {g: victims.may_fall(g) for g in victims.elastic if g.falls_without(keys)}
        program = clearing_for(posed, offered, nodes, self._ceilings, trials.simulation, elastic)
        for shares, allowed in self._victims.allowances(offered):
            program.at_most(shares, allowed)
        return program

    def _choose_greedily(self, cleared: Sequence[Victim]) -> None:
        """From as many as may go together, down to a set of which none can be spared."""
        trials = self._trials
        if self._victims.refusal(cleared):
            trials.spare_bystanders()
            affordable: list[Victim] = []

            def add(victims: Sequence[Victim]) -> bool:
                if allowed := not self._victims.refusal([*affordable, *victims]):
                    affordable.extend(victims)
                return allowed

            _halving(sorted(cleared, key=lambda victim: victim not in trials.needed), add)
            trials.fits_without(affordable, share=1 / 4)
        trials.spare_by_searching()


def _halving(victims: Sequence[Victim], accept: Callable[[Sequence[Victim]], bool]) -> None:
    """Offers all at once, and each half of what is declined. Few calls settle a long list."""
    if victims and not accept(victims) and (half := len(victims) // 2):
        _halving(victims[:half], accept)
        _halving(victims[half:], accept)


def _most_important_first(victims: Iterable[Victim]) -> list[Victim]:
    return sorted(victims, key=lambda v: (v.priority, len(v.pods), v.importance), reverse=True)


def _has_rules(pod: PodInfo) -> bool:
    """Whether it can clash with a pod on another node."""
    spec = pod.pod.spec
    among_pods = spec.affinity and (spec.affinity.pod_affinity or spec.affinity.pod_anti_affinity)
    return bool(among_pods or spec.topology_spread_constraints or pod.pod.claim_keys)
