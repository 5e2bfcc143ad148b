import re
from pathlib import Path
from typing import Any

import click

from netcost.client import read_token
from netcost.errors import InputError
from netcost.kube.api import KubeApi
from netcost.model import labels, units
from netcost.model.addresses import Endpoint, IpNetwork, parse_network
from netcost.model.selectors import LabelSelector, parse_selector
from netcost.model.settings import CostSettings
from netcost.serving import run_until_signalled
from netcost.tls import presenting
from netcost.tls_listener import Tls
from netcost_cli import options
from netcost_cli.options.config import Command
from netcost_cli.options.values import ENDPOINT, SIZE, Parsed, bounded
from netcost_exporter.assignments.choice import DEFAULT_PEERS, FEWEST_PEERS
from netcost_exporter.service import run_exporter
from netcost_exporter.settings import (
    DEFAULT_SERIES_BUDGET,
    AccessSettings,
    BandwidthSettings,
    ExporterSettings,
)


def _parse_account(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9-]+/[a-z0-9.-]+", text):
        raise InputError(f"{text!r} is not a service account's or a Secret's NAMESPACE/NAME")
    return text


_ACCOUNT = Parsed("namespace/name", _parse_account)


@click.command("exporter", cls=Command)
@click.option("--listen", type=ENDPOINT, default="127.0.0.1:2020", help="Where to serve.")
@click.option("--tls-cert-file", type=options.FILE, help="Serve https; read again when renewed.")
@click.option("--tls-key-file", type=options.FILE, help="That certificate's key.")
@click.option(
    "--tls-secret",
    type=_ACCOUNT,
    help="Serve https beside http, with a self-signed certificate for the Service of this name. "
    "It is kept in this Secret, and published in the ConfigMap NAME-ca.",
)
@options.token
@click.option(
    "--read-token-file",
    type=options.FILE,
    help="Reading then needs this file's token, which allows nothing else, or one that may ask "
    "to measure again.",
)
@click.option("--kubernetes", is_flag=True, help="Follow a cluster; --kubeconfig implies this.")
@options.kubeconfig
@click.option("--probe-account", type=_ACCOUNT, help="The service account of the probes' pods.")
@click.option(
    "--traffic-account", type=_ACCOUNT, help="The service account of the traffic collectors' pods."
)
@click.option(
    "--probe-network",
    "probe_networks",
    type=Parsed("cidr", parse_network),
    multiple=True,
    help="Where those probes may have addresses besides their pods'. Repeatable.",
)
@click.option(
    "--remeasure-account",
    "remeasure_accounts",
    type=_ACCOUNT,
    multiple=True,
    help="A service account that may ask to measure again. Repeatable.",
)
@click.option(
    "--reader-account",
    "reader_accounts",
    type=_ACCOUNT,
    multiple=True,
    help="A service account that may only read, who talks to whom too. Repeatable.",
)
@click.option(
    "--reader-secret", type=_ACCOUNT, help="Keep a reader's token in this Secret, for Prometheus."
)
@click.option("--token-audience", default="netcost", help="The audience of those accounts' tokens.")
@options.scheduler_names
@click.option("--site-label", default=labels.ZONE, help="The node label that names its site.")
@click.option(
    "--topology-labels", is_flag=True, help="Keep the measured racks and zones as Node labels."
)
@click.option(
    "--peers",
    type=click.IntRange(FEWEST_PEERS, 256),
    default=DEFAULT_PEERS,
    help="How many others each node measures. With one node more, or fewer, that is every pair.",
)
@click.option(
    "--peer-rotation",
    type=bounded("duration", units.parse_duration, "2s", "1d"),
    default="5m",
    help="How often a quarter of the peers change, to explore other pairs.",
)
@click.option(
    "--series-budget",
    type=click.IntRange(min=1000),
    default=DEFAULT_SERIES_BUDGET,
    help="The most series that /metrics serves.",
)
@options.cost
@click.option("--no-bandwidth", is_flag=True, help="Run no bandwidth tests.")
@click.option(
    "--bandwidth-selector",
    type=Parsed("selector", parse_selector),
    default="",
    help="Test only between nodes whose labels match, like 'link!=metered'.",
)
@click.option(
    "--bandwidth-interval",
    type=bounded("duration", units.parse_duration, "10s", "7d"),
    default="1h",
    help="Test a link again after this long, if the budgets allow.",
)
@click.option(
    "--bandwidth-cap",
    type=bounded("rate", units.parse_rate, "1Mbit/s", "10Tbit/s"),
    help="Hold tests to this rate, like 1Gbit/s.",
)
@click.option("--node-budget", type=SIZE, default="8GiB", help="Test bytes a day, for each node.")
@click.option(
    "--node-cross-site-budget", type=SIZE, default="1GiB", help="How many of them may cross sites."
)
@click.option(
    "--cluster-cross-site-budget",
    type=SIZE,
    default="50GiB",
    help="Test bytes a day across sites, for all nodes together.",
)
@click.option(
    "--load-window",
    type=bounded("duration", units.parse_duration, "10s", "1h"),
    default="15m",
    help="The time over which load has its mean and deviation.",
)
@click.option(
    "--forget-after",
    type=bounded("duration", units.parse_duration, "15s", "30d"),
    default="10m",
    help="Drop a plain host this long after its probe was stopped.",
)
@click.option(
    "--baseline",
    metavar="NAME",
    default="",
    help="Give a new name, like today's date, to accept slow and throttled links as they are now.",
)
@options.log_level
def command(
    *,
    listen: Endpoint,
    tls_cert_file: Path | None,
    tls_key_file: Path | None,
    tls_secret: str | None,
    token: str | None,
    read_token_file: Path | None,
    kubernetes: bool,
    kubeconfig: Path | None,
    probe_account: str | None,
    traffic_account: str | None,
    probe_networks: tuple[IpNetwork, ...],
    remeasure_accounts: tuple[str, ...],
    reader_accounts: tuple[str, ...],
    reader_secret: str | None,
    token_audience: str,
    scheduler_names: tuple[str, ...],
    site_label: str,
    peers: int,
    peer_rotation: float,
    series_budget: int,
    topology_labels: bool,
    no_bandwidth: bool,
    bandwidth_selector: LabelSelector,
    bandwidth_interval: float,
    bandwidth_cap: float | None,
    node_budget: int,
    node_cross_site_budget: int,
    cluster_cross_site_budget: int,
    load_window: float,
    forget_after: float,
    baseline: str,
    **cost: Any,
) -> None:
    """Direct the probes, and serve the cost matrix as JSON, as metrics and as load-watcher."""
    api = KubeApi(kubeconfig) if kubernetes or kubeconfig else None
    access = AccessSettings(
        token=(token or "").strip() or None,
        audience=token_audience,
        probe_account=probe_account,
        traffic_account=traffic_account,
        remeasure_accounts=remeasure_accounts,
        reader_accounts=reader_accounts,
        reader_secret=reader_secret,
        tls_secret=tls_secret,
        probe_networks=probe_networks,
        read_token_file=read_token_file,
    )
    _check_access(access, listen, in_cluster=api is not None)
    if topology_labels and api is None:
        raise InputError("--topology-labels needs --kubernetes")
    settings = ExporterSettings(
        cost=CostSettings(**{name: value for name, value in cost.items() if value is not None}),
        bandwidth=BandwidthSettings(
            enabled=not no_bandwidth,
            selector=bandwidth_selector,
            interval_seconds=bandwidth_interval,
            cap_bytes_per_second=bandwidth_cap,
            node_bytes_a_day=node_budget,
            node_cross_site_bytes_a_day=node_cross_site_budget,
            cluster_cross_site_bytes_a_day=cluster_cross_site_budget,
        ),
        access=access,
        site_label=site_label,
        peers=peers,
        rotation_seconds=peer_rotation,
        series_budget=series_budget,
        topology_labels=topology_labels,
        load_window_seconds=load_window,
        forget_after_seconds=forget_after,
        baseline=baseline,
        scheduler_names=scheduler_names,
    )
    tls = _tls(tls_cert_file, tls_key_file)
    if tls_secret and (tls or api is None):
        raise InputError("--tls-secret needs --kubernetes, and no --tls-cert-file")
    run_until_signalled(run_exporter(settings, listen, api, tls=tls))


def _tls(certificate: Path | None, key: Path | None) -> Tls | None:
    if certificate and key:
        return Tls(presenting(certificate, key).current)
    if certificate or key:
        raise InputError("--tls-cert-file and --tls-key-file need each other")
    return None


def _check_access(access: AccessSettings, listen: Endpoint, *, in_cluster: bool) -> None:
    if access.token and not (access.token.isascii() and access.token.isprintable()):
        raise InputError("NETCOST_TOKEN must be one line of ASCII characters")
    if in_cluster and not (access.token or access.probe_account):
        raise InputError("no probe could report: give --probe-account, or set NETCOST_TOKEN")
    if not in_cluster and (access.probe_account or access.remeasure_accounts):
        raise InputError("--probe-account and --remeasure-account need --kubernetes")
    if not in_cluster and (
        access.traffic_account or access.reader_accounts or access.reader_secret
    ):
        raise InputError(
            "--traffic-account, --reader-account and --reader-secret need --kubernetes"
        )
    if access.probe_networks and not access.probe_account:
        raise InputError("--probe-network needs --probe-account")
    if access.read_token_file:
        if not (in_cluster or access.token):
            raise InputError("--read-token-file needs NETCOST_TOKEN or --kubernetes, for probes")
        if read_token(access.read_token_file) in ("", access.token):
            raise InputError("--read-token-file must hold a token, and not NETCOST_TOKEN's")
    if not (in_cluster or access.token or listen.is_loopback):
        raise InputError(
            f"--listen {listen} is not loopback, so set NETCOST_TOKEN or give --kubernetes"
        )
