"""Host and port as options spell them, and the addresses that a probe may have."""

import ipaddress
from typing import NamedTuple

from netcost.errors import InputError

IpNetwork = ipaddress.IPv4Network | ipaddress.IPv6Network


class Endpoint(NamedTuple):
    host: str
    """Empty means every address of the machine."""
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


def parse_endpoint(text: str) -> Endpoint:
    host, colon, port = text.strip().rpartition(":")
    bracketed = host.startswith("[") and host.endswith("]")
    valid_port = port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 2**16
    if not colon or not valid_port or (":" in host and not bracketed):
        raise InputError(f"{text!r} is not HOST:PORT, like 127.0.0.1:2020, [::1]:2020 or :2020")
    return Endpoint(host.strip("[]"), int(port))


def parse_probe_address(text: str) -> str:
    """The canonical spelling of an address that belongs to one host."""
    try:
        address = ipaddress.ip_address(text.strip())
    except ValueError:
        raise InputError(f"{text!r} is not an IP address") from None
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    # Link-local covers the clouds' metadata services, which no probe should be sent to.
    special = address.is_unspecified or address.is_multicast or address.is_link_local
    if special or "%" in text or str(address) == "255.255.255.255":
        raise InputError(f"{text!r} is not an address at which other hosts can reach a probe")
    return str(address)


def parse_network(text: str) -> IpNetwork:
    try:
        return ipaddress.ip_network(text.strip(), strict=False)
    except ValueError:
        raise InputError(f"{text!r} is not a network like 10.20.0.0/16 or fd00::/64") from None


def is_ipv6(address: str) -> bool:
    return ":" in address
