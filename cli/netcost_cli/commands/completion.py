"""`netcost completion`"""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {shell.name: shell for shell in (BashComplete, ZshComplete, FishComplete)}


@click.command("completion")
@click.argument("shell", type=click.Choice(_SHELLS, case_sensitive=False))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print a script that completes netcost's commands, options and their values.

    Bash must be 4.4 or newer.

    \b
    In ~/.bashrc:                   eval "$(netcost completion bash)"
    In ~/.zshrc, after compinit:    eval "$(netcost completion zsh)"
    In ~/.config/fish/config.fish:  netcost completion fish | source
    """
    script = _SHELLS[shell](context.find_root().command, {}, "netcost", "_NETCOST_COMPLETE")
    click.echo(script.source())
