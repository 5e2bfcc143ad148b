"""`BothWays` for a block of pairs in one compiled pass, where NumPy takes about a hundred.

It repeats what `Cells` and the estimator do for a pair with no link. A test holds the two equal.
Numba compiles the imported constants in, and renews its cache only when this file changes.
"""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from netcost.model.snapshot import Snapshot
from netcost.network.both_ways import BothWays
from netcost.network.estimator.bandwidths import BAND_SHIFT, LOWEST_BAND
from netcost.network.flat import FlatNetwork
from netcost.network.pairs import Floats, Indices, PairRows
from netcost.network.settled import SettlingNetwork
from netcost_scheduler.solver.compiling import entry_point, inlined, is_compiled

_NONE = -1


def both_ways(network: SettlingNetwork, sources: Indices, targets: Indices) -> BothWays:
    """A row for each source. The network must be settled."""
    flat, shape = network.flat, (len(sources), len(targets))
    stranger = len(flat.nodes) - 1
    ends = np.minimum(sources, stranger), np.minimum(targets, stranger)
    modelled = np.ascontiguousarray(network.predictor.rtt(ends[0][:, None], ends[1][None, :]))
    found = BothWays._make([*np.empty((4, *shape)), np.empty(shape, dtype=np.bool_)])
    marks = np.full(len(flat.nodes), _NONE), np.full(len(flat.site_rows.starts), _NONE)
    _fill(flat, np.array(sources), np.array(targets), modelled, *marks, found)
    return found


def warm_up() -> bool:
    """Compiles the kernel, or loads it. False if compiling is switched off."""
    if not is_compiled(_fill):
        return False
    nothing = Snapshot(generated_at=datetime.fromtimestamp(0, UTC), nodes=[], links=[])
    network = SettlingNetwork(nothing)
    network.settle()
    both_ways(network, *np.zeros((2, 1), dtype=np.int64))
    return True


@entry_point
def _fill(
    flat: FlatNetwork,
    sources: Indices,
    targets: Indices,
    modelled: Floats,
    link_to: Indices,
    pair_with: Indices,
    found: BothWays,
) -> None:
    """`link_to` and `pair_with` are scratch space, by node and by site, and hold only `_NONE`."""
    stranger = len(flat.nodes) - 1
    for row in range(len(sources)):
        source = min(sources[row], stranger)
        one = flat.nodes[source]
        _mark(flat.links_in, source, link_to, True)
        _mark(flat.links_out, source, link_to, True)
        _mark(flat.site_rows, one.site, pair_with, True)
        for column in range(len(targets)):
            target = min(targets[column], stranger)
            if sources[row] == targets[column]:
                values = 0.0, 0.0, 0.0, np.nan, False
            elif link_to[target] == _NONE:
                other = flat.nodes[target]
                pair = flat.site_pairs[pair_with[other.site]]
                values = _estimated(flat, one, other, pair, modelled[row, column])
            else:
                x = flat.links[link_to[target]]
                values = (
                    x.latency_seconds,
                    x.transfer_seconds,
                    x.rtt_seconds,
                    x.bytes_per_second,
                    x.cut,
                )
            found.latency_seconds[row, column] = values[0]
            found.transfer_seconds[row, column] = values[1]
            found.rtt_seconds[row, column] = values[2]
            found.bytes_per_second[row, column] = values[3]
            found.cut[row, column] = values[4]
        _mark(flat.links_in, source, link_to, False)
        _mark(flat.links_out, source, link_to, False)
        _mark(flat.site_rows, one.site, pair_with, False)


@inlined
def _mark(rows: PairRows, source: int, marks: Indices, on: bool) -> None:
    for at in range(rows.starts[source], rows.starts[source + 1]):
        marks[rows.targets[rows.pairs[at]]] = rows.pairs[at] if on else _NONE


@inlined
def _estimated(
    flat: FlatNetwork, one: Any, other: Any, pair: Any, modelled: float
) -> tuple[float, float, float, float, bool]:
    cut_off = one.cut_off or other.cut_off
    if cut_off or pair.all_cut or one.not_ready or other.not_ready:
        return np.nan, np.nan, np.nan, np.nan, cut_off or pair.severed
    slowness = one.slowness + other.slowness
    rtt = _greater(_less(modelled * pair.factor, pair.ceiling + slowness), pair.floor)
    if np.isnan(rtt):
        rtt = pair.worst_rtt + slowness
    latency = rtt + _loss(one, other, pair) * flat.retransmit_timeout
    latency += flat.site_penalty * (one.site != other.site)
    band = max((int(np.float64(rtt).view(np.int64)) >> BAND_SHIFT) - LOWEST_BAND, 0)
    forth = _rate(flat.path_rates, one, other, pair, band)
    back = _rate(flat.path_rates, other, one, flat.site_pairs[pair.reverse], band)
    transfer = _seconds(flat.message_bytes, forth) + _seconds(flat.message_bytes, back)
    return 2 * latency, np.nan if np.isnan(rtt) else transfer, rtt, _less(forth, back), False


@inlined
def _loss(one: Any, other: Any, pair: Any) -> float:
    loss: float = pair.loss + one.loss + other.loss
    if np.isnan(loss):
        loss = pair.worst_loss + one.proven_loss + other.proven_loss
    return 1.0 if loss > 1 or one.black_hole or other.black_hole else loss


@inlined
def _rate(path_rates: Floats, source: Any, target: Any, pair: Any, band: int) -> float:
    path = path_rates[pair.start + min(band, pair.last_band)]
    rate = _less(path, min(source.sending_limit, target.taking_limit))
    is_unproven = rate > min(source.sending_trusted, target.taking_trusted)
    return _less(rate, pair.worst_rate) if is_unproven else rate


@inlined
def _seconds(size: float, rate: float) -> float:
    return 0.0 if np.isnan(rate) else size / rate


@inlined
def _less(value: float, bound: float) -> float:
    """NaN if the value is, here and below."""
    return bound if bound < value else value


@inlined
def _greater(value: float, bound: float) -> float:
    return bound if bound > value else value
