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
from tensor_conformance.ops import Graph, Node, Op, Steered
from tensor_conformance.ops._base import may_convert, may_retype, subscript
from tensor_conformance.ops._links import dtypes_along, takes_whole_numbers
from tensor_conformance.ops._steered import formula_for, gives_a_list
from tensor_conformance.ops.convert import lacks_a_cast

MOST_LISTED = 1 << 20  # elements of a script's tensors
_TENSORS = re.compile(r"(?<![\w.{\"'])(inputs\[(\d+)\]|(?:inputs|x|out)\b)")  # as a formula names them


class _Link(NamedTuple):
    """With the shape of its first input, and the type that it works in."""

    node: Node
    shape: Shape
    element: ElementType

    @property
    def op(self) -> Op:
        return self.node.op


class Leeway(NamedTuple):
    """Where an output may differ from what is expected."""

    is_left: Array | None  # the elements that may hold anything
    takes_any_nan: bool


def formula(case: Case) -> str:
    """For people: the op in numpy, on bits. Empty for an op that has none."""
    links = _links(case)
    formulas = [
        _filled(formula_for(link.op, link.shape), link, on_bits=not takes_whole_numbers(case.op)) for link in links
    ]
    if not all(formulas):
        return ""
    if isinstance(case.op, Graph):
        return "; ".join(_graph_lines(case, case.dataflow.names, on_bits=not takes_whole_numbers(case.op)))
    return "; ".join(f"x = {line}" for line in formulas) if formulas[1:] else formulas[0]


def has_formula(case: Case, *, on_bits: bool = False) -> bool:
    """Whether it has one that a script can run, if need be on unsigned integers in place of the data."""
    if on_bits and (case.op._computes or may_retype(type(case.op)) != may_convert(type(case.op))):
        return False
    return all(_runs(link.op) and formula_for(link.op, link.shape) for link in _links(case))


def expected_lines(case: Case, inputs: Sequence[str], output: str, *, on_bits: bool = False) -> Iterator[str]:
    """They set `expected` to a copy, since the call may change the tensors, which have these names.

    With `on_bits`, the arrays of data hold unsigned integers in place of their own dtype.
    """
    if isinstance(case.op, Graph):
        yield from _expected_of_graph(case, inputs, on_bits=on_bits)
        return
    for link in _links(case):
        if keeps_destination(case):
            yield from _written_into(link, inputs, output, "expected", on_bits)
        elif gives_a_list(type(link.op)):
            yield f"expected = [np.array(part) for part in {_source(link, inputs, on_bits)}]"
        else:
            yield f"expected = np.array({_source(link, inputs, on_bits)})"
        inputs = ["expected"]


def _expected_of_graph(case: Case, inputs: Sequence[str], *, on_bits: bool) -> Iterator[str]:
    flow = case.dataflow
    names = [*inputs, *(f"t{number}" for number in range(len(flow.shapes) - len(inputs)))]
    results = [f"np.array({names[number]})" for number in flow.outputs]
    if on_bits and takes_whole_numbers(case.op):  # it computes on the values that the bits stand for
        on_bits = False
        for number in (number for number in flow.inputs if not case._roles[number].is_listed):
            names[number] = f"x{number}"
            yield f"x{number} = {inputs[number]}.view({dtype_literal(flow.dtypes[number])})"
        results = [_as_bits(result, BY_DTYPE[flow.dtypes[n]]) for result, n in zip(results, flow.outputs, strict=True)]
    yield from _graph_lines(case, names, on_bits=on_bits)
    yield f"expected = [{', '.join(results)}]" if results[1:] else f"expected = {results[0]}"


def _graph_lines(case: Case, names: Sequence[str], *, on_bits: bool) -> Iterator[str]:
    """They give each value its name."""
    for link in _links(case):
        inputs, results = ([names[number] for number in side] for side in (link.node.inputs, link.node.outputs))
        if link.node.destination is not None:
            yield from _written_into(link, inputs, names[link.node.destination], results[0], on_bits)
        else:
            targets = f"[{', '.join(results)}]" if gives_a_list(type(link.op)) else results[0]
            yield f"{targets} = {_source(link, inputs, on_bits)}"


def _written_into(link: _Link, inputs: Sequence[str], destination: str, result: str, on_bits: bool) -> Iterator[str]:
    region, source = link.op.written_region(), _source(link, inputs, on_bits, result)
    yield f"{result} = np.array({destination})"
    yield source if region is ... else f"{result}[{subscript(region)}] = {source}"  # by index, a statement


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
    flow, elements = case.dataflow, (BY_DTYPE[dtype] for dtype in dtypes_along(case.op, case.dtype))
    shapes = (flow.shapes[(*node.inputs, *node.outputs)[0]] for node in flow.nodes)
    return list(map(_Link, flow.nodes, shapes, elements))


def _runs(op: Op) -> bool:
    """The formula of a plain `Op` is for people. One that is inherited says nothing of a new reference."""
    if not isinstance(op, Steered):
        return False
    nearest = next(vars(cls) for cls in type(op).__mro__ if vars(cls).keys() & {"formula", "formula_for", "reference"})
    texts = (value for value in fields_of(op).values() if isinstance(value, str))  # which come from case files
    return bool(nearest.keys() & {"formula", "formula_for"}) and all(map(str.isidentifier, texts))


def _source(link: _Link, inputs: Sequence[str], on_bits: bool, result: str = "") -> str:
    if may_convert(type(link.op)):
        return _converted(inputs[0], link.element, BY_DTYPE[link.op.result_dtype(link.element.dtype)], on_bits)
    names = {"x": inputs[0], "inputs": f"[{', '.join(inputs)}]", "out": result}
    template = _TENSORS.sub(lambda m: inputs[int(m[2])] if m[2] else names[m[1]], formula_for(link.op, link.shape))
    return _filled(template, link, on_bits=on_bits)


def _converted(x: str, element: ElementType, to: ElementType, on_bits: bool) -> str:
    source = f"{x}.view({dtype_literal(element.dtype)})" if on_bits else x
    if lacks_a_cast(element, to):
        source += ".astype(np.float32)"
    source += f".astype({dtype_literal(to.dtype)})"
    return _as_bits(source, to) if on_bits else source


def _as_bits(source: str, element: ElementType) -> str:
    return f'{source}.view("{element.raw.str[1:]}")' + (f" & {element.all_ones:#x}" if element.is_packed else "")


def _filled(template: str, link: _Link, *, on_bits: bool) -> str:
    arguments, element = fields_of(link.op), link.element
    for field in link.op.value_fields:
        if (value := arguments[field]) is not None:
            bits = np.asarray(element.as_raw(element.to_bits(value)))
            arguments[field] = bits_literal(bits) if on_bits else literal(bits.view(element.dtype))
    return template.format(**arguments)
