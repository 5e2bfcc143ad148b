"""Loops that run together, in this Python and in the images' own."""

import asyncio
import re

import pytest

from lab.programs import REPOSITORY
from netcost.errors import ConnectionFailedError
from netcost.serving import run_together


async def fail(error):
    raise error


async def test_an_error_for_the_user_comes_out_unwrapped():
    lost = run_together(fail(ConnectionFailedError("lost")), asyncio.Event().wait())
    with pytest.raises(ConnectionFailedError, match="lost"):
        await run_together(lost, asyncio.Event().wait())


async def test_a_bug_beside_it_is_not_hidden():
    with pytest.RaisesGroup(ConnectionFailedError, KeyError):
        await run_together(fail(ConnectionFailedError("lost")), fail(KeyError()))


def test_no_source_uses_except_star():
    """The images' Python 3.11.2 wraps what it raises: probes would crash with their exporter."""
    sources = [*REPOSITORY.glob("netcost/**/*.py"), *REPOSITORY.glob("*/netcost_*/**/*.py")]
    assert len(sources) > 300
    assert not [x for x in sources if re.search(r"^ *except *\*", x.read_text(), re.MULTILINE)]
