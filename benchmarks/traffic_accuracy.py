"""What netcost counts of the shop and of MediaWiki, against the interfaces and the programs.

Both run before the chart is installed, and keep their connections. What `netcost traffic` and
`netcost suggest` print goes to standard error, as does the path of a picture of the page.

They run on four kubelets in two zones. The time until all edges show counts from `helm install`.
Bytes and requests are of 30 s of load.
"""

import json
import re
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click

from benchmarks.applications.load import errors
from benchmarks.applications.operating import netcost, replicated
from benchmarks.applications.running import Running, service_of
from benchmarks.mediawiki import counters
from benchmarks.mediawiki.manifests import IMAGE_FOLDER, WIKI
from benchmarks.rig import Result, seconds_until, temporary_cluster
from benchmarks.shop.application import calls_per_page
from benchmarks.shop.manifests import SHOP
from lab.browser import chromium
from lab.cluster import Cluster
from lab.release import NAMESPACE, Release, install
from netcost.model.edges import NODE, OUTSIDE_CLUSTER

Edge = tuple[str, str]

ZONES = {"east-1": "east", "east-2": "east", "west-1": "west", "west-2": "west"}
NODE_BITS_PER_SECOND = 1e9
READERS = ["east-1"]
LOAD_SECONDS = 30
QUIET_SECONDS = 16
"""Longer than from a packet to its report."""
MOST_SECONDS, MOST_ERROR = 60, 0.05

SHOP_CALLS = {(f"shop/{a}", f"shop/{b}"): n for (a, b), n in calls_per_page().items()}
CALLS = {*SHOP_CALLS, *((f"wiki/{a}", f"wiki/{b}") for a, b in WIKI.calls)}


class Tally(NamedTuple):
    """Bytes and requests so far."""

    counted: Counter[Edge]
    counted_across: int
    carried: Counter[str]
    """By the interfaces of each workload's pods."""
    carried_across: int
    requests: dict[Edge, float]


class Applications:
    def __init__(self, cluster: Cluster) -> None:
        self.shop, self.wiki = Running(cluster, SHOP, "shop"), Running(cluster, WIKI, "wiki")
        self.both, self.rounds = (self.shop, self.wiki), 0

    def start(self) -> None:
        self.shop.apply(SHOP.objects)
        self.wiki.apply(replicated(WIKI, 2))
        for app in self.both:
            app.wait_until_at_rest()
            app.warm_up(READERS)

    def browse(self) -> None:
        """One round of each application's pages."""
        for app in self.both:
            if failed := errors(app.browse(READERS, app.application.pages)):
                raise RuntimeError(f"{len(failed)} requests failed, first with {failed[0]}")
        self.rounds += 1

    def requests(self) -> dict[Edge, float]:
        return {edge: n * len(SHOP.pages) * self.rounds for edge, n in SHOP_CALLS.items()} | {
            ("wiki/nginx", "wiki/php"): len(WIKI.pages) * self.rounds,
            ("wiki/php", "wiki/postgresql"): counters.statements(self.wiki),
            ("wiki/php", "wiki/memcached"): counters.cache_operations(self.wiki),
        }

    def carried(self) -> Counter[str]:
        carried: Counter[str] = Counter()
        for pod in *self.shop.pods(), *self.wiki.pods():
            node = self.shop.cluster.nodes[pod["spec"]["nodeName"]]
            (route,) = json.loads(node.run("ip", "-json", "route", "get", pod["status"]["podIP"]))
            workload = f"{pod['metadata']['namespace']}/{service_of(pod)}"
            carried[workload] += node.carried_bytes(route["dev"])
        return carried


def run() -> Iterator[Result]:
    with temporary_cluster(ZONES, more_images=[IMAGE_FOLDER]) as cluster:
        for node in cluster.nodes.values():
            node.throttle(egress=NODE_BITS_PER_SECOND)
        apps = Applications(cluster)
        apps.start()

        began = time.monotonic()
        values = {"scheduler": {"replicas": 1}, "traffic": {"enabled": True}}
        release = install(cluster, values, pod_security="privileged")
        ready = time.monotonic() - began

        def shows_every_call() -> bool:
            apps.browse()
            return _edges(release).keys() >= CALLS

        seconds = seconds_until(shows_every_call, since=began, limit=180)
        yield _row("From `helm install` until its pods are ready", f"{ready:.0f} s")
        yield _row(f"Until all {len(CALLS)} edges", f"{seconds:.0f} s", met=seconds <= MOST_SECONDS)

        release.wait_until_measured()
        early = set(_edges(release))
        before, end = _tally(apps, release), time.monotonic() + LOAD_SECONDS
        while time.monotonic() < end:
            apps.browse()
        after, edges = _tally(apps, release), _edges(release)
        # To tally, the API server has since called a kubelet.
        yield _false_edges(early | (edges.keys() - {(OUTSIDE_CLUSTER, NODE)}))
        yield from _compare(before, after, edges)
        yield from _commands(release)
        yield _page(release)


def _edges(release: Release) -> dict[Edge, Any]:
    return {(edge["source"], edge["target"]): edge for edge in release.traffic()["edges"]}


def _tally(apps: Applications, release: Release) -> Tally:
    time.sleep(QUIET_SECONDS)
    document, link = release.traffic(), release.cluster.network.link("east", "west")
    if document["unseen_nodes"]:
        raise RuntimeError(f"nodes are unseen: {document['unseen_reasons']}")
    across = sum(
        part["bytes_total"]
        for edge in (*document["edges"], *document["own_edges"])
        for part in edge["zones"]
        if {part["source_zone"], part["target_zone"]} == {"east", "west"}
    )
    carried_across = link.carried_bytes()
    counted = Counter({(x["source"], x["target"]): x["bytes_total"] for x in document["edges"]})
    return Tally(counted, across, apps.carried(), carried_across, apps.requests())


def _false_edges(edges: set[Edge]) -> Result:
    """A node sends readiness checks and the load. DNS and the API server are on no node."""
    workloads = {end for call in CALLS for end in call}
    true = (
        CALLS | {(NODE, x) for x in workloads} | {(x, OUTSIDE_CLUSTER) for x in (*workloads, NODE)}
    )
    false = edges - true
    return _row("False edges", ", ".join(map(" to ".join, false)) or "0", met=not false)


def _compare(before: Tally, after: Tally, edges: dict[Edge, Any]) -> Iterator[Result]:
    counted = after.counted - before.counted
    sizes = {
        name: (sum(size for edge, size in counted.items() if name in edge), carried)
        for name, carried in sorted((after.carried - before.carried).items())
    }
    sizes["Across zones"] = (
        after.counted_across - before.counted_across,
        after.carried_across - before.carried_across,
    )
    for name, (ours, theirs) in sizes.items():
        error = ours / theirs - 1
        cells = {"Bytes of": name, "Interfaces": f"{theirs:,}", "netcost": f"{error:+.1%}"}
        yield Result(cells, abs(error) <= MOST_ERROR)

    for edge in sorted(CALLS & edges.keys()):
        true, rates = after.requests[edge] - before.requests[edge], edges[edge]
        # Only bytes have a total. Both rates are means with the same weights.
        bytes_each = rates["bytes_per_second"] / rates["estimated_requests_per_second"]
        estimate = counted[edge] / bytes_each
        cells = {"Requests": " to ".join(edge), "True": f"{true:,.0f}"}
        yield Result(cells | {"Estimate": f"{estimate / true:.2f} x"}, None)


def _commands(release: Release) -> Iterator[Result]:
    starts = {"traffic": "", "suggest -n shop": "shop/", "suggest -n wiki": "wiki/"}
    for command, start in starts.items():
        click.echo(netcost(release, *command.split()), err=True)
        document = json.loads(netcost(release, *command.split(), "--output=json"))
        calls = {call for call in CALLS if call[0].startswith(start)}
        shown = calls & {(x["source"], x["target"]) for x in document["edges"]}
        rate = document.get("present", document).get("cross_zone_bytes_per_second")
        across = "unknown" if rate is None else f"{rate:,.0f}"
        text = f"{len(shown)} of {len(calls)} edges; bytes a second across zones: {across}"
        yield _row(f"`netcost {command}`", text, met=shown == calls and bool(rate))


def _page(release: Release) -> Result:
    """In Chromium, with the token that the manual names."""
    kubectl = release.cluster.control_plane.kubectl
    token = kubectl(f"--namespace={NAMESPACE}", "create", "token", "netcost-reader").strip()
    picture = Path(tempfile.mkdtemp(prefix="benchmark-"), "traffic.png")
    with chromium() as browser:
        page = browser.new_page()
        page.goto(release.exporter_url)
        page.get_by_label("Token", exact=True).fill(token)
        page.keyboard.press("Enter")
        page.wait_for_selector(".workload")
        lines = [text.partition("\n")[0] for text in page.locator(".edge").all_text_contents()]
        card = page.locator("#traffic")
        card.screenshot(path=picture)
        crossed = re.search(r"([\d.]+ \w+) have crossed so far", card.inner_text())
    click.echo(f"The page: {picture}", err=True)
    drawn = [call for call in CALLS if " → ".join(call) in lines]
    text = f"{len(drawn)} of {len(CALLS)} edges; across zones: {crossed[1] if crossed else 'none'}"
    return _row("The page's map", text, met=len(drawn) == len(CALLS) and bool(crossed))


def _row(what: str, value: str, *, met: bool | None = None) -> Result:
    return Result({"What": what, "Measured": value}, met)
