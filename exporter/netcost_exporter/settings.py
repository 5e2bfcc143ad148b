from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from netcost.model import labels
from netcost.model.addresses import IpNetwork
from netcost.model.selectors import LabelSelector
from netcost.model.settings import CostSettings
from netcost.model.units import GIB
from netcost_exporter.assignments.choice import DEFAULT_PEERS

DEFAULT_SERIES_BUDGET = 50_000


@dataclass(frozen=True, kw_only=True)
class BandwidthSettings:
    enabled: bool = True
    selector: LabelSelector = field(default_factory=LabelSelector)
    """The nodes that take part."""
    interval_seconds: float = 3600.0
    cap_bytes_per_second: float | None = None
    node_bytes_a_day: int = 8 * GIB
    node_cross_site_bytes_a_day: int = 1 * GIB
    cluster_cross_site_bytes_a_day: int = 50 * GIB

    def includes(self, node_labels: Mapping[str, str]) -> bool:
        return self.enabled and self.selector.matches(node_labels)


@dataclass(frozen=True, kw_only=True)
class AccessSettings:
    token: str | None = field(default=None, repr=False)
    """A shared token, which allows everything."""
    audience: str = "netcost"
    probe_account: str | None = None
    """Service accounts are written `namespace/name`."""
    traffic_account: str | None = None
    remeasure_accounts: tuple[str, ...] = ()
    reader_accounts: tuple[str, ...] = ()
    reader_secret: str | None = None
    """The `namespace/name` of a Secret that the exporter keeps a reader's token in."""
    tls_secret: str | None = None
    """The same for its self-signed certificate."""
    probe_networks: tuple[IpNetwork, ...] = ()
    """Where probes may have addresses besides their pods'."""
    read_token_file: Path | None = None
    """If given, reading needs its token, or one that may ask to measure again."""


@dataclass(frozen=True, kw_only=True)
class ExporterSettings:
    cost: CostSettings = field(default_factory=CostSettings)
    bandwidth: BandwidthSettings = field(default_factory=BandwidthSettings)
    access: AccessSettings = field(default_factory=AccessSettings)
    site_label: str = labels.ZONE
    peers: int = DEFAULT_PEERS
    rotation_seconds: float = 300.0
    series_budget: int = DEFAULT_SERIES_BUDGET
    load_window_seconds: float = 900.0
    forget_after_seconds: float = 600.0
    """How long a plain host stays listed after its probe was stopped."""
    baseline: str = ""
    """Under a new name, the links' past is forgotten."""
    scheduler_names: tuple[str, ...] = labels.SCHEDULER_NAMES
    topology_labels: bool = False
    """Keep the measured topology on the Nodes."""
