"""The scheduler's settings, but for its plugins'. Times are in seconds."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from netcost.errors import InputError
from netcost.model.addresses import Endpoint


class LeaseName(NamedTuple):
    namespace: str
    name: str


def parse_lease_name(text: str) -> LeaseName:
    match = re.fullmatch(r"([a-z0-9][a-z0-9-]{0,62})/([a-z0-9][a-z0-9.-]{0,252})", text.strip())
    if not match:
        raise InputError(f"{text!r} is not NAMESPACE/NAME, like netcost/netcost-scheduler")
    return LeaseName(*match.groups())


@dataclass(frozen=True, kw_only=True)
class Settings:
    listen: Endpoint
    metrics_listen: Endpoint | None
    scheduler_names: tuple[str, ...]
    lease: LeaseName | None
    snapshot_interval: float
    update_timeout: float
