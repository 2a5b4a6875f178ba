"""Keeps the failures of jobs that are still running, so that no end of the process can lose them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._diagnose.failure import Failure
from tensor_conformance._report.saving import save
from tensor_conformance._run.options import Options
from tensor_conformance._run.result import About


class Drafts:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._files: dict[str, Path | None] = {}  # by the failure's id
        self._made: set[Path] = set()  # no other file is ever removed

    def __contains__(self, failure: Failure) -> bool:
        return failure.id in self._files

    def add(self, failure: Failure, about: About) -> Failure:
        """Returns a copy that names the file. Which of a bug's cases keeps a file is settled when its job ends."""
        draft = replace(failure)
        with suppress(BadInput):  # the recorder tries again, and reports it
            if save(draft, about, self._options) and draft.file:
                self._made.add(draft.file)
        self._files[failure.id] = draft.file
        return draft

    def prune(self, running: Iterable[Failure], settled: Iterable[Failure]) -> None:
        """Removes the files that smaller cases have replaced."""
        self._made -= {failure.file for failure in settled}
        for file in self._made - {self._files.get(failure.id) for failure in running}:
            self._made.remove(file)
            with suppress(OSError):
                file.unlink()
