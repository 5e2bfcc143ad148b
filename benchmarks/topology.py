"""How well `netcost topology` finds known groups: in simulated clusters, and in GCP's regions.

No probes run. The data centres have racks of 20 nodes with random names, no labels, 3% slow nodes,
and the exporter's choice of 16 peers a node, which changes with each rotation, or turn.

Precision is the share of the pairs in one group that belong in one, and recall the reverse. Both
are over the nodes that are not left out. Until racks show, a zone is one rack, so their precision
starts low. A slow node's noise can hide the step between racks, so some get a rack of their own,
and a few the wrong one in their zone.

With `--data` it groups GCP's 20 regions, and the target is their five continents. Sao Paulo and
Sydney are one node each, and are told from slow nodes only by being over 70 ms from their nearest
peer (118 and 92 ms; Mumbai, at 60 ms, stays in Asia). That rule was chosen with this matrix in
view, so the match is no independent test of it.
"""

import csv
import math
import time
import tracemalloc
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from benchmarks.data_centre import DataCentre
from benchmarks.rig import Result
from netcost.model.measurements import Latency
from netcost.model.snapshot import Link, MeasuredNode, Snapshot
from netcost.network.topology.finding import find_topology
from netcost.network.topology.model import LEVELS, Place, Topology

CONTINENT_OF_WORD = {"us": "northamerica"}
RACK_TARGET = 0.99, 0.95
"""Precision and recall."""


def run(data: Path | None) -> Iterator[Result]:
    yield from simulated(120, [1, 10])
    yield from simulated(600, [1, 10, 40], regions=2)
    for seed in range(1000, 1020):
        yield from simulated(600, [10], regions=2, seed=seed)
    yield from simulated(540, [1, 10], regions=3)
    yield from simulated(5000, [1])
    if data:
        yield from gcp(data / "latency" / "gcp_regions.csv")


def simulated(size: int, turns: list[int], *, regions: int = 1, seed: int = 0) -> Iterator[Result]:
    """As the exporter would: its own choice of peers, no labels, and places carried over."""
    centre = DataCentre(size, regions=regions, seed=seed)
    truth = {
        level: dict(zip(centre.names, groups.tolist(), strict=True))
        for level, groups in (("zone", centre.zones), ("rack", centre.racks))
    }
    places: dict[str, Place] = {}
    for turn, snapshot in enumerate(islice(centre.turns(labelled=False), max(turns)), start=1):
        if turn in turns:
            title = f"{size:,} nodes, turn {turn}" + f", seed {seed}" * bool(seed)
            least = RACK_TARGET if (size, turn) == (600, 10) else None
            yield judge(title, snapshot, truth, places, least=least)
        places = find_topology(snapshot, places).places


def gcp(path: Path) -> Iterator[Result]:
    """A region's name starts with its continent."""
    with path.open() as file:
        rows = [row for row in csv.DictReader(file) if row["src"] != row["dst"]]
    snapshot = Snapshot(
        generated_at=datetime.now(UTC),
        nodes=[MeasuredNode(name=name) for name in sorted({row["src"] for row in rows})],
        links=[
            Link(
                source=row["src"],
                target=row["dst"],
                latency=Latency(reachable=True, rtt_seconds=float(row["avg_ms"]) / 1000),
            )
            for row in rows
        ],
    )
    words = {node.name: node.name.partition("-")[0] for node in snapshot.nodes}
    continents = {name: CONTINENT_OF_WORD.get(word, word) for name, word in words.items()}
    yield judge("GCP", snapshot, {"continent": continents}, {}, least=(1, 1))


def judge(
    title: str,
    snapshot: Snapshot,
    truth: Mapping[str, Mapping[str, Hashable]],
    earlier: Mapping[str, Place],
    *,
    least: tuple[float, float] | None = None,
) -> Result:
    started = time.process_time()
    topology = find_topology(snapshot, earlier)
    seconds = time.process_time() - started
    tracemalloc.start()
    find_topology(snapshot, earlier)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    scores = {level: agreement(topology, level, groups) for level, groups in truth.items()}
    cells = {
        "Network": title,
        "Groups, found/true": ", ".join(
            f"{level} {len(topology.groups(LEVELS.index(level)))}/{len(set(groups.values()))}"
            for level, groups in truth.items()
        ),
        "Left out": f"{len(topology.unmeasured):,}",
        "Precision": ", ".join(f"{precision:.1%}" for precision, _ in scores.values()),
        "Recall": ", ".join(f"{recall:.1%}" for _, recall in scores.values()),
        "CPU": f"{seconds:.2f} s",
        "Memory": f"{peak / 2**20:.0f} MiB",
    }
    if least is None:
        return Result(cells, None)
    is_met = all(
        precision >= least[0] and recall >= least[1] for precision, recall in scores.values()
    )
    return Result(cells, is_met and not topology.unmeasured)


def agreement(topology: Topology, level: str, truth: Mapping[str, Hashable]) -> tuple[float, float]:
    """Of the pairs put in one group, the share that belongs in one; and the reverse."""
    found = [place[LEVELS.index(level)] for place in topology.places.values()]
    wanted = [truth[node] for node in topology.places]
    both, claimed, true = (
        sum(math.comb(size, 2) for size in Counter(groups).values())
        for groups in (zip(found, wanted, strict=True), found, wanted)
    )
    return both / max(claimed, 1), both / true
