"""The right result of a case, as lines of numpy that a reader can check by eye."""

import re
from collections.abc import Sequence

import numpy as np

from tensor_conformance import ops
from tensor_conformance._basics.dtypes import DType
from tensor_conformance._basics.fields import Shape, fields_of
from tensor_conformance._host.native.code import operands_of
from tensor_conformance._host.native.literals import dtype_literal, literal
from tensor_conformance._model.case import Case
from tensor_conformance._model.properties import keeps_destination
from tensor_conformance._model.vocabulary import BUILT_IN
from tensor_conformance.ops._links import dtypes_along, links_of, shapes_along
from tensor_conformance.ops._steered import formula_for


def has_formula(case: Case) -> bool:
    """That of someone's own op is for people, and need not run."""
    return all(type(link) in BUILT_IN.op_types.values() for link in links_of(case.op))


def expected_lines(case: Case) -> list[str]:
    """They set `expected` to a copy, since the call may change the tensors."""
    inputs, outputs = operands_of(case)
    op, names = case.op, [operand.name for operand in inputs]
    if keeps_destination(case):
        if isinstance(op, ops.CopyOffset):
            write = f"expected[{_box(op.dst_offset, op.extent)}] = x[{_box(op.src_offset, op.extent)}]"
        else:
            write = re.sub(r"\bout\b", "expected", _formula(op, names, inputs[0].shape, case.dtype))
        return [f"expected = {outputs[0].name}.copy()", write]
    if isinstance(op, ops.Split):
        return [f"expected = np.split(x.copy(), {np.cumsum(op.sizes)[:-1].tolist()}, {op.dim})"]
    lines = []
    for link, shape, dtype in zip(
        links_of(op), shapes_along(op, inputs[0].shape), dtypes_along(op, case.dtype), strict=False
    ):
        lines.append(f"expected = np.array({_formula(link, names, shape, dtype)})")
        names = ["expected"]
    return lines


def _formula(op: ops.Op, names: Sequence[str], shape: Shape, dtype: DType) -> str:
    x = names[0]
    match op:
        case ops.Slice():
            return f"{x}[{', '.join(map(_slice, op.starts, op.stops, op.steps)) or '...'}]"
        case ops.Concat():
            return f"np.concatenate([{', '.join(names)}], {op.dim})"
        case ops.Convert():
            detour = ".astype(np.float32)" * (dtype.name.endswith("int4") and op.to != dtype.name)  # as `converted`
            return f"{x}{detour}.astype({dtype_literal(op.result_dtype(dtype))})"
        case ops.Pad(before, after, value, mode):
            how = f"constant_values={literal(np.array(value, dtype))}" if mode == "constant" else f'"{mode}"'
            return f"np.pad({x}, {list(zip(before, after, strict=True))}, {how})" if shape else x
    formula = formula_for(op, shape).format(**fields_of(op))
    return re.sub(r"\bx\b", x, formula).replace("inputs[1]", "indices")


def _slice(start: int | None, stop: int | None, step: int) -> str:
    bounds = ":".join("" if bound is None else str(bound) for bound in (start, stop))
    return bounds if step == 1 else f"{bounds}:{step}"


def _box(offsets: Shape, extent: Shape) -> str:
    return ", ".join(f"{start}:{start + n}" for start, n in zip(offsets, extent, strict=True)) or "..."
