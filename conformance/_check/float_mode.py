"""Keeps a backend's floating-point mode, such as flush-to-zero or a rounding direction, away from the oracle.

The mode belongs to the thread, and loading a library that was built with -ffast-math is enough to change it.
"""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, Self

import numpy as np

_Environment = ctypes.c_uint64 * 16  # room for any system's fenv_t
_NUMPY_DEFAULT: Any = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}

_libm = ctypes.PyDLL("ucrtbase" if sys.platform == "win32" else None)  # which keeps the lock, and so is quicker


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

    def swapped_in(self) -> Self:
        """For `with`. Meanwhile this holds the thread's earlier mode, which a nested `swapped_in` brings back."""
        return self

    def __enter__(self) -> None:
        present, on_errors = _Environment(), np.geterr()
        _libm.fegetenv(present)
        _libm.fesetenv(self._environment)
        if on_errors != self._on_errors:
            np.seterr(**self._on_errors)
        self._environment, self._on_errors = present, on_errors

    def __exit__(self, *exception: object) -> None:
        self.__enter__()

    def put_in(self) -> None:
        """With `take_out`, a quicker `swapped_in` for a thread that is in the default mode."""
        _libm.fesetenv(self._environment)
        if self._on_errors != _NUMPY_DEFAULT:
            np.seterr(**self._on_errors)

    def take_out(self) -> None:
        self._environment, self._on_errors = _Environment(), np.geterr()
        _libm.fegetenv(self._environment)
        _libm.fesetenv(_DEFAULT)
        if self._on_errors != _NUMPY_DEFAULT:
            np.seterr(**_NUMPY_DEFAULT)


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
