"""A real exporter and real probes on loopback, as on hosts that are in no cluster."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lab import http
from lab.daemons import Daemon, flags, free_port
from netcost_cli.demo.processes import ProcessGroup
from netcost_cli.demo.stage import netcost_command

TOKEN = "plain-hosts"


@dataclass(frozen=True)
class PlainHosts:
    url: str
    probes: Mapping[str, Daemon]


@contextmanager
def running_plain_hosts(
    directory: Path, probe_flags: Mapping[str, Sequence[str]]
) -> Iterator[PlainHosts]:
    """A probe for each name. Returns once every round trip and every load is measured."""
    listen = f"127.0.0.1:{free_port()}"
    with ProcessGroup() as processes:

        def start(name: str, *arguments: str) -> Daemon:
            command = netcost_command(*arguments, f"--token={TOKEN}")
            return Daemon.start(processes, directory / f"{name}.log", *command)

        def start_probe(name: str, address: str) -> Daemon:
            ports = flags(port=free_port(), bandwidth_port=free_port())
            identity = flags(exporter=listen, node=name, address=address)
            return start(f"probe-{name}", "probe", *identity, *ports, *probe_flags[name])

        def measured() -> bool:
            snapshot = http.request("GET", f"http://{listen}/api/v1/snapshot")
            loads = sum(node["cpu"] is not None for node in snapshot["nodes"])
            round_trips = sum("latency" in link for link in snapshot["links"])
            return (loads, round_trips) == (len(probes), len(probes) * (len(probes) - 1))

        exporter = start("exporter", "exporter", *flags(listen=listen, bandwidth_cap="100Mbit/s"))
        probes = {
            name: start_probe(name, f"127.0.0.{at}") for at, name in enumerate(probe_flags, 2)
        }
        exporter.wait_until(measured, "every round trip and load")
        yield PlainHosts(f"http://{listen}", probes)
