"""What pods prefer in Kubernetes' own terms, and how far each node is from meeting it.

A spread is met while the skew is at most `maxSkew`, without the replicas that a rollout is about to
remove. A running pod's preferences count for the pods that they name.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import msgspec
import numpy as np

from netcost.model.objects import (
    Affinity,
    Node,
    NodeSelector,
    PodAffinityTerm,
    PodSpec,
    TopologySpreadConstraint,
)
from netcost.network.pairs import Floats, Indices
from netcost_scheduler.cache import rules
from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.ledger import Sum
from netcost_scheduler.cache.pods import PodInfo, staying_nodes
from netcost_scheduler.workloads.resources import CPU, MEMORY
from netcost_scheduler.workloads.selectors import Term, counted_by, term_of

_TAINT_WEIGHT, _OTHER_WEIGHT = 3, 2
"""Those of kube-scheduler's plugins."""
_LIKELY_REPLICAS = 10
"""A workload's first pod is placed before its controller has created the others."""
_SIZES = (
    (CPU, Sum.CPU_ALLOCATABLE, Sum.CPU_REQUESTS),
    (MEMORY, Sum.MEMORY_ALLOCATABLE, Sum.MEMORY_REQUESTS),
)


class PreferenceKind(Enum):
    TAINTS = auto()
    NODE_AFFINITY = auto()
    SPREAD = auto()
    AFFINITY = auto()
    ANTI_AFFINITY = auto()


@dataclass(frozen=True, eq=False)
class Preference:
    """As it bears on one pod while the others stay put. Arrays are like `Topology`'s."""

    kind: PreferenceKind
    misses: Indices
    """0 where it is met, and higher the farther a node is from that."""
    term: Term | None = None
    weight: int = 1
    """Of an affinity term. For node affinity, of all that the best node meets."""
    holder: str | None = None
    """If it is that of other pods, which name this one: their namespace."""

    def is_foreign_to(self, namespace: str) -> bool:
        """No pod of another namespace may cost a workload its redundancy."""
        return self.holder not in (None, namespace)

    @property
    def title(self) -> str:
        if self.holder:
            return "another pod's preference"
        if not self.term:
            is_taint = self.kind is PreferenceKind.TAINTS
            return "a PreferNoSchedule taint" if is_taint else "its preferred node affinity"
        rule = {
            PreferenceKind.SPREAD: "topology spread",
            PreferenceKind.AFFINITY: "preferred pod affinity",
        }
        return f"its {rule.get(self.kind, 'preferred anti-affinity')} over {self.term.topology_key}"


@dataclass(frozen=True, eq=False, kw_only=True)
class SoftSpread(Preference):
    domains: Indices
    """0 for a node that is not eligible."""
    counts: Indices
    """By domain."""
    max_skew: int


def preferences_of(pod: PodInfo, cluster: Cluster) -> list[Preference]:
    """Its own, and those of the placed pods that name it."""
    return [
        *_of_nodes(pod.pod.spec, cluster),
        *_spreads(pod, cluster),
        *_affinities(pod, cluster),
        *_of_others(pod, cluster),
    ]


def total_misses(keys: Iterable[str], cluster: Cluster) -> Counter[tuple[str, str, Term | None]]:
    """Of these placed pods, by workload and preference. Replicas are alike, so their sum counts."""
    total: Counter[tuple[str, str, Term | None]] = Counter()
    for pod in map(cluster.pods.__getitem__, keys):
        home, name = Candidates([pod.node], cluster), pod.workload or pod.name
        for preference in preferences_of(pod, cluster):
            total[name, preference.title, preference.term] += home.of(preference.misses).item()
    return total


def penalties(preferences: Sequence[Preference], nodes: Candidates) -> Floats:
    """Lower is better. Where preferences conflict, they are weighed as kube-scheduler does."""
    total, among_pods = np.zeros((2, len(nodes)))
    for preference in preferences:
        if isinstance(preference, SoftSpread):
            continue
        misses = nodes.of(preference.misses)
        if preference.kind is PreferenceKind.TAINTS:
            total += _TAINT_WEIGHT * _part(misses, misses.max())
        elif preference.kind is PreferenceKind.NODE_AFFINITY:
            total += _OTHER_WEIGHT * _part(misses - misses.min(), preference.weight - misses.min())
        else:
            among_pods += preference.weight * misses
    total += _OTHER_WEIGHT * _part(among_pods - among_pods.min(), np.ptp(among_pods))
    if spreads := [found for found in preferences if isinstance(found, SoftSpread)]:
        total += _OTHER_WEIGHT * _unevenness(spreads, nodes)
    return total.round(9)


def is_eligible(
    node: Node, spec: PodSpec, constraint: TopologySpreadConstraint, keys: Collection[str]
) -> bool:
    """Whether its pods count. `keys` are those of all the pod's constraints that are as hard."""
    return (
        all(key in node.metadata.labels for key in keys)
        and not (constraint.node_affinity_policy == "Honor" and rules.unselected(spec, node))
        and not (constraint.node_taints_policy == "Honor" and rules.untolerated(spec, node))
    )


def _part(values: Floats | Indices, whole: float) -> Floats:
    return values / (whole or 1.0)


def _unevenness(spreads: Sequence[SoftSpread], nodes: Candidates) -> Floats:
    """From 0 to 1. Domains that keep to `maxSkew` are alike, so that lower ranks can choose."""
    eligible = np.all([nodes.of(spread.domains) > 0 for spread in spreads], axis=0)
    if not eligible.any():
        return np.zeros(len(nodes))
    raw = np.zeros(np.count_nonzero(eligible))
    for spread in spreads:
        domains = nodes.of(spread.domains)[eligible]
        counts = spread.counts[domains]
        is_met = nodes.of(spread.misses)[eligible] == 0
        counts[is_met] = counts.min()
        size = np.count_nonzero(np.bincount(domains))
        raw += counts * math.log(size + 2) + spread.max_skew - 1
    # A node without the label is behind even the fullest domain.
    unevenness = np.full(len(nodes), 1 + 1e-6)
    unevenness[eligible] = _part(raw - raw.min(), raw.max())
    return unevenness


def _of_nodes(spec: PodSpec, cluster: Cluster) -> Iterator[Preference]:
    def shunning(node: Node) -> int:
        soft = (taint for taint in node.spec.taints if taint.effect == "PreferNoSchedule")
        return sum(not rules.tolerates(spec, taint) for taint in soft)

    table = cluster.topology.table
    if (
        taints := table((PreferenceKind.TAINTS, msgspec.json.encode(spec.tolerations)), shunning)
    ).any():
        yield Preference(PreferenceKind.TAINTS, taints)
    affinity = spec.affinity and spec.affinity.node_affinity
    if terms := affinity.preferred if affinity else ():
        selectors = [(term.weight, NodeSelector((term.preference,))) for term in terms]
        met = table(
            (PreferenceKind.NODE_AFFINITY, msgspec.json.encode(terms)),
            lambda node: sum(weight for weight, x in selectors if rules.selects(x, node)),
        )
        # Terms may exclude each other, as a first and a second choice of zone do.
        best = int(met.max()) or 1
        yield Preference(PreferenceKind.NODE_AFFINITY, best - met, weight=best)


def _spreads(pod: PodInfo, cluster: Cluster) -> Iterator[SoftSpread]:
    spec, topology = pod.pod.spec, cluster.topology
    soft = [x for x in spec.topology_spread_constraints if x.when_unsatisfiable == "ScheduleAnyway"]
    # A label that none of its nodes has, as in a cluster with no zones, must not void the others.
    soft = [x for x in soft if _eligible(spec, x, frozenset([x.topology_key]), cluster).any()]
    keys = frozenset(constraint.topology_key for constraint in soft)
    for constraint in soft:
        term = Term(counted_by(constraint, pod.pod), constraint.topology_key)
        domains = topology.domains(term.topology_key) * _eligible(spec, constraint, keys, cluster)
        hosts = Candidates(staying_nodes(cluster.directory.placed(term.pods), pod), cluster)
        counts = np.bincount(hosts.of(domains), minlength=domains.max() + 1)
        emptiest = counts[domains[domains > 0]].min(initial=len(hosts))
        skews = counts + term.pods.includes(pod.pod) - emptiest
        beyond = np.maximum(skews - constraint.max_skew, 0)
        beyond[0] = len(hosts) + 1
        yield SoftSpread(
            PreferenceKind.SPREAD,
            beyond[domains],
            term,
            domains=domains,
            counts=counts,
            max_skew=constraint.max_skew,
        )


def _eligible(
    spec: PodSpec, constraint: TopologySpreadConstraint, keys: frozenset[str], cluster: Cluster
) -> Indices:
    policies = constraint.node_affinity_policy, constraint.node_taints_policy
    topic = PreferenceKind.SPREAD, keys, policies, node_requirements(spec)
    return cluster.topology.table(topic, lambda node: is_eligible(node, spec, constraint, keys))


def node_requirements(spec: PodSpec) -> bytes:
    """Equal for pods that the same nodes suit, as most of an application's do."""
    affinity = spec.affinity.node_affinity if spec.affinity else None
    return msgspec.json.encode((spec.node_selector, affinity, spec.tolerations))


def _affinities(pod: PodInfo, cluster: Cluster) -> Iterator[Preference]:
    for kind, weight, term in _terms(pod, cluster):
        hosts = staying_nodes(cluster.directory.placed(term.pods), pod)
        counts = _beside(hosts, term, cluster)
        if kind is PreferenceKind.AFFINITY:
            # One neighbour meets it, and the first of pods that want each other needs only room.
            is_first = not hosts and term.pods.includes(pod.pod)
            met = _room_for_all(pod, term, cluster) if is_first else counts
            counts = (met == 0).astype(np.int64)
        yield Preference(kind, counts, term, weight)


def _room_for_all(pod: PodInfo, term: Term, cluster: Cluster) -> Indices:
    """1 where the pods that follow this one could join it, or else as many as anywhere."""
    domains, nodes = (
        cluster.topology.domains(term.topology_key),
        Candidates([*cluster.nodes], cluster),
    )
    if pod.node or not pod.workload:
        return domains
    wanted = max(cluster.directory.replicas(pod), _LIKELY_REPLICAS)
    slots = np.full(len(nodes), float(wanted))
    for resource, size, taken in _SIZES:
        if request := pod.requests[resource]:
            slots = np.minimum(slots, (nodes.sums[size] - nodes.sums[taken]) // request)
    room = np.bincount(nodes.of(domains), np.maximum(slots, 0), minlength=domains.max() + 1)
    enough = room >= min(wanted, room[1:].max(initial=0))
    return domains * enough[domains]


def _of_others(pod: PodInfo, cluster: Cluster) -> Iterator[Preference]:
    alike: defaultdict[object, list[PodInfo]] = defaultdict(list)
    for other in cluster.directory.possibly_preferring(pod):
        # Pods share an affinity that is equal, and comparing two would take long.
        template = other.pod.template_hash, id(other.pod.spec.affinity)
        alike[other.namespace, other.workload, template].append(other)
    for replicas in alike.values():
        holder, hosts = replicas[0], staying_nodes(replicas, pod)
        for kind, weight, term in _terms(holder, cluster) if hosts else ():
            if term.pods.includes(pod.pod):
                counts = _beside(hosts, term, cluster)
                if (
                    kind is PreferenceKind.AFFINITY
                ):  # It draws the pod only to where it is not met yet.
                    named = staying_nodes(cluster.directory.placed(term.pods), pod)
                    counts[_beside(named, term, cluster) > 0] = 0
                    counts = counts.max() - counts
                yield Preference(kind, counts, term, weight, holder.namespace)


def _terms(pod: PodInfo, cluster: Cluster) -> Iterator[tuple[PreferenceKind, int, Term]]:
    def read(term: PodAffinityTerm) -> Term:
        namespaces = {} if term.namespace_selector is None else cluster.namespace_labels()
        return term_of(term, pod.pod, namespaces)

    affinity = pod.pod.spec.affinity or Affinity()
    kinds = (
        (PreferenceKind.AFFINITY, affinity.pod_affinity),
        (PreferenceKind.ANTI_AFFINITY, affinity.pod_anti_affinity),
    )
    for kind, wanted in kinds:
        for weighted in wanted.preferred if wanted else ():
            yield kind, weighted.weight, read(weighted.pod_affinity_term)


def _beside(hosts: Sequence[str], term: Term, cluster: Cluster) -> Indices:
    """How many of these are in each node's domain."""
    counts = cluster.topology.census(hosts, term.topology_key)
    counts[0] = 0
    return counts[cluster.topology.domains(term.topology_key)]
