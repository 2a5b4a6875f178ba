"""Which of a backend's known failures apply to a case."""

import re
from collections.abc import Iterator, Sequence

from tensor_conformance._check.outcome import Fault
from tensor_conformance._diagnose.known import Known
from tensor_conformance._diagnose.parts_alone import parts_alone
from tensor_conformance._host.worker.host import Description
from tensor_conformance._host.worker.target import written_options
from tensor_conformance._model.case import Case


class KnownFailures:
    def __init__(self, of_any_backend: Sequence[Known], backend: Description) -> None:
        own = [known for known in of_any_backend if _names(known, backend)]
        self._backend = backend
        self._entries = [known for known in own if _is_for_version(known, backend.version)]
        self._of_other_versions = [known for known in own if known not in self._entries]
        self._holding_back = [known for known in self._entries if known.holds_back]

    def __iter__(self) -> Iterator[Known]:
        return iter(self._entries)

    def __bool__(self) -> bool:
        return bool(self._entries)

    def warnings(self) -> list[str]:
        label, version = self._backend.label, self._backend.version
        why = f"{label} has {version}" if version else f"{label} states no `runtime_version`"
        return [
            f"{known.origin} does not apply: it is for versions {known.versions}, and {why}"
            for known in self._of_other_versions
        ]

    def like(self, fault: Fault) -> list[Known]:
        return [known for known in self if known.is_like(fault)]

    def excusing(self, case: Case, fault: Fault) -> Known | None:
        """Of those that need no earlier calls."""
        entries = [known for known in self if len(known.witness) == 1]
        return next((known for known in _covering(entries, case) if known.is_like(fault)), None)

    def damage_in(self, case: Case, fault: Fault) -> set[str]:
        """For a case that has failed in this way. An entry for a sequence excuses only what it has been seen to."""
        entries = [known.on_one_step() for known in self if len(known.witness) == 1 or known.has_kind(fault.kind)]
        return {name for known in _covering(entries, case) if known.has_the_words_of(fault) for name in known.damage}

    def fatal_to(self, case: Case) -> Known | None:
        """Such a case is not run. The entry's witness stands for it."""
        return next(_covering(self._holding_back, case), None)


def release_of(version: str) -> str:
    """Its numbers, as in 2.9.0 for 2.9.0a0+git1a2b. Empty if it has none."""
    numbers = re.search(r"\d+(\.\d+)*", version)
    return numbers[0] if numbers else ""


def _covering(entries: Sequence[Known], case: Case) -> Iterator[Known]:
    """Those that cover the case itself, and then those that cover one of its nodes."""
    yield from (known for known in entries if known.covers((case,)))
    if entries:
        nodes = parts_alone(case)
        yield from (known.as_a_node() for known in entries if any(known.covers((node,)) for node in nodes))


def _names(known: Known, backend: Description) -> bool:
    """A name alone is for any options."""
    if known.options is None:
        return known.backend in (backend.name, backend.label)
    return known.backend == backend.name and written_options(known.options) == backend.options


def _is_for_version(known: Known, version: str) -> bool:
    if not known.versions:
        return True
    from packaging.specifiers import SpecifierSet  # most runs have no use for it

    return bool(release_of(version)) and release_of(version) in SpecifierSet(known.versions)
