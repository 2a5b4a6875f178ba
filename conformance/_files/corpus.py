"""Saves smallest failing cases into a folder."""

from contextlib import suppress
from pathlib import Path

from tensor_conformance._case import Steps
from tensor_conformance._errors import BadInput
from tensor_conformance._files.case_reader import stored_in
from tensor_conformance._files.case_writer import to_file
from tensor_conformance._files.writing import write_atomically
from tensor_conformance._vocabulary import Vocabulary


def save(folder: Path, steps: Steps, note: str) -> Path:
    """The file that holds the case: one that did already, under whatever name, or else a new one."""
    layouts = {type(spec.layout) for case in steps for spec in case._tensors}
    own = Vocabulary((*{type(link) for case in steps for link in case.op._links}, *layouts))
    for file in sorted(folder.rglob("[!.]*.json")):
        with suppress(BadInput):
            entries = (stored.parse(own) for stored in stored_in([file]))
            if any(not entry.is_portable and entry.example() == steps for entry in entries):
                return file
    # The name follows from the case, so two runs that race write the same file.
    names = (folder / f"{name_of(steps, taken)}.json" for taken in range(1 << 16))
    file = next(name for name in names if not name.exists())
    write_atomically(file, to_file(steps, note))
    return file


def name_of(steps: Steps, taken: int = 0) -> str:
    digest = sum(case._digest * (2 * step + 1) for step, case in enumerate(steps)) % (1 << 48)
    return f"{steps[-1].op.name}-{digest + taken:012x}"
