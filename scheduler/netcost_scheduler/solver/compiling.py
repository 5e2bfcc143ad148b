"""How the kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def entry_point(function: Function) -> Function:
    """Called from Python. It releases the GIL, and its machine code is kept between runs."""
    try:
        return _compiled(function, nogil=True, cache=True)
    except RuntimeError:
        # Neither NUMBA_CACHE_DIR, the package's folder nor the user's cache is writable.
        return _compiled(function, nogil=True)


def subroutine(function: Function) -> Function:
    """Called only from compiled code."""
    return _compiled(function, no_cpython_wrapper=True)


def inlined(function: Function) -> Function:
    """A subroutine for which passing the arrays would take longer than the work."""
    return _compiled(function, no_cpython_wrapper=True, forceinline=True)


def _compiled(function: Function, **options: Any) -> Function:
    # The kernel allocates nothing, so it does without Numba's runtime, which would count
    # references to every array of a tuple at every call.
    options |= {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options)(function))
