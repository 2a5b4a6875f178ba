"""Makes a case of an op and its inputs' shapes, by giving each tensor a layout."""

from collections.abc import Mapping, Sequence

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.fields import Shape
from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance._model.supports import Supports
from tensor_conformance.layouts import Family, Layout
from tensor_conformance.ops import Indexed
from tensor_conformance.ops._base import Call
from tensor_conformance.strategies._operands import index_tensor, with_one_given_twice
from tensor_conformance.strategies._room import is_coarse
from tensor_conformance.strategies._settings import ALIASING, INDEX_DTYPE, Setting


def aligned_for(rows: Sequence[Supports], case: Case) -> Case:
    """With its views changed to suit a row's `align`, if that is what it takes for a row to admit it."""
    if not any(row.align for row in rows) or any(row._keywords_admit(case) for row in rows):
        return case
    return next((aligned for row in rows if row._keywords_admit(aligned := row._aligned(case))), case)


def laid_out(choices: Choices, setting: Setting, call: Call, dtype: str, features: Mapping[str, str]) -> Case | None:
    """None where the layouts that were drawn cannot hold it."""
    (op, shapes), row, aliasing = call, setting.row, features.get(ALIASING, "none")
    outputs, is_in_place = op.output_shapes(shapes), aliasing in ("in_place", "overlap")
    first = setting.source.draw(choices, shapes[0], written=is_in_place)
    each_its_own = row.mixed_layouts and len(shapes) + len(outputs) > 2 and choices.one_in(4)

    def any_other(usual: Family, shape: Shape) -> Family:
        """No coarser than the one that room was made for."""
        fitting = [family for family in row._families if len(shape) in family.ranks and family._holds(dtype)]
        fitting = [family for family in fitting if is_coarse(usual.example) or not is_coarse(family.example)]
        return choices.pick(fitting) if each_its_own and fitting else usual

    def layout(family: Family, shape: Shape, *, written: bool) -> Layout:
        is_shared = not row.mixed_layouts and not first.has_gaps
        return first if is_shared else family.draw(choices, shape, written=written)

    inputs = [TensorSpec(shapes[0], first)]
    try:
        if is_in_place:
            return row._aligned(Case(op, dtype, inputs, output_same_as=0))
        if isinstance(op, Indexed):
            inputs += [index_tensor(choices, row, op, inputs[0], shapes[1], features.get(INDEX_DTYPE), setting.raw)]
            if min(inputs[1].values or [0]) < 0 and choices.one_in(2):  # so that the two are not always together
                op = op.normalized(shapes)
        else:
            inputs += [TensorSpec(s, layout(any_other(setting.source, s), s, written=False)) for s in shapes[1:]]
        layouts = [layout(setting.target, outputs[0], written=True)]
        layouts += [layout(any_other(setting.target, s), s, written=True) for s in outputs[1:]]
        inputs = with_one_given_twice(choices, inputs) if aliasing == "inputs" else inputs
        return row._aligned(Case(op, dtype, inputs, layouts))
    except ValueError:
        return None  # a layout may hold only some shapes, as one with fixed strides does, or only zeros as padding
