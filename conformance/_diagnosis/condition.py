"""Conditions over traits: every clause must hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, Self

from tensor_conformance._errors import unknown
from tensor_conformance.ops._base import Traits
from tensor_conformance.ops.chain import LINK_SEPARATOR

Value = bool | int | str
LINKS = "links"  # the trait that lists a chain's ops


@dataclass(frozen=True)
class Clause:
    """One of `values`, if there are any, and within the bounds. `contains` is for a chain's links: a run of them."""

    values: tuple[Value, ...] = ()
    min: int | None = None
    max: int | None = None
    contains: str = ""

    def holds(self, value: Any) -> bool:
        if self.contains:
            return self.contains in runs_in(value)
        return (
            (not self.values or value in self.values)
            and (self.min is None or value >= self.min)
            and (self.max is None or value <= self.max)
        )

    def in_words(self, trait: str) -> str:
        name = trait.replace("_", " ")
        if self.contains:
            return f"the chain has {self.contains}"
        if len(self.values) == 1 and isinstance(self.values[0], bool):
            return f'"{name}"' if self.values[0] else f'not "{name}"'
        if self.values:
            return f"{name} is {listed(self.values, 'or')}"
        if self.max is None:
            return f"{name} is nonzero" if self.min == 1 else f"{name} >= {self.min}"
        return f"{name} <= {self.max}" if self.min is None else f"{name} is {self.min} to {self.max}"


@dataclass(frozen=True)
class Condition:
    clauses: Mapping[str, Clause] = field(default_factory=dict)

    def holds(self, traits: Traits) -> bool:
        return all(trait in traits and clause.holds(traits[trait]) for trait, clause in self.clauses.items())

    def on_one_step(self) -> "Condition":
        """Without what it says of earlier steps."""
        return Condition({t: c for t, c in self.clauses.items() if t not in ("earlier_steps", "step_change")})

    def to_data(self) -> dict[str, Any]:
        def data(clause: Clause) -> Any:
            if clause.contains:
                return {"contains": clause.contains}
            bounds = {name: bound for name, bound in (("min", clause.min), ("max", clause.max)) if bound is not None}
            return bounds or (clause.values[0] if len(clause.values) == 1 else list(clause.values))

        return {trait: data(clause) for trait, clause in self.clauses.items()}

    @classmethod
    def from_data(cls, data: Mapping[str, Any], example: Traits) -> Self:
        """`example` shows which traits there are, and their types."""
        clauses = {}
        for trait, given in data.items():
            if trait not in example:
                raise ValueError(f"when: {unknown('trait', trait, example)}")
            if trait == LINKS and isinstance(given, dict):
                clauses[trait] = _run_of_links(given)
                continue
            kind, is_range = type(example[trait]), isinstance(given, dict)
            values = list(given.values()) if is_range else given if isinstance(given, list) else [given]
            is_bad_range = is_range and (kind is not int or not given.keys() <= {"min", "max"})
            if is_bad_range or not values or any(type(value) is not kind for value in values):
                forms = ", a list of such, or {min = ..., max = ...}" if kind is int else " or a list of such"
                raise ValueError(f"when.{trait}: should be a value such as {example[trait]!r}{forms}, not {given!r}")
            clauses[trait] = Clause(**given) if is_range else Clause(tuple(values))
        return cls(clauses)

    def __str__(self) -> str:
        return listed([clause.in_words(trait) for trait, clause in self.clauses.items()], "and")


def runs_in(links: str) -> list[str]:
    names = links.split(LINK_SEPARATOR)
    return [LINK_SEPARATOR.join(names[start:end]) for start, end in combinations(range(len(names) + 1), 2)]


def _run_of_links(given: Mapping[str, Any]) -> Clause:
    if given.keys() != {"contains"} or not isinstance(given["contains"], str) or not given["contains"]:
        raise ValueError(f'when.{LINKS}: a table should be such as {{contains = "pad > slice"}}, not {given!r}')
    return Clause(contains=given["contains"])


def listed(values: "list[Any] | tuple[Any, ...]", word: str) -> str:
    texts = [str(value) for value in values]
    return f"{', '.join(texts[:-1])} {word} {texts[-1]}" if len(texts) > 1 else "".join(texts)
