"""A matrix file: a saved snapshot, or CSV with a row for each pair of nodes."""

from datetime import UTC, datetime
from pathlib import Path

from netcost.errors import InputError
from netcost.formats.matrix_csv import parse_matrix_csv
from netcost.formats.text import read_text
from netcost.model.snapshot import Snapshot


def read_matrix(path: Path) -> Snapshot:
    """The content decides the format, not the name. `-` is standard input."""
    text = read_text(path)
    origin = "standard input" if str(path) == "-" else str(path)
    if not text.lstrip().startswith("{") and '"generated_at":' not in text:
        return parse_matrix_csv(text, origin=origin, generated_at=_saved_at(path))
    try:
        return Snapshot.from_json(text)
    except InputError as error:
        advice = "; save one with `netcost matrix -o snapshot`" if '"format"' not in text else ""
        raise InputError(f"{origin}: {error}{advice}") from None


def _saved_at(path: Path) -> datetime:
    if path.is_file():
        return datetime.fromtimestamp(int(path.stat().st_mtime), UTC)
    return datetime.now(UTC)
