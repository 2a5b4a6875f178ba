"""What a signature's reference tells of a case, on stand-in data: its sizes, and what it writes and converts."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from math import prod

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, Array, DType, ElementType
from tensor_conformance._basics.errors import UnfitReference, raised
from tensor_conformance._basics.fields import Shape, refuse
from tensor_conformance._model.operands import Operands
from tensor_conformance.ops import Op
from tensor_conformance.ops._links import takes_whole_numbers
from tensor_conformance.ops._roles import ANY, Out, Role
from tensor_conformance.ops._signatures.op import Stated
from tensor_conformance.ops._signatures.reference import Result, results_of, with_returned_sizes
from tensor_conformance.ops._values import noise
from tensor_conformance.ops.convert import converted

Fill = Callable[[Role, Shape, DType], Array]  # gives the data of one operand

_MOST_ELEMENTS = 1 << 28  # of the operands that are read; the reference runs on real arrays
_MOST_TO_COUNT = 1 << 20  # elements; a larger case is taken to write all of its outputs
_PERIOD = 1021  # of the stand-in data: a prime, so that no two rows are alike


def dtypes_of(operands: Operands, shared: DType) -> dict[str, DType]:
    return {role.name: shared if spec.dtype is None else spec.dtype for role, spec in operands.each()}


def arrays_of(operands: Operands, shared: DType, fill: Fill) -> dict[str, Array]:
    """Of the operands that the reference reads: the listed values, and data from `fill`."""
    arrays, dtypes = {}, dtypes_of(operands, shared)
    for position, (role, spec) in enumerate(operands.each()):
        if role.is_listed:
            arrays[role.name] = converted(operands.values(position), BY_DTYPE[dtypes[role.name]])
        elif role.is_read:
            arrays[role.name] = fill(role, spec.shape, dtypes[role.name])
    return arrays


def results_on(operands: Operands, shared: DType, fill: Fill) -> list[Result]:
    assert isinstance(operands.op, Stated)
    return results_of(operands.op, arrays_of(operands, shared, fill), dtypes_of(operands, shared))


def measured(operands: Operands, shared: DType) -> Op:
    """The op with the sizes that only its reference can tell. The shapes of its `Out` operands play no part."""
    op = operands.op
    if not isinstance(op, Stated) or not op._signature.returned:
        return op
    if sum(prod(spec.shape) for role, spec in operands.each() if role.is_read) > _MOST_ELEMENTS:
        refuse("inputs", f"{op.name} takes at most {_MOST_ELEMENTS:,} elements")
    return with_returned_sizes(op, arrays_of(operands, shared, _ones), dtypes_of(operands, shared))


def written_counts(operands: Operands, shared: DType) -> list[int]:
    """Of each output, or nearly so: an element of an `InOut` that gets the value which it had is missed."""
    outputs = [(role, prod(spec.shape)) for role, spec in operands.each() if role.is_written]
    is_plain = any(size and isinstance(role, Out) and not role.partial for role, size in outputs)
    if is_plain or max(prod(spec.shape) for spec in operands.specs) > _MOST_TO_COUNT:
        return [size for _, size in outputs]
    arrays, counts = arrays_of(operands, shared, varied), []
    for (role, size), (values, is_left) in zip(outputs, results_on(operands, shared, varied), strict=True):
        is_left = values == arrays[role.name] if role.is_read else is_left
        counts.append(size - (0 if is_left is None else int(np.count_nonzero(is_left))))
    return counts


@lru_cache(4)  # a case's plan is made several times
def conversions_in(operands: Operands, shared: DType) -> dict[str, list[str]]:
    """For each operand that holds any data, the outputs of another dtype that depend on it."""
    dtypes = dtypes_of(operands, shared)
    outputs = [role.name for role in operands.roles if role.is_written]
    sources = [role for role in operands.roles if role.is_read and role.values == ANY and not role.is_listed]
    sources = [role for role in sources if any(dtypes[name] != dtypes[role.name] for name in outputs)]
    usual = results_on(operands, shared, _ones) if sources else []
    found = {}
    for source in sources:
        results = results_on(operands, shared, lambda role, *rest: (_zeros if role is source else _ones)(role, *rest))  # noqa: B023
        changed = (name for name, a, b in zip(outputs, usual, results, strict=True) if _differ(a, b))
        found[source.name] = [name for name in changed if dtypes[name] != dtypes[source.name]]
    return found


def possible_conversions(operands: Operands, shared: DType) -> dict[str, list[str]]:
    """All that `conversions_in` might find, without asking the reference."""
    dtypes, outputs = dtypes_of(operands, shared), [role.name for role in operands.roles if role.is_written]
    return {source: [name for name in outputs if dtypes[name] != dtype] for source, dtype in dtypes.items()}


def computed_nans(operands: Operands, shared: DType) -> list[Array]:
    """For each output, the elements that are not moved, so that a NaN there may be any NaN.

    Arithmetic turns a signalling NaN into a quiet one, and a move leaves it as it is.
    """

    def signalling(role: Role, shape: Shape, dtype: DType) -> Array:
        element = BY_DTYPE[dtype]
        if not element.part.has_nan or role.values != ANY:
            return _ones(role, shape, dtype)
        return np.broadcast_to(element.as_raw(_signal(element)).view(dtype), shape)

    if not isinstance(operands.op, Stated):
        return [np.broadcast_to(operands.op._computes, spec.shape) for role, spec in operands.each() if role.is_written]
    converted_to = {name for names in conversions_in(operands, shared).values() for name in names}
    outputs, masks = [role for role in operands.roles if role.is_written], []
    for role, (values, _) in zip(outputs, results_on(operands, shared, signalling), strict=True):
        element = BY_DTYPE[values.dtype]
        is_moved = element.part.has_nan and element.bits_of(values) == element.as_raw(_signal(element))
        masks.append(np.broadcast_to(role.name in converted_to or np.logical_not(is_moved), values.shape))
    return masks


def _signal(element: ElementType) -> int:
    part = element.part
    bits = part.sign | part.infinity | 1 if part.has_infinity else part.full_nans[-1]
    return bits if part is element else bits | bits << part.bits


def _differ(first: Result, second: Result) -> bool:
    return first.values.tobytes() != second.values.tobytes()


def _ones(role: Role, shape: Shape, dtype: DType) -> Array:
    return np.ones(shape, dtype)


def _zeros(role: Role, shape: Shape, dtype: DType) -> Array:
    return np.zeros(shape, dtype)


def varied(role: Role, shape: Shape, dtype: DType) -> Array:
    """Odd numbers in an `InOut` and even ones in an input, so that a copy from one to the other shows."""
    return np.resize(_numbers(dtype, role.is_written), shape)


@cache
def _numbers(dtype: DType, are_odd: bool) -> Array:
    element = BY_DTYPE[dtype]
    numbers = noise((_PERIOD,), are_odd) % (3 if element.is_packed else 60) * 2 + 2 - are_odd
    return converted(numbers % 4 != 1 if element.category == "bool" else numbers.astype(np.float32), element)


def reference_of(op: Op, inputs: Sequence[Array]) -> list[Array]:
    """The results, for arguments that are known to fit. Raises `UnfitReference` for one that breaks the rules."""
    views = [array.view() for array in inputs]
    for view in views:
        view.setflags(write=False)
    dtype = inputs[0].dtype
    wanted = op.result_dtype(dtype)
    try:
        results = [np.asarray(result) for result in op.reference(views)]
    except MemoryError:
        raise
    except Exception as error:
        problem = raised(error)
    else:
        if takes_whole_numbers(op) or not (others := [x.dtype for x in results if x.dtype != wanted]):
            return results
        problem = f"computes: it gives {others[0]}"
    shapes = [list(array.shape) for array in inputs]
    raise UnfitReference(f"op {type(op).__name__}: for {op!r} on {dtype} {shapes}, its reference {problem}")
