"""How a command proves itself to the exporter, and knows that it is the exporter."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from netcost.client import ExporterClient

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=ExporterClient)

KEYS = ("token", "token-file", "ca-file", "tls-server-name")

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OPTIONS = (
    (str, "The exporter's token. Prefer NETCOST_TOKEN: other users can read a command line."),
    (_FILE, "A file that holds the token; read again as it rotates."),
    (_FILE, "For https, the certificates to trust in place of the system's."),
    (str, "The name in the exporter's certificate, if the URL has another."),
)


def credentials(command: F) -> F:
    """The options that `client` follows. The command itself does not get them."""
    for key, (kind, meaning) in reversed(list(zip(KEYS, _OPTIONS, strict=True))):
        command = click.option(
            f"--{key}",
            type=kind,
            envvar=f"NETCOST_{key.upper().replace('-', '_')}",
            expose_value=False,
            callback=_remember,
            help=meaning,
        )(command)
    return command


def client(url: str) -> ExporterClient:
    return client_of_kind(ExporterClient, url)


def client_of_kind(kind: type[C], url: str, **settings: Any) -> C:
    given: dict[str, Any] = {}
    if context := click.get_current_context(silent=True):
        given |= context.meta.get(__name__, {})
        # The chart sets NETCOST_TOKEN_FILE in the exporter's pod, to a token that can only read.
        inherited = context.get_parameter_source("token_file") is ParameterSource.ENVIRONMENT
        if inherited and given.get("token") and os.environ.get("NETCOST_TOKEN_FILE"):
            del given["token_file"]
    return kind(url, **given, **settings)


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
    context.meta.setdefault(__name__, {})[option.name] = value
