"""The record of what was released: a file for each subject, with one fact a line."""

import os
from pathlib import Path

import pytest

RELEASED = Path(__file__).with_name("released")
SAVED = Path(__file__).with_name("saved")


def hold(subject, facts):
    """Fails unless every recorded fact is among `facts`. With RECORD set, adds the new ones."""
    path, facts = RELEASED / f"{subject}.txt", set(facts)
    recorded = set(path.read_text().splitlines())
    if broken := sorted(recorded - facts):
        lines = "".join(f"\n  {fact}" for fact in broken)
        pytest.fail(
            f"Users rely on these lines of released/{path.name}, which no longer hold:{lines}\n"
            "Keep the old form working beside the new one: see docs/compatibility.md.",
            pytrace=False,
        )
    if os.environ.get("RECORD"):
        path.write_text("".join(f"{fact}\n" for fact in sorted(facts)))
