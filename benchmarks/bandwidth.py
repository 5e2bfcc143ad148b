"""Bandwidth tests beside a 10 s iperf3 run, on links whose two directions differ.

Links are shaped with `tbf`. Each rate gets at least five tests with each of cubic and BBR, and each
test may use 256 MiB. The published figures are of iperf3 3.12.
"""

import json
import subprocess
from collections.abc import Iterator

from benchmarks.rig import Result, new_mesh
from lab.mesh import Mesh
from lab.waiting import wait_for
from netcost.model.units import MBIT
from netcost_cli.demo.network import Host

TRIALS = 5
LINKS = [(20, 200, 0.0), (2000, 500, 0.0), (200, 20, 0.020), (500, 100, 0.020)]
"""Mbit/s there, Mbit/s back, and the round trip."""
SLOW_TRIALS = 16
SLOW_LINKS = [(10, 4, 0.0)]
"""Their tests take longer, so the share of bytes has no target."""


def run() -> Iterator[Result]:
    # Budgets so large that the trials are not cut short by those before them.
    budgets = [
        f"--{name}-budget=1TiB" for name in ("node", "node-cross-site", "cluster-cross-site")
    ]
    for control in "cubic", "bbr":
        for there, back, delay in LINKS + SLOW_LINKS:
            with new_mesh(*budgets) as mesh:
                a, b = mesh.network.add_host("a", "near"), mesh.network.add_host("b", "far")
                link = mesh.network.link("near", "far")
                link.throttle("near", there * 1e6)
                link.throttle("far", back * 1e6)
                if delay:
                    link.delay(delay)
                for host, peer in (a, b), (b, a):
                    host.ip(f"route add {peer.address} dev eth0 congctl {control}")
                    mesh.start_probe(host)
                mesh.wait_for_all("bandwidth")
                for source, target, shaped in (a, b, there), (b, a, back):
                    name = f"{shaped:,} Mbit/s" + (f", {delay * 1000:.0f} ms" if delay else "")
                    slow = (there, back, delay) in SLOW_LINKS
                    tolerance = 0.1 if slow else 0.15 if delay else 0.05
                    cells, met = _compare(mesh, source, target, tolerance=tolerance, slow=slow)
                    yield Result({"Link": name, "TCP": control} | cells, met)


def _compare(mesh: Mesh, source: Host, target: Host, *, tolerance: float, slow: bool) -> Result:
    target.spawn("iperf3", "--server", "--one-off", stdout=subprocess.DEVNULL)
    wait_for(lambda: target.run("ss", "-Hltn", "sport = 5201"), "the reference server")
    report = json.loads(source.run("iperf3", "--json", "--time=10", "--client", target.address))
    reference = report["end"]["sum_received"]
    rate = reference["bits_per_second"] / 8

    errors: list[float] = []
    bounds: list[float] = []
    shares = []
    for _ in range(SLOW_TRIALS if slow else TRIALS):
        before = mesh.total("netcost_bandwidth_test_bytes_total")
        progress = mesh.remeasure(pairs=[[source.name, target.name]])
        if not progress["bandwidth"]["measured"]:
            raise RuntimeError(f"no test ran: {progress}")
        read = mesh.bandwidth(source.name, target.name)
        (bounds if read.get("lower_bound") else errors).append(read["bytes_per_second"] / rate - 1)
        shares.append(
            (mesh.total("netcost_bandwidth_test_bytes_total") - before) / reference["bytes"]
        )
    cells = {
        "iperf3, 10 s": f"{rate / MBIT:,.1f} Mbit/s",
        "netcost's error": _span(errors),
        "Of lower bounds": _span(bounds),
        "Most bytes, of iperf3's": f"{max(shares):.1%}",
    }
    accurate = all(abs(error) <= tolerance for error in errors + ([] if slow else bounds))
    # The reference is itself a measurement, good to about 1%.
    bounded = all(error <= 0.01 for error in bounds)
    return Result(cells, accurate and bounded and (slow or max(shares) <= 1 / 8))


def _span(errors: list[float]) -> str:
    return f"{min(errors):+.1%} to {max(errors):+.1%} of {len(errors)}" if errors else "none"
