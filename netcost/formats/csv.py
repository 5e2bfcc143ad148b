"""The one reader and writer of CSV, as people type it and spreadsheets save it.

The delimiter is the one that yields the required headers. Title rows and decimal commas would
mislead a sniffer.
"""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from netcost.errors import InputError
from netcost.formats.columns import Column, Heading, read_header
from netcost.formats.numbers import decimal_mark, parse_amount
from netcost.model.spelling import spelt_out

_DELIMITERS = ",;\t|"
_USUAL_MARKS = {",": ".", ";": ","}
"""Spreadsheets separate with semicolons where the comma is taken for decimals."""
_MAX_TITLE_ROWS = 50
_END = "\n# end"
"""A comment, unless an open quote swallows it with all the rows before it."""
_SPLIT_NUMBER = re.compile(r"(?:^|,)[0-9]+,(?:[0-9]{3}\.|[0-9]++(?!\.))")
_NO_VALUE = {"-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none"}
_FAILED = re.compile(r"#(?:N/A|[A-Z/0]+[!?])")
"""What a spreadsheet saves for a formula that has no result, like `#REF!`."""
# A spreadsheet would run the first kind as a formula, and respell the others as numbers.
_FORMULA = "[-+=@\uff0b\uff0d\uff1d\uff20]"
_NOT_KEPT_AS_TEXT = re.compile(
    rf"""(?:{_FORMULA}|['"#\s]).*"""
    r"|0\d+|\d+[eE]\d+|\d+\.\d*0|\d{16,}|\d+[-/:]\d+([-/:]\d+)?"
)
# Where the comma is the decimal mark, a spreadsheet begins a cell after each semicolon.
_INNER_FORMULA = rf"""(?=[ "']*+{_FORMULA})"""


@dataclass(frozen=True)
class _File:
    origin: str
    headings: Mapping[str, Heading]
    mark: str | None


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    _cells: Mapping[str, str]
    _file: _File

    def text(self, column: str) -> str:
        """Empty if the file lacks the column."""
        return self._cells.get(column, "")

    def number(self, column: str) -> float | None:
        """In the unit that `column` states. None if the cell is empty or says there is no value."""
        cell = self._cells.get(column)
        if not cell or cell.lower() in _NO_VALUE:
            return None
        try:
            value, unit = parse_amount(cell, self._file.mark)
            return value * self._file.headings[column].scale(unit) if value or unit else 0.0
        except InputError as error:
            raise self.error(column, str(error)) from None

    def error(self, column: str, problem: str) -> InputError:
        """`problem` continues a sentence that begins with the cell's value."""
        heading = spelt_out(self._file.headings[column].text)
        place = f"{self._file.origin}, line {self.line}, column `{heading}`"
        return InputError(f"{place}: {_shortened(self.text(column))!r} {problem}")


def parse_rows(text: str, columns: Sequence[Column], *, origin: str) -> list[Row]:
    """The rows below the header, without blank rows, rules, comments and repeats of the header."""
    delimiter, header_line, header = _find_header(text, columns, origin)
    headings = read_header(header, columns, f"{origin}, line {header_line}")
    width = max(at for at, cell in enumerate(header, 1) if cell)
    names = [h.at for h in headings.values() if h.column.required and not h.column.units]
    records = []
    for line, cells in _records(text + _END, delimiter, origin):
        if line <= header_line or cells[:width] == header[:width]:
            continue
        if failed := [
            cells[at] for at in names if at < len(cells) and _FAILED.fullmatch(cells[at])
        ]:
            raise InputError(f"{origin}, line {line}: {failed[0]} is no name; mend its formula")
        if cells[-1].endswith(_END):
            raise InputError(f"{origin}, line {line}: a quote is never closed; close or remove it")
        # Empty cells at the end do no harm, unless a number like 1,5 may have pushed them out.
        shifted = len(cells) > len(header) and _SPLIT_NUMBER.search(delimiter.join(cells))
        if any(cells[width:]) or (shifted and delimiter == ","):
            raise InputError(
                f"{origin}, line {line}: it has {len(cells)} cells, but the header has {width}; "
                f"put quotes around a value that holds {delimiter!r}, or remove the surplus"
            )
        if delimiter == "|":  # Markdown's code and bold.
            cells = [cell.strip("`*") for cell in cells]
        named = {name: _unguarded(cells[h.at]) for name, h in headings.items() if h.at < len(cells)}
        records.append((line, named))
    if not records:
        raise InputError(f"{origin} has no rows below its header")
    numeric = [name for name, heading in headings.items() if heading.column.units]
    numbers = (named.get(name, "") for _, named in records for name in numeric)
    file = _File(origin, headings, decimal_mark(numbers, usual=_USUAL_MARKS.get(delimiter)))
    return [Row(line, named, file) for line, named in records]


def format_text(value: str) -> str:
    """A cell that `parse_rows` reads back, and which a spreadsheet keeps as text."""
    text = re.sub(f";{_INNER_FORMULA}", ";'", spelt_out(value))
    text = f"{text[:-1]}\\x20" if text.endswith(" ") else text
    text = f"'{text}" if _NOT_KEPT_AS_TEXT.fullmatch(text) else text
    output = io.StringIO()
    csv.writer(output).writerow([text] if text else [])
    return output.getvalue().removesuffix("\r\n")


def format_numbers(values: Sequence[float], *, digits: int = 12) -> list[str]:
    """A cell for each, empty for NaN. One call formats them all, at half the cost."""
    return (f"%.{digits}g," * len(values) % tuple(values)).replace("nan", "").split(",")[:-1]


def _unguarded(cell: str) -> str:
    """Without either of the marks that make a spreadsheet keep a cell as text."""
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    cell = cell.removeprefix("'")
    return re.sub(f";'{_INNER_FORMULA}", ";", cell) if ";" in cell else cell


def _records(text: str, delimiter: str, origin: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that says something, with its first line's number."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            is_comment = cells and cells[0].startswith("#") and not _FAILED.fullmatch(cells[0])
            if "".join(cells).strip("-=:+` ") and not is_comment:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{origin}, line {line}: {error}; is a quote left open?") from None


def _find_header(text: str, columns: Sequence[Column], origin: str) -> tuple[str, int, list[str]]:
    """The delimiter is whichever one splits an early row into the required names."""
    required = [column for column in columns if column.required]
    declared = re.match(r'"?sep=([^"\r\n])', text, re.IGNORECASE)
    candidates = [
        ([column.name for column in required if not column.find_in(cells)], delimiter, line, cells)
        for delimiter in (declared[1] if declared else _DELIMITERS)
        for line, cells in islice(_records(text, delimiter, origin), _MAX_TITLE_ROWS)
    ]
    advice = f"it needs a header like `{','.join(column.name for column in required)}`"
    if not candidates:
        raise InputError(f"{origin} is empty; {advice}")
    absent, delimiter, line, cells = min(candidates, key=lambda c: (len(c[0]), len(c[3]) < 2))
    if absent:
        raise InputError(
            f"{origin}, line {line}: no column `{absent[0]}` in "
            f"{_shortened(delimiter.join(cells))!r}; {advice}"
        )
    return delimiter, line, cells


def _shortened(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."
