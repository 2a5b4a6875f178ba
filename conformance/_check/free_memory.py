"""Asks how much memory is free before taking a lot: Linux grants any amount, and kills the process that uses it."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform == "win32":
    from tensor_conformance._check.windows_memory import available_bytes
else:
    import fcntl
    import resource

_GIGABYTE = 1e9
_SPARED = 1 << 28  # bytes that are left to the run's other processes
# How torch, C++ and the C library say it.
_OUT_OF_MEMORY = re.compile(r"(can't|cannot|unable to|failed to) allocate|out of memory|bad_alloc", re.IGNORECASE)
_CGROUPS = Path("/sys/fs/cgroup")
# By the controllers that /proc/self/cgroup lists, of which version 2 has none: the folder, the files for the limit and
# the use, and the entry of memory.stat for the part of that use which the system can take back.
_CGROUP_FILES = {
    "": (_CGROUPS, "memory.max", "memory.current", "inactive_file"),
    "memory": (_CGROUPS / "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def require_memory(count: int) -> None:
    """Raises `MemoryError` unless so many bytes are free."""
    if count > (free := spare_bytes()):
        raise MemoryError(f"it needs {count / _GIGABYTE:.1f} GB, and {free / _GIGABYTE:.1f} GB are free")


@contextmanager
def memory_to_itself() -> Iterator[None]:
    """Workers take turns, or each would count on the same free memory."""
    with open(__file__, "rb") as shared:
        with suppress(OSError):  # some file systems have no locks
            if sys.platform != "win32":  # which refuses memory that it lacks, and kills nobody
                fcntl.flock(shared, fcntl.LOCK_EX)
        yield


@contextmanager
def allocating_at_most(count: int) -> Iterator[None]:
    """A larger allocation then fails, where Linux would have granted it and killed some process later."""
    if sys.platform != "linux" or not (kilobytes := _entry(Path("/proc/self/status"), "VmData:")):
        yield
        return
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    most = kilobytes * 1024 + max(count, 0)
    resource.setrlimit(resource.RLIMIT_DATA, (most if soft == resource.RLIM_INFINITY else min(most, soft), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


def is_about_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def spare_bytes() -> int:
    return max(free_bytes() - _SPARED, 0)


def free_bytes() -> int:
    return min([_free_on_the_machine(), *_free_in_cgroups()])


def _free_on_the_machine() -> int:
    if sys.platform == "win32":
        return available_bytes()
    with suppress(OSError):
        if kilobytes := _entry(Path("/proc/meminfo"), "MemAvailable:"):
            return kilobytes * 1024
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2  # a guess, where the system does not say


def _free_in_cgroups() -> Iterator[int]:
    """A container's limit may be set at any level above its own."""
    membership = Path("/proc/self/cgroup")
    if not membership.exists():
        return
    for line in membership.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers not in _CGROUP_FILES:
            continue
        root, limit, use, cache = _CGROUP_FILES[controllers]
        own = Path(group.lstrip("/"))
        for folder in (root / level for level in (own, *own.parents)):
            with suppress(OSError, ValueError):  # it is not mounted there, or its limit is "max"
                left = int((folder / limit).read_text()) - int((folder / use).read_text())
                yield left + _entry(folder / "memory.stat", cache)


def _entry(file: Path, name: str) -> int:
    found = re.search(rf"^{name}\s+(\d+)", file.read_text(), re.MULTILINE)
    return int(found[1]) if found else 0
