"""The right result of a case, for a script: as lines of numpy where its op has a formula, and otherwise as data."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, Array, ElementType
from tensor_conformance._basics.fields import Shape, fields_of
from tensor_conformance._check.call import Call
from tensor_conformance._host.native.literals import bits_literal, dtype_literal, literal
from tensor_conformance._model.case import Case
from tensor_conformance._model.properties import keeps_destination
from tensor_conformance.ops import Op, Steered
from tensor_conformance.ops._base import may_convert, may_retype, subscript
from tensor_conformance.ops._links import dtypes_along, links_of, shapes_along
from tensor_conformance.ops._steered import formula_for, gives_a_list
from tensor_conformance.ops.convert import lacks_a_cast

MOST_LISTED = 1 << 20  # elements of a script's tensors
_TENSORS = re.compile(r"(?<![\w.{\"'])(inputs\[(\d+)\]|(?:inputs|x|out)\b)")  # as a formula names them


class _Link(NamedTuple):
    """With the shape and the type of its first input."""

    op: Op
    shape: Shape
    element: ElementType


class Leeway(NamedTuple):
    """Where an output may differ from what is expected."""

    is_left: Array | None  # the elements that may hold anything
    takes_any_nan: bool


def formula(case: Case) -> str:
    """For people: the op in numpy, on bits. Empty for an op that has none."""
    formulas = [_filled(formula_for(link.op, link.shape), link, on_bits=True) for link in _links(case)]
    if len(formulas) > 1:
        return "; ".join(f"x = {line}" for line in formulas) if all(formulas) else ""
    return formulas[0]


def has_formula(case: Case, *, on_bits: bool = False) -> bool:
    """Whether it has one that a script can run, if need be on unsigned integers in place of the data."""
    if on_bits and (case.op._computes or may_retype(type(case.op)) != may_convert(type(case.op))):
        return False
    return all(_runs(link.op) and formula_for(link.op, link.shape) for link in _links(case))


def expected_lines(case: Case, inputs: Sequence[str], output: str, *, on_bits: bool = False) -> Iterator[str]:
    """They set `expected` to a copy, since the call may change the tensors, which have these names.

    With `on_bits`, the arrays of data hold unsigned integers in place of their own dtype.
    """
    for link in _links(case):
        source = _source(link, inputs, on_bits)
        if keeps_destination(case):
            region = link.op.written_region()
            yield f"expected = {output}.copy()"
            yield source if region is ... else f"expected[{subscript(region)}] = {source}"  # by index, a statement
        elif gives_a_list(type(link.op)):
            yield f"expected = [np.array(part) for part in {source}]"
        else:
            yield f"expected = np.array({source})"
        inputs = ["expected"]


def recorded(call: Call, *, on_bits: bool = False) -> list[str]:
    """Source for each output, as the reference gave it."""
    if on_bits:
        return [bits_literal(np.asarray(bits)) for bits in call.expected]
    pairs = zip(call.plan.outputs, call.expected, strict=True)
    return [literal(np.asarray(bits).view(region.type.dtype)) for region, bits in pairs]


def leeway(call: Call, output: int) -> Leeway:
    plan = call.plan
    makes_nans = plan.computed_nans[output].any() if plan.case.op._computes else plan.converts
    return Leeway(call.left[output], bool(makes_nans and plan.outputs[output].type.part.has_nan))


def _links(case: Case) -> list[_Link]:
    elements = (BY_DTYPE[dtype] for dtype in dtypes_along(case.op, case.dtype))
    return list(map(_Link, links_of(case.op), shapes_along(case.op, case._lead.shape), elements))


def _runs(op: Op) -> bool:
    """The formula of a plain `Op` is for people. One that is inherited says nothing of a new reference."""
    if not isinstance(op, Steered):
        return False
    nearest = next(vars(cls) for cls in type(op).__mro__ if vars(cls).keys() & {"formula", "formula_for", "reference"})
    texts = (value for value in fields_of(op).values() if isinstance(value, str))  # which come from case files
    return bool(nearest.keys() & {"formula", "formula_for"}) and all(map(str.isidentifier, texts))


def _source(link: _Link, inputs: Sequence[str], on_bits: bool) -> str:
    if may_convert(type(link.op)):
        return _converted(inputs[0], link.element, BY_DTYPE[link.op.result_dtype(link.element.dtype)], on_bits)
    names = {"x": inputs[0], "inputs": f"[{', '.join(inputs)}]", "out": "expected"}
    template = _TENSORS.sub(lambda m: inputs[int(m[2])] if m[2] else names[m[1]], formula_for(link.op, link.shape))
    return _filled(template, link, on_bits=on_bits)


def _converted(x: str, element: ElementType, to: ElementType, on_bits: bool) -> str:
    source = f"{x}.view({dtype_literal(element.dtype)})" if on_bits else x
    if lacks_a_cast(element, to):
        source += ".astype(np.float32)"
    source += f".astype({dtype_literal(to.dtype)})"
    if on_bits:
        source += f'.view("{to.raw.str[1:]}")' + (f" & {to.all_ones:#x}" if to.is_packed else "")
    return source


def _filled(template: str, link: _Link, *, on_bits: bool) -> str:
    arguments, element = fields_of(link.op), link.element
    for field in link.op.value_fields:
        if (value := arguments[field]) is not None:
            bits = np.asarray(element.as_raw(element.to_bits(value)))
            arguments[field] = bits_literal(bits) if on_bits else literal(bits.view(element.dtype))
    return template.format(**arguments)
