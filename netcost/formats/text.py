"""Text files in the encodings that editors, shells and spreadsheets save them in."""

import codecs
import sys
from pathlib import Path

from netcost.errors import InputError
from netcost.model.units import MIB, format_size

MAX_FILE_BYTES = 512 * MIB


def read_text(path: Path) -> str:
    """The text of a file, or of standard input for `-`, with plain line ends."""
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            _check_size(path, path.stat().st_size)
            with path.open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    _check_size(path, len(data))
    text = _decode(data)
    if "\0" in text:
        raise InputError(f"{path} is not a text file")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {format_size(MAX_FILE_BYTES)}")


def _decode(data: bytes) -> str:
    # PowerShell's `>` writes UTF-16, and older spreadsheets write the Windows code page.
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")
