"""JSON that came from outside, as a struct or an error that names the cause."""

from typing import Any, TypeVar, overload

import msgspec

from netcost.errors import InputError

T = TypeVar("T")
Json = bytes | bytearray | str | msgspec.Raw


@overload
def decode_json(data: Json, kind: type[T], *, origin: str) -> T: ...
@overload
def decode_json(data: Json, kind: Any, *, origin: str) -> Any: ...
def decode_json(data: Json, kind: Any, *, origin: str) -> Any:
    """msgspec has three ways to fail, and its own error is only one of them."""
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{origin}: {error}") from None
    except UnicodeError:
        raise InputError(f"{origin}: its text is not valid UTF-8") from None
    except RecursionError:
        raise InputError(f"{origin}: it is nested too deeply") from None
