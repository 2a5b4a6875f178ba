"""The sizes by which kernels choose their path. They are in bytes, so each element width meets them elsewhere."""

from collections.abc import Sequence

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import TYPES

WORD, VECTOR, SECTOR = 4, 16, 32
WARP = 32  # lanes, each of which takes an element, a word or a vector
GROUP = 256  # lanes of the usual work group
MOST_GROUPS = 65535  # along one axis of a launch; a 16-bit counter ends there too
_COMMONEST = ("int8", "float16", "float32", "int64")  # in models, and so the likeliest to have a kernel of their own


def rounded_up(number: int, group: int) -> int:
    return number + -number % group


def elements_in(nbytes: int, dtype: str) -> int:
    """At least one."""
    return max(8 * nbytes // TYPES[dtype].bits, 1)


def one_of_each_width(dtypes: Sequence[str], choices: Choices | None = None) -> list[str]:
    """Dtypes of one width mostly share a kernel. It is the commonest of each, or with `choices` mostly so."""
    by_width: dict[int, list[str]] = {}
    # A case of bool takes a dozen passes.
    for name in sorted([name for name in dtypes if name != "bool"] or dtypes, key=lambda name: name not in _COMMONEST):
        by_width.setdefault(TYPES[name].bits, []).append(name)
    return [choices.pick(names) if choices and choices.one_in(2) else names[0] for names in by_width.values()]
