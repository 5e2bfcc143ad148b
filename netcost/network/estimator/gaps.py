"""What a pair is taken to have when its own links do not say. Each part is made when first used.

A round trip is that of the reverse direction, or else the model's. With thin evidence, a pair gets
the worst value between its two sites, or else the worst anywhere, so that no node gains by being
unmeasured. Thin means a cluster under 12 nodes, a new node, under 6 peers for a round trip, or
under 8 links for loss and bandwidth. The 99th percentile and the maximum are never estimated.
"""

import numpy as np

from netcost.caching import cached_property
from netcost.model.snapshot import Estimator, Snapshot
from netcost.network.estimator.bandwidths import Bandwidths
from netcost.network.estimator.fitting import fit
from netcost.network.estimator.impairments import Impairment, node_medians
from netcost.network.estimator.round_trips import RoundTrips
from netcost.network.estimator.site_pairs import SitePairs
from netcost.network.links import LinkTable
from netcost.network.pairs import Indices, Mask


class Gaps:
    def __init__(self, snapshot: Snapshot, links: LinkTable, sites: Indices) -> None:
        self._snapshot, self._links = snapshot, links
        self.site_pairs = SitePairs(sites, links)

    @cached_property
    def estimator(self) -> Estimator:
        return self._snapshot.estimator or fit(self._snapshot)

    @cached_property
    def round_trips(self) -> RoundTrips:
        return RoundTrips(self._links, self.site_pairs, self.estimator)

    @cached_property
    def losses(self) -> Impairment:
        return Impairment(self._links.proven_loss, self._links, self.site_pairs, most=1.0)

    @cached_property
    def spike_delays(self) -> Impairment:
        return Impairment(self._links.spike_delay, self._links, self.site_pairs)

    @cached_property
    def black_holes(self) -> Mask:
        """The nodes whose large packets vanish on most of their links."""
        return np.asarray(node_medians(self._links, self._links.black_hole[:-1]) > 0)

    @cached_property
    def bandwidths(self) -> Bandwidths:
        return Bandwidths(self._links, self.site_pairs)

    @cached_property
    def has_cuts(self) -> bool:
        return bool((self._links.reachable == 0).any())

    @cached_property
    def has_spikes(self) -> bool:
        return bool((self._links.spike_delay > 0).any())

    @cached_property
    def is_lossless(self) -> bool:
        return not ((self._links.proven_loss > 0) | (self._links.black_hole > 0)).any()

    @cached_property
    def cut_off(self) -> Mask:
        """The nodes that several others have tried, and none has reached."""
        tried, reached = (self._links.peer_counts(reachable=x) for x in (False, True))
        return np.asarray((tried > 1) & (reached == 0))

    @cached_property
    def severed(self) -> Mask:
        """The pairs of sites whose links are all cut, and too many to blame one link or node."""
        links, pairs = self._links, self.site_pairs
        blameless = ~(self.cut_off[links.sources] | self.cut_off[links.targets])
        cut = (links.reachable[:-1] == 0) & blameless
        counts = np.bincount(pairs.of_link[cut], minlength=pairs.size)
        return np.asarray(pairs.all_cut & (np.maximum(counts, counts[pairs.reverse]) > 1))
