"""A whole cluster in a private network: control plane, DNS and real nodes. Needs root."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from lab import programs
from lab.addresses import is_ipv6, pod_range, service_range
from lab.control_plane import ControlPlane
from lab.daemons import Daemon
from lab.node import remove_node, start_node
from netcost_cli.demo.network import INTERFACE, EmulatedNetwork, Family, Host

_CONTROL_HOST = "control-plane"


class Cluster:
    """Made by `running_cluster`. Nodes can come and go while it runs."""

    def __init__(
        self,
        network: EmulatedNetwork,
        control_plane: ControlPlane,
        start: Callable[..., Daemon],
        cleanup: ExitStack,
    ) -> None:
        self.network = network
        self.control_plane = control_plane
        self.nodes: dict[str, Host] = {}
        self.daemons: dict[str, Daemon] = {}
        """Of the nodes that run. Every process of a node descends from its daemon."""
        self._start = start
        self._cleanup = cleanup
        self._pod_ranges: dict[str, list[str]] = {}
        self._boots: Counter[str] = Counter()

    def service_url(self, namespace: str, name: str, *, through: str = "") -> str:
        """A URL on this machine's loopback that leads through a node to a Service's first port."""
        path = f"/api/v1/namespaces/{namespace}/services/{name}"
        spec = self.control_plane.request("GET", path)["spec"]
        node = self.nodes[through or next(iter(self.nodes))]
        port = node.forward(spec["ports"][0]["port"], address=spec["clusterIP"])
        return f"http://127.0.0.1:{port}"

    def add_nodes(self, *hosts: Host) -> None:
        """Make nodes of these hosts of the network, and wait until they take pods."""
        for host in hosts:
            self._add_routes(host)
        self.boot(*(host.name for host in hosts))

    def boot(self, *names: str) -> None:
        """Start nodes that are powered off, with empty disks, and wait until they take pods."""
        for name in names:
            self._boots[name] += 1
            folder = name if self._boots[name] == 1 else f"{name}.{self._boots[name]}"
            directory = self.control_plane.directory / folder
            self._cleanup.callback(remove_node, directory)
            ranges = self._pod_ranges[name]
            self.daemons[name] = self._start(self.nodes[name], directory, pod_ranges=ranges)
        for name in names:
            is_ready = partial(_takes_pods, self.control_plane, name)
            self.daemons[name].wait_until(is_ready, f"{name} to be ready", 180)

    def power_off(self, name: str) -> None:
        """Kill all that runs on a node, and delete its Node."""
        daemon = self.daemons.pop(name)
        daemon.stop()
        self.control_plane.request("DELETE", f"/api/v1/nodes/{name}")
        remove_node(daemon.log.parent)
        # A pod's namespace may linger. The next pod with its address would then get no route.
        for pods in self._pod_ranges[name]:
            family = "-6" if is_ipv6(pods) else "-4"
            self.nodes[name].run("ip", family, "route", "flush", "root", pods)

    def discard(self, name: str) -> None:
        """Power a node off for good."""
        self.power_off(name)
        self.nodes.pop(name).close()

    def _add_routes(self, new: Host) -> None:
        number = len(self._pod_ranges)
        self._pod_ranges[new.name] = [pod_range(address, number) for address in new.addresses]
        for host in self.network.hosts[_CONTROL_HOST], *self.nodes.values():
            host.ip(*self._routes_to(new))
        new.ip(
            *(route for node in self.nodes.values() for route in self._routes_to(node)),
            *_service_routes(new),
        )
        self.nodes[new.name] = new

    def _routes_to(self, node: Host) -> list[str]:
        pairs = zip(self._pod_ranges[node.name], node.addresses, strict=True)
        return [f"route add {pods} via {address}" for pods, address in pairs]


@contextmanager
def running_cluster(
    directory: Path,
    zones: Mapping[str, str],
    image_store: Path,
    *,
    family: Family = "ipv4",
    cpus: int | None = None,
    api_server: Sequence[str] = (),
    kubelet: Mapping[str, object] | None = None,
) -> Iterator[Cluster]:
    """Run a cluster whose nodes are the keys of `zones`. Logs stay behind in `directory`.

    Each node offers `cpus` to its pods' requests, by default all of this machine's. `api_server`
    holds further flags, and `kubelet` further fields of its configuration.
    """
    with ExitStack() as once_killed, EmulatedNetwork() as network:
        hosts = [network.add_host(name, zone, family=family) for name, zone in zones.items()]
        control_host = network.add_host(_CONTROL_HOST, hosts[0].zone, family=family)
        control_host.ip(*_service_routes(control_host))
        with ControlPlane(directory, control_host, api_server) as control_plane:
            control_plane.start_controller_manager()
            control_plane.start_scheduler()
            _start_dns(control_plane)
            start = partial(
                start_node,
                kubeconfig=control_plane.internal_kubeconfig,
                dns_address=control_host.address,
                image_store=image_store,
                cpus=cpus,
                kubelet=kubelet or {},
            )
            cluster = Cluster(network, control_plane, start, once_killed)
            cluster.add_nodes(*hosts)
            yield cluster


def _service_routes(host: Host) -> list[str]:
    """kube-proxy rewrites these addresses, but only once a packet has some route."""
    return [f"route add {service_range(address)} dev {INTERFACE}" for address in host.addresses]


def _start_dns(control_plane: ControlPlane) -> None:
    corefile = control_plane.directory / "Corefile"
    corefile.write_text(
        f""". {{
            kubernetes cluster.local {{
                kubeconfig {control_plane.internal_kubeconfig} lab
            }}
        }}"""
    )
    control_plane.start("coredns", programs.find("coredns"), "-conf", corefile)


def _takes_pods(control_plane: ControlPlane, name: str) -> bool:
    node = control_plane.request("GET", f"/api/v1/nodes/{name}")
    ready = any(
        c["type"] == "Ready" and c["status"] == "True" for c in node["status"]["conditions"]
    )
    return ready and not node["spec"].get("taints")
