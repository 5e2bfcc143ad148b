"""Names as messages give them."""

import difflib
from collections.abc import Callable, Iterable, Sequence


def abridged(names: Sequence[str], most: int) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def did_you_mean(name: str, known: Iterable[str], spell: Callable[[str], str] = str) -> str:
    """The end of an error message; empty if no known name is close."""
    close = difflib.get_close_matches(name, known, n=1)
    return f"; did you mean {spell(close[0])}?" if close else ""
