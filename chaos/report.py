"""The tables that a campaign ends with, in Markdown."""

from collections.abc import Iterable, Sequence
from statistics import median

from chaos.faults import KINDS
from chaos.history import Fault, Violation
from chaos.soak import Trend


def fault_table(faults: Sequence[Fault], violations: Sequence[Violation]) -> str:
    """A violation counts for the last fault that began before it."""

    def row(title: str, chosen: Sequence[Fault]) -> Iterable[object]:
        times = [fault.recovery for fault in chosen]
        caused = sum(cause in chosen for cause in causes)
        return title, len(chosen), f"{median(times):.1f} s", f"{max(times):.1f} s", caused

    causes = [next((x for x in reversed(faults) if x.began <= at), None) for at, _, _ in violations]
    by_kind = {kind: [fault for fault in faults if fault.kind == kind] for kind in KINDS}
    rows = [row(title, chosen) for title, chosen in {**by_kind, "all": faults}.items() if chosen]
    return _table(("Fault", "Count", "Median recovery", "Worst", "Violations"), rows)


def trend_table(trends: Sequence[Trend]) -> str:
    rows = [
        (x.process, x.quantity, f"{x.before:.1f}", f"{x.after:.1f}", "yes" if x.is_flat else "NO")
        for x in trends
    ]
    return _table(("Pod", "Quantity", "Middle third", "Last third", "Flat"), rows)


def _table(heading: Sequence[str], rows: Sequence[Iterable[object]]) -> str:
    cells = [list(map(str, row)) for row in (heading, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)
