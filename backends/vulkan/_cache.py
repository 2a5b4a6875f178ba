"""Compiled shaders and pipelines on disk, shared by all workers and runs. Losing any of it only costs time."""

import os
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

_VARIABLE = "CONFORMANCE_CACHE"
_MOST_BYTES = 256 << 20  # room for some ten thousand pipelines, which is many default runs
_DIGEST_BYTES = 32
_ENTRIES = "[0-9a-f]" * 2 * _DIGEST_BYTES + "*"  # with drafts; nothing else in the folder is ours to delete


def cache_folder() -> Path | None:
    """The folder, or None where the user has turned the cache off."""
    chosen = os.environ.get(_VARIABLE)
    if chosen == "off":
        return None
    return Path(
        chosen or Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tensor-conformance")
    )


class CachedFile:
    """It is named by all that its content depends on, so processes need no lock."""

    def __init__(self, *inputs: object) -> None:
        folder = cache_folder()
        self._path = folder and folder / sha256(repr(inputs).encode()).hexdigest()

    def read(self) -> bytes:
        """The content, or nothing if it is missing or damaged: a driver may crash on damaged data."""
        stored = b""
        if self._path:
            with suppress(OSError):
                stored = self._path.read_bytes()
                os.utime(self._path)  # so that it is the last to be pruned
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return content if sha256(content).digest() == digest else b""

    def write(self, content: bytes) -> None:
        if self._path:
            with suppress(OSError):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                _prune(self._path.parent)
                draft = self._path.with_suffix(f".{os.getpid()}")
                draft.write_bytes(sha256(content).digest() + content)
                draft.replace(self._path)


@cache  # once in a process is enough
def _prune(folder: Path) -> None:
    files = {path: path.stat() for path in folder.glob(_ENTRIES)}
    excess = sum(status.st_size for status in files.values()) - _MOST_BYTES
    for path in sorted(files, key=lambda path: files[path].st_mtime):
        if excess <= 0:
            return
        excess -= files[path].st_size
        path.unlink(missing_ok=True)
