"""Runs a signature's reference, and holds it to what the signature says."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, TYPES, Array, DType
from tensor_conformance._basics.errors import UnfitReference, raised
from tensor_conformance.ops._links import op_in_words, own_dtypes
from tensor_conformance.ops._roles import Out, Role
from tensor_conformance.ops._signatures.calling import as_numpy, as_results, as_torch, results_by_name
from tensor_conformance.ops._signatures.op import Stated
from tensor_conformance.ops._signatures.sizes import extents_by_name

_FILLS = 0xA5, 0x5A  # bytes in an output before the reference writes it; they differ in every bit


class Result(NamedTuple):
    values: Array
    is_left: Array | None = None  # the elements of a partial output that the reference leaves, if there are any


def results_of(op: Stated, given: Mapping[str, Array], dtypes: Mapping[str, DType]) -> list[Result]:
    """For each output. `given` has the operands that the reference reads, and stays as it is."""
    first = _called(op, given, dtypes, _FILLS[0])
    for role, values in first.items():
        if values.shape != op._shapes[role]:
            wanted = f"{role.shape!r} is {list(op._shapes[role])}"
            hint = "; a size may depend on listed values, but not on data" if op._signature.returned else ""
            _refuse(op, dtypes, f"gives {role.name} the shape {list(values.shape)}, where {wanted}{hint}")
    # It may have written the very bits that were there, which only a second run can tell.
    is_filled = {role: _holds(first[role], _FILLS[0]) for role in first if _is_filled(op, role)}
    if not any(mask.any() for mask in is_filled.values()):
        return list(map(Result, first.values()))
    second = _called(op, given, dtypes, _FILLS[1])
    left = {role: mask & _holds(second[role], _FILLS[1]) for role, mask in is_filled.items()}
    left = {role: np.asarray(mask) for role, mask in left.items() if mask.any()}
    for role, mask in left.items():
        if not (isinstance(role, Out) and role.partial):
            place = ",".join(map(str, np.unravel_index(np.argmax(mask), mask.shape)))
            advice = "make it InOut if the rest must stay, or give it partial=True if the rest may hold anything"
            _refuse(op, dtypes, f"does not write {role.name}[{place}]; {advice}")
    return [Result(values, left.get(role)) for role, values in first.items()]


def results_of_inputs(op: Stated, inputs: Sequence[Array]) -> list[Array]:
    """Each output has its default dtype."""
    given = {role.name: array for role, array in zip(op._shapes, inputs, strict=False)}
    shared = [
        array.dtype
        for role, array in zip(op._shapes, inputs, strict=False)
        if role.dtype is None and not role.is_listed
    ]
    dtypes = {
        role.name: TYPES[own[0]].dtype if (own := own_dtypes(op, role)) else [*shared, inputs[0].dtype][0]
        for role in op._shapes
    }
    dtypes |= {name: array.dtype for name, array in given.items()}
    return [result.values for result in results_of(op, given, dtypes)]


def require_steady(op: Stated, given: Mapping[str, Array], dtypes: Mapping[str, DType]) -> None:
    """That the results follow from the operands that are read, and from nothing else."""
    second = _called(op, given, dtypes, _FILLS[1])
    for role, (values, is_left) in zip(second, results_of(op, given, dtypes), strict=True):
        differs = _bits(values) != _bits(second[role])
        if (differs if is_left is None else differs & ~is_left).any():
            causes = "it reads an Out before writing it, returns memory that it has not written, or draws at random"
            _refuse(op, dtypes, f"gives {role.name} other values when it runs again: {causes}")


def with_returned_sizes(op: Stated, given: Mapping[str, Array], dtypes: Mapping[str, DType]) -> Stated:
    found: dict[str, Any] = {}
    for role, values in _called(op, given, dtypes, _FILLS[0]).items():
        try:
            found = extents_by_name(role, values.shape) | found
        except ValueError:
            _refuse(op, dtypes, f"gives {role.name} the shape {list(values.shape)}, which is not {role.shape!r}")
    return replace(op, **{name: found[name] for name in op._signature.returned if name in found})


def _called(op: Stated, given: Mapping[str, Array], dtypes: Mapping[str, DType], fill: int) -> dict[Role, Array]:
    arrays = {name: np.array(array, order="C") for name, array in given.items()}
    for role, shape in op._shapes.items():
        if _is_filled(op, role):
            arrays[role.name] = np.empty(shape, dtypes[role.name])
            arrays[role.name].reshape(-1).view(np.uint8)[...] = fill
    arrays = called_in_place(op, arrays, dtypes)
    for role in op._shapes:
        if not role.is_written and arrays[role.name].tobytes() != given[role.name].tobytes():
            _refuse(op, dtypes, f"changes {role.name}; make that InOut if the kernel changes it too")
    return {role: np.asarray(arrays[role.name], order="C") for role in op._shapes if role.is_written}


def called_in_place(op: Stated, arrays: Mapping[str, Array], dtypes: Mapping[str, DType]) -> dict[str, Array]:
    """Gives the reference these very arrays, and adds the outputs that it returns."""
    stated, arrays = op._signature, dict(arrays)
    absent = dict.fromkeys(role.name for role in stated.roles if role not in op._shapes)
    unlisted = [role.name for role in stated.roles if role.is_written and role.name not in stated.reference.names]
    try:
        operands = {name: as_torch(array) for name, array in arrays.items()} if stated.arrays == "torch" else arrays
        with np.errstate(all="ignore"):
            returned = stated.reference({**stated.as_given(op._sizes), **absent, **operands})
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        _refuse(op, dtypes, raised(error, depth=2))
    try:
        arrays |= {name: as_numpy(result) for name, result in results_by_name(returned, unlisted, absent).items()}
    except (TypeError, ValueError) as error:
        _refuse(op, dtypes, f"is at fault: {error}")
    if not unlisted and any(_is_another_array(result, operands.values()) for result in as_results(returned)):
        outputs = ", ".join(role.name for role in op._shapes if role.is_written)
        _refuse(op, dtypes, f"returns a new array, where it must write {outputs} in place, as in `out[...] = result`")
    for role in op._shapes:
        array = arrays[role.name]
        if stated.arrays == "torch" and array.dtype == np.uint8 and BY_DTYPE[dtypes[role.name]].is_packed:
            array = arrays[role.name] = array.view(dtypes[role.name])
        if array.dtype != dtypes[role.name]:
            _refuse(op, dtypes, f"gives {role.name} the dtype {array.dtype}, where it is {dtypes[role.name]}")
    return arrays


def _is_another_array(result: Any, operands: Iterable[Any]) -> bool:
    """A view of an operand is not: a function that writes in place often returns what it has written."""
    if not getattr(result, "ndim", 0) or 0 in result.shape:
        return False
    return not any(np.may_share_memory(as_numpy(result), as_numpy(operand)) for operand in operands)


def _is_filled(op: Stated, role: Role) -> bool:
    return not role.is_read and role.name in op._signature.reference.names


def _bits(values: Array) -> Array:
    return BY_DTYPE[values.dtype].bits_of(values)


def _holds(values: Array, fill: int) -> Array:
    return np.asarray(_bits(values) == _bits(np.full(values.itemsize, fill, np.uint8).view(values.dtype))[0])


def _refuse(op: Stated, dtypes: Mapping[str, DType], problem: str) -> NoReturn:
    operands = ", ".join(f"{role.name} {dtypes[role.name]}" for role in op._shapes)
    raise UnfitReference(f"op {op.name}: its reference {problem}\n  for {op_in_words(op)} with {operands}") from None
