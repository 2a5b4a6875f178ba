"""Case files for users' own programs."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._formats.case_reader import stored_in
from tensor_conformance._formats.case_writer import file_of, to_entry
from tensor_conformance._formats.outputs import CASES, require_replaceable
from tensor_conformance._formats.writing import write_atomically
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.vocabulary import Vocabulary
from tensor_conformance.layouts import Layout
from tensor_conformance.ops import Op


def save_cases(path: str | PathLike[str], cases: Case | Iterable[Case | Sequence[Case]], note: str = "") -> None:
    """Writes a case file. An item that is a list or a tuple of cases is a sequence.

    It replaces only another case file, and raises `OSError` where it cannot write.
    """
    if Path(path).suffix != ".json":
        raise ValueError(f"{path} must end in .json, or it would be passed over in its folder")
    entries = []
    for item in [cases] if isinstance(cases, Case) else cases:
        steps = tuple(item) if isinstance(item, (list, tuple)) else (item,)
        if not steps or not all(isinstance(step, Case) for step in steps):
            raise TypeError(f"{item!r} is neither a Case nor a sequence of them")
        entries.append(to_entry(steps))
    try:
        require_replaceable(Path(path), CASES)
        write_atomically(Path(path), file_of(entries, note))
    except BadInput as error:
        raise OSError(str(error)) from None


def load_cases(path: str | PathLike[str], own: Iterable[type[Op] | type[Layout]] = ()) -> list[Case | Steps]:
    """The cases of a file or a folder, with a tuple for each sequence. Open layouts become plain buffers.

    `own` has the signatures, op classes and layout classes that the cases name. Raises `ValueError`.
    """
    if isinstance(own, type):
        raise TypeError(f"`own` takes a list: write own=[{own.__name__}]")
    vocabulary = Vocabulary(tuple(own))
    try:
        examples = [stored.parse(vocabulary).example() for stored in stored_in([Path(path)])]
    except BadInput as error:
        raise ValueError(str(error).replace("name that backend with --backend", "list it in `own`")) from None
    return [steps if steps[1:] else steps[0] for steps in examples]
