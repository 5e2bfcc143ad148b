"""The local search: simulated annealing, from a greedy layout or from the best one so far."""

import numpy as np

from netcost_scheduler.solver import kernel
from netcost_scheduler.solver.progress import Finding, Steps, placing_order, temperature_scale
from netcost_scheduler.solver.region import Region

_STEP_WORK = 100_000
_FEWEST_STEPS = 12
_GREEDY_SHARE = 0.15
FRESH = (0.5, 1.0)
AGAIN = (0.25, 0.6)
COLD = 0.12


def from_scratch(region: Region, work: int, random: np.random.Generator) -> Steps:
    """Annealing seldom carries a whole application elsewhere, so first try it in many places."""
    order, best = placing_order(region, random), None
    leanings, given = np.zeros(region.node_costs.shape), np.full(len(order), kernel.NOWHERE)
    anchors = random.permutation(np.flatnonzero(np.isfinite(region.node_costs[order[0]])))
    for anchor in [kernel.NOWHERE, *anchors[: int(work * _GREEDY_SHARE / region.build_work)]]:
        given[order[0]] = anchor
        layout, _ = region.build(order, given, leanings)
        found = Finding.of(region, layout.node_of, layout.tally)
        best = found if best is None or found.rank < best.rank else best
        yield region.build_work, found
    assert best
    yield from _cool(best, random.uniform(*FRESH), work, random)


def from_finding(start: Finding, work: int, random: np.random.Generator) -> Steps:
    return _cool(start, random.uniform(*AGAIN), work, random)


def _cool(start: Finding, heat: float, work: int, random: np.random.Generator) -> Steps:
    region = start.region
    layout = region.lay_out(start.places)
    walk = kernel.Walk(
        dice=random.integers(2**63, size=1, dtype=np.uint64),
        fault_price=np.array([region.random_cost / len(start.places)]),
        movers=np.empty_like(start.places),
        best=layout.node_of.copy(),
        best_tally=layout.tally.copy(),
    )
    steps = max(work // _STEP_WORK, _FEWEST_STEPS)
    quench = max(steps // 12, 2)
    schedule = [
        *np.geomspace(heat, COLD, steps - quench),
        *np.geomspace(COLD / 2, COLD / 50, quench),
    ]
    for share in schedule:
        temperature = float(share * temperature_scale(region, walk.best_tally[kernel.COST]))
        prices = region.fault_price, region.lost_price
        kernel.anneal(*region.terms, layout, walk, temperature, work // steps, *prices)
        yield work // steps, Finding.of(region, walk.best, walk.best_tally)
