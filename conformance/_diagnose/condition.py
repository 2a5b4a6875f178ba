"""Conditions over traits: every clause must hold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from math import inf
from typing import Any, Self

from tensor_conformance._basics.errors import unknown
from tensor_conformance._diagnose.quantifiers import QUANTIFIERS, SOME_DIM, quantifier_of
from tensor_conformance._diagnose.traits import CaseTraits
from tensor_conformance._diagnose.traits.dims import AGAINST, EQUAL, LESS, MORE, POSITIONS
from tensor_conformance._diagnose.traits.history import OF_EARLIER_STEPS
from tensor_conformance._diagnose.traits.named import Named
from tensor_conformance._model.names import Where, require_known
from tensor_conformance.ops._base import Traits
from tensor_conformance.ops._links import LINK_SEPARATOR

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

    def as_expression(self, subject: str) -> str:
        """`subject` is an expression for its trait."""
        if self.values in ((True,), (False,)) and isinstance(self.values[0], bool):
            return subject if self.values[0] else _denied(subject)
        if self.values:
            return f"{subject} == {self.values[0]!r}" if len(self.values) == 1 else f"{subject} in {self.values!r}"
        forms = {"min": "{} >= {}", "max": "{} <= {}", "multiple_of": "{} % {} == 0", "not_multiple_of": "{} % {} != 0"}
        parts = [forms[name].format(subject, limit) for name, limit in self.limits.items() if name in forms]
        if self.power_of_two is not None:
            parts.append(f"is_power_of_two({subject})" + ("" if self.power_of_two else " == False"))
        return " and ".join(parts)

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


Clauses = tuple[tuple[str, Clause], ...]  # each with its trait


@dataclass(frozen=True)
class Condition:
    """A clause about dims goes under such a name as `last_dim.step` or `some_dim.step`."""

    clauses: Mapping[str, Clause] = field(default_factory=dict)
    written: Where | None = None  # in place of the clauses, where a known failure gives an expression

    def holds(self, traits: CaseTraits) -> bool:
        if self.written:
            return self.written.holds(traits.names)
        return all(self._is_met(part, traits) for part in self.parts)

    def unmet(self, traits: CaseTraits) -> list[str]:
        return [part for part in self.parts if not self._is_met(part, traits)]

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

    def without(self, *traits: str) -> "Condition":
        return replace(self, clauses={trait: clause for trait, clause in self.clauses.items() if trait not in traits})

    def on_one_step(self) -> "Condition":
        """Without what it says of earlier steps."""
        return self.without(*OF_EARLIER_STEPS)

    def as_expression(self) -> str:
        """Empty unless all its traits are expressions."""
        if self.written or not all(isinstance(trait, Named) for trait in self.clauses):
            return str(self.written or "")
        return " and ".join(clause.as_expression(trait) for trait, clause in self.clauses.items())

    def to_data(self) -> dict[str, Any] | str:
        if expression := self.as_expression():
            return expression
        data: dict[str, Any] = {}
        for trait, clause in self.clauses.items():
            dims, name = split_trait(trait)
            (data.setdefault(dims, {}) if dims else data)[name] = clause.to_data()
        return data

    @classmethod
    def from_data(cls, data: Mapping[str, Any] | str, example: CaseTraits) -> Self:
        """`example` shows which traits there are, and their types."""
        if isinstance(data, str):
            assert example.case
            try:
                of_dims = {trait for dim in example.dims for trait in dim}
                require_known(written := Where(data), [type(example.case.op)], example.names, of_dims)
            except ValueError as error:
                raise ValueError(f"when: {error}") from None
            return cls(written=written)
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


def _denied(condition: str) -> str:
    for relation, opposite in (" == ", " != "), (" > ", " <= "), (" < ", " >= "), (" in ", " not in "):
        if relation in condition:
            return condition.replace(relation, opposite, 1)
    return f"not {condition}" if condition.isidentifier() else f"{condition} == False"  # false where it is undefined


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


def runs_in(links: str) -> list[str]:
    names = links.split(LINK_SEPARATOR)
    return [LINK_SEPARATOR.join(names[start:end]) for start, end in combinations(range(len(names) + 1), 2)]


def listed(values: Iterable[Any], word: str) -> str:
    texts = [str(value) for value in values]
    return f"{', '.join(texts[:-1])} {word} {texts[-1]}" if len(texts) > 1 else "".join(texts)
