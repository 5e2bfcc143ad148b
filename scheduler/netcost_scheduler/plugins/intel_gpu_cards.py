"""Intel's GPU Aware Scheduling: fits `gpu.intel.com/*` requests card by card.

Init containers are ignored. Unlike upstream, a preferred card is a score and no filter, a
terminating pod keeps its cards, and a running pod with no annotation counts on the first that fit.
If no node has a card label, whole cards may go anywhere.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from netcost.network.pairs import Floats
from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.edges import Incoming
from netcost_scheduler.cache.intel_cards import Assignment, Cards, card_names, parse_assignment
from netcost_scheduler.cache.intel_requests import (
    CARDS_ANNOTATION,
    PREFIX,
    IntelGpuRequest,
    request_of,
    wants_cards,
)
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.events import Event, Reason
from netcost_scheduler.framework.plugin import MAX_SCORE
from netcost_scheduler.framework.policy import PolicyPlugin, neighbours, remembered, remembered_of

_UNLABELLED = f"lacks the label {PREFIX}gpu-numbers, which lists its cards"
_UNUSABLE = "has too few Intel GPU cards that are enabled, and allowed for the pod"
_FULL = "has too few Intel GPU cards with room for the pod's containers"


class IntelGpuCards(PolicyPlugin, frozen=True, kw_only=True):
    """Scores 100 where the pod gets the card that a policy's label prefers."""

    enable_allowlist: bool = True
    enable_denylist: bool = True
    balanced_resource: str = ""

    def applies(self, pod: Incoming) -> bool:
        return wants_cards(pod.info)

    def filter(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> dict[str, str]:
        request = self._request(pod.info)
        if request.objection:
            return dict.fromkeys(nodes.names, request.objection)

        def refusal(name: str) -> str | None:
            if self.assignment(pod, name, cluster) is not None:
                return None
            if not card_names(cluster.labels(name)):
                return _UNLABELLED
            usable = self._in_use(pod, name, cluster)[0].usable(request)
            return _UNUSABLE if len(usable) < max(x.cards for x in request.shares) else _FULL

        reasons = remembered(refusal, (self, "filter", request.size), pod, nodes.names, cluster)
        refused = {name: reason for name, reason in reasons if reason}
        # Whole cards need no fitting, in a cluster that is not set up for it.
        may_go_without = request.is_whole_cards and _UNLABELLED in refused.values()
        listing = (card_names(node.metadata.labels) for node in cluster.nodes.values())
        return {} if may_go_without and not any(listing) else refused

    def score(self, pod: Incoming, nodes: Candidates, cluster: Cluster) -> Floats:
        def gets_preferred(name: str) -> bool:
            preferred = name in cluster.nodes and self._in_use(pod, name, cluster)[0].preferred
            assignment = self.assignment(pod, name, cluster) if preferred else None
            return any(preferred in cards for cards in assignment or ())

        question = self, "score", self._request(pod.info).size
        found = remembered(gets_preferred, question, pod, nodes.names, cluster)
        return np.array([MAX_SCORE * gets_it for _, gets_it in found], dtype=np.float64)

    def events(self, pod: Incoming, cluster: Cluster) -> list[Event]:
        objection = request_of(pod.info).objection
        return [Event(Reason.GPU_REQUEST_REFUSED, objection)] if objection else []

    def shape(self, pod: Incoming) -> Hashable | None:
        return self._request(pod.info).size

    def slots(self, pod: Incoming, node: str, cluster: Cluster, most: int) -> int:
        if not card_names(cluster.labels(node)):
            return most
        request, (cards, unbound) = self._request(pod.info), self._in_use(pod, node, cluster)
        self._lay_out(unbound, cards := cards.copy())
        return next((count for count in range(most) if cards.assign(request) is None), most)

    def assignment(self, pod: Incoming, node: str, cluster: Cluster) -> Assignment | None:
        """The pod's cards, if it leaves room for the others that have yet to get theirs."""
        if node not in cluster.nodes:
            return None
        cards, unbound = self._in_use(pod, node, cluster)
        if not unbound:
            return cards.copy().assign(self._request(pod.info))
        without = self._lay_out(unbound, cards.copy())
        with_pod = self._lay_out([*unbound, pod.info], cards.copy())
        return with_pod.get(pod.info.key) if len(with_pod) > len(without) else None

    def _in_use(self, pod: Incoming, node: str, cluster: Cluster) -> tuple[Cards, list[PodInfo]]:
        """The cards, to be copied before use, and the pods that have yet to get theirs."""
        return remembered_of(node, lambda: self._count_use(pod, node, cluster), self, pod, cluster)

    def _count_use(self, pod: Incoming, node: str, cluster: Cluster) -> tuple[Cards, list[PodInfo]]:
        """Annotations are the only record, so a restart loses nothing."""
        cards = Cards(cluster.nodes[node], balanced=self.balanced_resource)
        unannotated: list[PodInfo] = []
        unbound: list[PodInfo] = []
        for other in filter(wants_cards, neighbours(pod, node, cluster)):
            metadata, is_bound = other.pod.metadata, bool(other.pod.spec.node_name)
            if metadata.uid in pod.victims:
                continue
            if is_bound and CARDS_ANNOTATION in metadata.annotations:
                annotated = parse_assignment(metadata.annotations[CARDS_ANNOTATION])
                cards.record(request_of(other), annotated)
            elif promised := cluster.platform.promised_cards.get((metadata.uid, node)):
                cards.record(request_of(other), promised)
            else:
                (unannotated if is_bound else unbound).append(other)
        # Another scheduler's pods use some card too, though none can tell which.
        self._lay_out(unannotated, cards)
        return cards, unbound

    def _lay_out(self, pods: Sequence[PodInfo], cards: Cards) -> dict[str, Assignment]:
        """Hardest first. So what was planned for an application fits in any order of binds."""
        ordered = sorted(pods, key=lambda pod: (request_of(pod).size, pod.key), reverse=True)
        found = ((pod.key, cards.assign(self._request(pod))) for pod in ordered)
        return {key: assignment for key, assignment in found if assignment is not None}

    def _request(self, pod: PodInfo) -> IntelGpuRequest:
        request = request_of(pod)
        if self.enable_allowlist and self.enable_denylist:
            return request
        return replace(
            request,
            allowed=request.allowed if self.enable_allowlist else None,
            denied=request.denied if self.enable_denylist else frozenset(),
        )
