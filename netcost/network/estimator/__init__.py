"""Estimates for the pairs that were not measured.

Only round trips come from a fitted model. A fit takes a second at 5,000 nodes, so it travels in the
snapshot. Medians of bandwidth and loss are cheap, and show a throttle at once.
"""

from netcost.network.estimator.fitting import fit

__all__ = ["fit"]
