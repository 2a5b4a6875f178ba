"""A project's folder of cases: whether it is there, and saving failing cases into it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._formats.case_reader import case_files_in, stored_in
from tensor_conformance._formats.case_writer import to_file
from tensor_conformance._formats.writing import write_atomically
from tensor_conformance._model.case import Steps
from tensor_conformance._model.vocabulary import Vocabulary
from tensor_conformance.ops._links import links_of

_MISSPELT = 0.6  # how alike two names must be: "corpus" and "corpora" just are


def is_there(corpus: Path, project: Path) -> bool:
    """Git keeps no empty folder, so a corpus need not be there yet. A slip in its path raises `ValueError`."""
    if corpus.exists():
        return True
    for place in corpus, *corpus.parents:
        if place.is_symlink() and not place.exists():
            raise ValueError(f"{place} is a link to {place.readlink()}, which is not there")
        if place.is_file():
            raise ValueError(f"{place} is not a folder")
    if meant := next(_near_misses(corpus, project), None):
        raise ValueError(f"there is no {corpus}; did you mean {meant}? If not, make the folder")
    return False


def _near_misses(corpus: Path, project: Path) -> Iterator[Path]:
    """Misspelt, or else looked for one level too high or too low, or from another folder than the `project`."""
    start = project if corpus.is_relative_to(project) else Path(corpus.anchor)
    names = Path(str(corpus.relative_to(start)).replace("\\", "/")).parts
    for path in _spelt_like(start, names):
        is_empty = path.is_dir() and not any(path.glob("[!.]*"))
        if is_empty or any(map(_has_cases, path.rglob("*.json") if path.is_dir() else [path])):
            yield path
    for folder in project, project.parent, Path.cwd(), *([Path.home()] if "~" in names else project.glob("[!.]*/")):
        for path in (folder.joinpath(*names[first:]) for first in range(len(names))):
            if any(map(_has_cases, path.glob("*.json"))):
                yield path


def _spelt_like(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    if not names:
        yield folder
    elif (folder / names[0]).exists():
        yield from _spelt_like(folder / names[0], names[1:])
    else:
        for path in sorted(folder.glob("*")):
            if get_close_matches(names[0].casefold(), [path.name.casefold(), path.stem.casefold()], cutoff=_MISSPELT):
                yield from _spelt_like(path, names[1:])


def _has_cases(file: Path) -> bool:
    with suppress(BadInput):
        return bool(stored_in([file]))
    return False


def holding(folder: Path, steps: Steps) -> Path | None:
    """The file that has the case, under whatever name."""
    layouts = {type(spec.layout) for case in steps for spec in case._tensors}
    own = Vocabulary((*{type(link) for case in steps for link in links_of(case.op)}, *layouts))
    with suppress(BadInput):  # a flaw in the folder must not keep a case from being saved
        for file in case_files_in(folder):
            with suppress(BadInput):
                entries = (stored.parse(own) for stored in stored_in([file]))
                if any(not entry.is_portable and entry.example() == steps for entry in entries):
                    return file
    return None


def add(folder: Path, steps: Steps, note: str) -> Path:
    # The name follows from the case, so two runs that race write the same file.
    names = (folder / f"{name_of(steps, taken)}.json" for taken in range(1 << 16))
    file = next(name for name in names if not name.exists())
    write_atomically(file, to_file(steps, note))
    return file


def name_of(steps: Steps, taken: int = 0) -> str:
    digest = sum(case._digest * (2 * step + 1) for step, case in enumerate(steps)) % (1 << 48)
    return f"{steps[-1].op.name}-{digest + taken:012x}"
