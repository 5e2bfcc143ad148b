"""How near `netcost matrix --from` comes to a whole matrix, from a few random peers a node.

It gets no labels. Errors are of the other pairs, as the mean of five draws. Plain coordinates are
the model with only points and heights. The simulated round trips have 5% noise, so no estimate of
them can beat a median of 3.4% and a 90th percentile of 8.2%.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.call_graphs import generate_matrices, read_matrices
from benchmarks.data_centre import DataCentre, random_pairs
from benchmarks.rig import Result
from netcost.network.estimator.coordinates import place
from netcost.network.estimator.model import Model, Predictor
from netcost.network.estimator.samples import RoundTripSamples
from netcost.network.pairs import Floats

PEERS, SEEDS = 16, range(5)
MEDIAN_TARGET, P90_TARGET = 0.06, 0.27
HONEST_WITHIN = 1.5
"""The reported median must be within this factor of the true one."""


class Case(NamedTuple):
    name: str
    rtts: Floats
    """In seconds; NaN where the measurement failed."""
    peers: int = PEERS
    has_target: bool = False


def run(data: Path | None) -> Iterator[Result]:
    for case in _cases(data):
        own, reported, plain = np.array([_trial(case, seed) for seed in SEEDS]).transpose(1, 0, 2)
        worst = own.max(axis=0)
        cells = {"Matrix": case.name, "Nodes": str(len(case.rtts)), "Peers": str(case.peers)}
        for title, (median, p90) in {
            "Plain coordinates": plain.mean(axis=0),
            "netcost": own.mean(axis=0),
            "Worst draw": worst,
            "It reports": reported.mean(axis=0),
        }.items():
            cells[title] = f"{median:.1%} / {p90:.1%}"
        overstated = reported[:, 0].mean() / own[:, 0].mean()
        honest = 1 / HONEST_WITHIN <= overstated <= HONEST_WITHIN
        accurate = worst[0] <= MEDIAN_TARGET and worst[1] <= P90_TARGET
        yield Result(cells, bool(honest and (accurate or not case.has_target)))


def _cases(data: Path | None) -> Iterator[Case]:
    for name, rtts in read_matrices(data / "latency") if data else generate_matrices():
        # With 16 peers each, 20 nodes would leave hardly a pair to estimate.
        yield Case(name, rtts, min(PEERS, len(rtts) // 3), has_target=name == "PlanetLab")
    if data:
        seconds = np.loadtxt(data / "latency" / "SeattleData_1")
        yield Case("Seattle", np.where(seconds > 0, seconds, np.nan))
    nodes = np.arange(600)
    for name, regions in ("Simulated, one region", 1), ("Simulated, three regions", 3):
        yield Case(name, DataCentre(len(nodes), regions=regions).rtt_seconds(nodes[:, None], nodes))


def _trial(case: Case, seed: int) -> list[Floats]:
    """Median and 90th percentile: of netcost's error, of what it reports, and of the baseline."""
    size = len(case.rtts)
    pairs = np.array(random_pairs(size, case.peers, seed))
    sources, targets = pairs[~np.isnan(case.rtts[tuple(pairs.T)])].T
    rtts = case.rtts[sources, targets]
    hidden = ~np.isnan(case.rtts) & ~np.eye(size, dtype=np.bool_)
    hidden[sources, targets] = hidden[targets, sources] = False

    def error(estimates: Floats) -> Floats:
        return np.quantile(np.abs(estimates[hidden] / case.rtts[hidden] - 1), [0.5, 0.9])

    with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
        rows = (
            f"n{a:04},n{b:04},{x * 1e3}" for a, b, x in zip(sources, targets, rtts, strict=True)
        )
        print("source,target,rtt_ms", *rows, sep="\n", file=file, flush=True)
        command = [sys.executable, "-m", "netcost_cli", "matrix", "--from", file.name, "-o", "json"]
        document = json.loads(subprocess.check_output(command))
    reported = document["estimate_error"]
    return [
        error(np.array(document["rtt_seconds"], dtype=np.float64)),
        np.array([reported["median_ratio"], reported["p90_ratio"]]),
        error(_plain_coordinates(RoundTripSamples(sources, targets, rtts, size))),
    ]


def _plain_coordinates(samples: RoundTripSamples) -> Floats:
    """Points with heights, which is where netcost's own fit begins."""
    model, nodes = Model.blank(samples.size), np.arange(samples.size)
    place(samples, model, None, may_restart=False)
    return Predictor(model).rtt(nodes[:, None], nodes[None, :])
