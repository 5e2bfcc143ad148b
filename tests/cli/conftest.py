import logging
import os
import sys
from typing import NamedTuple

import pytest

from netcost_cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def complaint(self):
        """What bad input must give: status 2, nothing on standard output, and one line."""
        assert (self.status, self.out) == (2, "")
        (line,) = self.err.splitlines()
        return line


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    styling = {"COLUMNS", "FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE", "COLORTERM"}
    for name in [name for name in os.environ if name.startswith("NETCOST_") or name in styling]:
        monkeypatch.delenv(name)


@pytest.fixture
def netcost(monkeypatch, capsys):
    """Runs the command in this process, through its real entry point."""
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["netcost", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Outcome(ending.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    def write(content, name="matrix.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
