import os
import subprocess
import sys

import pytest

START = """
import asyncio, os
from netcost_scheduler.solver import kernel, warm_up
from netcost_scheduler.solver.precompiling import precompile
asyncio.run(precompile())
warm_up()
compiled_here = any(x.stats.cache_misses for x in (kernel.build, kernel.anneal))
print(f"child={os.times().children_user > 0} {compiled_here=}")
"""


@pytest.mark.slow
def test_the_first_start_compiles_in_a_child_and_the_next_needs_none(tmp_path):
    def start():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", START], env=environment, text=True)

    assert start() == "child=True compiled_here=False\n"
    assert start() == "child=False compiled_here=False\n"
