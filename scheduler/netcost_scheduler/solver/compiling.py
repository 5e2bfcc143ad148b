"""How the kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# The kernel allocates nothing, so it does without Numba's runtime (`_nrt`), which would count
# references to every array of a tuple at every call.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def entry_point(function: Function) -> Function:
    """Called from Python. It releases the GIL, and its machine code is kept between runs."""
    try:
        return cast(Function, numba.njit(nogil=True, cache=True, **_OPTIONS)(function))
    except RuntimeError:
        # Neither NUMBA_CACHE_DIR, the package's folder nor the user's cache is writable.
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Called only from compiled code."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A subroutine for which passing the arrays would take longer than the work."""
    compile_ = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
    return cast(Function, compile_(function))
