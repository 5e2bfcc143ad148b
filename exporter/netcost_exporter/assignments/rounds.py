"""Chooses bandwidth tests that can run together without disturbing each other.

Tests run in rounds, so that every probe knows which paths are loaded.

A node, and a pair of sites, is in one test at a time. Latency samples on a path under test are
ignored.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from netcost.model.units import MIB
from netcost_exporter.assignments.budgets import Bucket, Budgets
from netcost_exporter.assignments.peers import address_between
from netcost_exporter.members import NodeRecord
from netcost_exporter.settings import BandwidthSettings

Crossing = frozenset[int | None]

SMALLEST_TEST_BYTES, LARGEST_TEST_BYTES = 16 * MIB, 256 * MIB

_MOST_TESTS = 8
_SWEEP_SHARE = 0.75
"""Of a balance, what one test of every link may use."""
_SHORTEST_SECONDS, _LONGEST_SECONDS = 1.0, 5.0
_ROUND_TRIPS_A_TEST = 40


@dataclass(frozen=True, kw_only=True)
class BandwidthTest:
    source: NodeRecord
    target: NodeRecord
    rtt_seconds: float
    max_bytes: int
    crosses_sites: bool
    payers: list[Bucket]

    @property
    def seconds(self) -> float:
        """Longer on a long path, where TCP takes longer to reach its rate."""
        return min(max(_ROUND_TRIPS_A_TEST * self.rtt_seconds, _SHORTEST_SECONDS), _LONGEST_SECONDS)


def obstacle(
    source: NodeRecord, target: NodeRecord, settings: BandwidthSettings, now: float
) -> str | None:
    """Why the link cannot be tested now, budgets aside."""
    ends = source, target
    if not all(settings.includes(end.labels) for end in ends):
        return "bandwidth tests are switched off"
    if any(end.state(now) != "ready" for end in ends):
        return "a node or its probe is not ready"
    if not all(end.session and end.session.bandwidth_port for end in ends):
        return "a probe has no iperf3"
    measured = source.latencies.get(target.name)
    latency = measured.aged(now) if measured else None
    if not (latency and latency.reachable and address_between(source, target)):
        return "the link is not known to work"
    return "the link drops full-size packets" if latency.mtu_black_hole else None


class Round:
    """No node is in two of its tests, and no two cross between the same two sites.

    Not even in opposite directions: each would queue the other's acknowledgements.
    """

    def __init__(self, sites: Mapping[str, int], budgets: Budgets, now: float) -> None:
        self.tests: list[BandwidthTest] = []
        self._sites = sites
        self._budgets = budgets
        self._now = now
        self._busy: set[str] = set()
        self._crossings: set[Crossing] = set()

    @property
    def is_full(self) -> bool:
        """Each test wakes the peers of its two nodes twice, so there is a limit."""
        return len(self.tests) >= _MOST_TESTS

    def has_site(self, name: str) -> bool:
        return name in self._sites

    def crosses_sites(self, source: str, target: str) -> bool:
        return self._sites[source] != self._sites[target]

    def is_clear(self, source: str, target: str) -> bool:
        """Whether the link between the two is clear of this round's traffic."""
        if source in self._busy or target in self._busy:
            return False
        return self.crossing(source, target) not in self._crossings

    def crossing(self, source: str, target: str) -> Crossing:
        # A node that joined during the round has no site yet.
        return frozenset(map(self._sites.get, (source, target)))

    def add(self, source: NodeRecord, target: NodeRecord, *, reserve: float) -> bool:
        """Adds the test and sets its bytes aside, unless that takes a budget below `reserve`."""
        ends, now = (source.name, target.name), self._now
        crosses = self.crosses_sites(*ends)
        payers = self._budgets.buckets(ends, crosses_sites=crosses, now=now)
        affordable = min(payer.balance(now) - reserve * payer.bytes_a_day for payer in payers)
        share = _SWEEP_SHARE * min(self._fair_share(end, crosses) for end in (source, target))
        wanted = min(max(share, SMALLEST_TEST_BYTES), LARGEST_TEST_BYTES)
        # Only a request takes less than its share; the others wait, for a better result.
        if affordable < (wanted if reserve else SMALLEST_TEST_BYTES):
            return False
        max_bytes = int(min(wanted, affordable))
        for bucket in payers:
            bucket.spend(max_bytes, now)
        self._busy.update(ends)
        if crosses:
            self._crossings.add(self.crossing(*ends))
        test = BandwidthTest(
            source=source,
            target=target,
            rtt_seconds=source.latencies[target.name].value.rtt_seconds or 0.0,
            max_bytes=max_bytes,
            crosses_sites=crosses,
            payers=payers,
        )
        self.tests.append(test)
        return True

    def _fair_share(self, node: NodeRecord, crosses_sites: bool) -> float:
        """What leaves enough for the node's other links, so that a fast one cannot take all."""
        account, peers = self._budgets.account(node.name, self._now), node.peers.lasting()
        share = account.all.balance(self._now) / (2 * max(len(peers), 1))
        if crosses_sites:
            far_peers = sum(len(self.crossing(node.name, peer)) == 2 for peer in peers)
            return min(share, account.cross_site.balance(self._now) / (2 * max(far_peers, 1)))
        return share
