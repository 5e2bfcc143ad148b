"""How the kernel is compiled.

It takes about 10 s and 300 MiB.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger(__name__)

_may_compile = ContextVar("may_compile", default=True)


class _CacheMissError(Exception):
    pass


class _Cache(FunctionCache):
    """It only saves time. With Numba's own, a damaged file or a full disk fails every start."""

    def load_overload(self, sig: object, target_context: object) -> object:
        try:
            found = super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        except Exception as error:  # Unpickling a damaged file can raise anything.
            log.warning("cannot read the compiled solver in %s: %r", self.cache_path, error)
            found = None
            with suppress(OSError):
                self.flush()  # type: ignore[no-untyped-call]
        if found is None and not _may_compile.get():
            raise _CacheMissError
        return found

    def save_overload(self, sig: object, data: object) -> None:
        try:
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]
        except Exception as error:  # Saving reads the index too.
            log.warning("cannot keep the compiled solver in %s: %r", self.cache_path, error)


def has_cache(function: object) -> bool:
    """False if no folder is writable, or compiling is switched off."""
    return isinstance(getattr(function, "_cache", None), _Cache)


def misses_cache(call: Callable[[], object]) -> bool:
    """Runs `call` until it would compile: the cache is empty, damaged or another release's."""
    before = _may_compile.set(False)
    try:
        call()
    except _CacheMissError:
        return True
    finally:
        _may_compile.reset(before)
    return False


def entry_point(function: Function) -> Function:
    """Called from Python. It releases the GIL, and its machine code is kept between runs."""
    compiled = _compiled(function, nogil=True)
    if compiled is not function:
        # It raises if neither NUMBA_CACHE_DIR, the package's folder nor the user's is writable.
        with suppress(RuntimeError):
            cast(Any, compiled)._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return compiled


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
