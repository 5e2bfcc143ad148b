"""The terms of the cost formula.

network(s,t) = rtt + spikes * (spike_rtt - rtt) + loss * retransmit_timeout
               + message_bytes / bandwidth + site penalty
cost(s,t)    = network(s,t) * (1 + cpu_weight * cpu(t) + gpu_weight * gpu(t))
"""

import math
from collections.abc import Sequence

from netcost.model.measurements import Latency
from netcost.model.settings import CostSettings
from netcost.model.snapshot import MeasuredNode

_Z = 1.96  # 95% confidence


def proven_share(ratio: float, sent: int | None) -> float:
    """The share of lost or late packets that is proven: Wilson's lower bound, with one forgiven.

    Unforgiven, one loss in a hundred would add several times a data centre's round trip.
    """
    if not sent:
        return ratio
    bad = round(ratio * sent) - 1
    if bad <= 0:
        return 0.0
    spread = _Z * math.sqrt(bad * (sent - bad) / sent + _Z**2 / 4)
    return (bad + _Z**2 / 2 - spread) / (sent + _Z**2)


def proven_loss(latency: Latency) -> float | None:
    if latency.loss_ratio is None:
        return None
    return proven_share(latency.loss_ratio, latency.packets)


def spike_delay(latency: Latency) -> float:
    """What spikes are proven to add to the mean round trip, above its median."""
    if not (latency.rtt_seconds and (spikes := latency.spikes)):
        return 0.0
    height = max(spikes.rtt_seconds - latency.rtt_seconds, 0.0)
    return proven_share(spikes.ratio, spikes.packets) * height


def gpu_utilization(node: MeasuredNode) -> float:
    """The mean over a node's GPUs. One that cannot be read counts as busy as the node's CPU."""
    cpu = node.cpu.latest if node.cpu else 1.0
    busy = [cpu if gpu.utilization_ratio is None else gpu.utilization_ratio for gpu in node.gpus]
    return sum(busy) / len(busy) if busy else 0.0


def load_factors(nodes: Sequence[MeasuredNode], settings: CostSettings) -> list[float]:
    """How much each node's load multiplies the cost of reaching it.

    Unknown CPU counts as fully busy, unless it is unknown everywhere and so favours no node. A node
    of which nothing is known may have GPUs too, if any other has.
    """
    unknown_cpu = 1.0 if any(node.cpu for node in nodes) else 0.0
    unknown_gpu = unknown_cpu if any(node.gpus for node in nodes) else 0.0

    def gpu(node: MeasuredNode) -> float:
        return gpu_utilization(node) if node.cpu or node.memory or node.gpus else unknown_gpu

    return [
        1
        + settings.cpu_weight * (node.cpu.latest if node.cpu else unknown_cpu)
        + settings.gpu_weight * gpu(node)
        for node in nodes
    ]
