"""The one way that kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])
# Kernels allocate nothing, so they do without reference counts, whose atomic updates would slow the record walk.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: F) -> F:
    """Compile on first use, release the GIL, and keep the machine code if any folder will take it."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(F, compiled)


def helper(function: F, *, inline: bool = False) -> F:
    """A function that only kernels call. It needs no Python entry point, which saves compile time."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": inline}
    return cast(F, numba.njit(**options)(function))


def inlined(function: F) -> F:
    """A helper that runs for each read, and whose arguments would take longer to pass than to use."""
    return helper(function, inline=True)
