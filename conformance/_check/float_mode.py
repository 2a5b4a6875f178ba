"""Keeps a backend's floating-point mode, such as flush-to-zero or a rounding direction, away from the oracle.

The mode belongs to the thread, and loading a library that was built with -ffast-math is enough to change it.
"""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import numpy as np

_Environment = ctypes.c_uint64 * 16  # room for any system's fenv_t
_NUMPY_DEFAULT = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}

_libm = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


def _default_environment() -> Any:
    """C names it by the macro FE_DFL_ENV: an object on macOS, the BSDs and Android, and the address -1 on Linux."""
    present, default = _Environment(), _Environment()
    _libm.fegetenv(present)
    if sys.platform == "win32":
        _libm._fpreset()
    else:
        objects = [_libm[name] for name in ("_FE_DFL_ENV", "__fe_dfl_env") if hasattr(_libm, name)]
        _libm.fesetenv(objects[0] if objects else ctypes.c_void_p(-1))
    _libm.fegetenv(default)
    _libm.fesetenv(present)
    return default


_DEFAULT = _default_environment()


class FloatMode:
    """A mode that is set aside, with what numpy does on an error. It starts as the default one."""

    def __init__(self) -> None:
        self._environment = _DEFAULT
        self._on_errors: Any = _NUMPY_DEFAULT

    @contextmanager
    def swapped_in(self) -> Iterator[None]:
        """Meanwhile this holds the thread's earlier mode, which a nested `swapped_in` brings back for a while."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        present = _Environment()
        _libm.fegetenv(present)
        _libm.fesetenv(self._environment)
        self._environment, self._on_errors = present, np.seterr(**self._on_errors)


_set_aside: list[FloatMode] = []  # by `default_float_mode`, the outermost first


@contextmanager
def default_float_mode() -> Iterator[None]:
    """Also a decorator, for the parts of the suite that are called from outside a trial."""
    _set_aside.append(mode := FloatMode())
    try:
        with mode.swapped_in():
            yield
    finally:
        _set_aside.remove(mode)


def users_float_mode() -> FloatMode:
    """As the user's imports have left it, also where the suite has set it aside since."""
    with default_float_mode():
        return copy(_set_aside[0])
