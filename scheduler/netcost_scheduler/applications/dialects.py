"""All dialects, read together."""

from collections.abc import Mapping
from functools import lru_cache

from netcost.model.labels import COMMUNICATION_WITH, PEERS
from netcost_scheduler.applications import native, setpodnet
from netcost_scheduler.applications.model import Declaration

_PARSERS = (setpodnet.parse, native.parse)
_KEY_PREFIXES = (COMMUNICATION_WITH, PEERS, *setpodnet.WEIGHT_PREFIXES)
_MAX_NOTICES = 10


def declared_by(annotations: Mapping[str, str]) -> Declaration:
    """Never fails: what cannot be used becomes a notice."""
    return _parse(tuple(item for item in annotations.items() if item[0].startswith(_KEY_PREFIXES)))


@lru_cache(maxsize=1024)  # A workload's replicas all say the same.
def _parse(annotations: tuple[tuple[str, str], ...]) -> Declaration:
    parts = [parse(dict(annotations)) for parse in _PARSERS]
    return Declaration(
        tuple(peer for part in parts for peer in part.peers),
        tuple(notice for part in parts for notice in part.notices[:_MAX_NOTICES]),
    )
