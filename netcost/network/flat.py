"""What `Cells` are worked out from, as a few tables that compiled code can read."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netcost.network.both_ways import BothWays
from netcost.network.cells import Basis, Cells
from netcost.network.pairs import Floats, PairRows

Records = NDArray[Any]


class FlatNetwork(NamedTuple):
    nodes: Records
    site_pairs: Records
    site_rows: PairRows
    path_rates: Floats
    links: Records
    """The finished `BothWays` of each link's two nodes."""
    links_out: PairRows
    links_in: PairRows
    message_bytes: float
    retransmit_timeout: float
    site_penalty: float


def flatten(basis: Basis) -> FlatNetwork:
    links, gaps, settings = basis.links, basis.gaps, basis.settings
    rtts, rates, losses, pairs = gaps.round_trips, gaps.bandwidths, gaps.losses, gaps.site_pairs
    linked = BothWays.of(Cells(links.sources, links.targets, basis), has_cuts=gaps.has_cuts)
    return FlatNetwork(
        nodes=_records(
            site=basis.sites,
            slowness=rtts.slowness,
            sending_limit=rates.sending.limit,
            sending_trusted=rates.sending.trusted,
            taking_limit=rates.taking.limit,
            taking_trusted=rates.taking.trusted,
            loss=losses.of_node,
            proven_loss=losses.proven,
            not_ready=basis.not_ready,
            cut_off=gaps.cut_off,
            black_hole=gaps.black_holes,
        ),
        site_pairs=_records(
            reverse=pairs.reverse,
            factor=rtts.factors,
            ceiling=rtts.ceilings,
            floor=rtts.floors,
            worst_rtt=rtts.worst,
            start=rates.paths.starts,
            last_band=rates.paths.last_bands,
            worst_rate=rates.worst,
            loss=losses.of_path,
            worst_loss=losses.worst,
            all_cut=pairs.all_cut,
            severed=gaps.severed,
        ),
        site_rows=pairs.index.rows,
        path_rates=rates.paths.table,
        links=_records(**linked._asdict()),
        links_out=links.index.rows,
        links_in=links.index.transposed.rows,
        message_bytes=float(settings.message_bytes),
        retransmit_timeout=float(settings.retransmit_timeout),
        site_penalty=float(settings.site_penalty),
    )


def _records(**columns: ArrayLike) -> Records:
    arrays = {name: np.asarray(column) for name, column in columns.items()}
    kind = np.dtype([(name, array.dtype) for name, array in arrays.items()], align=True)
    records = np.zeros(max(map(len, arrays.values())), kind)
    for name, array in arrays.items():
        records[name] = array
    return records
