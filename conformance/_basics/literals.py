"""The integers that a function's code mentions. A `where` that admits only heads of 80 has to say 80 somewhere."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import CodeType
from typing import Any

Literal = int | tuple[int, ...]

_MOST_DEPTH = 6  # through tables, closures and the functions that it calls
_MOST_LITERALS = 64
_LONGEST_TABLE = 256


@dataclass(frozen=True)
class StandIn:
    """Stands for a function in another process, whose code cannot be read from here."""

    call: Callable[[Any], object]
    literals: tuple[Literal, ...]

    def __call__(self, argument: Any) -> object:
        return self.call(argument)


def literals_in(function: object) -> tuple[Literal, ...]:
    """Single integers, and tuples of them. Those nearest to the function itself come first."""
    if isinstance(function, StandIn):
        return function.literals
    found: list[Literal] = []
    values, seen = [function], set[int]()
    for _ in range(_MOST_DEPTH):
        found += [value for value in values if isinstance(value, int) and type(value) is int]
        found += [tuple(value) for value in values if isinstance(value, (tuple, list)) and _are_integers(value)]
        unseen = {id(value): value for value in values if id(value) not in seen}
        seen.update(unseen)
        values = [part for value in unseen.values() for part in _parts(value)]
    return tuple(dict.fromkeys(found))[:_MOST_LITERALS]


def _are_integers(values: tuple[object, ...] | list[object]) -> bool:
    return 0 < len(values) <= _LONGEST_TABLE and all(type(value) is int for value in values)


def _parts(value: object) -> Iterator[object]:
    if isinstance(value, (tuple, list, range)):
        yield from value[:_LONGEST_TABLE]
    elif isinstance(value, (set, frozenset)):
        yield from sorted(value, key=repr)[:_LONGEST_TABLE]  # the same order in every process
    elif isinstance(value, dict):
        yield from [*value, *value.values()][:_LONGEST_TABLE]
    elif isinstance(value, CodeType):
        yield from value.co_consts
    elif isinstance(value, partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif inspect.ismethod(value) and inspect.isfunction(value.__func__):
        yield value.__func__
        yield from (inspect.getattr_static(value.__self__, name, None) for name in _names(value.__func__.__code__))
    elif inspect.isfunction(value):
        yield from (value.__code__, *(value.__defaults__ or ()), *inspect.getclosurevars(value).nonlocals.values())
        yield from map(value.__globals__.get, _names(value.__code__))


def _names(code: CodeType) -> Iterator[str]:
    """The names of the globals and attributes that it uses, in its comprehensions too."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
