"""Places the pods of one application together: a pure function of plain arrays.

`solve` takes a `Problem`, and `evaluate` gives any assignment's cost in parts. The default search
is simulated annealing, since rollouts are behind in every benchmark.
"""

from netcost_scheduler.solver.evaluation import Cost, Fault, FaultKind, evaluate
from netcost_scheduler.solver.problem import (
    NO_COLLECTIVE,
    NO_DOMAIN,
    Affinity,
    AntiAffinity,
    Collective,
    Edge,
    LinkBlock,
    LinkLookup,
    Load,
    Problem,
    Redundancy,
    Rule,
    Spread,
)
from netcost_scheduler.solver.solution import Solution, Status
from netcost_scheduler.solver.solving import Search, cache_needs_filling, solve, warm_up

__all__ = [
    "NO_COLLECTIVE",
    "NO_DOMAIN",
    "Affinity",
    "AntiAffinity",
    "Collective",
    "Cost",
    "Edge",
    "Fault",
    "FaultKind",
    "LinkBlock",
    "LinkLookup",
    "Load",
    "Problem",
    "Redundancy",
    "Rule",
    "Search",
    "Solution",
    "Spread",
    "Status",
    "cache_needs_filling",
    "evaluate",
    "solve",
    "warm_up",
]
