"""How soon the web page draws 5,000 nodes, what it downloads, and what the exporter spends.

Then how soon it names a fault among 1,000 simulated probes of a real exporter.

The first part is one visit from headless Chromium, with a generated snapshot. The second has five
trials, and leaves out a real probe's time to notice.
"""

import asyncio
import random
import resource
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace
from playwright.sync_api import Browser, Page

from benchmarks.rig import Result, seconds_until, spread
from benchmarks.simulated_probes import probes_of, running_exporter
from lab import http
from lab.browser import chromium
from lab.page import PageServer, made_up_cluster
from netcost.model.protocol import REPORT_SECONDS
from netcost.model.snapshot import Snapshot
from netcost.network.matrix import Network

NODES = 5000
LAYOUTS: dict[str, list[str | None]] = {
    "3 zones": [f"zone-{number % 3}" for number in range(NODES)],
    "500 zones": [f"zone-{number % 500:03}" for number in range(NODES)],
    "No labels": [None] * NODES,
}
SMALL = made_up_cluster(["a", "b"] * 3)
PROBES = {f"node-{number:04}": f"zone-{number % 3}" for number in range(1000)}
TRIALS, ADDED_SECONDS = 5, 0.05

_DRAWN = """() => document.querySelector("td[data-state]")
    && new Promise(frame => requestAnimationFrame(frame))
        .then(() => new Promise(painted => setTimeout(painted))).then(() => performance.now())"""
_BYTES = """performance.getEntries().reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0)"""


def run() -> Iterator[Result]:
    yield from _first_visits()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory() as logs, running_exporter(Path(logs)) as (url, _):
        trials = asyncio.run(_with_probes(url))
    for where, seconds in zip(("The API", "The page"), zip(*trials, strict=True), strict=True):
        yield Result({"A slow node is named by": where} | spread(list(seconds)), None)


def _first_visits() -> Iterator[Result]:
    with chromium() as browser:
        _visits(browser, SMALL)  # Chromium's own first page is slow.
        for name, snapshot in {"6 nodes": SMALL, **_large_clusters()}.items():
            (first, first_cpu, _), (second, second_cpu, size) = _visits(browser, snapshot)
            share = size / len(snapshot.to_json())
            cells = {
                "Cluster": name,
                "First visitor": f"{first:.2f} s",
                "Exporter's CPU": f"{first_cpu:.2f} s",
                "Next visitor": f"{second:.2f} s",
                "Its CPU": f"{second_cpu:.2f} s",
                "Downloaded": f"{size / 1024:.0f} KiB",
                "Of the snapshot": "" if snapshot is SMALL else f"{share:.1%}",
            }
            yield Result(cells, None if snapshot is SMALL else first <= 2 and share <= 0.01)


def _large_clusters() -> dict[str, Snapshot]:
    """With their estimators, which the exporter fits whether or not anyone looks."""
    clusters = {name: made_up_cluster(zones) for name, zones in LAYOUTS.items()}
    return {name: replace(x, estimator=Network(x).estimator) for name, x in clusters.items()}


def _visits(browser: Browser, snapshot: Snapshot) -> list[tuple[float, float, int]]:
    """For two visitors with empty caches: seconds to a drawn map, the server's CPU, and bytes."""
    visits = []
    with PageServer(snapshot).serving() as url:
        for _ in range(2):
            with browser.new_context() as context:
                page = context.new_page()
                before = _server_cpu()
                page.goto(url, wait_until="commit")
                seconds = page.wait_for_function(_DRAWN).json_value() / 1000
                for card in "#nodes", "#timeline":
                    page.wait_for_selector(card)
                visits.append((seconds, _server_cpu() - before, page.evaluate(_BYTES)))
    return visits


def _server_cpu() -> float:
    """All threads but this one, which drives the browser."""
    return time.process_time() - time.thread_time()


async def _with_probes(url: str) -> list[tuple[float, float]]:
    slow: set[str] = set()

    def round_trip(source: str, target: str) -> float:
        usual = 2e-4 if PROBES[source] == PROBES[target] else 1e-3
        return usual + ADDED_SECONDS * (source in slow or target in slow)

    probes = probes_of(url, PROBES, round_trip, Counter(), tokens={})
    running = [asyncio.create_task(probe.run()) for probe in probes]
    try:
        return await asyncio.to_thread(_watch, url, slow)
    finally:
        for task in running:
            task.cancel()
        await asyncio.wait(running)


def _watch(url: str, slow: set[str]) -> list[tuple[float, float]]:
    """With the page open all along, makes one node after another slow."""
    with chromium() as browser:
        page = browser.new_page()
        page.goto(url)
        page.set_default_timeout(180_000)
        page.locator("#overview", has_text=f"{len(PROBES):,} nodes").wait_for()
        page.wait_for_selector("#verdict .good")
        return [_trial(page, url, slow, name) for name in random.sample(list(PROBES), TRIALS)]


def _trial(page: Page, url: str, slow: set[str], name: str) -> tuple[float, float]:
    """Seconds until the API names the node, and until the page does."""

    def is_in_api() -> bool:
        findings = http.request("GET", f"{url}/api/v1/findings")["findings"]
        return ("slow_node", [name]) in [(x["kind"], x["nodes"]) for x in findings]

    time.sleep(random.uniform(0, REPORT_SECONDS))  # Or each would begin just after a diagnosis.
    slow.clear()
    slow.add(name)
    began, shown = time.monotonic(), page.locator("#findings li", has_text="slow node")
    in_api = seconds_until(is_in_api, since=began, limit=120)
    return in_api, seconds_until(shown.filter(has_text=name).count, since=began, limit=120)
