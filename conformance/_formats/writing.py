"""Writes a file so that it is either whole or as it was, whenever the process is killed."""

import os
from pathlib import Path

from tensor_conformance._basics.errors import BadInput


def write_atomically(path: Path, content: str | bytes) -> None:
    content = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    try:
        if is_stream(path):
            with path.open("ab") as stream:
                stream.write(content)
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                draft.chmod(path.stat().st_mode)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None


def is_stream(path: Path) -> bool:
    """A pipe or a device, or the likes of /dev/stdout, which leads to a plain file when the output is redirected."""
    names_a_descriptor = path.absolute().parent in map(Path, ("/dev", "/dev/fd", "/proc/self/fd"))
    return names_a_descriptor or (path.exists() and not path.is_file())


def require_writable(path: Path, *, folder: bool = False) -> None:
    """Refuses now what would otherwise lose a whole run's results at its end."""
    existing = next(place for place in (path, *path.absolute().parents) if place.exists())
    if existing.is_dir() != (folder or existing != path):
        raise BadInput(f"cannot write {path}: {existing} is {'a' if existing.is_dir() else 'not a'} folder")
    if not os.access(existing, os.W_OK):
        raise BadInput(f"cannot write {path}: no permission for {existing}")
