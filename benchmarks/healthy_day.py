"""The findings of a simulated day with no faulty path: six probes in two racks, 8 paths apart.

Paths differ by 0.25 ms, 2% of packets are late and 0.05% lost, and a probe pauses for up to 20 s
every ten minutes.
"""

import random
from collections import Counter
from collections.abc import Iterator

from benchmarks.paths import NODES
from benchmarks.rig import Result
from benchmarks.simulation.fabric import Fabric
from benchmarks.simulation.probes import SimulatedMesh

_STEP_SECONDS, _RESTART_EVERY_SECONDS = 5, 600


def run() -> Iterator[Result]:
    yield _watch(hours=24, even_loss=0.0005, allowed=set())
    yield _watch(hours=1, even_loss=0.05, allowed={"lossy_node", "lossy_link", "lossy_zones"})


def _watch(*, hours: int, even_loss: float, allowed: set[str]) -> Result:
    """Every ten minutes one probe stops answering for up to 20 s."""
    random.seed(1000)
    fabric, found = Fabric(8, 1000, even_loss=even_loss), set()
    with SimulatedMesh(NODES, fabric) as mesh:
        for second in range(_STEP_SECONDS, hours * 3600, _STEP_SECONDS):
            if second % _RESTART_EVERY_SECONDS == 0:
                fabric.stopped[random.choice(list(NODES))] = mesh.now + random.uniform(0, 20)
            found |= {(x.kind, x.since, *x.nodes) for x in mesh.run(_STEP_SECONDS)}
    false = Counter(kind for kind, *_ in found if kind not in allowed)
    cells = {
        "Hours": str(hours),
        "Even loss between the racks": f"{even_loss:.2%}",
        "Packets a second, each link": f"{mesh.packets / mesh.now / 30:.2f}",
        "False findings": ", ".join(f"{n} `{kind}`" for kind, n in false.items()) or "0",
    }
    return Result(cells, not false and bool(found) == bool(allowed))
