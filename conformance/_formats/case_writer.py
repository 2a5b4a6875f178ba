"""Turns cases into the JSON of case files."""

import json
import math
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from typing import Any

from tensor_conformance._basics.dtypes import BY_DTYPE, DType
from tensor_conformance._model.case import Case, Steps, TensorSpec
from tensor_conformance.layouts import Layout
from tensor_conformance.ops import Graph, Op
from tensor_conformance.ops._links import Composite, dtypes_along
from tensor_conformance.ops._steered import written_fields

FORMAT = 1


def to_entry(steps: Steps) -> dict[str, Any]:
    return _case(steps[0]) if len(steps) == 1 else {"sequence": [_case(case) for case in steps]}


def to_line(steps: Steps) -> str:
    return json.dumps(to_entry(steps), separators=(",", ":"))


def to_file(steps: Steps, note: str) -> str:
    return file_of([to_entry(steps)], note)


def file_of(entries: Iterable[dict[str, Any]], note: str) -> str:
    lines = ",\n  ".join(map(json.dumps, entries))
    return f'{{"format": {FORMAT},\n "note": {json.dumps(note)},\n "cases": [\n  {lines}\n ]}}\n'


def _case(case: Case) -> dict[str, Any]:
    if breach := case.broken:
        changes = {name: _plain(value) for name, value in breach.changes}
        return _case(case._valid) | {"broken": {"rule": breach.rule, "changes": changes}}
    entry: dict[str, Any] = {"op": _op(case.op, case.dtype), "dtype": case._type.name}
    if case.knobs:
        entry["knobs"] = {name: _plain(value) for name, value in case.knobs}
    if case.expressions:
        entry["expressions"] = dict(case.expressions)
    if case.op._names_its_operands:
        return entry | {"operands": {role.name: _input(spec) for role, spec in case._operands.each()}}
    layouts = [_layout(spec.layout) for spec in case.outputs]
    entry["inputs"] = [_input(spec) for spec in case.inputs]
    if case.outputs[0].same_as is not None:
        return entry | {"output_same_as": case.outputs[0].same_as}
    entry["output_layout"] = layouts[0] if layouts.count(layouts[0]) == len(layouts) else layouts
    if any(spec.allocated != spec.shape for spec in case.outputs):
        entry["output_allocated"] = [list(spec.allocated) for spec in case.outputs]
    return entry


def _op(op: Op, dtype: DType) -> dict[str, Any]:
    if isinstance(op, Composite):
        links = list(map(_op, op.ops, dtypes_along(op, dtype)))
        if not isinstance(op, Graph):
            return {"name": op.name, "ops": links}
        nodes = [_fields(node) | {"op": link} for node, link in zip(op.nodes, links, strict=True)]
        dtypes = {"input_dtypes": list(op.input_dtypes)} if any(op.input_dtypes) else {}
        return {"name": op.name, "nodes": nodes, "outputs": list(op.outputs), **dtypes}
    element, written = BY_DTYPE[dtype], written_fields(op)
    data = {"name": op.name, **{field: value for field, value in _fields(op).items() if field in written}}
    for field in set(op.value_fields) & data.keys():
        if element.category == "complex" or not math.isfinite(data[field]):  # JSON has no such numbers
            data[field] = {"bits": hex(element.to_bits(data[field]))}
    return data


def _input(spec: TensorSpec) -> dict[str, Any]:
    if spec.same_as is not None:
        return {"same_as": spec.same_as}
    dtype = {} if spec.dtype is None else {"dtype": spec._dtype_name()}
    values = {} if spec.values is None else {"values": list(spec.values)}
    allocated = {"allocated": list(spec.allocated)} if spec.allocated != spec.shape else {}
    marks = {"constant": True} if spec.constant else {"symbols": list(spec.symbols)} if spec.symbols else {}
    return {"shape": list(spec.shape), **dtype, "layout": _layout(spec.layout), **allocated, **values, **marks}


def _layout(layout: Layout) -> dict[str, Any]:
    return {"kind": layout.kind, **_fields(layout)}


def _fields(instance: Any) -> dict[str, Any]:
    """Without those that are None by default."""
    values = {field: getattr(instance, field.name) for field in fields(instance)}
    return {
        field.name: _plain(value) for field, value in values.items() if not (value is None and field.default is None)
    }


def _plain(value: object) -> object:
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return _fields(value) if is_dataclass(value) else value
