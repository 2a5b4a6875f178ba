"""The `when` of a known failure as a table of traits: every clause must hold."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any, Self

from tensor_conformance._basics.errors import unknown
from tensor_conformance._basics.text import listed
from tensor_conformance._diagnose.history import OF_EARLIER_STEPS
from tensor_conformance._diagnose.traits import CaseTraits, all_traits
from tensor_conformance._diagnose.traits.dims import AGAINST, EQUAL, LESS, MORE, POSITIONS
from tensor_conformance._diagnose.traits.quantifiers import QUANTIFIERS, SOME_DIM, quantifier_of
from tensor_conformance._model.case import Steps
from tensor_conformance.ops._base import Traits
from tensor_conformance.ops._links import runs_in

Value = bool | int | str
LINKS = "links"  # the trait that lists a chain's ops
_OF_DIMS = (*POSITIONS, *QUANTIFIERS)
_LIMITS = ("min", "max", "multiple_of", "not_multiple_of", "power_of_two")


@dataclass(frozen=True)
class Clause:
    """One of `values`, if there are any, and within the limits. `contains` is for a chain's links: a run of them."""

    values: tuple[Value | None, ...] = ()
    min: int | None = None
    max: int | None = None
    multiple_of: int | None = None
    not_multiple_of: int | None = None
    power_of_two: bool | None = None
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
            and (self.power_of_two is None or self.power_of_two == (value > 0 and value.bit_count() == 1))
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
        if is_table:
            types = {name: bool if name == "power_of_two" else int for name in _LIMITS}
            is_sound = kind is int and all(type(limit) is types.get(name) for name, limit in given.items())
        else:
            values = given if isinstance(given, list) else [given]
            is_sound = all(type(value) is kind for value in values)
        if not is_sound or given in ([], {}):
            forms = f", a list of such, or a table of {listed(_LIMITS, 'or')}" if kind is int else " or a list of such"
            in_toml = str(example).lower() if kind is bool else repr(example)
            raise ValueError(f"when.{trait}: should be a value such as {in_toml}{forms}, not {given!r}")
        if is_table and any(given.get(name, 1) < 1 for name in ("multiple_of", "not_multiple_of")):
            raise ValueError(f"when.{trait}: a multiple must be of 1 or more, not {given!r}")
        if is_table and given.get("min", -inf) > given.get("max", inf):
            raise ValueError(f"when.{trait}: no value is within {given!r}")
        return cls(**given) if is_table else cls(tuple(values))


@dataclass(frozen=True)
class Table:
    """A clause about dims goes under such a name as `last_dim.step` or `some_dim.step`."""

    clauses: Mapping[str, Clause]

    def __str__(self) -> str:
        return ", ".join(f"{trait} = {json.dumps(clause.to_data())}" for trait, clause in self.clauses.items())

    def covers(self, steps: Steps) -> bool:
        return all(self._is_met(part, all_traits(steps)) for part in self.parts)

    def values_in(self, steps: Steps) -> str:
        """Of the traits that it names. Under a quantifier there is one for each dim."""
        traits = all_traits(steps)
        values = {
            trait: [dim.get(split_trait(trait)[1]) for dim in traits.dims]
            if quantifier_of(trait)
            else traits.get(trait)
            for trait in self.clauses
        }
        return ", ".join(f"{trait} = {value!r}" for trait, value in values.items())

    @cached_property
    def parts(self) -> dict[str, list[str]]:
        """What can hold or fail by itself, with its traits: a quantifier with all that it covers, or one trait."""
        parts: dict[str, list[str]] = {}
        for trait in self.clauses:
            parts.setdefault(quantifier_of(trait) or trait, []).append(trait)
        return parts

    def _is_met(self, part: str, traits: CaseTraits) -> bool:
        if part in self.clauses:
            return part in traits and self.clauses[part].holds(traits[part])
        clauses = [(trait.removeprefix(f"{part}."), self.clauses[trait]) for trait in self.parts[part]]
        count = sum(all(name in dim and clause.holds(dim[name]) for name, clause in clauses) for dim in traits.dims)
        return QUANTIFIERS[part].least <= count <= QUANTIFIERS[part].most

    def on_one_step(self) -> "Table":
        """Without what it says of earlier steps."""
        return Table({trait: clause for trait, clause in self.clauses.items() if trait not in OF_EARLIER_STEPS})

    def to_data(self) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for trait, clause in self.clauses.items():
            dims, name = split_trait(trait)
            (data.setdefault(dims, {}) if dims else data)[name] = clause.to_data()
        return data

    @classmethod
    def from_data(cls, data: Mapping[str, Any], witness: Steps) -> Self:
        """The witness shows which traits there are, and their types."""
        if witness[-1].op._names_its_operands:
            raise ValueError('when: for an op with a signature, give an expression in a string, such as "D % 4 != 0"')
        example = all_traits(witness)
        of_the_case = {trait: value for trait, value in example.items() if not split_trait(trait)[0]}
        of_a_dim = {trait: value for dim in example.dims for trait, value in dim.items()}
        clauses = {}
        for name, given in data.items():
            if name in of_the_case:
                clauses[name] = Clause.from_data(name, given, example[name])
            elif name in _OF_DIMS:
                clauses |= _about_dims(name, given, of_a_dim)
            elif name in of_a_dim:
                raise ValueError(f"when: {name!r} is a trait of a dim, as in {SOME_DIM} = {{{name} = ...}}")
            elif isinstance(given, dict) and given.keys() & of_a_dim.keys():
                raise ValueError(f"when: {name!r} names no dims; choose from: {', '.join(_OF_DIMS)}")
            else:
                raise ValueError(f"when: {unknown('trait', name, [*of_the_case, *_OF_DIMS])}")
        return cls(clauses)


def _about_dims(dims: str, given: Any, example: Traits) -> dict[str, Clause]:
    if not isinstance(given, dict) or not given:
        raise ValueError(f"when.{dims}: should be a table of a dim's traits, such as {{extent = 1}}, not {given!r}")
    if not example:
        raise ValueError(f"when.{dims}: the witness has no dims")
    clauses = {}
    for trait, value in given.items():
        if trait not in example:
            raise ValueError(f"when.{dims}: unknown trait {trait!r}; the witness's dims have: {', '.join(example)}")
        name = f"{dims}.{trait}"
        clauses[name] = Clause.from_data(name, value, example[trait])
        if AGAINST in trait and not set(clauses[name].values) < {LESS, EQUAL, MORE}:
            raise ValueError(f"when.{name}: should be {LESS}, {EQUAL} or {MORE}, or two of those, not {value!r}")
    return clauses


def split_trait(trait: str) -> tuple[str, str]:
    """Into the dims that it is about, which are blank for a trait of the whole case, and its own name."""
    dims, dot, name = trait.partition(".")
    return (dims, name) if dot and dims in _OF_DIMS else ("", trait)
