"""Text files in the encodings that editors, shells and spreadsheets save them in."""

import codecs
import sys
from pathlib import Path
from typing import BinaryIO

from netcost.errors import InputError
from netcost.model.units import MIB, format_size

MAX_FILE_BYTES = 512 * MIB


def read_text(path: Path) -> str:
    """The text of a file, or of standard input for `-`, with plain line ends."""
    try:
        if str(path) == "-":
            data = _read(sys.stdin.buffer)
        else:
            _check_size(path, path.stat().st_size)
            with path.open("rb") as file:
                data = _read(file)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    _check_size(path, len(data))
    text = decode_text(data)
    if "\0" in text:
        raise InputError(f"{path} is not a text file")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read(file: BinaryIO) -> bytearray:
    """In pieces: one call would set aside memory for the whole limit, however small the file."""
    data = bytearray()
    while len(data) <= MAX_FILE_BYTES and (piece := file.read(MIB)):
        data += piece
    return data


def _check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {format_size(MAX_FILE_BYTES)}")


def decode_text(data: bytes | bytearray) -> str:
    # PowerShell's `>` writes UTF-16, and older spreadsheets write the Windows code page.
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")
