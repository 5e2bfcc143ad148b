"""Printing text that others chose, on a terminal or into a pipe."""

import io
import os
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from netcost.model.spelling import spelt_out

GAP = "  "


def open_console(*, stderr: bool = False) -> Console:
    """A console that prints text as it is: no markup, and no line broken or cut short."""
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    return Console(file=stream, markup=False, emoji=False, highlight=False, soft_wrap=True)


def line_width(console: Console) -> int | None:
    """None for a pipe or a file, whose lines may be of any length."""
    return console.width if console.is_terminal or "COLUMNS" in os.environ else None


def plain(text: str, style: str = "") -> Text:
    """Text with its control characters spelt out, so that it cannot steer the terminal."""
    return Text(spelt_out(text), style)


def padded(text: Text, width: int, *, right: bool = False) -> Text:
    padding = " " * (width - text.cell_len)
    return Text.assemble(padding, text) if right else Text.assemble(text, padding)


def columns(header: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> Text:
    """Aligned columns with one line a row, as `kubectl get` prints and `grep` likes them."""
    table = [[plain(title, "bold") for title in header]]
    table += [[plain(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(*table, strict=True)]
    widths[-1] = 0
    return Text("\n").join(Text(GAP).join(map(padded, row, widths)) for row in table)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
