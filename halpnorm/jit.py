"""How every kernel is compiled: on first use, without the GIL, and cached on disk.

A cached kernel goes stale when a helper in another file changes, so a kernel calls only helpers
from its own file, or functions that it is handed.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` with Numba. Division by zero gives inf or NaN, as in NumPy."""
    try:
        return cast(Function, njit(function, nogil=True, error_model="numpy", cache=True))
    except RuntimeError:  # no writable folder, or no source file
        return cast(Function, njit(function, nogil=True, error_model="numpy"))


def helper(function: Function) -> Function:
    """For what only kernels call. With no entry from Python, it compiles sooner."""
    return cast(Function, register_jitable(error_model="numpy")(function))


def pinned(function: Function, signature: Any) -> Function:
    """Fix a kernel's signature, so that the functions it is handed arrive as pointers.

    Otherwise Numba would compile it again, past the cache, for each function.
    """
    dispatcher: Any = function
    if not dispatcher.signatures:
        dispatcher.compile(signature)
    return dispatcher.overloads[dispatcher.signatures[0]].entry_point
