"""Checks for the fields of ops, layouts and tensors. Each returns the value in its plain, hashable form."""

import dataclasses
import operator
import typing
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NoReturn, TypeVar

from tensor_conformance._basics.caching import cached, cached_property
from tensor_conformance._basics.errors import unknown

MAX_RANK = 8
_MOST_ALIGNMENT = 4096  # a page on any system, which is all that a fence can promise

Shape = tuple[int, ...]
T = TypeVar("T")


class Unstated(int):
    """A default that can be told from the same number in the author's own words, also in a copy."""


UNSTATED = Unstated(0)


class Exact:
    """A base for dataclasses that caches are keyed on: two are equal only if nothing tells them apart.

    That holds whatever a subclass defines. The decorator's own `__eq__` would take -0.0 for 0.0, and True for 1.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for method in "__eq__", "__hash__":  # the decorator leaves those alone that a class has itself
            setattr(cls, method, getattr(Exact, method))

    def _identity(self) -> Hashable:
        return repr([getattr(self, name) for name in _field_names(type(self))])

    @cached_property
    def _kept_identity(self) -> Hashable:
        return self._identity()

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is type(self) and self._kept_identity == other._kept_identity)

    def __hash__(self) -> int:
        return hash(self._kept_identity)


def refuse(field: str, reason: str) -> NoReturn:
    raise ValueError(f"{field}: {reason}")


def integer(field: str, value: Any, minimum: int | None = None) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        refuse(field, f"{value!r} is not an integer")
    number = operator.index(value)
    if minimum is not None and number < minimum:
        refuse(field, f"{number} is less than {minimum}")
    return number


def alignment(field: str, value: Any) -> int | None:
    """In bytes."""
    number = None if value is None else integer(field, value, minimum=1)
    if number and (number.bit_count() > 1 or number > _MOST_ALIGNMENT):
        refuse(field, f"{number} is not a power of two up to {_MOST_ALIGNMENT}")
    return number


def sequence(field: str, values: Any) -> tuple[Any, ...]:
    if not isinstance(values, (tuple, list)) and (isinstance(values, str) or not isinstance(values, Iterable)):
        refuse(field, f"{values!r} is not a sequence")
    return tuple(values)


def exception_types(field: str, values: Any) -> tuple[type[Exception], ...]:
    """As `except` takes them."""
    listed = sequence(field, [values] if isinstance(values, type) else values)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in listed):
        refuse(field, f"{values!r} is not a list of exception types, such as [ValueError]")
    return listed


def integers(field: str, values: Any, minimum: int | None = None) -> tuple[int, ...]:
    numbers = values if type(values) is tuple else sequence(field, values)
    # Nearly all are plain already, and every shape and index list of every case comes through here.
    for number in numbers:
        if type(number) is not int or (minimum is not None and number < minimum):
            return tuple([integer(field, value, minimum) for value in numbers])
    return numbers


def per_dim(field: str, values: Any, minimum: int | None = 0) -> Shape:
    numbers = integers(field, values, minimum)
    if len(numbers) > MAX_RANK:
        refuse(field, f"rank {len(numbers)} is above the limit of {MAX_RANK}")
    return numbers


def one_of(field: str, value: Any, choices: Iterable[str]) -> None:
    if value not in choices:
        refuse(field, unknown("value", value, choices))


def settle(instance: object, **fields: object) -> None:
    """Stores checked fields on a frozen dataclass."""
    vars(instance).update(fields)


def with_fields(instance: T, **changes: Any) -> T:
    """The dataclass itself if nothing changes, which is how `Op.is_raw` tells."""
    is_same = all(getattr(instance, field) == value for field, value in changes.items())
    return instance if is_same else dataclasses.replace(instance, **changes)  # type: ignore[type-var]


def with_extent(shape: Sequence[int], dim: int, extent: int) -> Shape:
    resized = list(shape)
    resized[dim] = extent
    return tuple(resized)


def swapped(values: Sequence[int], first: int, second: int) -> Shape:
    return with_extent(with_extent(values, first, values[second]), second, values[first])


def fields_of(instance: Any) -> dict[str, Any]:
    """The arguments that an op or a layout was made with."""
    return {name: getattr(instance, name) for name in _field_names(type(instance))}


@cached
def _field_names(cls: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(cls))


@cached
def field_types(cls: Any) -> dict[str, Any]:
    """The annotations of a dataclass's fields, evaluated where they are strings."""
    hints = typing.get_type_hints(cls)
    return {name: hints[name] for name in _field_names(cls)}


def is_plain(value: object) -> bool:
    """Whether it may be a field of someone's op or layout: such values hash, print and go into case files."""
    return all(map(is_plain, value)) if type(value) is tuple else value is None or type(value) in (int, bool, str)
