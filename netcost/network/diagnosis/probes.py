"""The checks of the installation that the probes' reports answer."""

from collections.abc import Collection, Iterator

import numpy as np

from netcost.model.findings import Outcome, failed, passed, skipped
from netcost.model.protocol import REPORT_SECONDS
from netcost.network.diagnosis.links import RecentLinks
from netcost.network.diagnosis.wording import listed
from netcost.network.pairs import Mask

_MOST_ERRORS = 3
_LATE_SECONDS = 1.2 * REPORT_SECONDS


def check_probes(links: RecentLinks, *, impaired: Mask) -> Iterator[Outcome]:
    """What goes wrong on an `impaired` link is the network's fault."""
    checks = {"icmp": _icmp, "paths": _paths, "iperf3": _iperf3, "gpus": _gpus}
    for name, check in checks.items():
        if any(links.nodes[at].probe for at in np.flatnonzero(links.reporting)):
            yield check(links, impaired)
        else:
            yield skipped(name, "there is no report from a probe")


def _paths(links: RecentLinks, _: Mask) -> Outcome:
    """Never fails: a firewall that lets only ICMP through costs a finding, but is no fault."""
    working, tried = (~links.cut).sum(), links.by_udp.sum()
    if not working:
        return skipped("paths", "no working link has been measured")
    if 2 * tried <= working:
        return skipped(
            "paths",
            f"{working - tried:,} of {working:,} links get no UDP echo, so a faulty path may go "
            "unseen; allow UDP from any port to the probes' --port (2021)",
        )
    return passed("paths", f"{tried:,} of {working:,} links rotate through source ports")


def _icmp(links: RecentLinks, impaired: Mask) -> Outcome:
    errors = _errors(links, "icmp")
    # A frozen probe sends no echo either, some seconds before it counts as silent.
    late = np.array([bool(x.probe and x.probe.is_late(_LATE_SECONDS)) for x in links.nodes])
    asked = ~impaired & ~_among(links, errors)[links.source] & ~late[links.target]
    shares = np.bincount(links.target[asked], np.where(links.by_tcp[asked], 1, -1))
    deaf = [links.names[at] for at in np.flatnonzero(shares > 0)]
    if not (errors or deaf):
        if not asked.any():
            return skipped("icmp", "no working link has been measured")
        return passed("icmp", "the probes may send ICMP echoes")
    evidence, remedies = _quoted(errors), []
    if errors:
        remedies.append(
            "Set the sysctl net.ipv4.ping_group_range to '0 2147483647' (on the node, if the probe "
            "uses its network), or give the probe CAP_NET_RAW."
        )
    if deaf:
        evidence.append(f"most peers reach {listed(deaf)} only by TCP")
        remedies.append("Allow UDP and ICMP between the probes in firewalls and network policies.")
    nodes = sorted({*errors, *deaf})
    summary = f"ICMP is not permitted on {listed(nodes)}; without UDP, round trips fall back to TCP"
    return failed("icmp", summary, nodes=nodes, evidence=evidence, remedy=" ".join(remedies))


def _iperf3(links: RecentLinks, impaired: Mask) -> Outcome:
    errors = _errors(links, "bandwidth")
    if missing := {node: error for node, error in errors.items() if "not installed" in error}:
        return failed(
            "iperf3",
            f"iperf3 is not installed on {listed(sorted(missing))}",
            nodes=missing,
            evidence=_quoted(missing),
            remedy="Install iperf3 there and restart the probe, or use netcost's probe image.",
        )
    # A blocked port shows as an error of the receivers, and as a sender that never succeeds.
    excused = links.count_by_node(impaired) > 0
    failing, tested = _among(links, errors) & ~excused, ~np.isnan(links.rate)
    tried = np.array([bool(n.probe and "bandwidth" in n.probe.collectors) for n in links.nodes])
    barren = tried & (np.bincount(links.source[tested], minlength=len(tried)) == 0)
    witnessed = barren[links.source] & (failing[links.source] | failing[links.target])
    blocked = np.unique(links.source[witnessed])
    # One failed test may only have met a node that was leaving.
    if len(blocked) or failing.sum() > 1:
        at_fault = blocked if len(blocked) else np.flatnonzero(failing)
        nodes = sorted(links.names[at] for at in at_fault)
        return failed(
            "iperf3",
            f"Bandwidth tests {'from' if len(blocked) else 'of'} {listed(nodes)} fail",
            nodes=nodes,
            evidence=_quoted(errors),
            remedy="Allow TCP to the probes' --bandwidth-port (2022) in firewalls and network "
            "policies, and check that no other program holds it.",
        )
    if len(errors) > 1:
        return skipped("iperf3", "tests fail, which the network's faults may explain")
    if not tested.any():
        return skipped("iperf3", "no bandwidth test has finished; they may be switched off")
    return passed("iperf3", f"{tested.sum():,} of {len(links):,} links have been tested")


def _gpus(links: RecentLinks, _: Mask) -> Outcome:
    if errors := _errors(links, "nvml", "dcgm", "drm"):
        return failed(
            "gpus",
            f"GPUs cannot be read on {listed(sorted(errors))}, so their load is only estimated",
            nodes=errors,
            evidence=_quoted(errors),
            remedy="For NVIDIA GPUs run dcgm-exporter, or set the chart's probe.nvml.enabled or "
            "probe.dcgmUrl, and check the driver. To ignore GPU load, set --gpu-weight 0.",
        )
    gpus = [gpu for at in np.flatnonzero(links.reporting) for gpu in links.nodes[at].gpus]
    read = sum(gpu.utilization_ratio is not None for gpu in gpus)
    if not read:
        return skipped("gpus", "no node has a GPU that tells its utilisation")
    return passed("gpus", f"{read:,} of {len(gpus):,} GPUs tell their utilisation")


def _errors(links: RecentLinks, *collectors: str) -> dict[str, str]:
    return {
        node.name: status.error or "it failed"
        for node, reporting in zip(links.nodes, links.reporting, strict=True)
        if reporting and node.probe
        for collector in collectors
        if (status := node.probe.collectors.get(collector)) and not status.success
    }


def _among(links: RecentLinks, names: Collection[str]) -> Mask:
    return np.array([name in names for name in links.names], dtype=bool)


def _quoted(errors: dict[str, str]) -> list[str]:
    return [f"{node}: {error}" for node, error in sorted(errors.items())[:_MOST_ERRORS]]
