"""Memory straight from the operating system: mapped lazily, protected, and asked which of its pages were touched."""

import ctypes
import mmap
import os
import sys
from functools import cache

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.sizes import rounded_up

PAGE = mmap.PAGESIZE
# Python names it only from 3.13. Without it, Linux refuses a mapping that is larger than its memory.
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)
_NO_ACCESS, _FIXED = 0, 0x10
_SWAPPED, _OF_A_FILE = 1 << 62, 1 << 61  # in an entry of /proc/self/pagemap, whose top bit says that a page is present
_BYTES_A_QUERY = PAGE << 18  # the answer has a byte for each page, and then stays in the cache

if sys.platform == "win32":
    from tensor_conformance._check.windows_memory import make_inaccessible
else:
    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    _libc.mincore.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p
    _libc.madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    _libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
    _libc.mmap.restype = ctypes.c_void_p


def mapped(count: int) -> Array:
    """At least so many zero bytes, in whole pages that take no memory until they are touched."""
    try:
        flags = () if sys.platform == "win32" else (mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE,)
        mapping = mmap.mmap(-1, rounded_up(count, PAGE), *flags)
    except OSError as error:
        raise MemoryError(f"cannot map {count:,} bytes: {error.strerror}") from None
    if hasattr(mmap, "MADV_NOHUGEPAGE") and os.path.isdir("/sys/kernel/mm/transparent_hugepage"):
        mapping.madvise(mmap.MADV_NOHUGEPAGE)  # or one touch would bring in hundreds of pages
    return np.frombuffer(mapping, np.uint8)


def prefer_huge(pages: Array) -> None:
    """For those that will all be used: they are then far quicker to get."""
    if hasattr(mmap, "MADV_HUGEPAGE"):
        _libc.madvise(pages.ctypes.data, pages.nbytes, mmap.MADV_HUGEPAGE)


def repeat(pages: Array, period: Array) -> None:
    """Has them hold these whole pages over and over, and still take no memory until they are written. Linux only."""
    with open(os.memfd_create("period"), "wb") as file:
        file.write(period.data)
        file.flush()
        for start in range(0, pages.nbytes, period.nbytes):
            map_privately(pages[start : start + period.nbytes], file.fileno())


def map_privately(pages: Array, file: int, offset: int = 0) -> None:
    """Has them hold that part of the file. A write makes a copy of its page, which `own_copies` finds."""
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _FIXED | _NO_RESERVE
    if _libc.mmap(address := pages.ctypes.data, pages.nbytes, access, flags, file, offset) != address:
        raise MemoryError(f"cannot map {pages.nbytes:,} bytes: {os.strerror(ctypes.get_errno())}")


def written(pages: Array) -> Array | None:
    """Of pages that `repeat` has made: where each starts that has been written. None if the system does not tell."""
    return own_copies(pages) if writes_show() else None


def own_copies(pages: Array) -> Array:
    found, address = [], pages.ctypes.data
    with open("/proc/self/pagemap", "rb", buffering=0) as table:
        for start in range(0, pages.nbytes, _BYTES_A_QUERY):
            count = min(_BYTES_A_QUERY, pages.nbytes - start) // PAGE
            entries = np.frombuffer(os.pread(table.fileno(), 8 * count, 8 * ((address + start) // PAGE)), np.uint64)
            if len(entries) < count:
                raise OSError("the table of pages ends early")
            used = np.flatnonzero(entries >= _SWAPPED)
            found.append(start + PAGE * used[entries[used] & _OF_A_FILE == 0])
    return np.concatenate(found)


@cache
def writes_show() -> bool:
    if not hasattr(os, "memfd_create"):
        return False
    pages = mapped(3 * PAGE)
    repeat(pages, np.ones(PAGE, np.uint8))
    pages[PAGE] = pages[0]
    try:
        return bool(own_copies(pages).tolist() == [PAGE])
    except OSError:
        return False


def protect(pages: Array) -> None:
    """Any touch of them will kill the process."""
    if sys.platform == "win32":
        make_inaccessible(pages)
    elif _libc.mprotect(pages.ctypes.data, pages.nbytes, _NO_ACCESS):
        raise MemoryError(f"cannot protect a page: {os.strerror(ctypes.get_errno())}")


def touched(pages: Array) -> list[int]:
    """Where each page starts that has been read or written. See `touches_show`."""
    found: list[int] = []
    address, answer = pages.ctypes.data, np.empty(min(pages.nbytes, _BYTES_A_QUERY) // PAGE, np.uint8)
    for start in range(0, pages.nbytes, _BYTES_A_QUERY):
        length = min(_BYTES_A_QUERY, pages.nbytes - start)
        if _libc.mincore(address + start, length, answer.ctypes.data) == 0 and answer[: length // PAGE].max():
            found += (start + PAGE * np.flatnonzero(answer[: length // PAGE] & 1 == 1)).tolist()
    return found


def touches_show() -> bool:
    """Some sandboxes call every page touched, as does a process with locked memory. Windows does not say."""
    if sys.platform == "win32":
        return False
    pages = mapped(2 * PAGE)
    pages[PAGE].item()
    return touched(pages) == [PAGE]
