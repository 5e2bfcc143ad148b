"""The settings that turn measurements into a cost."""

from typing import Annotated

from msgspec import Meta, Struct

from netcost.model.units import GIB, KIB

Weight = Annotated[float, Meta(ge=0, le=1000)]
Delay = Annotated[float, Meta(ge=0, le=3600, description="Seconds")]


class CostSettings(Struct, frozen=True, kw_only=True):
    """The constants of the cost formula. Times are in seconds."""

    message_bytes: Annotated[int, Meta(ge=0, le=1024 * GIB)] = 64 * KIB
    retransmit_timeout: Delay = 0.2
    cpu_weight: Weight = 1.0
    gpu_weight: Weight = 1.0
    site_penalty: Delay = 0.0
