"""The demo's incidents as an operator sees them: by `doctor`, on the page, and as an alert.

The page runs in Chromium, and a real Prometheus has the rules with their full waiting times.
"""

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks.rig import Result, seconds_until
from lab.browser import chromium
from lab.prometheus import running_prometheus
from lab.waiting import wait_for
from netcost_cli.demo.processes import ProcessGroup
from netcost_cli.demo.stage import netcost_command

RIGHT = {
    "spikes": ("latency_spikes", "NetcostLatencySpikes"),
    "path": ("faulty_path", "NetcostFaultyPath"),
    "zone": ("partition", "NetcostPartition"),
}
_RULES = Path(__file__).parents[1] / "dashboards/netcost-rules.yaml"
_FIRING = 'ALERTS{alertstate="firing"}'


def run() -> Iterator[Result]:
    with ThreadPoolExecutor(len(RIGHT)) as threads:
        yield from threads.map(_observe, RIGHT)


def _observe(incident: str) -> Result:
    with tempfile.TemporaryDirectory() as folder, closing(ProcessGroup()) as processes:
        said = Path(folder, "demo.log")
        with said.open("w") as log:
            demo = netcost_command("demo", f"--incident={incident}", "--listen=127.0.0.1:0")
            processes.spawn(*demo, stdout=log)
        url = wait_for(lambda: re.search(r"Serving (\S+)", said.read_text()), "the demo", 300)[1]
        with running_prometheus(Path(folder), [url], rules=[_RULES]) as prometheus:
            began = time.monotonic()
            waited = seconds_until(lambda: prometheus.query(_FIRING), since=began, limit=1200)
            alerts = [labels["alertname"] for labels, _ in prometheus.query(_FIRING)]
        doctor = netcost_command("doctor", f"--exporter={url}", "--output=json")
        findings = json.loads(subprocess.run(doctor, stdout=subprocess.PIPE).stdout)["findings"]
        kinds = [finding["kind"] for finding in findings]
        is_shown = bool(findings) and _page_shows(url, findings[0]["summary"].partition(":")[0])
    cells = {
        "Incident": incident,
        "`doctor`": ", ".join(kinds),
        "The page": "the same" if is_shown else "not shown",
        "Alerts": f"{', '.join(alerts)} after {waited / 60:.0f} min",
    }
    return Result(cells, is_shown and (*kinds, *alerts) == RIGHT[incident])


def _page_shows(url: str, text: str) -> bool:
    with chromium() as browser:
        page = browser.new_page()
        page.goto(url)
        page.wait_for_selector("#findings li")
        return text in page.inner_text("#findings")
