"""No two pods of a node listen on the same port of the host."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from netcost.model.objects import PodSpec
from netcost_scheduler.cluster.pods import PodInfo
from netcost_scheduler.planner.constraints.base import Constraint, Resource

_EVERY_ADDRESS = "0.0.0.0"


class _Port(NamedTuple):
    number: int
    protocol: str
    address: str

    def covers(self, other: "_Port") -> bool:
        return self[:2] == other[:2] and self.address in (_EVERY_ADDRESS, other.address)


class HostPorts(Constraint):
    def refusals(self, pod: PodInfo, nodes: Sequence[str]) -> dict[str, str]:
        wanted = _ports(pod.pod.spec)
        return {
            node: f"has the host port {port.number}/{port.protocol} in use"
            for node in (nodes if wanted else ())
            for other in self.draft.pods_on(node)
            for taken in _ports(other.pod.spec)
            for port in wanted
            if port.covers(taken) or taken.covers(port)
        }

    def terms(self, pods: Sequence[PodInfo]) -> Iterator[Resource]:
        wanted = [_ports(pod.pod.spec) for pod in pods]
        for port in sorted({port for ports in wanted for port in ports}):
            requests = [int(any(own.covers(port) for own in ports)) for ports in wanted]
            if sum(requests) > 1:
                yield Resource(requests, [1] * len(self.draft.nodes))


def _ports(spec: PodSpec) -> list[_Port]:
    """The API server makes each port of a `hostNetwork` pod a host port, but not in a file."""
    sidecars = (c for c in spec.init_containers if c.restart_policy == "Always")
    return [
        _Port(number, port.protocol, port.host_ip or _EVERY_ADDRESS)
        for container in (*spec.containers, *sidecars)
        for port in container.ports
        if (number := port.host_port or (port.container_port if spec.host_network else 0))
    ]
