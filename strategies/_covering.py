"""Pairs of traits: which ones a backend's capabilities allow, which ones a case has, and cases that cover them all.

Covering-array libraries take a table of values and a filter. Here a row of the array counts only once a real case
has been built for it and `where` has accepted it, and the reports need the exact set of possible pairs as well.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations, product
from typing import NamedTuple

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.sizes import EMPTY, LARGE, SIZES, least_rank, size_class
from tensor_conformance._model.case import Case
from tensor_conformance._model.properties import has_raw_arguments
from tensor_conformance.ops._retyping import goes
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._settings import FEATURES, FORM, Setting, features_of
from tensor_conformance.strategies._space import Space, aim, without_bool

Value = tuple[str, str]  # a trait and its value
Pair = tuple[Value, Value]

_PAIRED = ("layout", "output_layout", "rank", "arguments", "size", "element_bytes", "inputs")
# Dtypes of one width mostly share a kernel, so the dtype itself is paired with less.
_TRAIT_PAIRS = (
    *combinations(_PAIRED, 2),
    *product(("layout", "size"), ["dtype"]),
    *product(("layout", "output_layout", "rank", "arguments", "size", "element_bytes"), FEATURES),
    *combinations(FEATURES, 2),
)
_CANDIDATES = 6  # weighed for each case
_COST_OF_LARGE = 2  # in pairs: large cases are slow, so one must be well worth it
_ATTEMPTS = 32  # cases built for a pair before it is taken as refused
_HOPELESS = 20  # pairs without any admitted case, after which the rest get fewer attempts
_HOPELESS_ATTEMPTS = 2


@cache
def _width(dtype: str) -> str:
    return f"{TYPES[dtype].bits / 8:g}"


def _values(layouts: tuple[str, str], rank: int, raw: bool, size: str, dtype: str) -> dict[str, str]:
    return {
        "layout": layouts[0],
        "output_layout": layouts[1],
        "rank": str(rank),
        "arguments": "raw" if raw else "normalised",
        "size": size,
        "dtype": dtype,
        "element_bytes": _width(dtype),
    }


def _pairs(values: Mapping[str, str]) -> set[Pair]:
    items = {trait: (trait, value) for trait, value in values.items()}
    return {(items[a], items[b]) for a, b in _pairs_among(tuple(values))}


@cache
def _pairs_among(traits: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(a, b) for a, b in _TRAIT_PAIRS if a in traits and b in traits]


def pairs_of(case: Case) -> set[Pair]:
    """Some may not be among the possible ones, which leave out a feature that the capabilities give no choice in."""
    first = case._lead
    layouts = first.layout.family_name(), case.outputs[0].layout.family_name()
    size = size_class([first.shape, *(spec.shape for spec in case._tensors)])
    values = _values(layouts, len(first.shape), has_raw_arguments(case), size, case._type.name)
    values |= {"inputs": str(len(case.inputs))} if len(case.op.input_counts) > 1 else {}
    return _pairs(values | features_of(case))


@cache
def _sizes(rank: int, empty: bool) -> tuple[str, ...]:
    return (EMPTY,) if empty else tuple(size for size in SIZES if size != EMPTY and rank >= least_rank(size))


def _options(setting: Setting) -> dict[str, tuple[str, ...]]:
    """The values that each trait can have in a setting. Any two of them can occur together."""
    return {
        "layout": (setting.source.name,),
        "output_layout": (setting.target.name,),
        "rank": (str(setting.rank),),
        "arguments": ("raw" if setting.raw else "normalised",),
        "size": _sizes(setting.rank, setting.empty),
        "dtype": setting.dtypes,
        **setting.features,
    }


class _Candidate(NamedTuple):
    setting: Setting
    size: str
    dtype: str
    inputs: int
    features: dict[str, str]

    def gain(self, missing: set[Pair]) -> int:
        setting = self.setting
        values = _values((setting.source.name, setting.target.name), setting.rank, setting.raw, self.size, self.dtype)
        pairs = _pairs({**values, "inputs": str(self.inputs), **self.features})
        return len(pairs & missing) - (_COST_OF_LARGE if self.size == LARGE else 0)


class Covering:
    """The keywords of the rows allow the pairs that are `possible`.

    Once `cases` has ended, `refused` has those of them for which no admitted case could be built.
    """

    def __init__(self, space: Space) -> None:
        self.refused: set[Pair] = set()
        allowing = self._allowing = _allowing(space)
        self.possible: list[Pair] = [
            ((a, first), (b, second))
            for a, b in _TRAIT_PAIRS
            for first, second in product(allowing[a], allowing[b])
            if not allowing[a][first].isdisjoint(allowing[b][second])
            if (a, b) != ("element_bytes", FORM)
            or any(_width(name) == first and goes(space.op_type, name, second) for name in allowing["dtype"])
        ]

    def cases(self, space: Space) -> Iterator[Case]:
        """Greedy: each case is built for one missing pair, and chosen to have as many others as it can."""
        missing, choices = set(self.possible), space.fixed_choices("covering")

        def cases_for(pairs: Sequence[Pair], attempts: int) -> Iterator[Case]:
            for pair in pairs:
                for _ in range(attempts if pair in missing else 0):
                    case = self._build(choices, space, pair, missing)
                    if case and pair in (covered := pairs_of(case)) and space.admits(case):
                        missing.difference_update(covered)
                        yield case
                        break

        pairs = choices.some(self.possible, len(self.possible))
        yield from cases_for(pairs[:_HOPELESS], _ATTEMPTS)
        if len(missing) == len(pairs):  # `where` may refuse the whole op, which should not take long to find out
            yield from cases_for(pairs[_HOPELESS:], _HOPELESS_ATTEMPTS)
        if len(missing) < len(pairs):
            yield from cases_for(pairs[_HOPELESS:], _ATTEMPTS)
        self.refused = missing

    def _build(self, choices: Choices, space: Space, pair: Pair, missing: set[Pair]) -> Case | None:
        allowing = sorted(set.intersection(*(self._allowing[trait][value] for trait, value in pair)))
        settings = (space.settings[choices.pick(allowing)] for _ in range(_CANDIDATES))
        candidates = [_candidate(choices, space, setting, dict(pair)) for setting in settings]
        setting, size, dtype, inputs, features = max(candidates, key=lambda candidate: candidate.gain(missing))
        aim(choices, setting)
        shape = extents.shape(choices, setting.rank, size)
        return space.build(choices, setting, shape, size=size, dtype=dtype, inputs=inputs, features=features)


def _allowing(space: Space) -> dict[str, dict[str, set[int]]]:
    """For each trait and value, the positions of the settings that allow it."""
    alike: defaultdict[tuple[str, tuple[str, ...]], list[int]] = defaultdict(list)
    for position, setting in enumerate(space.settings):
        for trait_and_values in _options(setting).items():
            alike[trait_and_values].append(position)
    if len(counts := space.few_input_counts) > 1:
        alike["inputs", tuple(map(str, counts))] = list(range(len(space.settings)))
    allowing: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for (trait, values), positions in alike.items():
        for value in values:
            allowing[trait][value].update(positions)
    for dtype, positions_of_dtype in allowing["dtype"].items():
        allowing["element_bytes"][_width(dtype)] |= positions_of_dtype
    for feature in (feature for feature in FEATURES if len(allowing[feature]) == 1):
        allowing[feature].clear()
    return allowing


def _candidate(choices: Choices, space: Space, setting: Setting, wanted: dict[str, str]) -> _Candidate:
    """With the `wanted` values."""
    dtypes = [name for name in setting.dtypes if wanted.get("dtype", name) == name]
    dtypes = [name for name in dtypes if wanted.get("element_bytes", _width(name)) == _width(name)]
    dtypes = [name for name in dtypes if FORM not in wanted or goes(space.op_type, name, wanted[FORM])] or dtypes
    dtypes = [name for name in dtypes if name != wanted.get(FORM)] or dtypes  # a conversion is to another dtype
    size = wanted.get("size") or choices.pick(_sizes(setting.rank, setting.empty))
    dtype = choices.pick(without_bool(dtypes) if size == LARGE else dtypes)
    inputs = int(wanted.get("inputs", choices.pick(space.few_input_counts)))
    features = space.draw_features(choices, setting, dtype) | {f: wanted[f] for f in FEATURES if f in wanted}
    return _Candidate(setting, size, dtype, inputs, features)
