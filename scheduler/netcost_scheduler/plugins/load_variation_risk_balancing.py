"""Trimaran's LoadVariationRiskBalancing: prefer nodes whose load is low and steady."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from netcost.network.pairs import Floats
from netcost_scheduler.cluster.edges import Incoming
from netcost_scheduler.cluster.view import Candidates
from netcost_scheduler.plugins.load import LoadPlugin, Loads, Usage


class LoadVariationRiskBalancing(LoadPlugin, frozen=True, kw_only=True):
    safe_variance_margin: Annotated[float, Meta(ge=0, le=1000)] = 1.0
    safe_variance_sensitivity: Annotated[float, Meta(ge=0, le=1000)] = 1.0

    def formula(self, pod: Incoming, nodes: Candidates, loads: Loads) -> Floats:
        scores: Floats = np.min([self._score(usage) for usage in loads.usages.values()], axis=0)
        return scores

    def _score(self, usage: Usage) -> Floats:
        sensitivity = self.safe_variance_sensitivity
        spread = usage.deviation ** (1 / sensitivity if sensitivity else np.inf)
        mu = np.minimum(usage.level + usage.request, 1)
        sigma = np.minimum(self.safe_variance_margin * spread, 1)
        return np.where(usage.allocatable > 0, 100 * (1 - (mu + sigma) / 2), 0.0)
