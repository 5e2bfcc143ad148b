"""Numbers as spreadsheets in any locale save them: `1,234.5`, `1.234,5`, `1 234,5`, `5%`."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Literal

from netcost.errors import InputError

DecimalMark = Literal[".", ","]

_PLAIN = re.compile(r"[0-9]{1,20}(?:\.[0-9]*)?")
_AMOUNT = re.compile(
    r"([-+]?[0-9.,](?:[0-9.,'\u2019\s]*[0-9.,])?(?:[eE][-+]?[0-9]+)?)\s*(.*)", re.DOTALL
)


def _spelling(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{grouping}'\u2019\s][0-9]{{3}})+)"
    return re.compile(rf"[-+]?(?=.?[0-9]){whole}(?:[{decimal}][0-9]*)?(?:[eE][-+]?[0-9]+)?")


_SPELLINGS: dict[DecimalMark, re.Pattern[str]] = {
    ".": _spelling(".", ","),
    ",": _spelling(",", "."),
}


def decimal_mark(cells: Iterable[str], *, usual: DecimalMark) -> DecimalMark | None:
    """The mark that settles a number like `1.234` among these cells; None if nothing does.

    With no cell that can be read in only one way, `usual` counts if no cell has the other mark.
    """
    proven: set[DecimalMark] = set()
    unusual = False
    for cell in set(cells):
        match = _AMOUNT.fullmatch(cell)
        marks = _possible_marks(match[1]) if match else []
        if len(marks) == 1:
            proven.update(marks)
        elif marks:
            unusual |= ("," if usual == "." else ".") in cell
    if proven:
        return proven.pop() if len(proven) == 1 else None
    return None if unusual else usual


def parse_amount(text: str, units: Mapping[str, float], mark: DecimalMark | None) -> float:
    """The number, times its unit if it has one. An error continues a sentence about `text`."""
    if mark == "." and _PLAIN.fullmatch(text):
        return float(text)
    match = _AMOUNT.fullmatch(text.replace("\u2212", "-"))
    readings = {m: _read(match[1], m) for m in _possible_marks(match[1])} if match else {}
    if not match or not readings or not all(map(math.isfinite, readings.values())):
        raise InputError("is not a number; write one like 1.5, or leave the cell empty")
    unit = match[2].lower()
    if unit and unit not in units:
        allowed = f", or with {' or '.join(units)}" if units else ""
        raise InputError(f"has a unit that this column does not take; write it bare{allowed}")
    values = sorted(set(readings.values()))
    if len(values) > 1 and mark is None:
        raise InputError(
            f"may mean {values[0]:g} or {values[1]:g}; write {values[0]:.4f} or {values[1]:g}"
        )
    return (readings[mark] if mark in readings else values[0]) * units.get(unit, 1)


def _possible_marks(number: str) -> list[DecimalMark]:
    return [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(number)]


def _read(number: str, mark: DecimalMark) -> float:
    return float(re.sub(rf"[^-+0-9eE{mark}]", "", number).replace(",", "."))
