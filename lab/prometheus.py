"""A real Prometheus on loopback."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from lab import http, programs
from lab.daemons import Daemon, free_port
from netcost_cli.demo.processes import ProcessGroup


@dataclass(frozen=True)
class Prometheus:
    url: str

    def query(self, promql: str) -> list[tuple[dict[str, str], float]]:
        """The labels and present value of each series in the answer."""
        reply = http.request("GET", f"{self.url}/api/v1/query?{urlencode({'query': promql})}")
        return [(series["metric"], float(series["value"][1])) for series in reply["data"]["result"]]


@contextmanager
def running_prometheus(directory: Path, target_urls: Sequence[str]) -> Iterator[Prometheus]:
    """Scrape /metrics of each target once a second."""
    targets = [urlsplit(url).netloc for url in target_urls]
    config = {
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [{"job_name": "netcost", "static_configs": [{"targets": targets}]}],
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
