"""Each node of a chain or a graph as a case of its own, so that whatever takes a case takes a node."""

from functools import lru_cache
from math import prod

from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance.ops._links import dtypes_along, roles_of
from tensor_conformance.ops._roles import Role
from tensor_conformance.ops._values import MOST_LISTED

_CACHED = 64  # an edit asks several times, and a trigger for each of its terms


@lru_cache(_CACHED)
def node_cases(case: Case) -> list[Case]:
    """In plain buffers. Indices have their values, and an input that is a constant stays one."""
    flow = case.dataflow

    def spec(number: int, role: Role) -> TensorSpec:
        shape, constant = flow.shapes[number], number in flow.inputs and case.inputs[number].constant
        is_listed = role.is_listed and prod(shape) <= MOST_LISTED
        values = case._operands.values(number).ravel().tolist() if is_listed else None
        dtype = flow.dtypes[number] if role.is_listed or role.dtype else None
        return TensorSpec(shape, dtype=dtype, values=values, constant=constant)

    return [
        Case(node.op, dtype, list(map(spec, node.inputs, roles_of(node))), knobs=case.knobs)
        for node, dtype in zip(flow.nodes, dtypes_along(case.op, case.dtype), strict=False)
    ]
