"""Pairs of traits: which ones the rows allow, which ones a case has, and cases that cover them all.

Covering-array libraries take a table of values and a filter. Here a row of the array counts only once a real case
has been built for it and `where` has accepted it, and the reports need the exact set of possible pairs as well.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, product

from tensor_conformance._case import Case
from tensor_conformance._dtypes import DTYPES, NAMES
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._families import family_name
from tensor_conformance.strategies._source import Source
from tensor_conformance.strategies._space import Setting, Space

Value = tuple[str, str]  # a trait and its value
Pair = tuple[Value, Value]

_PAIRED = ("layout", "output_layout", "rank", "arguments", "size", "element_bytes", "inputs")
# Dtypes of one width mostly share a kernel, so the dtype itself is paired with less.
_TRAIT_PAIRS = (*combinations(_PAIRED, 2), ("layout", "dtype"), ("size", "dtype"))
_CANDIDATES = 6  # rows weighed for each case
_ATTEMPTS = 32  # cases built for a pair before it is left as a gap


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
        "element_bytes": str(DTYPES[dtype].itemsize),
    }
    return values if inputs is None else values | {"inputs": str(inputs)}


def _pairs(values: dict[str, str]) -> set[Pair]:
    return {((a, values[a]), (b, values[b])) for a, b in _TRAIT_PAIRS if b in values}


def pairs_of(case: Case) -> set[Pair]:
    first = case.inputs[0]
    layouts = family_name(first.layout), family_name(case.outputs[0].layout)
    size = extents.size_class([spec.shape for spec in case._tensors])
    inputs = len(case.inputs) if case.op._max_inputs > 1 else None
    return _pairs(_values(layouts, len(first.shape), case._has_raw_arguments(), size, NAMES[case.dtype], inputs))


def _sizes(setting: Setting) -> list[str]:
    if setting.empty:
        return [extents.EMPTY]
    return [size for size in extents.SIZES if size != extents.EMPTY and setting.rank >= extents.min_rank(size)]


def _options(setting: Setting, input_counts: range) -> dict[str, Sequence[object]]:
    """The values that each trait can have in a setting. Any two of them can occur together."""
    return {
        "layout": [setting.source.name],
        "output_layout": [setting.target.name],
        "rank": [setting.rank],
        "arguments": ["raw" if setting.raw else "normalised"],
        "size": _sizes(setting),
        "dtype": setting.dtypes,
        "element_bytes": [DTYPES[name].itemsize for name in setting.dtypes],
        "inputs": input_counts if len(input_counts) > 1 else (),
    }


class Covering:
    def __init__(self, space: Space) -> None:
        self._space = space
        # For each trait and value, the positions of the settings that allow it.
        self._allowing: dict[str, defaultdict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for position, setting in enumerate(space.settings):
            for trait, values in _options(setting, space.input_counts).items():
                for value in values:
                    self._allowing[trait][str(value)].add(position)
        self.possible: list[Pair] = [
            ((a, first), (b, second))
            for a, b in _TRAIT_PAIRS
            for first, second in product(self._allowing[a], self._allowing[b])
            if not self._allowing[a][first].isdisjoint(self._allowing[b][second])
        ]

    def cases(self, source: Source) -> Iterator[Case]:
        """Greedy: each case is built for one missing pair, and chosen to have as many others as it can."""
        missing = set(self.possible)
        for pair in source.some(self.possible, len(self.possible)):
            for _ in range(_ATTEMPTS if pair in missing else 0):
                case = self._build(source, pair, missing)
                if case and pair in (covered := pairs_of(case)) and self._space.admits(case):
                    missing -= covered
                    yield case
                    break

    def _build(self, source: Source, pair: Pair, missing: set[Pair]) -> Case | None:
        space, wanted = self._space, dict(pair)
        rows, allowing = [], sorted(set.intersection(*(self._allowing[trait][value] for trait, value in pair)))
        for _ in range(_CANDIDATES):
            setting = space.settings[source.pick(allowing)]
            dtypes = [
                name
                for name in setting.dtypes
                if wanted.get("dtype", name) == name
                if int(wanted.get("element_bytes", DTYPES[name].itemsize)) == DTYPES[name].itemsize
            ]
            size = wanted.get("size") or source.pick(_sizes(setting))
            dtype = source.pick([name for name in dtypes if name != "bool" or size != extents.LARGE] or dtypes)
            inputs = int(wanted.get("inputs", source.pick(space.input_counts)))
            values = _values((setting.source.name, setting.target.name), setting.rank, setting.raw, size, dtype, inputs)
            # Large cases are slow, so one must be well worth it.
            gain = len(_pairs(values) & missing) - 2 * (size == extents.LARGE)
            rows.append((gain, setting, size, dtype, inputs))
        _, setting, size, dtype, inputs = max(rows, key=lambda row: row[0])
        shape = extents.shape(source, setting.rank, size)
        return space.build(source, setting, shape, size=size, dtype=dtype, inputs=inputs)
