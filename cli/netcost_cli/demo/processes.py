"""Child processes that never outlive their owner."""

import subprocess
from collections.abc import Sequence
from os import PathLike
from typing import Any, Self

Argument = str | PathLike[str]

# The kernel closes the keeper's standard input however the owner ends, `kill -9` included.
_KEEPER = ("sh", "-c", "echo; read -r _; kill -KILL 0")


class CommandError(RuntimeError):
    """A program could not be started, or exited with an error."""


def run(*command: Argument, **options: Any) -> str:
    """Run a program to its end and return what it printed. Options are `subprocess.run`'s."""
    try:
        result = subprocess.run(command, capture_output=True, text=True, **options)
    except OSError as error:
        raise CommandError(f"{command[0]}: {error.strerror}") from error
    if result.returncode:
        complaint = result.stderr.strip() or result.stdout.strip()
        raise CommandError(f"`{' '.join(map(str, command))}` failed: {complaint}")
    return str(result.stdout)


class ProcessGroup:
    """A process group that is killed, grandchildren included, on close or when its owner dies.

    `wrapper` is a command that starts the group's keeper, such as `unshare --net`.
    """

    def __init__(self, wrapper: Sequence[str] = ()) -> None:
        command = [*wrapper, *_KEEPER]
        pipe = subprocess.PIPE
        try:
            self._keeper = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, process_group=0
            )
        except OSError as error:
            raise CommandError(f"{command[0]}: {error.strerror}") from error
        assert self._keeper.stdout
        if not self._keeper.stdout.readline():
            raise CommandError(self._keeper.communicate()[1].strip())
        self._members: list[subprocess.Popen[Any]] = []

    @property
    def pid(self) -> int:
        """The keeper's process id."""
        return self._keeper.pid

    def spawn(self, *command: Argument, **options: Any) -> subprocess.Popen[Any]:
        """Start a program in the group. Options are `subprocess.Popen`'s."""
        options.setdefault("stdin", subprocess.DEVNULL)
        member = subprocess.Popen(command, process_group=self.pid, **options)
        self._members.append(member)
        return member

    def close(self) -> None:
        if self._keeper.returncode is None:
            self._keeper.communicate()
        while self._members:
            with self._members.pop() as member:
                member.kill()  # It may have left the group.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
