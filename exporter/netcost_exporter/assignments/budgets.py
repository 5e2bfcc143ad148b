"""How many bytes bandwidth tests may still use. A test is charged to both of its nodes.

Echoes have no budget, since pausing them would give a false all-clear.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import product

from netcost_exporter.settings import BandwidthSettings

_DAY_SECONDS = 86400
_STARTING_SHARE = 0.25
_PURPOSES_AND_SCOPES = [
    *product(("bandwidth_tests", "echoes"), ("same_site", "cross_site")),
    *product(("reports", "api"), ("exporter",)),
]


class Bucket:
    """Refills steadily, and holds at most a day's worth."""

    def __init__(self, bytes_a_day: float, now: float) -> None:
        self.bytes_a_day = bytes_a_day
        self.untouched = True
        self._balance, self._at = _STARTING_SHARE * bytes_a_day, now

    def balance(self, now: float) -> float:
        return self._refilled(self._balance, now - self._at)

    def spend(self, amount: float, now: float) -> None:
        """A negative amount is a refund."""
        self._balance, self._at, self.untouched = self.balance(now) - amount, now, False

    def restore(self, balance: float, *, age: float, now: float) -> None:
        """Takes over a balance from before a restart. Of several, the lowest is the latest."""
        remembered = self._refilled(balance, age)
        lowest = remembered if self.untouched else min(remembered, self.balance(now))
        self._balance, self._at, self.untouched = lowest, now, False

    def _refilled(self, balance: float, seconds: float) -> float:
        return min(balance + self.bytes_a_day * seconds / _DAY_SECONDS, self.bytes_a_day)


@dataclass(kw_only=True)
class Account:
    """One node's budgets, and the tally of the tests that it sent."""

    all: Bucket
    cross_site: Bucket
    sent_bytes: Counter[str] = field(default_factory=lambda: Counter(same_site=0, cross_site=0))
    tests: Counter[str] = field(default_factory=lambda: Counter(success=0, failure=0))


class Budgets:
    def __init__(self, settings: BandwidthSettings, now: float) -> None:
        self._settings = settings
        self.accounts: dict[str, Account] = {}
        self.cluster = Bucket(settings.cluster_cross_site_bytes_a_day, now)
        self.own_bytes: dict[tuple[str, str], int] = dict.fromkeys(_PURPOSES_AND_SCOPES, 0)
        """All that netcost has sent. Only tests draw on the budgets."""

    def account(self, node: str, now: float) -> Account:
        if node not in self.accounts:
            self.accounts[node] = Account(
                all=Bucket(self._settings.node_bytes_a_day, now),
                cross_site=Bucket(self._settings.node_cross_site_bytes_a_day, now),
            )
        return self.accounts[node]

    def buckets(self, nodes: Sequence[str], *, crosses_sites: bool, now: float) -> list[Bucket]:
        """All that pay for a test between `nodes`."""
        accounts = [self.account(node, now) for node in nodes]
        across = [*(account.cross_site for account in accounts), self.cluster]
        return [account.all for account in accounts] + (across if crosses_sites else [])

    def keep_only(self, nodes: Collection[str]) -> None:
        self.accounts = {node: kept for node, kept in self.accounts.items() if node in nodes}
