"""Whether the error that a real exporter exports is that of its estimates, on a known matrix.

99 simulated probes report the matrix until the exporter has made 600 checks.
"""

import asyncio
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.data_centre import DataCentre
from benchmarks.rig import Result
from benchmarks.simulated_probes import SimulatedProbe, hello_of, running_exporter
from lab import http
from netcost import ExporterClient, Network, State
from netcost.network.pairs import Floats
from netcost_probe.client import ProbeClient

CHECKS = 600
POOR = 0.25
"""A median error above this is poor."""


def run(data: Path | None) -> Iterator[Result]:
    nodes = np.arange(99)
    cases = {
        "Simulated, three regions": DataCentre(99, regions=3).rtt_seconds(nodes[:, None], nodes)
    }
    if data:
        cases["Seattle"] = np.loadtxt(data / "latency" / "SeattleData_1")
    else:
        cases["Random"] = np.random.default_rng(0).lognormal(-3, 1, (99, 99))
    for name, rtts in cases.items():
        options = "--peer-rotation=4s", "--no-bandwidth"
        with (
            tempfile.TemporaryDirectory() as logs,
            running_exporter(Path(logs), *options) as (url, _),
        ):
            exported, true = asyncio.run(_errors(url, rtts))
        cells = {"Matrix": name} | {
            title: "{:.0%}, {:.0%}".format(*errors)
            for title, errors in (("Exported: median, p90", exported), ("True", true))
        }
        yield Result(cells, (exported[0] > POOR) == (true[0] > POOR))


async def _errors(url: str, rtts: Floats) -> tuple[list[float], list[float]]:
    """As exported, and over all the pairs that the exporter estimates at the end."""
    names, tally = [f"n{number:03}" for number in range(len(rtts))], Counter[str]()

    def round_trip(source: str, target: str) -> float:
        return float(rtts[int(source[1:]), int(target[1:])])

    probes = [
        SimulatedProbe(ProbeClient(url), hello_of(name, number), round_trip, tally)
        for number, name in enumerate(names)
    ]
    running = [asyncio.create_task(probe.run()) for probe in probes]
    try:
        async with ExporterClient(url) as exporter, asyncio.timeout(120):
            while (await _read(url, "estimate_checks_total"))[0] < CHECKS:  # noqa: ASYNC110
                await asyncio.sleep(1)
            matrix = Network(await exporter.snapshot()).matrix(names, names)
            exported = await _read(url, "estimate_error_ratio")
    finally:
        for task in running:
            task.cancel()
        await asyncio.wait(running)
    estimated = (matrix.state == State.ESTIMATED) & (matrix.state.T == State.ESTIMATED) & (rtts > 0)
    errors = np.abs(matrix.rtt_seconds[estimated] / rtts[estimated] - 1)
    return exported, np.quantile(errors, [0.5, 0.9]).tolist()


async def _read(url: str, metric: str) -> list[float]:
    text = await asyncio.to_thread(http.request, "GET", f"{url}/metrics")
    return [float(x) for x in re.findall(rf"^netcost_{metric}\S* (\S+)$", text, re.MULTILINE)]
