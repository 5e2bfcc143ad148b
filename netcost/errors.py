"""Errors whose message is meant for the user: one line that names the cause."""


class NetcostError(Exception):
    """The base of every error that netcost raises on purpose."""


class InputError(NetcostError, ValueError):
    """An option, file, request or annotation is wrong."""


class ConnectionFailedError(NetcostError):
    """A server could not be reached, or its answer could not be understood."""


class RefusedError(NetcostError):
    """A server answered with an HTTP error."""

    def __init__(self, message: str, *, status: int) -> None:
        super().__init__(message)
        self.status = status


class UnknownNodeError(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(f"there is no node named {name!r}")
