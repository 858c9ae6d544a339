"""The one set of compiler options."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import DTypeLike, NDArray

from likely._kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiled(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
        function
    )
    with suppress(RuntimeError):  # nowhere to write a cache: compile in each process
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile on first call. Sums may be reordered; full fastmath would drop NaN checks."""
    return _compiled(function, fastmath={"reassoc", "contract"})


def ordered_kernel(function: Function) -> Function:
    """Compile on first call, and keep the order of every sum as written."""
    return _compiled(function, fastmath={"contract"})


def uncounted_kernel(function: Function) -> Function:
    """An ordered kernel that makes and returns no array, and so need not count references.

    Numba counts them, atomically, for each array at each call: half the time of a kernel that
    hands many arrays to small ones. The kernels that this one calls must be of this sort too.
    """
    return _compiled(function, fastmath={"contract"}, _nrt=False)


def read_only(array: Any, dtype: DTypeLike) -> NDArray[Any]:
    """A C-ordered, read-only view, so that a kernel compiles once whoever owns the memory."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


class _CompileNotice(event.Listener):
    """Says once why the first run is slow."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("likely."):
            self.said = True
            print("Compiling for this machine; later runs start at once.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
