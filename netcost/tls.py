"""TLS contexts that follow their files, since Kubernetes renews a mounted Secret in place."""

import logging
import ssl
from collections.abc import Callable
from pathlib import Path

from netcost.errors import InputError

log = logging.getLogger(__name__)


class RenewedContext:
    """Files that stop being usable, as halfway through a renewal, leave the last context in use."""

    def __init__(self, make: Callable[[], ssl.SSLContext], *paths: Path) -> None:
        self._make = make
        self._paths = paths
        self._contents = self._read()
        self._context = make()

    def current(self) -> ssl.SSLContext:
        if (contents := self._read()) != self._contents:
            self._contents = contents
            try:
                self._context = self._make()
                log.info("%s is renewed", self._paths[0])
            except InputError as error:
                log.warning("%s; going on with the one before", error)
        return self._context

    def _read(self) -> list[bytes]:
        try:
            return [path.read_bytes() for path in self._paths]
        except OSError:
            return []


def server_context(certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.num_tickets = 0  # Callers keep their connections, and resume no sessions.
    try:
        # With no password at all, OpenSSL would ask the terminal for one.
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        reason = _reason(error, "a PEM certificate and its unencrypted key")
        raise InputError(f"cannot serve TLS with {certificate} and {key}: {reason}") from None
    return context


def presenting(certificate: Path, key: Path) -> RenewedContext:
    """For a server."""
    return RenewedContext(lambda: server_context(certificate, key), certificate, key)


def trusting(authorities: Path) -> RenewedContext:
    """For a client that trusts only the certificates in this file."""

    def make() -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=authorities)
        except OSError as error:
            reason = _reason(error, "PEM certificates")
            raise InputError(f"cannot trust {authorities}: {reason}") from None

    return RenewedContext(make, authorities)


def _reason(error: OSError, expected: str) -> str:
    return f"expected {expected}" if isinstance(error, ssl.SSLError) else str(error.strerror)
