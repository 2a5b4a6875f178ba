"""Keeps a full disk, or a missing temporary folder, from being blamed on the backend."""

import errno
import os
import tempfile
from typing import IO

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.outcome import Fault

_NO_ROOM = os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT)
_PROBE_BYTES = 4096


def temporary_file(size: int, folder: str | None = None) -> IO[bytes]:
    """A file of real zeros, since mapping a hole on a full disk ends in SIGBUS. Raises `BadInput`."""
    try:
        file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115  (the caller closes it)
        file.write(bytes(size))
    except OSError as error:
        folder = folder or tempfile.tempdir or "of this machine"
        raise BadInput(f"cannot write in the temporary folder {folder}: {error.strerror}") from None
    return file


def require_blameless_machine(fault: Fault, folder: str | None) -> None:
    """`folder` is the backend's TMPDIR. Raises `BadInput` if the fault may be for want of a place to write."""
    if fault.kind not in ("error", "crash"):
        return
    for line in (*fault.message.splitlines(), *fault.printed.splitlines()):
        if any(words in line for words in _NO_ROOM):
            raise BadInput(f"the backend found a disk full, so it cannot be judged: {line}")
    temporary_file(_PROBE_BYTES, folder).close()
