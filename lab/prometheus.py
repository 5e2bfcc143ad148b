"""A real Prometheus on loopback."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from lab import http, programs
from lab.daemons import Daemon, free_port
from netcost_cli.demo.processes import ProcessGroup

Answer = list[tuple[dict[str, str], float]]


@dataclass(frozen=True)
class Prometheus:
    url: str

    def query(self, promql: str, *, at: float | None = None) -> Answer:
        """The labels and value of each series in the answer, now or at a past time."""
        found = self.get("query", query=promql, time=at or "")["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def query_range(self, promql: str, *, start: float, end: float) -> Answer:
        """The labels and last value of each series, of steps of a second."""
        found = self.get("query_range", query=promql, start=start, end=end, step=1)["result"]
        return [(series["metric"], float(series["values"][-1][1])) for series in found]

    def get(self, route: str, **parameters: object) -> Any:
        return http.request("GET", f"{self.url}/api/v1/{route}?{urlencode(parameters)}")["data"]


@contextmanager
def running_prometheus(
    directory: Path,
    target_urls: Sequence[str],
    *,
    rules: Sequence[Path] = (),
    token: str | None = None,
    tls_config: Mapping[str, str] | None = None,
) -> Iterator[Prometheus]:
    """Scrape /metrics of each target, and evaluate the files of `rules`, once a second."""
    targets = [urlsplit(url).netloc for url in target_urls]
    job: dict[str, object] = {"job_name": "netcost", "static_configs": [{"targets": targets}]}
    if tls_config:
        job |= {"scheme": "https", "tls_config": tls_config}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(path) for path in rules],
        "scrape_configs": [job | ({"authorization": {"credentials": token}} if token else {})],
    }
    (directory / "prometheus.json").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    with ProcessGroup() as processes:
        server = Daemon.start(
            processes,
            directory / "prometheus.log",
            programs.find("prometheus"),
            f"--config.file={directory}/prometheus.json",
            f"--storage.tsdb.path={directory}/prometheus",
            f"--web.listen-address={address}",
        )
        server.wait_until(lambda: http.request("GET", f"http://{address}/-/ready"), "Prometheus")
        yield Prometheus(f"http://{address}")
