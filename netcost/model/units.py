"""Durations, sizes and rates as people write them, to and from seconds and bytes."""

import math
import re
from collections.abc import Mapping, Sequence

from netcost.errors import InputError

KIB, MIB, GIB = 2**10, 2**20, 2**30
MBIT = 125_000
"""One megabit, in bytes."""

_SECONDS = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DECIMAL = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_BINARY = {"Ki": KIB, "Mi": MIB, "Gi": GIB, "Ti": 2**40}
_BYTES = {
    prefix + unit: size for prefix, size in (_DECIMAL | _BINARY).items() for unit in ("", "B")
}
_BYTES_PER_SECOND = {
    prefix + unit: size * scale
    for prefix, size in (_DECIMAL | _BINARY).items()
    for unit, scale in {"bit/s": 1 / 8, "bit": 1 / 8, "bps": 1 / 8, "b/s": 1 / 8, "B/s": 1}.items()
}

_NUMBER = r"(?:[0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})"
# Possessive, or a long run of spaces in an annotation would take minutes to refuse.
_AMOUNT = re.compile(rf"\s*+({_NUMBER})\s*+([^\s0-9.]*+)\s*+")


def parse_duration(text: str) -> float:
    """Seconds in `500ms`, `2.5s` or `1h30m`."""
    parts = re.split(r"(?<=[a-z])\s*+(?=[0-9])", text)
    problem = f"{text!r} is not a duration; write it with a unit, like 500ms, 10s or 1h"
    return sum(_parse(part, _SECONDS, problem) for part in parts)


def parse_size(text: str) -> int:
    """Bytes in `64KiB`, `8GB` or `1500`."""
    return round(_parse(text, _BYTES, f"{text!r} is not a size; write it like 64KiB or 8GB"))


def parse_rate(text: str) -> float:
    """Bytes per second in `1Gbit/s`, `100Mbps` or `10MB/s`."""
    problem = f"{text!r} is not a rate; write it with a unit, like 1Gbit/s or 10MB/s"
    return _parse(text, _BYTES_PER_SECOND, problem)


def parse_number(text: str) -> float:
    """A finite number from 0 up."""
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise InputError(f"{text!r} is not a number from 0 up")
    return number


def _parse(text: str, units: Mapping[str, float], problem: str) -> float:
    match = _AMOUNT.fullmatch(text)
    if match and match[2] in units:
        return float(match[1]) * units[match[2]]
    if match and not match[2] and float(match[1]) == 0:
        return 0.0
    raise InputError(problem)


def format_duration(seconds: float) -> str:
    return _format(seconds, [("µs", 1e-6), ("ms", 1e-3), ("s", 1), ("min", 60), ("h", 3600)])


def format_size(size: float) -> str:
    return _format(size, [("B", 1), ("KiB", KIB), ("MiB", MIB), ("GiB", GIB), ("TiB", 2**40)])


def format_rate(bytes_per_second: float) -> str:
    return _format(bytes_per_second * 8, [("kbit/s", 1e3), ("Mbit/s", 1e6), ("Gbit/s", 1e9)])


def _format(value: float, units: Sequence[tuple[str, float]]) -> str:
    """About three digits, in the largest unit that the value reaches."""
    unit, scale = next((step for step in reversed(units) if value >= step[1]), units[0])
    amount = value / scale
    return f"{amount:.0f} {unit}" if amount >= 100 else f"{amount:.3g} {unit}"
