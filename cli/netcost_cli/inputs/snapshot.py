"""The snapshot that `--exporter` or `--from` names."""

import asyncio
from pathlib import Path

import click
from click.core import ParameterSource

from netcost.errors import InputError
from netcost.formats.matrix_file import read_matrix
from netcost.model.snapshot import Snapshot
from netcost_cli.options import connection

_STRONGEST_FIRST = (
    ParameterSource.COMMANDLINE,
    ParameterSource.ENVIRONMENT,
    ParameterSource.DEFAULT_MAP,
    ParameterSource.DEFAULT,
)


def read_snapshot(exporter: str, file: Path | None = None) -> Snapshot:
    """The command must name its two parameters as this does."""
    return read_matrix(file) if file and file_wins() else asyncio.run(_fetch(exporter))


def file_wins() -> bool:
    """A flag overrules a variable or a setting for the other source; equals are a mistake."""
    source_of = click.get_current_context().get_parameter_source
    file, exporter = (_STRONGEST_FIRST.index(source_of(name)) for name in ("file", "exporter"))
    if file == exporter:
        raise InputError("--exporter and --from exclude each other; give one of them")
    return file < exporter


async def _fetch(url: str) -> Snapshot:
    async with connection.client(url) as exporter:
        return await exporter.snapshot()
