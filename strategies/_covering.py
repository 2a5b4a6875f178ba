"""Pairs of traits: which ones a backend's capabilities allow, which ones a case has, and cases that cover them all.

Covering-array libraries take a table of values and a filter. Here a row of the array counts only once a real case
has been built for it and `where` has accepted it, and the reports need the exact set of possible pairs as well.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

from tensor_conformance._case import Case
from tensor_conformance._choices import Choices
from tensor_conformance._dtypes import TYPES
from tensor_conformance._size_classes import EMPTY, LARGE, SIZES, least_rank, size_class
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._space import Setting, Space, aim, without_bool

Value = tuple[str, str]  # a trait and its value
Pair = tuple[Value, Value]

_PAIRED = ("layout", "output_layout", "rank", "arguments", "size", "element_bytes", "inputs")
# Dtypes of one width mostly share a kernel, so the dtype itself is paired with less.
_TRAIT_PAIRS = (*combinations(_PAIRED, 2), ("layout", "dtype"), ("size", "dtype"))
_CANDIDATES = 6  # weighed for each case
_COST_OF_LARGE = 2  # in pairs: large cases are slow, so one must be well worth it
_ATTEMPTS = 32  # cases built for a pair before it is left as a gap


def _width(dtype: str) -> str:
    return f"{TYPES[dtype].bits / 8:g}"


def _values(
    layouts: tuple[str, str], rank: int, raw: bool, size: str, dtype: str, inputs: int | None
) -> dict[str, str]:
    values = {
        "layout": layouts[0],
        "output_layout": layouts[1],
        "rank": str(rank),
        "arguments": "raw" if raw else "normalised",
        "size": size,
        "dtype": dtype,
        "element_bytes": _width(dtype),
    }
    return values if inputs is None else values | {"inputs": str(inputs)}


def _pairs(values: dict[str, str]) -> set[Pair]:
    return {((a, values[a]), (b, values[b])) for a, b in _TRAIT_PAIRS if b in values}


def pairs_of(case: Case) -> set[Pair]:
    first = case.inputs[0]
    layouts = first.layout.family_name(), case.outputs[0].layout.family_name()
    size = size_class([spec.shape for spec in case._tensors])
    inputs = len(case.inputs) if len(case.op.input_counts) > 1 else None
    return _pairs(_values(layouts, len(first.shape), case._has_raw_arguments(), size, case._type.name, inputs))


def _sizes(setting: Setting) -> list[str]:
    if setting.empty:
        return [EMPTY]
    return [size for size in SIZES if size != EMPTY and setting.rank >= least_rank(size)]


def _options(setting: Setting, input_counts: range) -> dict[str, Sequence[object]]:
    """The values that each trait can have in a setting. Any two of them can occur together."""
    return {
        "layout": [setting.source.name],
        "output_layout": [setting.target.name],
        "rank": [setting.rank],
        "arguments": ["raw" if setting.raw else "normalised"],
        "size": _sizes(setting),
        "dtype": setting.dtypes,
        "element_bytes": [_width(name) for name in setting.dtypes],
        "inputs": input_counts if len(input_counts) > 1 else (),
    }


class _Candidate(NamedTuple):
    setting: Setting
    size: str
    dtype: str
    inputs: int

    def gain(self, missing: set[Pair]) -> int:
        setting = self.setting
        layouts = setting.source.name, setting.target.name
        pairs = _pairs(_values(layouts, setting.rank, setting.raw, self.size, self.dtype, self.inputs))
        return len(pairs & missing) - (_COST_OF_LARGE if self.size == LARGE else 0)


class Covering:
    def __init__(self, space: Space) -> None:
        self._space = space
        # For each trait and value, the positions of the settings that allow it.
        self._allowing: dict[str, defaultdict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for position, setting in enumerate(space.settings):
            for trait, values in _options(setting, space.op_type.input_counts).items():
                for value in values:
                    self._allowing[trait][str(value)].add(position)
        self.possible: list[Pair] = [
            ((a, first), (b, second))
            for a, b in _TRAIT_PAIRS
            for first, second in product(self._allowing[a], self._allowing[b])
            if not self._allowing[a][first].isdisjoint(self._allowing[b][second])
        ]

    def cases(self) -> Iterator[Case]:
        """Greedy: each case is built for one missing pair, and chosen to have as many others as it can."""
        missing, choices = set(self.possible), self._space.fixed_choices("covering")
        for pair in choices.some(self.possible, len(self.possible)):
            for _ in range(_ATTEMPTS if pair in missing else 0):
                case = self._build(choices, pair, missing)
                if case and pair in (covered := pairs_of(case)) and self._space.admits(case):
                    missing -= covered
                    yield case
                    break

    def _build(self, choices: Choices, pair: Pair, missing: set[Pair]) -> Case | None:
        allowing = sorted(set.intersection(*(self._allowing[trait][value] for trait, value in pair)))
        candidates = [self._candidate(choices, allowing, dict(pair)) for _ in range(_CANDIDATES)]
        setting, size, dtype, inputs = max(candidates, key=lambda candidate: candidate.gain(missing))
        aim(choices, setting)
        shape = extents.shape(choices, setting.rank, size)
        return self._space.build(choices, setting, shape, size=size, dtype=dtype, inputs=inputs)

    def _candidate(self, choices: Choices, allowing: list[int], wanted: dict[str, str]) -> _Candidate:
        """With the `wanted` values, in one of the settings at these positions."""
        setting = self._space.settings[choices.pick(allowing)]
        dtypes = [name for name in setting.dtypes if wanted.get("dtype", name) == name]
        dtypes = [name for name in dtypes if wanted.get("element_bytes", _width(name)) == _width(name)]
        size = wanted.get("size") or choices.pick(_sizes(setting))
        dtype = choices.pick(without_bool(dtypes) if size == LARGE else dtypes)
        return _Candidate(
            setting, size, dtype, int(wanted.get("inputs", choices.pick(self._space.op_type.input_counts)))
        )
