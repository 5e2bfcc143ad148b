"""The cluster's address plan. A function that takes a host's address answers for its family."""

from ipaddress import ip_network


def is_ipv6(address: str) -> bool:
    return ":" in address


def service_range(address: str) -> str:
    return "fd96::/112" if is_ipv6(address) else "10.96.0.0/16"


def api_service_address(address: str) -> str:
    return str(ip_network(service_range(address))[1])


def pod_range(address: str, node_number: int) -> str:
    return f"fd44:{node_number:x}::/64" if is_ipv6(address) else f"10.244.{node_number}.0/24"


def host_and_port(address: str, port: int) -> str:
    return f"[{address}]:{port}" if is_ipv6(address) else f"{address}:{port}"
