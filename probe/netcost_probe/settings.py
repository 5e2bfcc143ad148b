from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class ProbeSettings:
    node: str
    addresses: tuple[str, ...] = ()
    interface: str | None = None
    """Take this interface's addresses in place of `addresses`."""
    port: int = 2021
    bandwidth_port: int = 2022
    labels: dict[str, str] = field(default_factory=dict)
    proc_root: Path = Path("/proc")
    sys_root: Path = Path("/sys")
    dcgm_url: str | None = None
