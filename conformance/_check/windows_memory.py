"""What `pages` and `free_memory` ask of Windows."""

import sys

assert sys.platform == "win32"  # which also tells a type checker elsewhere to stop here

import ctypes
from ctypes import wintypes

from tensor_conformance._basics.dtypes import Array

_PAGE_NOACCESS = 1
_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)


class _MemoryStatus(ctypes.Structure):
    """MEMORYSTATUSEX."""

    _fields_ = (
        ("size", wintypes.DWORD),
        ("load", wintypes.DWORD),
        ("total", ctypes.c_uint64),
        ("available", ctypes.c_uint64),
        ("virtual", ctypes.c_uint64 * 5),
    )


def make_inaccessible(pages: Array) -> None:
    address, size, before = ctypes.c_void_p(pages.ctypes.data), ctypes.c_size_t(pages.nbytes), wintypes.DWORD()
    if not _kernel32.VirtualProtect(address, size, _PAGE_NOACCESS, ctypes.byref(before)):
        raise MemoryError(f"cannot protect a page: {ctypes.FormatError(ctypes.get_last_error())}")


def available_bytes() -> int:
    status = _MemoryStatus(size=ctypes.sizeof(_MemoryStatus))
    _kernel32.GlobalMemoryStatusEx(ctypes.byref(status))
    return status.available
