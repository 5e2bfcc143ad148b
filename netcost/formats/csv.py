"""The one reader and writer of CSV, as people type it and spreadsheets save it."""

import csv
import difflib
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from netcost.errors import InputError
from netcost.formats.numbers import DecimalMark, decimal_mark, parse_amount
from netcost.model.spelling import spelt_out

_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 50
_END = "\n# end"
"""A comment, unless an open quote swallows it with all the rows before it."""
_NO_VALUE = {"-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none"}
# A spreadsheet would run the first kind as a formula, and respell the others as numbers.
_FORMULA = "[-+=@\uff0b\uff0d\uff1d\uff20]"
_NOT_KEPT_AS_TEXT = re.compile(
    rf"""(?:{_FORMULA}|['"#\s]).*"""
    r"|0\d+|\d+[eE]\d+|\d+\.\d*0|\d{16,}|\d+[-/:]\d+([-/:]\d+)?"
)
# Where the comma is the decimal mark, a spreadsheet begins a cell after each semicolon.
_INNER_FORMULA = rf"""(?=[ "']*+{_FORMULA})"""

_Record = tuple[int, list[str]]


@dataclass(frozen=True)
class Column:
    name: str
    required: bool = False
    units: Mapping[str, float] | None = None
    """For a column of numbers: what may follow one, in lower case, and what that multiplies by."""
    stem: str | None = None
    """A header that holds this word was meant as this column, and must not be passed over."""


@dataclass(frozen=True)
class _File:
    origin: str
    units: Mapping[str, Mapping[str, float]]
    mark: DecimalMark | None


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    _cells: Mapping[str, str]
    _file: _File

    def text(self, column: str) -> str:
        """Empty if the file lacks the column."""
        return self._cells.get(column, "")

    def number(self, column: str) -> float | None:
        """None if the cell is empty or says that there is no value."""
        cell = self._cells.get(column)
        if not cell or cell.lower() in _NO_VALUE:
            return None
        try:
            return parse_amount(cell, self._file.units[column], self._file.mark)
        except InputError as error:
            raise self.error(column, str(error)) from None

    def error(self, column: str, problem: str) -> InputError:
        """`problem` continues a sentence that begins with the cell's value."""
        place = f"{self._file.origin}, line {self.line}, column `{column}`"
        return InputError(f"{place}: {_shortened(self.text(column))!r} {problem}")


def parse_rows(text: str, columns: Sequence[Column], *, origin: str) -> list[Row]:
    """The rows below the header, without blank rows, comments and repeats of the header."""
    delimiter, header_line, header = _find_header(text, columns, origin)
    positions = _positions(header, columns, f"{origin}, line {header_line}")
    records = []
    for line, cells in _records(text + _END, delimiter, origin):
        if line <= header_line or cells == header:
            continue
        if cells[-1].endswith(_END):
            raise InputError(f"{origin}, line {line}: a quote is never closed; close or remove it")
        if len(cells) > len(header):
            raise InputError(
                f"{origin}, line {line}: {_shortened(cells[-1])!r} is in column {len(cells)}, but "
                f"the header has {len(header)}; put quotes around a value that holds {delimiter!r}"
            )
        named = {name: _unguarded(cells[at]) for name, at in positions.items() if at < len(cells)}
        records.append((line, named))
    units = {c.name: c.units for c in columns if c.units is not None and c.name in positions}
    mark = decimal_mark(
        (named.get(name, "") for _, named in records for name in units),
        # Spreadsheets separate with semicolons where the comma is taken for decimals.
        usual="," if delimiter == ";" else ".",
    )
    file = _File(origin, units, mark)
    return [Row(line, named, file) for line, named in records]


def format_rows(header: Sequence[str], rows: Iterable[Mapping[str, str | float | None]]) -> str:
    """CSV that `parse_rows` reads back, and in which a spreadsheet keeps text as text."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([_format_cell(row.get(column)) for column in header] for row in rows)
    return output.getvalue()


def _format_cell(value: str | float | None) -> str:
    if isinstance(value, str):
        text = re.sub(f";{_INNER_FORMULA}", ";'", spelt_out(value))
        text = f"{text[:-1]}\\x20" if text.endswith(" ") else text
        return f"'{text}" if _NOT_KEPT_AS_TEXT.fullmatch(text) else text
    return "" if value is None else f"{value:.12g}"


def _unguarded(cell: str) -> str:
    """Without either of the marks that make a spreadsheet keep a cell as text."""
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    cell = cell.removeprefix("'")
    return re.sub(f";'{_INNER_FORMULA}", ";", cell) if ";" in cell else cell


def _records(text: str, delimiter: str, origin: str) -> Iterator[_Record]:
    """Each row that says something, with its first line's number and no empty cells at its end."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for record in reader:
            # Files that were joined end to end have a byte-order mark in the middle.
            cells = [cell.replace("\ufeff", "").strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not cells[0].startswith("#"):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{origin}, line {line}: {error}; is a quote left open?") from None


def _find_header(text: str, columns: Sequence[Column], origin: str) -> tuple[str, int, list[str]]:
    """The delimiter is whichever one splits an early row into the required names."""
    required = [column.name for column in columns if column.required]
    declared = re.match(r'"?sep=([^"\r\n])', text, re.IGNORECASE)
    candidates = [
        (delimiter, line, cells)
        for delimiter in (declared[1] if declared else _DELIMITERS)
        for line, cells in islice(_records(text, delimiter, origin), _MAX_TITLE_ROWS)
    ]

    def missing(cells: list[str]) -> list[str]:
        keys = {_key(cell) for cell in cells}
        return [name for name in required if _key(name) not in keys]

    advice = f"it needs a header like `{','.join(required)}`"
    if not candidates:
        raise InputError(f"{origin} is empty; {advice}")
    delimiter, line, cells = min(candidates, key=lambda c: (len(missing(c[2])), len(c[2]) < 2))
    if absent := missing(cells):
        raise InputError(
            f"{origin}, line {line}: no column `{absent[0]}` in "
            f"{_shortened(delimiter.join(cells))!r}; {advice}"
        )
    return delimiter, line, cells


def _positions(header: list[str], columns: Sequence[Column], place: str) -> dict[str, int]:
    names = {_key(column.name): column.name for column in columns}
    positions: dict[str, int] = {}
    for at, cell in enumerate(header):
        if (name := names.get(_key(cell))) and positions.setdefault(name, at) != at:
            raise InputError(f"{place}: there are two columns `{name}`; remove or rename one")
    extras = {_key(cell): cell for cell in header if _key(cell) not in names}
    for column in columns:
        if column.stem and column.name not in positions:
            alike = [key for key in extras if column.stem in key]
            alike += difflib.get_close_matches(_key(column.name), extras, cutoff=0.85)
            if alike:
                raise InputError(
                    f"{place}: the column {_shortened(extras[alike[0]])!r} would not be read; "
                    f"name it `{column.name}` and give its values in that unit, or remove it"
                )
    return positions


def _key(header: str) -> str:
    """The same for `rtt_ms`, `RTT (ms)` and `rttMs`."""
    return re.sub(r"[^\w%]|_", "", header.lower())


def _shortened(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."
