"""`Size` and `Choice`: the values that a signature's variables may take."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tensor_conformance._basics.fields import integer, is_plain, refuse
from tensor_conformance._basics.sizes import rounded_up

_LARGEST = (1 << 63) - 1
_NAMELESS = re.compile(r" at 0x[0-9a-fA-F]+|<lambda>")
_STATIC_VALUES = (1, 5, 16, 33, 128)  # the least, an odd one, a whole vector, just past a warp, and a whole block


@dataclass(frozen=True)
class Size:
    """`tile` asks for every remainder. `static` says that each new value costs a compilation."""

    min: int = 0
    max: int | None = None
    multiple_of: int = 1
    tile: int | None = None
    static: bool = False

    def __post_init__(self) -> None:
        integer("min", self.min, minimum=0)
        integer("multiple_of", self.multiple_of, minimum=1)
        for name in "max", "tile":
            if (value := getattr(self, name)) is not None:
                integer(name, value, minimum=int(name == "tile"))
        if not self.values:
            refuse("Size", f"no multiple of {self.multiple_of} lies from {self.min} to {self.max}")

    @cached_property
    def values(self) -> range:
        last = _LARGEST - 1 if self.max is None else self.max
        return range(rounded_up(self.min, self.multiple_of), last + 1, self.multiple_of)

    @cached_property
    def usual(self) -> Sequence[int]:
        """Those that cases are drawn with, in order."""
        if not self.static or len(self.values) <= len(_STATIC_VALUES):
            return self.values
        return sorted({self.like(wish) for wish in _STATIC_VALUES})

    def like(self, wish: int) -> int:
        """Where the wish is too small, so many steps up from the least, so that small wishes stay different."""
        least = next((value for value in self.values[:2] if value), 0)
        if wish < least or (self.multiple_of > 1 and wish < 2 * least):
            wish = least + math.isqrt(wish - 1) * self.multiple_of if wish else 0
        return min(max(rounded_up(wish, self.multiple_of), self.values[0]), self.values[-1])

    def check(self, name: str, value: Any) -> int:
        if integer(name, value) not in self.values:
            limits = {"at least": self.min, "at most": self.max, "a multiple of": self.multiple_of}
            wanted = [f"{words} {n}" for words, n in limits.items() if n is not None and (words, n) != _ANY_MULTIPLE]
            refuse(name, f"{value} is not {' and '.join(wanted)}")
        return int(value)


_ANY_MULTIPLE = "a multiple of", 1


@dataclass(frozen=True, init=False, eq=False)
class Choice:
    """One of these: a size, a dtype or any other argument. `static` says that each costs a compilation."""

    given: tuple[Any, ...]
    static: bool

    def __init__(self, *values: Any, static: bool = False) -> None:
        vars(self).update(given=values, static=static)
        if not values:
            refuse("Choice", "it needs at least one value")
        if len(values) == 1 and isinstance(values[0], (list, range, set)):
            refuse("Choice", f"give the values one by one, as in Choice(*{values[0]!r})")
        if len(self._by_label) < len(values):
            refuse("Choice", f"two of {list(self.values)} are the same, or have one name")

    @cached_property
    def values(self) -> tuple[Any, ...]:
        """As a case holds them. One that has no name that lasts beyond this process goes by its place."""
        labels = enumerate(map(label_of, self.given))
        return tuple(f"#{place}" if _NAMELESS.search(repr(label)) else label for place, label in labels)

    @cached_property
    def usual(self) -> Sequence[int]:
        """In order, if they are all integers."""
        return sorted(self.values) if all(type(value) is int for value in self.values) else ()

    @cached_property
    def _by_label(self) -> dict[str, Any]:
        return dict(zip(map(repr, self.values), self.given, strict=True))  # by repr, since True == 1

    def check(self, name: str, value: Any) -> Any:
        labels = (label for label, given in zip(self.values, self.given, strict=True) if given is value)
        if repr(label := next(labels, label_of(value))) not in self._by_label:
            refuse(name, f"{value!r} is not one of {', '.join(self._by_label)}")
        return label

    def as_given(self, label: Any) -> Any:
        return self._by_label[repr(label)]


def label_of(value: Any) -> Any:
    """What stands for a value in a case file: itself where JSON can hold it, and otherwise its name."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, (tuple, list)):
        return tuple(map(label_of, value))
    if is_plain(value) or (type(value) is float and math.isfinite(value)):
        return value
    return getattr(value, "__name__", None) or str(value).removeprefix("torch.")
