"""The ways of meeting a capability row, for one op."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, product
from typing import NamedTuple, TypeVar

from tensor_conformance._model.case import Case
from tensor_conformance._model.operands import aliasing_of, can_run_in_place
from tensor_conformance._model.properties import aliasing_in, has_constants, is_dynamic
from tensor_conformance._model.supports import Supports
from tensor_conformance.layouts import Family
from tensor_conformance.ops import Op, Overlapping, Retyping
from tensor_conformance.ops._base import lead_role, target_role
from tensor_conformance.ops._draft import reachable_ranks
from tensor_conformance.ops._links import Composite

T = TypeVar("T")

# What a row can switch on for some ops. Coverage counts each by this name.
FORM, ALIASING, INDEX_DTYPE, ALLOCATION, PROGRAM = FEATURES = (
    "form",
    "aliasing",
    "index_dtype",
    "allocation",
    "program",
)
PLAIN, CONSTANTS, SYMBOLS = "plain", "constants", "symbols"  # the values of the last


class Setting(NamedTuple):
    """One way of meeting a capability row: everything about a case but its dtype, extents and arguments."""

    row: Supports
    source: Family  # of the first input
    target: Family  # of the first output
    rank: int
    raw: bool
    empty: bool
    output_ranks: tuple[int, ...]
    dtypes: tuple[str, ...]
    features: Mapping[str, tuple[str, ...]]  # the values that are open, of those that the op has
    keeps_layout: bool  # the target is the source


class SourceSettings:
    """The settings that have one source, and the values that they leave open between them."""

    def __init__(self, settings: Sequence[Setting]) -> None:
        self.by_rank: dict[int, list[Setting]] = {}
        for setting in settings:
            self.by_rank.setdefault(setting.rank, []).append(setting)
        self.ranks = sorted(self.by_rank)
        # There may be thousands of settings, and most have these in common with the one before.
        self.targets = _each_once(setting.target for setting in settings)
        self.dtypes = _each_once(chain.from_iterable(_each_once(setting.dtypes for setting in settings)))
        self.features: dict[str, list[str]] = {}
        for features, _ in groupby(setting.features for setting in settings):
            for feature, values in features.items():
                self.features[feature] = _each_once([*self.features.get(feature, ()), *values])


def _each_once(values: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(value for value, _ in groupby(values)))


def settings_from(op_type: type[Op], row: Supports, source: Family) -> Iterator[Setting]:
    raw_or_not = (False, True) if row.raw_arguments else (False,)
    empty_or_not = (False, True) if row.empty else (False,)
    frames = [
        (rank, raw, empty, _output_ranks(op_type, row, rank, raw, empty))
        for rank, raw, empty in product(_ranks(row, source), raw_or_not, empty_or_not)
    ]
    lead, output = lead_role(op_type), target_role(op_type)
    follows_the_source = output is lead or not (row.mixed_layouts or output.has_own_layouts or lead.has_own_layouts)
    for target in [source] if follows_the_source else row._for(output)._families:
        sides = []  # that have the case's dtype
        if lead.dtype is None:
            sides.append(source)
        if output.dtype is None and not issubclass(op_type, Retyping):
            sides.append(target)
        dtypes = tuple(name for name in row._dtypes_of(op_type) if all(family._holds(name) for family in sides))
        keeps_layout, is_dense = source == target, not source.example.has_gaps and not target.example.has_gaps
        of_scalar = _features(op_type, row, target, can_be_one_tensor=False, can_grow=False, has_dims=False)
        of_empty = _features(op_type, row, target, can_be_one_tensor=False, can_grow=is_dense)
        usual = _features(op_type, row, target, can_be_one_tensor=keeps_layout, can_grow=is_dense)
        if not dtypes or not all(of_scalar.values()):
            continue
        allowed = _ranks(row, target)
        for rank, raw, empty, output_ranks in frames:
            if ranks := tuple([r for r in output_ranks if r in allowed]):
                features = of_scalar if rank == 0 else of_empty if empty else usual
                yield Setting(row, source, target, rank, raw, empty, ranks, dtypes, features, keeps_layout)


def _features(
    op_type: type[Op], row: Supports, target: Family, *, can_be_one_tensor: bool, can_grow: bool, has_dims: bool = True
) -> dict[str, tuple[str, ...]]:
    features: dict[str, tuple[str, ...]] = {}
    if forms := op_type.forms_in(row):
        features[FORM] = tuple(form for form in forms if not issubclass(op_type, Retyping) or target._holds(form))
    if kinds := _aliasing_in(row, op_type):
        features[ALIASING] = ("none", *(kinds if can_be_one_tensor or not can_run_in_place(op_type) else ()))
    if any(role.is_indexing for role in op_type._declared_roles()):
        features[INDEX_DTYPE] = tuple(row.index_dtypes)
    if row.dynamic_shapes:
        features[ALLOCATION] = ("static", "dynamic") if can_grow else ("static",)
    if row.constants or row.symbolic_shapes:
        features[PROGRAM] = (PLAIN, *[CONSTANTS] * row.constants, *[SYMBOLS] * (row.symbolic_shapes and has_dims))
    return features


def _aliasing_in(row: Supports, op_type: type[Op]) -> list[str]:
    """In a row that has an op which copies a box within one tensor, `in_place` is about such ops alone."""
    copies = [other for other in row._op_types.values() if issubclass(other, Overlapping)]
    if can_run_in_place(op_type) and copies and op_type not in copies:
        return []
    return [kind for kind in aliasing_of(op_type) if kind in row._aliasing]


def _output_ranks(op_type: type[Op], row: Supports, rank: int, raw: bool, empty: bool) -> Collection[int]:
    if issubclass(op_type, Composite):  # whose links are the row's other ops
        return reachable_ranks(op_type, row, rank, raw, empty)
    return op_type.output_ranks(rank, raw, empty)


def features_of(case: Case) -> dict[str, str]:
    """Those that its op has."""
    aliasing = aliasing_in(case) if aliasing_of(type(case.op)) else ""
    values = {
        FORM: case.op.form_name(),
        ALIASING: aliasing,
        INDEX_DTYPE: next((spec._dtype_name() for role, spec in case._operands.each() if role.is_indexing), ""),
    }
    values[ALLOCATION] = "dynamic" if is_dynamic(case) else "static"
    values[PROGRAM] = SYMBOLS if case._sizes else CONSTANTS if has_constants(case) else PLAIN
    return {feature: value for feature, value in values.items() if value}


def _ranks(row: Supports, family: Family) -> list[int]:
    return [rank for rank in row._ranks if rank in family.ranks]
