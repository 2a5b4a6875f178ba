"""Makes a case of an op and its inputs' shapes, by giving each tensor a layout."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._model.case import Case, TensorSpec, shares_a_dtype
from tensor_conformance._model.operands import Operands, allowed_dtypes, free_dims, holding, pitched, typed
from tensor_conformance._model.probing import measured
from tensor_conformance._model.supports import Supports
from tensor_conformance.layouts import Buffer, Family, Strided
from tensor_conformance.ops import Op
from tensor_conformance.ops._base import Call, lead_position
from tensor_conformance.strategies._room import is_coarse
from tensor_conformance.strategies._settings import ALIASING, INDEX_DTYPE, Setting

_MORE_VIEWS = 2  # for each plain buffer, where an operand may be either: a kernel's faults are in its strides


def aligned_for(rows: Sequence[Supports], case: Case) -> Case:
    """With its views changed to suit a row's `align`, if that is what it takes for a row to admit it."""
    has_align = any(row.align for row in rows) or any(role.align for role in case._roles)
    if not has_align or any(row._keywords_admit(case) for row in rows):
        return case
    return next((aligned for row in rows if row._keywords_admit(aligned := row._aligned(case))), case)


def laid_out(choices: Choices, setting: Setting, call: Call, dtype: str, features: Mapping[str, str]) -> Case | None:
    """None where the layouts that were drawn cannot hold it."""
    try:
        return setting.row._aligned(_Tensors(choices, setting, call, dtype, features).case())
    except ValueError:
        return None  # a layout may hold only some shapes, as one with fixed strides does, or only zeros as padding


class _Tensors:
    """The lead gets the setting's source, and the first output its target. The others mostly follow those."""

    def __init__(self, choices: Choices, setting: Setting, call: Call, dtype: str, features: Mapping[str, str]) -> None:
        self._choices, self._setting, self._row, self._features = choices, setting, setting.row, features
        (self._op, inputs), self._element = call, TYPES[dtype]
        outputs = self._op.output_shapes(inputs)
        self._shapes, self._inputs = [*inputs, *outputs], len(inputs)
        self._roles = self._op._roles(len(inputs), len(outputs))
        self._lead = lead_position(self._op)
        self._target = next(at for at, role in enumerate(self._roles) if role.is_written and not role.optional)
        self._aliasing = features.get(ALIASING, "none")
        self._is_in_place = self._aliasing in ("in_place", "overlap")
        is_written = self._is_in_place or not self._roles[self._lead].may_repeat
        self._first = setting.source.draw(choices, self._shapes[self._lead], written=is_written)
        self._each_its_own = self._row.mixed_layouts and len(self._roles) > 2 and choices.one_in(4)
        self._second_dtype = ""

    def case(self) -> Case:
        op, choices, count = self._op, self._choices, self._inputs
        if self._is_in_place:
            inputs = [TensorSpec(self._shapes[0], self._first)]
            return Case(op, self._element.dtype, inputs, output_same_as=0, knobs=self._knobs())
        plain = (
            typed(op, r, TensorSpec(shape), self._element) for r, shape in zip(self._roles, self._shapes, strict=True)
        )
        operands = Operands(op, self._roles, tuple(plain))
        for position, role in enumerate(self._roles):
            if role.is_read:
                operands = operands.with_spec(position, self._tensor(operands, position))
            elif role.dtype:
                operands = operands.with_spec(position, self._with_its_dtype(operands, position))
        if any(min(operands.specs[at].values or [0]) < 0 for at in operands.listed) and choices.one_in(2):
            op = op.normalized(self._shapes[:count])  # so that negative dims and indices are not always together
        operands = operands._replace(op=measured(operands._replace(op=op), self._element.dtype))
        for position, shape in enumerate(operands.op.infer_shapes(self._shapes[:count]), start=count):
            if not self._roles[position].is_read:
                resized = replace(operands.specs[position], shape=shape, allocated=shape)
                operands = operands.with_spec(position, self._in_a_layout(operands.op, position, resized))
        inputs = list(operands.specs[:count])
        inputs = with_one_given_twice(choices, inputs) if self._aliasing == "inputs" else inputs
        return Case(operands.op, self._element.dtype, inputs, outputs=operands.specs[count:], knobs=self._knobs())

    def _knobs(self) -> dict[str, object]:
        return {name: self._choices.pick(values) for name, values in self._row.knobs.items()}

    def _tensor(self, operands: Operands, position: int) -> TensorSpec:
        spec = self._in_a_layout(operands.op, position, self._with_its_dtype(operands, position))
        if not self._roles[position].is_listed:
            return spec
        values = operands.with_spec(position, spec).rule(position).drawn(self._choices, self._setting.raw)
        return spec if values is None else holding(spec, values)

    def _with_its_dtype(self, operands: Operands, position: int) -> TensorSpec:
        role, spec = self._roles[position], operands.specs[position]
        names = allowed_dtypes(self._op, role)
        wanted = self._element.name if position == self._lead and not shares_a_dtype(type(self._op)) else None
        if role.is_indexing:
            fitting = [name for name in self._row.index_dtypes if _counts_far_enough(operands, position, name)]
            names, wanted = fitting or self._row.index_dtypes, self._features.get(INDEX_DTYPE)
        elif role.has_another_dtype:
            names = [name for name in names if name in self._row._result_dtypes] or names
            wanted = self._one_of_two(names) if names[1:] and not self._each_its_own else None
        if not names:
            return spec
        return replace(spec, dtype=TYPES[wanted if wanted and wanted in names else self._choices.pick(names)].dtype)

    def _one_of_two(self, names: Sequence[str]) -> str:
        """Real calls mix just two dtypes: the case's, and mostly the first of these, which is the operand's default."""
        self._second_dtype = self._second_dtype or self._choices.pick((names[0], self._choices.pick(names)))
        return self._choices.pick((self._second_dtype, self._second_dtype, self._element.name))

    def _in_a_layout(self, op: Op, position: int, spec: TensorSpec) -> TensorSpec:
        role = self._roles[position]
        if position == self._lead and role.is_read:
            layout = self._first
        else:
            family = self._family(position, len(spec.shape), spec._dtype_name() or self._element.name)
            is_shared = not (self._row.mixed_layouts or self._first.has_gaps or role.is_beside or role.has_own_layouts)
            layout = self._first if is_shared else family.draw(self._choices, spec.shape, written=not role.may_repeat)
        spec = pitched(op, role, replace(spec, layout=layout))
        free = [dim for dim, is_free in enumerate(free_dims(op, role) or ()) if is_free]
        if free and isinstance(view := spec.layout, Strided) and self._choices.one_in(2):
            # Few of the views that frameworks make have their gaps just there.
            stride = view.strides[dim := self._choices.pick(free)]
            wider = self._choices.pick((stride + 1, stride + 16, 2 * stride, 3 * stride))  # as in a fused row
            spec = pitched(op, role, replace(spec, layout=view._with_stride(spec.shape, dim, wider)))
        return spec

    def _family(self, position: int, rank: int, dtype: str) -> Family:
        role, choices, setting = self._roles[position], self._choices, self._setting
        if position in (self._lead, self._target):
            return setting.source if position == self._lead else setting.target
        if role.is_beside and not role.has_own_layouts:
            return self._family_of_a_list(rank, dtype)
        fitting = [f for f in self._row._for(role)._families if rank in f.ranks and f._holds(dtype)]
        usual = setting.target if role.is_written else setting.source
        if fitting and (role.has_own_layouts or usual not in fitting):
            return choices.pick([*fitting, *[f for f in fitting if f.example.has_gaps] * _MORE_VIEWS])
        # No coarser than the one that room was made for.
        fitting = [family for family in fitting if is_coarse(usual.example) or not is_coarse(family.example)]
        return choices.pick(fitting) if self._each_its_own and fitting else usual

    def _family_of_a_list(self, rank: int, dtype: str) -> Family:
        families = self._row._index_families(self._first, rank, dtype)
        # No coarser than the data's, which is what room was made for.
        families = [f for f in families if is_coarse(self._first) or not is_coarse(f.example)] or families
        if self._choices.below(2) == 0:
            families = [f for f in families if f.example.kind == self._first.kind] or families
        return self._choices.pick(families) if families else Family(Buffer())


def _counts_far_enough(operands: Operands, position: int, dtype: str) -> bool:
    spec = replace(operands.specs[position], dtype=TYPES[dtype].dtype)
    with suppress(ValueError):
        operands.with_spec(position, spec).rule(position).require_possible(is_listed=True)
        return True
    return False


def with_one_given_twice(choices: Choices, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
    """Some input stands in for a later one of its shape, or for all of those. As it was if no two have one shape."""
    pairs = [(a, b) for a, b in combinations(range(len(inputs)), 2) if inputs[a].shape == inputs[b].shape]
    if not pairs:
        return list(inputs)
    original, twin = choices.pick(pairs)
    twins = [b for a, b in pairs if a == original] if choices.one_in(2) else [twin]
    return [replace(inputs[original], same_as=original) if n in twins else spec for n, spec in enumerate(inputs)]
