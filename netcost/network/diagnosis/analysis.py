"""Looks for each symptom in a snapshot, and finds whom to blame."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from math import nan

import numpy as np

from netcost.model.findings import BEING_CONFIRMED, JUST_STARTED, KINDS, Finding, FindingsDocument
from netcost.model.measurements import LOSS_WINDOW_SECONDS
from netcost.model.snapshot import Snapshot
from netcost.model.units import format_duration, format_rate
from netcost.network.diagnosis import bandwidth, latency, reachability
from netcost.network.diagnosis.blame import Blame, Symptom, blame
from netcost.network.diagnosis.history import History, Past
from netcost.network.diagnosis.links import RecentLinks
from netcost.network.diagnosis.paths import faulty_paths
from netcost.network.diagnosis.places import Places
from netcost.network.diagnosis.probes import check_probes
from netcost.network.diagnosis.spikes import LinkSpikes
from netcost.network.diagnosis.wording import Trouble, describe
from netcost.network.links import LinkTable
from netcost.network.pairs import Mask

Key = tuple[str, ...]

_MOST_DOUBTS = 10
_MOST_UNPROVEN_LOSS = 0.1


@dataclass(frozen=True)
class Diagnosis:
    document: FindingsDocument
    history: History
    """To be given with the next snapshot."""
    doubts: dict[Key, list[tuple[str, str]]] = field(default_factory=dict)
    """For the worst throttles, and for tests that prove nothing, the tests to run next."""
    rechecks: dict[Key, list[str]] = field(default_factory=dict)
    """For black holes between sites, the nodes that should try a full-size packet now."""


def key_of(finding: Finding) -> Key:
    """Equal for one fault at different times."""
    whom = [finding.check] if finding.check else finding.zones or finding.nodes
    return finding.kind, *sorted(whom), *filter(None, [finding.service])


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """By kind. Within one they keep their order, which from `diagnose` is by size."""
    return sorted(findings, key=lambda finding: KINDS.index(finding.kind))


def warming_up(moment: datetime) -> FindingsDocument:
    return FindingsDocument(
        generated_at=moment, warming_up=True, not_judged=JUST_STARTED, findings=[]
    )


def diagnose(
    snapshot: Snapshot, history: History | None = None, *, table: LinkTable | None = None
) -> Diagnosis:
    """The faults that the snapshot shows, by itself or against the `history` of earlier ones.

    The snapshot's `table` saves time, if the caller has it.
    """
    history = history or History()
    if snapshot.warming_up:
        return Diagnosis(warming_up(snapshot.generated_at), history)
    links = RecentLinks(snapshot, table or LinkTable(snapshot))
    past, history = history.recall(links)
    analysis = _Analysis(links, past)
    cut, holed = analysis.cuts(), analysis.black_holes()
    on_faulty_path, lossy = analysis.paths_and_losses()
    # One fault hides another only where it could cause its sign. A slow path among several looks
    # like spikes, and so does a lost handshake, which TCP repeats.
    delayed = analysis.delays() | analysis.spikes(cut | on_faulty_path | (lossy & links.by_tcp))
    dropping = cut | holed | on_faulty_path | lossy
    analysis.throttles(dropping | (delayed & bandwidth.may_be_held_by_delay(links)))
    outcomes = list(check_probes(links, impaired=dropping | delayed))
    unjudged = links.count_by_node(np.arange(len(links))) == 0
    named = {node for finding in analysis.findings for node in finding.nodes}
    document = FindingsDocument(
        generated_at=snapshot.generated_at,
        not_judged=_why_not_judged(links, unjudged, analysis.findings),
        links=len(links),
        unjudged_nodes=sorted({links.names[at] for at in np.flatnonzero(unjudged)} - named),
        findings=worst_first([*analysis.findings, *(found for _, found in outcomes if found)]),
        checks=[check for check, _ in outcomes],
    )
    return Diagnosis(document, history, analysis.doubts, analysis.rechecks)


def _why_not_judged(links: RecentLinks, unjudged: Mask, findings: list[Finding]) -> str | None:
    if not len(links) or 2 * (unjudged & links.reporting).sum() > links.reporting.sum():
        return "few or no links have been measured lately"
    # Such loss is a fault for sure. Only its name has to wait.
    is_losing = (links.comparing_paths & (links.proven_loss >= latency.LOSSY)).any()
    return BEING_CONFIRMED if is_losing and not findings else None


class _Analysis:
    """Each step adds its findings, and returns the links that it found impaired."""

    def __init__(self, links: RecentLinks, past: Past) -> None:
        self.findings: list[Finding] = []
        self.doubts: dict[Key, list[tuple[str, str]]] = {}
        self.rechecks: dict[Key, list[str]] = {}
        self._links = links
        self._past = past
        self._places = Places(links, past)
        self._spikes = LinkSpikes(links, self._places)

    def cuts(self) -> Mask:
        links, cut_off = self._links, np.zeros(len(self._links.nodes), dtype=bool)
        for group in sorted(reachability.cut_off_groups(links, self._places), key=len)[::-1]:
            self.findings.append(reachability.describe_cut_off(group, links, self._places))
            cut_off[group] = True
        self.findings += reachability.silent_probes(links, cut_off=cut_off)
        self._report(
            latency.all_or_nothing(links.cut, blind=cut_off[links.source] | cut_off[links.target]),
            Trouble(
                kinds=("unreachable_node", "unreachable_link", "partition"),
                predicate="gives no answer",
            ),
        )
        return links.cut

    def black_holes(self) -> Mask:
        symptom = latency.black_holes(self._links)
        trouble = Trouble(
            kinds=("mtu_black_hole", "mtu_black_hole", "mtu_black_hole"),
            predicate="drops full-size packets, while small ones pass",
        )
        self.rechecks = latency.rechecks(self._links, self._places)
        return symptom.bad | self._report(symptom, trouble).covered

    def paths_and_losses(self) -> tuple[Mask, Mask]:
        links, past, now = self._links, self._past, self._links.generated_at.timestamp()
        crossing: Mask = links.comparing_paths & ~(past.was_lossy > 0)
        excused = crossing
        for path in faulty_paths(links, self._places):
            self.findings.append(path.finding)
            crossing, excused = crossing | path.crossing, excused | path.explained
            past.loss_explained_at[path.explained & (links.loss > 0)] = now
        # A link that had no proof of its own cannot tell that the path is mended, either.
        lately = now - past.loss_explained_at < LOSS_WINDOW_SECONDS
        excused = excused | (lately & (links.loss < _MOST_UNPROVEN_LOSS))
        symptom = latency.lossiness(links, self._past, blind=excused)
        trouble = Trouble(
            kinds=("lossy_node", "lossy_link", "lossy_zones"),
            predicate="loses packets",
            values=self._links.loss,
            show="{:.0%}".format,
            measure=" of round trips",
        )
        self._past.was_lossy[:] = symptom.bad
        return crossing, symptom.bad | self._report(symptom, trouble).covered

    def delays(self) -> Mask:
        links, past = self._links, self._past
        expected, references = latency.expected_rtt(links, self._places, past)
        symptom = latency.slowness(links, self._places, self._spikes.usual_rtt(), expected, past)
        trouble = Trouble(
            kinds=("slow_node", "slow_link", "slow_zones"),
            predicate="is slow",
            values=links.rtt,
            show=format_duration,
            measure=" a round trip",
            references=references,
        )
        covered = self._report(symptom, trouble).covered
        past.was_slow[:] = symptom.bad | covered
        past.rtt.learn(links.rtt, blamed=covered, blocks=self._places.block)
        return symptom.bad | covered

    def spikes(self, impaired: Mask) -> Mask:
        symptom = self._spikes.symptom(impaired)
        return symptom.bad | self._report(symptom, self._spikes.trouble()).covered

    def throttles(self, impaired: Mask) -> None:
        links, places, past = self._links, self._places, self._past
        expected, references = bandwidth.expected_rate(links, places, past)
        # TCP is slow over an impaired link, and that test stands long after the link is mended.
        void = impaired | (links.rate == past.void_test)
        symptom = bandwidth.throttling(links, expected, void=void)
        # So do the slow tests of a throttle that a newer test has shown to be over.
        covered = blame(symptom, links, places).covered
        void |= (links.rate == past.blamed_test) & ~covered
        past.void_test[:] = np.where(void & (links.rate < expected / 2), links.rate, nan)
        past.blamed_test[:] = np.where(covered & symptom.bad, links.rate, nan)

        trouble = Trouble(
            kinds=("throttled_node", "throttled_link", "throttled_zones"),
            predicate="is throttled",
            values=links.rate,
            show=format_rate,
            references=references,
            one_way=True,
        )
        known = len(self.findings)
        verdict = self._report(bandwidth.throttling(links, expected, void=void), trouble)
        for finding, culprit in zip(self.findings[known:], verdict.culprits, strict=True):
            if len(self.doubts) < _MOST_DOUBTS:
                tests = bandwidth.telling_tests(culprit, links, places, expected)
                self.doubts[key_of(finding)] = tests
        for link in bandwidth.unsure_tests(links, past, void=void | verdict.covered):
            tests = bandwidth.surer_tests(link, links, expected)
            self.doubts["unsure", *tests[0]] = tests
        for pair in bandwidth.overdue_tests(links, expected, spoilt=void & ~impaired):
            self.doubts["spoilt", *pair] = [pair]
        past.rate.learn(links.rate, blamed=verdict.covered, blocks=places.block)

    def _report(self, symptom: Symptom, trouble: Trouble) -> Blame:
        verdict = blame(symptom, self._links, self._places)
        verdict.culprits.sort(key=lambda culprit: -symptom.size[culprit.showing].sum())
        self.findings += [describe(c, trouble, self._links, self._places) for c in verdict.culprits]
        return verdict
