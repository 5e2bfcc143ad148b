"""Keeps pods off overloaded and unmeasured nodes while there is a better one."""

import numpy as np

from netcost.network.pairs import Floats
from netcost_scheduler.cluster.edges import Incoming
from netcost_scheduler.cluster.view import Candidates, Cluster
from netcost_scheduler.plugins.base import MAX_SCORE, Plugin
from netcost_scheduler.plugins.load import Loads

STEP = 50
"""Between a sound node and an unmeasured one, and between that and an overloaded one."""

_TOLERANCE = 0.15


class Headroom(Plugin, frozen=True, kw_only=True):
    """A score and no filter, so that a busy cluster still takes pods."""

    def score(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> Floats:
        loads = Loads(pod, nodes, cluster)
        sound = loads.sound
        if sound.any():
            # When all nodes hover around the threshold, noise must not overrule every other score.
            emptiest = loads.fullness[sound].min()
            sound = sound | (loads.overloaded & (loads.fullness < min(emptiest + _TOLERANCE, 1)))
        return np.select([sound, loads.overloaded], [MAX_SCORE, 0.0], STEP)
