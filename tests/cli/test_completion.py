"""Completion, by pressing Tab in real shells."""

import os
import pty
import select
import subprocess
import sys
from pathlib import Path

import click
import pytest

from lab import programs
from lab.requirements import require_programs
from lab.waiting import wait_for
from netcost_cli.main import netcost as group

SHELLS = {
    "bash": (["--norc"], 'eval "$(netcost completion bash)"'),
    "zsh": (["-f"], 'autoload compinit; compinit -Du; eval "$(netcost completion zsh)"'),
    "fish": (["--no-config"], "netcost completion fish | source"),
}


@pytest.mark.slow
@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_a_command_an_option_a_file_and_a_choice(shell, tmp_path):
    require_programs(shell)
    options, setup = SHELLS[shell]
    (tmp_path / "monday.csv").write_text("source,target,rtt_ms\na,b,7\n")
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    terminal, its_end = pty.openpty()
    process = subprocess.Popen(
        ["setsid", "--ctty", programs.find(shell), *options, "-i"],
        **dict.fromkeys(("stdin", "stdout", "stderr"), its_end),
        cwd=tmp_path,
        env={"PATH": path, "HOME": str(tmp_path), "TERM": "dumb"},
    )
    screen = bytearray()

    def type_until(keys, expected):
        def is_shown():
            while select.select([terminal], [], [], 0)[0]:
                screen.extend(os.read(terminal, 4096))
            assert expected in screen, screen.decode(errors="replace")
            return True

        os.write(terminal, keys.encode())
        wait_for(is_shown, f"{shell} to print {expected}")

    try:
        type_until(f"{setup}; echo loaded | tr a-z A-Z\n", b"LOADED")
        type_until("netcost matr\t --fr\t mon\t -o sn\t\n", b'"rtt_seconds":0.007')
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
        os.close(its_end)


def test_every_option_that_takes_a_file_completes_one():
    context = click.Context(group)
    offered = {
        (name, option.opts[-1]): [item.type for item in option.shell_complete(context, "")]
        for name in group.list_commands(context)
        for option in group.get_command(context, name).params
        if option.make_metavar(context) == "FILE"
    }
    assert offered["matrix", "--config"] == ["file"]
    assert [key for key, types in offered.items() if types != ["file"]] == []


def test_an_unknown_shell_is_refused_with_the_known_ones(netcost):
    assert "'bash', 'zsh', 'fish'" in netcost("completion", "tcsh").complaint
