"""Turns cases into the JSON of case files."""

import json
import math
from dataclasses import fields, is_dataclass
from typing import Any

from tensor_conformance._case import Case, Steps, TensorSpec
from tensor_conformance.layouts import Layout

FORMAT = 1


def to_entry(steps: Steps) -> dict[str, Any]:
    return _case(steps[0]) if len(steps) == 1 else {"sequence": [_case(case) for case in steps]}


def to_line(steps: Steps) -> str:
    return json.dumps(to_entry(steps), separators=(",", ":"))


def to_file(steps: Steps, note: str) -> str:
    return f'{{"format": {FORMAT},\n "note": {json.dumps(note)},\n "cases": [\n  {json.dumps(to_entry(steps))}\n ]}}\n'


def _case(case: Case) -> dict[str, Any]:
    op = {"name": case.op.name, **_fields(case.op)}
    for field in set(case.op.value_fields) & op.keys():
        if case._type.category == "complex" or not math.isfinite(op[field]):  # JSON has no such numbers
            op[field] = {"bits": hex(case._type.to_bits(op[field]))}
    layouts = [_layout(spec.layout) for spec in case.outputs]
    entry: dict[str, Any] = {
        "op": op,
        "dtype": case._type.name,
        "inputs": [_input(spec) for spec in case.inputs],
        "output_layout": layouts[0] if layouts.count(layouts[0]) == len(layouts) else layouts,
    }
    if any(spec.allocated != spec.shape for spec in case.outputs):
        entry["output_allocated"] = [list(spec.allocated) for spec in case.outputs]
    return entry


def _input(spec: TensorSpec) -> dict[str, Any]:
    allocated = {"allocated": list(spec.allocated)} if spec.allocated != spec.shape else {}
    return {"shape": list(spec.shape), "layout": _layout(spec.layout), **allocated}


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
