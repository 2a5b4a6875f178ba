"""Saves smallest failing cases into a folder."""

from contextlib import suppress
from pathlib import Path

from tensor_conformance._case import Steps
from tensor_conformance._errors import BadInput
from tensor_conformance._files.case_reader import read_file
from tensor_conformance._files.case_writer import to_file
from tensor_conformance._files.writing import write_atomically


def save(folder: Path, steps: Steps, note: str) -> Path:
    """The file that holds the case: one that did already, under whatever name, or else a new one."""
    for file in sorted(folder.rglob("[!.]*.json")):
        with suppress(BadInput):
            if any(not entry.is_portable and entry.example() == steps for entry in read_file(file)):
                return file
    # The name follows from the case, so two runs that race write the same file.
    digest = sum(case._digest() * (2 * step + 1) for step, case in enumerate(steps)) % (1 << 48)
    names = (folder / f"{steps[-1].op.name}-{digest + taken:012x}.json" for taken in range(1 << 16))
    file = next(name for name in names if not name.exists())
    write_atomically(file, to_file(steps, note))
    return file
