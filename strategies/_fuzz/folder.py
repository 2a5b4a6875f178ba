"""The kept cases as case files, from which a search resumes and through which its processes share what they find.

There is no lock. A file is written whole under a name that follows from its case, and each process writes again
whatever it keeps and another has removed.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tensor_conformance._basics.errors import BadInput, UnknownName
from tensor_conformance._formats.case_reader import stored_in
from tensor_conformance._formats.case_writer import to_file
from tensor_conformance._formats.entry import Entry
from tensor_conformance._formats.writing import write_atomically
from tensor_conformance._model.case import Case
from tensor_conformance._model.vocabulary import Vocabulary
from tensor_conformance.strategies._fuzz.pool import MOST_KEPT, Pool

# Processes keep partly different cases, and a run with a filter leaves those of other runs alone.
MOST_FILES = 4 * MOST_KEPT
_OWN_NAME = re.compile(r"kept-[0-9a-f]{16}\.json")  # no other file is ever removed


class Folder:
    def __init__(self, path: Path, vocabulary: Vocabulary, most_files: int = MOST_FILES) -> None:
        self.path, self._vocabulary, self._most_files = path, vocabulary, most_files
        self.warnings: list[str] = []
        self._listed: set[str] = set()
        self._unread: list[str] = []  # the newest last, and so read first: they took the longest to find
        self._unreadable: set[str] = set()
        self._judged: set[str] = set()  # those that the pool has had, or has turned down; it decides if they stay
        self._list()
        self._earlier = set(self._listed)  # of earlier runs, so that no process speaks for them

    def __len__(self) -> int:
        return len(self._listed - self._unreadable)

    @property
    def has_unread(self) -> bool:
        return bool(self._unread)

    def read_next(self) -> Iterator[Entry]:
        """The entries of one file. One that cannot be read stays as it is, with a warning."""
        file = self.path / self._unread.pop()
        try:
            yield from [stored.parse(self._vocabulary) for stored in stored_in([file])]
        except UnknownName:
            pass  # the backend has given up that op or layout, perhaps only for now
        except BadInput as error:
            if file.exists():  # or another process has just removed it
                self._unreadable.add(file.name)
                self.warnings.append(f"{error}; the search left this file as it is, and went on without it")

    def note_pass(self, case: Case) -> None:
        """The pool has been offered it. A stored case that fails or is not admitted is never judged, and stays."""
        if (name := _name_of(case)) in self._earlier:
            self._earlier.remove(name)
            self._judged.add(name)

    def sync(self, pool: Pool) -> None:
        """Writes before it removes, so a kill loses nothing. Raises `BadInput`."""
        kept = {_name_of(one.case): one for one in pool}
        self._list()
        for name in kept.keys() - self._listed:
            paths = ", ".join(kept[name].route.paths) or "no named path"
            write_atomically(self.path / name, to_file((kept[name].case,), f"kept by fuzz: it reached {paths}"))
            self._listed.add(name)
        self._remove(self._judged - kept.keys() - self._unreadable)
        self._judged = set(kept)
        if (excess := len(self._listed) - self._most_files) > 0:
            spare = filter(_OWN_NAME.fullmatch, self._listed - kept.keys() - self._unreadable)
            self._remove(set(sorted(spare, key=self._written_at)[:excess]))

    def _list(self) -> None:
        try:
            names = {name for name in os.listdir(self.path) if name.endswith(".json") and not name.startswith(".")}
        except FileNotFoundError:
            names = set()
        except OSError as error:
            raise BadInput(f"cannot read {self.path}: {error.strerror}") from None
        self._unread = [name for name in self._unread if name in names]
        self._unread += sorted(names - self._listed, key=self._written_at)
        self._listed = names

    def _written_at(self, name: str) -> tuple[float, str]:
        try:
            return (self.path / name).stat().st_mtime, name
        except OSError:
            return 0, name

    def _remove(self, names: set[str]) -> None:
        for name in names:
            with suppress(OSError):  # another process was first
                (self.path / name).unlink()
        self._listed -= names


def _name_of(case: Case) -> str:
    return f"kept-{case._digest:016x}.json"
