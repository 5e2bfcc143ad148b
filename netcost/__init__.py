"""Read netcost's measurements from Python. What `__all__` lists is public; all else is internal."""

from typing import TYPE_CHECKING

from netcost.client import ExporterClient
from netcost.errors import ConnectionFailedError, InputError, NetcostError, RefusedError
from netcost.model.settings import CostSettings
from netcost.model.snapshot import Snapshot

if TYPE_CHECKING:
    from netcost.network.matrix import Matrix, Network, State

__all__ = [
    "ConnectionFailedError",
    "CostSettings",
    "ExporterClient",
    "InputError",
    "Matrix",
    "NetcostError",
    "Network",
    "RefusedError",
    "Snapshot",
    "State",
]


def __getattr__(name: str) -> object:
    # These need NumPy, which the probe's image does not have.
    if name in {"Matrix", "Network", "State"}:
        from netcost.network import matrix

        return getattr(matrix, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
