"""Conditions over traits: every clause must hold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, Self

from tensor_conformance._diagnosis.traits.history import OF_EARLIER_STEPS
from tensor_conformance._errors import unknown
from tensor_conformance.ops._base import Traits
from tensor_conformance.ops.chain import LINK_SEPARATOR

Value = bool | int | str
LINKS = "links"  # the trait that lists a chain's ops
_LIMITS = ("min", "max", "multiple_of", "not_multiple_of")


@dataclass(frozen=True)
class Clause:
    """One of `values`, if there are any, and within the limits. `contains` is for a chain's links: a run of them."""

    values: tuple[Value, ...] = ()
    min: int | None = None
    max: int | None = None
    multiple_of: int | None = None
    not_multiple_of: int | None = None
    contains: str = ""

    def holds(self, value: Any) -> bool:
        if self.contains:
            return self.contains in runs_in(value)
        if self.values:
            return value in self.values
        return (
            isinstance(value, int)  # a field of someone's layout may be None as well
            and (self.min is None or value >= self.min)
            and (self.max is None or value <= self.max)
            and (self.multiple_of is None or value % self.multiple_of == 0)
            and (self.not_multiple_of is None or value % self.not_multiple_of != 0)
        )

    @property
    def limits(self) -> dict[str, int]:
        return {name: limit for name in _LIMITS if (limit := getattr(self, name)) is not None}

    def to_data(self) -> Any:
        if self.contains:
            return {"contains": self.contains}
        return self.limits or (self.values[0] if len(self.values) == 1 else list(self.values))

    @classmethod
    def from_data(cls, trait: str, given: Any, example: Value) -> Self:
        if trait == LINKS and isinstance(given, dict):
            if given.keys() != {"contains"} or not isinstance(given["contains"], str) or not given["contains"]:
                raise ValueError(f'when.{LINKS}: a table should be such as {{contains = "pad > slice"}}, not {given!r}')
            return cls(contains=given["contains"])
        kind, is_table = type(example), isinstance(given, dict)
        values = list(given.values()) if is_table else given if isinstance(given, list) else [given]
        is_bad_table = is_table and (kind is not int or not given.keys() <= set(_LIMITS))
        if is_bad_table or not values or any(type(value) is not kind for value in values):
            forms = f", a list of such, or a table of {listed(_LIMITS, 'or')}" if kind is int else " or a list of such"
            raise ValueError(f"when.{trait}: should be a value such as {example!r}{forms}, not {given!r}")
        if is_table and any(given.get(name, 1) < 1 for name in ("multiple_of", "not_multiple_of")):
            raise ValueError(f"when.{trait}: a multiple must be of 1 or more, not {given!r}")
        return cls(**given) if is_table else cls(tuple(values))


@dataclass(frozen=True)
class Condition:
    clauses: Mapping[str, Clause] = field(default_factory=dict)

    def holds(self, traits: Traits) -> bool:
        return all(trait in traits and clause.holds(traits[trait]) for trait, clause in self.clauses.items())

    def unmet(self, traits: Traits) -> list[str]:
        """The traits whose clauses do not hold."""
        return [name for name, clause in self.clauses.items() if name not in traits or not clause.holds(traits[name])]

    def without(self, *traits: str) -> "Condition":
        return Condition({trait: clause for trait, clause in self.clauses.items() if trait not in traits})

    def on_one_step(self) -> "Condition":
        """Without what it says of earlier steps."""
        return self.without(*OF_EARLIER_STEPS)

    def to_data(self) -> dict[str, Any]:
        return {trait: clause.to_data() for trait, clause in self.clauses.items()}

    @classmethod
    def from_data(cls, data: Mapping[str, Any], example: Traits) -> Self:
        """`example` shows which traits there are, and their types."""
        for trait in data:
            if trait not in example:
                raise ValueError(f"when: {unknown('trait', trait, example)}")
        return cls({trait: Clause.from_data(trait, given, example[trait]) for trait, given in data.items()})


def runs_in(links: str) -> list[str]:
    names = links.split(LINK_SEPARATOR)
    return [LINK_SEPARATOR.join(names[start:end]) for start, end in combinations(range(len(names) + 1), 2)]


def listed(values: Iterable[Any], word: str) -> str:
    texts = [str(value) for value in values]
    return f"{', '.join(texts[:-1])} {word} {texts[-1]}" if len(texts) > 1 else "".join(texts)
