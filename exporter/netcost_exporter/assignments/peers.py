"""Whom each probe sends to: every other probe that it shares an address family with."""

from netcost.model.addresses import is_ipv6
from netcost.model.protocol import Peer
from netcost_exporter.store import Member, Store


def peers_of(source: Member, store: Store) -> list[Peer]:
    """Silent probes stay peers, since a cut-off node must go on reading as unreachable."""
    cut_off = [
        peer
        for name, peer in source.cut_off.items()
        if name in store.members and not (store.members[name].absence or source.absence)
    ]
    return cut_off + [
        Peer(name=target.name, address=address, port=session.port, mtu=session.mtu)
        for target in store.members.values()
        if (address := address_between(source, target)) and (session := target.session)
    ]


def address_between(source: Member, target: Member) -> str | None:
    """Where `source` reaches `target`, if the link is to be measured.

    Nobody sends to a cordoned node. It goes on sending, since its pods still attract peers.
    """
    if source is target or source.absence == "not_ready" or target.absence:
        return None
    if not (source.session and target.session):
        return None
    families = {is_ipv6(address) for address in source.session.addresses}
    # IPv4 first on both sides: the echo answers only the address that it would send to itself.
    usable = [address for address in target.session.addresses if is_ipv6(address) in families]
    return min(usable, key=is_ipv6, default=None)
