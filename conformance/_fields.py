"""Checks for the fields of ops, layouts and tensors. Each returns the value in its plain, hashable form."""

import operator
from collections.abc import Iterable
from typing import Any, NoReturn

from tensor_conformance._errors import unknown

MAX_RANK = 8

Shape = tuple[int, ...]


def refuse(field: str, reason: str) -> NoReturn:
    raise ValueError(f"{field}: {reason}")


def integer(field: str, value: Any, minimum: int | None = None) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        refuse(field, f"{value!r} is not an integer")
    number = operator.index(value)
    if minimum is not None and number < minimum:
        refuse(field, f"{number} is less than {minimum}")
    return number


def sequence(field: str, values: Any) -> tuple[Any, ...]:
    if not isinstance(values, (tuple, list)) and (isinstance(values, str) or not isinstance(values, Iterable)):
        refuse(field, f"{values!r} is not a sequence")
    return tuple(values)


def integers(field: str, values: Any, minimum: int | None = None) -> tuple[int, ...]:
    return tuple([integer(field, value, minimum) for value in sequence(field, values)])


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
