"""A certificate authority that lasts a day."""

from pathlib import Path

from lab import programs
from netcost_cli.demo.processes import Argument, run


class Authority:
    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.certificate, self._key = directory / "ca.crt", directory / "ca.key"
        _create(self.certificate, self._key, directory.name, "-addext", "keyUsage=keyCertSign")

    def issue(self, name: str, certificate: Path, key: Path) -> None:
        """Write a server's certificate for this DNS name, and its key."""
        _create(
            *(certificate, key, "server", "-CA", self.certificate, "-CAkey", self._key),
            *("-addext", f"subjectAltName=DNS:{name}", "-addext", "basicConstraints=CA:FALSE"),
        )


def _create(certificate: Path, key: Path, subject: str, *options: Argument) -> None:
    run(
        *(programs.find("openssl"), "req", "-x509", "-days", "1", "-subj", f"/CN={subject}"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"),
        *("-keyout", key, "-out", certificate, *options),
    )
