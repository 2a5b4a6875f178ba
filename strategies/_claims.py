"""What a capability row declares, as single claims. A run has no verdict until a case has met each of them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import pairwise, starmap
from typing import NamedTuple

from tensor_conformance._basics.dtypes import DEFAULT_DTYPES
from tensor_conformance._check.overflow import can_overflow
from tensor_conformance._model.breach import INDEX_OUT_OF_RANGE, Unseen
from tensor_conformance._model.case import Case
from tensor_conformance._model.properties import (
    aliasing_in,
    converted_types,
    has_constants,
    is_dynamic,
    writes_something,
)
from tensor_conformance._model.supports import Supports
from tensor_conformance.layouts import Layout, Strided
from tensor_conformance.ops import Op
from tensor_conformance.ops._arithmetic import Arithmetic
from tensor_conformance.ops._links import Composite, links_of
from tensor_conformance.ops._steered import forms_keyword
from tensor_conformance.strategies._programs import series

# The keywords of `Supports` that name several things, and those that switch one kind of case on.
DTYPES, LAYOUTS, INDEX_DTYPES, PAD_MODES, ALIASING = "dtypes", "layouts", "index_dtypes", "pad_modes", "aliasing"
PAD_VALUE, SHARDED, DYNAMIC_SHAPES = "pad_value", "sharded", "dynamic_shapes"
NEGATIVE_STRIDES, ZERO_PADDING = "negative_strides", "zero_padding"
PAST_32_BITS, SATURATES, OVERREAD = "past_32_bits", "saturates", "overread"
REFUSES, BAD_INDICES = OF_INVALID_CALLS = "refuses", "bad_indices"
CUDA_GRAPHS = "cuda_graphs"
KNOBS, CHOICE = "knobs", "choice"  # the second is for what an op itself lists, as a signature does
NODES = "ops"  # those of them that have no cases of their own
CONSTANTS, SYMBOLIC_SHAPES = "constants", "symbolic_shapes"
_SWITCHES = (
    *(PAD_VALUE, SHARDED, DYNAMIC_SHAPES, NEGATIVE_STRIDES, ZERO_PADDING, SATURATES),
    *(CONSTANTS, SYMBOLIC_SHAPES, *OF_INVALID_CALLS),
)
_ON_BY_DEFAULT = "mixed_layouts", "empty", "raw_arguments", "negative_steps"


class Feature(NamedTuple):
    """Something that a case may have, in the words of a row: `("dtypes", "int8")`, or `("sharded", "")`."""

    keyword: str = ""
    value: str = ""


ANY_CASE = Feature()
_OF_EVERY_CASE = ANY_CASE, Feature(OVERREAD), Feature(CUDA_GRAPHS)  # the last two are passes that it gets


class Claim(NamedTuple):
    """That the backend runs cases of this row which have this feature: in one op, or in any where `op` is empty."""

    row: int  # its position among the capabilities
    op: str
    feature: Feature

    @property
    def is_basic(self) -> bool:
        """Whether cases are made just to meet it. The others, such as one dtype in one op, come up in the search."""
        return self.feature == ANY_CASE or (self.feature.keyword in (PAST_32_BITS, CHOICE)) == bool(self.op)

    def in_words(self) -> str:
        keyword, value = self.feature
        what = value if keyword in (DTYPES, LAYOUTS, CHOICE, NODES) else f"{keyword} {value}".strip()
        return " in ".join(filter(None, [what, self.op])) or "cases"


def claims_of(rows: Mapping[int, Supports]) -> list[Claim]:
    """Of rows by their positions. Each row claims some case, and each op before that."""
    claims = []
    for number, row in rows.items():
        ops = [op for op in (*row._op_types, "") if not _is_left_to_others(rows, number, op)]
        features = [ANY_CASE, *_declared(row)]
        claims += [Claim(number, op, feature) for op in ops for feature in features if op or feature.keyword]
        claims += [Claim(number, op, choice) for op in ops if op for choice in _choices_of(row._op_types[op])]
        claims.append(Claim(number, "", ANY_CASE))
    return claims


def _is_left_to_others(rows: Mapping[int, Supports], number: int, op: str) -> bool:
    """A row whose `where` picks out cases to relax or to chain must name ops that it has no case of by itself.

    Other rows answer for such an op, if between them they declare all that this row does.
    """
    row = rows[number]
    if not row.where:
        return False
    is_link = any(issubclass(other, Composite) and name != op for name, other in row._op_types.items())
    covered: set[object] = set()
    for other, base in rows.items():
        comes_first = other < number or not base.where
        if comes_first and op in (*base._op_types, "") and (is_link or set(row.relax) - set(base.relax)):
            covered |= _reach(base)
    return _reach(row) <= covered


def _reach(row: Supports) -> set[object]:
    """All that the row's keywords allow, but for its ops."""
    return {*_declared(row), *row._ranks, *(keyword for keyword in _ON_BY_DEFAULT if getattr(row, keyword))}


def _declared(row: Supports) -> Iterator[Feature]:
    yield from (Feature(DTYPES, name) for name in row.dtypes)
    yield from (Feature(LAYOUTS, kind) for kind in dict.fromkeys(layout.kind for layout in row.layouts))
    variants = [layout for layout in row.layouts if isinstance(layout, Layout)]
    kinds = Counter(layout.kind for layout in variants)
    yield from dict.fromkeys(Feature(LAYOUTS, layout.family_name()) for layout in variants if kinds[layout.kind] > 1)
    yield from (Feature(NODES, name) for name in row._node_types if name not in row._op_types)
    yield from (Feature(INDEX_DTYPES, name) for name in row.index_dtypes)
    yield from (Feature(PAD_MODES, mode) for mode in row.pad_modes)
    yield from (Feature(ALIASING, kind) for kind in row.aliasing)
    yield from (Feature(keyword) for keyword in _SWITCHES if getattr(row, keyword))
    if row.cuda_graphs:
        yield Feature(CUDA_GRAPHS)
    if row._states_32_bits:
        yield Feature(PAST_32_BITS)
    yield from (_having(KNOBS, name, value) for name, values in row.knobs.items() for value in values)
    roles = (role for op_type in row._op_types.values() for role in op_type._declared_roles())
    if row._states_overread or any(role.states_overread and role.overread is not None for role in roles):
        yield Feature(OVERREAD)


def _choices_of(op_type: type[Op]) -> Iterator[Feature]:
    for field, values in op_type._options.items():
        yield from (_having(CHOICE, field, value) for value in values)
    for role in op_type._declared_roles():
        if isinstance(role.dtype, tuple):
            yield from (_having(CHOICE, f"{role.name}.dtype", name) for name in role.dtype)
        if role.strided:
            yield _having(CHOICE, f"{role.name}.layout", Strided.kind)
        yield from dict.fromkeys(_having(CHOICE, f"{role.name}.layout", x.kind) for x in role.layouts or ())


def _having(keyword: str, name: str, value: object) -> Feature:
    return Feature(keyword, f"{name}={value!r}")


def is_by_default(row: Supports, claim: Claim) -> bool:
    """Whether the row has it without naming it. Then its `where` is free to refuse every such case."""
    if claim.op and row.where and tuple(row._op_types) == Supports.ops:
        return True
    if claim.feature.keyword == CHOICE:
        return bool(row.where)
    if claim.feature.keyword == REFUSES:  # a kernel_test states it also just to name the exceptions for a bad index
        return isinstance(row.refuses, Unseen) and bool(row.bad_indices)
    defaults = {
        LAYOUTS: Supports.layouts,
        DTYPES: DEFAULT_DTYPES,
        INDEX_DTYPES: Supports.index_dtypes,
        PAD_MODES: Supports.pad_modes,
    }
    keyword = claim.feature.keyword
    return keyword in defaults and tuple(getattr(row, keyword)) == tuple(defaults[keyword])


def features_in(case: Case) -> set[Feature]:
    if case.broken:
        return {Feature(BAD_INDICES if case.broken.rule == INDEX_OUT_OF_RANGE else REFUSES)}
    found = {*_OF_EVERY_CASE, Feature(ALIASING, aliasing_in(case)), Feature(DTYPES, case._type.name)}
    for link in links_of(case.op):
        if isinstance(link, Arithmetic):
            found.add(Feature(NODES, link.name))
        if keyword := forms_keyword(type(link)):
            found.add(Feature(keyword, link.form_name()))
    found.update(_having(KNOBS, name, value) for name, value in case.knobs)
    found.update(_having(CHOICE, field, getattr(case.op, field)) for field in case.op._options)
    for role, spec in case._operands.each():
        if role.is_indexing:
            found.add(Feature(INDEX_DTYPES, spec._dtype_name()))
        if role.has_another_dtype:
            found.add(Feature(DTYPES, case._type_of(spec).name))
        elif role.dtype:
            found.add(_having(CHOICE, f"{role.name}.dtype", spec._dtype_name()))
        if role.has_own_layouts:
            found.add(_having(CHOICE, f"{role.name}.layout", spec.layout.kind))
    found.update(*(features_of_layout(spec.layout) for spec in case._data_tensors))
    switches = {
        PAD_VALUE: case.op.output_padding() is not None,
        DYNAMIC_SHAPES: is_dynamic(case),
        CONSTANTS: has_constants(case),
        SYMBOLIC_SHAPES: bool(case._sizes),
        PAST_32_BITS: case._is_past_32_bits,
        SATURATES: any(starmap(can_overflow, pairwise((case._type, *converted_types(case))))),
    }
    return found | _switched_on(switches)


@lru_cache(maxsize=256)  # every case asks, and most layouts come again and again
def features_of_layout(layout: Layout) -> frozenset[Feature]:
    switches = {
        SHARDED: bool(getattr(layout, "shard", None)),
        NEGATIVE_STRIDES: layout.runs_backwards,
        ZERO_PADDING: layout.pads_with_zeros,
    }
    return frozenset({Feature(LAYOUTS, layout.kind), Feature(LAYOUTS, layout.family_name()), *_switched_on(switches)})


def _switched_on(switches: dict[str, bool]) -> set[Feature]:
    return {Feature(keyword) for keyword, is_on in switches.items() if is_on}


def counts_for(feature: Feature, case: Case, admits: Callable[[Case], bool] = bool) -> bool:
    """A case that writes nothing shows nothing about a kernel, and symbolic shapes need two sizes that do."""
    if feature not in features_in(case) or not writes_something(case._valid):
        return False
    return feature.keyword != SYMBOLIC_SHAPES or len(set(filter(writes_something, series(case, admits)))) > 1
