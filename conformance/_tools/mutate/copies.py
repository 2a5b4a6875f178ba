"""Finds the files that a generator made from one template, one for each dtype. Together they are one shader."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from difflib import SequenceMatcher
from pathlib import Path

from tensor_conformance._tools.mutate.mutants import Mutant, read_source
from tensor_conformance._tools.mutate.tokens import Tokens

# Of their tokens. Templates have a few lines for some dtypes only; shaders that were written apart share far less.
_LEAST_ALIKE = 0.9
# What a dtype decides of the name of a type or a format. The size of a vector and the axes of an image stay.
_TYPED = re.compile(
    r"""\b(?: (?:bool | u?int | float | double | (?:u?int|float)\d+_t | rgba\d+(?:f|i|ui))\b
            | (?:[biud]|[iuf]\d+)? (?P<rest> vec[234] | (?:image|sampler|texture)[23]D)\b )""",
    re.VERBOSE,
)


def find_copies(dtypes: Mapping[Path, Collection[object]]) -> list[list[Path]]:
    """Every file, in groups. `dtypes` are those of the cases that use each file, and copies have none in common."""
    tokens = {path: [_untyped(token.text) for token in Tokens(read_source(path))] for path in dtypes}

    def are_copies(path: Path, other: Path) -> bool:
        if not set(dtypes[path]).isdisjoint(dtypes[other]):
            return False
        matcher = SequenceMatcher(None, tokens[path], tokens[other], autojunk=False)
        return matcher.quick_ratio() >= _LEAST_ALIKE and matcher.ratio() >= _LEAST_ALIKE  # the first is a cheap bound

    groups: list[list[Path]] = []
    for path in sorted(dtypes):
        if group := next((group for group in groups if all(are_copies(path, other) for other in group)), None):
            group.append(path)
        else:
            groups.append([path])
    return groups


def merged(mutants_of_copies: Iterable[list[Mutant]]) -> list[list[Mutant]]:
    """The same change to the same line of several copies is one mutant, and the first of them gives it its name."""
    alike: dict[object, list[Mutant]] = {}
    for mutants in mutants_of_copies:
        changes = [(_untyped(mutant.key.line), _untyped(mutant.key.becomes)) for mutant in mutants]
        totals, seen = Counter(changes), Counter[tuple[str, str]]()
        for mutant, change in zip(mutants, changes, strict=True):
            seen[change] += 1
            # Where one copy has a line more often than another, there is no telling which is which.
            alike.setdefault((change, seen[change], totals[change]), []).append(mutant)
    return list(alike.values())


def _untyped(text: str) -> str:
    return _TYPED.sub(r"?\g<rest>", text)
