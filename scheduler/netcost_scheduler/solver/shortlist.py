"""Which nodes a search looks at. In a large cluster: one neighbourhood at a time."""

from collections.abc import Iterator, Sequence

import numpy as np

from netcost.network.pairs import Floats, Indices
from netcost_scheduler.solver.links import edge_columns
from netcost_scheduler.solver.problem import NO_DOMAIN, Affinity, Problem, Redundancy, Rule, Spread
from netcost_scheduler.solver.region import Region

WHOLE_CLUSTER = 512
"""Up to this many usable nodes are searched all at once."""
_CENTRES = 32
_FEWEST_NODES = 96
_MOST_NODES = 1536
"""What a neighbourhood may grow to for the sake of slack; the pods' own needs can exceed it."""


class Shortlist:
    def __init__(self, problem: Problem, node_costs: Floats, random: np.random.Generator) -> None:
        self._problem, self._node_costs = problem, node_costs
        self._usable = np.isfinite(node_costs)
        self._nodes = np.flatnonzero(self._usable.any(axis=0))
        self._whole: Region | None = None
        if len(self._nodes) <= WHOLE_CLUSTER:
            self._whole = Region(problem, node_costs, self._nodes)
        else:
            self._distances = self._survey(random)

    def region(self, attempt: int, *, slack: float, keep: Indices | None = None) -> Region:
        """Room for `slack` times the application, and the nodes in `keep`.

        Attempts go round the surveyed neighbourhoods, the most promising first.
        """
        if self._whole:
            return self._whole
        distances = self._distances[attempt % len(self._distances)]
        everyone = np.arange(self._problem.pod_count)
        nearest, shares = self._nearest(everyone, distances)
        count = np.clip(_enough(shares, slack), _FEWEST_NODES, _MOST_NODES)
        chosen = [nearest[:count], self._node_costs.argmin(axis=1)]
        if keep is not None:
            chosen.append(keep)
        for pods in self._alike():
            nearest, shares = self._nearest(pods, distances)
            chosen.append(nearest[: np.clip(_enough(shares, slack), 4, 2 * len(pods) + 2)])
        for rules in self._rules_by_topology():
            chosen.extend(self._across_domains(rules, distances, slack))
        return Region(self._problem, self._node_costs, np.unique(np.concatenate(chosen)))

    def _survey(self, random: np.random.Generator) -> list[Floats]:
        """For some central nodes, what a pod's edges would cost from each node to there."""
        problem, everyone = self._problem, np.arange(self._problem.pod_count)
        distances = np.zeros((_CENTRES, problem.node_count))
        if not problem.edges:
            return list(distances[:1])
        cheapest, _ = self._nearest(everyone, distances[0])
        favoured = _CENTRES // 4
        others = random.choice(cheapest[favoured:], _CENTRES - favoured, replace=False)
        links = problem.links(np.append(cheapest[:favoured], others), self._nodes)
        edges = edge_columns(problem)
        seconds = edges.latency_weights.sum() * links.latency_seconds
        seconds = (seconds + edges.bandwidth_weights.sum() * links.transfer_seconds) / len(everyone)
        reachable = np.isfinite(seconds)
        farthest = 2 * seconds[reachable].max(initial=0) or 1.0
        distances[:, self._nodes] = np.where(reachable, seconds, farthest)

        costs, shares = self._mean_costs(everyone), self._shares(everyone)

        def promise(distance: Floats) -> float:
            scores = (costs + distance)[self._nodes]
            order = scores.argsort()
            order = order[: _enough(shares[self._nodes][order], 1) + 2]
            return float(scores[order].mean())

        return sorted(distances, key=promise)

    def _nearest(self, pods: Indices, distances: Floats) -> tuple[Indices, Floats]:
        """The nodes that any of `pods` can use, best first, and the share of them each can hold."""
        shares = self._shares(pods)
        nodes = np.flatnonzero(shares)
        # A roomy node keeps more edges off the network, so it is worth a longer way.
        scores = self._mean_costs(pods) + distances * (1 - shares / 2)
        nodes = nodes[scores[nodes].argsort(kind="stable")]
        return nodes, shares[nodes]

    def _mean_costs(self, pods: Indices) -> Floats:
        usable = self._usable[pods]
        total = self._node_costs[pods].sum(axis=0, where=usable)
        return np.asarray(total / np.maximum(usable.sum(axis=0), 1))

    def _shares(self, pods: Indices) -> Floats:
        welcome = self._usable[pods].mean(axis=0)
        wanted = self._problem.requests[pods].sum(axis=0)
        room = (self._problem.room[:, wanted > 0] / wanted[wanted > 0]).min(axis=1, initial=1)
        return np.asarray(np.minimum(welcome, np.maximum(room, 1 / len(pods))))

    def _alike(self) -> Iterator[Indices]:
        """The pods, in groups that can use the same nodes."""
        groups: dict[bytes, list[int]] = {}
        for pod, row in enumerate(np.packbits(self._usable, axis=1)):
            groups.setdefault(row.tobytes(), []).append(pod)
        return map(np.array, groups.values())

    def _rules_by_topology(self) -> Iterator[list[Rule]]:
        groups: dict[tuple[type, bytes], list[Rule]] = {}
        for rule in self._problem.rules:
            if len(rule.pods):
                groups.setdefault((type(rule), rule.domains.tobytes()), []).append(rule)
        return iter(groups.values())

    def _across_domains(
        self, rules: Sequence[Rule], distances: Floats, slack: float
    ) -> Iterator[Indices]:
        """Room in the domains that rules of one kind and topology may drive their pods to."""
        pods = np.unique(np.concatenate([rule.pods for rule in rules]))
        nodes, shares = self._nearest(pods, distances)
        domains = rules[0].domains[nodes]
        found, first = np.unique(domains[domains != NO_DOMAIN], return_index=True)
        nearest_first = found[first.argsort()]
        wanted = np.unique(np.concatenate([_domains_for(rule, nearest_first) for rule in rules]))
        for domain in wanted:
            inside = domains == domain
            yield nodes[inside][: _enough(shares[inside], slack / 2 / len(wanted))]


def _domains_for(rule: Rule, nearest_first: Indices) -> Indices:
    if isinstance(rule, Redundancy):
        return nearest_first[:3]
    if isinstance(rule, Affinity):
        return nearest_first[np.isin(nearest_first, rule.running)][: len(rule.pods)]
    if isinstance(rule, Spread):
        running = np.array(rule.running)[nearest_first]
        nearest_first = nearest_first[running.argsort(kind="stable")]
    return nearest_first[: len(rule.pods) * 3 // 2 + 1]


def _enough(shares: Floats, total: float) -> int:
    """How many of the first shares add up to `total`."""
    return int(np.searchsorted(shares.cumsum(), total)) + 1
