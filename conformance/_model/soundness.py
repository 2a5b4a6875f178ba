"""Tries someone's ops and layouts before any kernel meets them, since a broken one would be blamed on the backend."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

from tensor_conformance import layouts, ops
from tensor_conformance._basics.caching import cached
from tensor_conformance._basics.choices import Choices, Fixed
from tensor_conformance._basics.dtypes import TYPES, Array, ElementType
from tensor_conformance._basics.errors import BadInput, raised
from tensor_conformance._basics.fields import MAX_RANK, Shape, field_types, fields_of, with_extent
from tensor_conformance._model.case import Case
from tensor_conformance._model.operands import Operands, allowed_dtypes, holding, typed
from tensor_conformance._model.probing import arrays_of, dtypes_of, measured, reference_of, varied, written_counts
from tensor_conformance._model.supports import Supports
from tensor_conformance._model.tensor_spec import TensorSpec
from tensor_conformance._model.vocabulary import Vocabulary
from tensor_conformance.layouts._base import blocks_of, checked_positions
from tensor_conformance.ops._base import Call, may_retype
from tensor_conformance.ops._from_arguments import probe
from tensor_conformance.ops._signatures.op import Stated
from tensor_conformance.ops._signatures.reference import require_steady
from tensor_conformance.ops._signatures.sizes import drawn, largest

_SMALL_SHAPE = (1, 2, 1, 2, 2, 3, 2, 5)
_LARGEST_PROBE = 1 << 22  # slots; the positions of every later shape are checked as it comes up
_LARGEST_OPERAND = 1 << 28  # elements; the reference runs on real arrays
_FLOAT = TYPES["float32"]
_FIRST_NUMBER = _FLOAT.to_bits(1000.5)  # as bits. Those that follow it are distinct fractions, unlike any pad value.
_SIGNATURE_PROBES, _MOST_SIGNATURE_PROBES = 8, 64  # for each dtype; the second where none has written anything yet
_DRAWN_CALLS = 3  # at each rank, of an op that has its own `draw`


def require_sound(rows: Sequence[Supports]) -> None:
    """Raises `BadInput` with the class and the reason."""
    own = Vocabulary.of(rows).own
    for op in (op for op in own if issubclass(op, ops.Op)):
        if not issubclass(op, Stated):
            _require_sound_op(op)
            continue
        for row in (row for row in rows if op in row.ops):
            for dtype in row._dtypes_of(op):
                _require_sound_signature(op, dtype, row.index_dtypes[0])
    declared = ((row, layout) for row in rows for layout in row._all_layouts)
    for family in (family for row, layout in declared for family in layout.families(layout, row)):
        if type(family.example) in own:
            _require_sound_layout(family.example)


@cached
def _require_sound_signature(op_type: type[Stated], dtype: str, index_dtype: str) -> None:
    """Runs its reference on a few small cases. Each case of a run is held to the same rules, but for steadiness."""
    element, reasons, writes = TYPES[dtype], list[str](), False
    for number in range(_MOST_SIGNATURE_PROBES):
        if len(reasons) == number == _SIGNATURE_PROBES:
            raise BadInput(f"op {op_type.name} has no case: {reasons[0]}")
        if writes and number >= _SIGNATURE_PROBES:
            return
        try:
            operands = _some_operands(op_type, element, index_dtype, Fixed(number))
        except ValueError as error:
            reasons.append(str(error))
            continue
        assert isinstance(operands.op, Stated)
        require_steady(operands.op, arrays_of(operands, element.dtype, varied), dtypes_of(operands, element.dtype))
        writes = writes or any(written_counts(operands, element.dtype))
    if not writes:
        outputs = " or ".join(role.name for role in op_type._signature.roles if role.is_written)
        hint = "`a[indices][...] = b` and `a = b` leave `a` as it was"
        raise BadInput(f"op {op_type.name}: its reference never writes an element of {outputs}; {hint}")


def _some_operands(op_type: type[Stated], element: ElementType, index_dtype: str, choices: Choices) -> Operands:
    """Raises `ValueError` where these choices give none."""
    if (sizes := drawn(op_type._signature, choices, {})) is None:
        raise ValueError(f"no sizes were found that meet {', '.join(rule.quoted for rule in op_type._signature.rules)}")
    op = op_type(**sizes)
    if largest(op_type._signature, sizes) > _LARGEST_OPERAND:
        raise ValueError(f"an operand has over {_LARGEST_OPERAND:,} elements even for {op!r}")
    operands = Operands(op, op._roles(0, 0), ())
    for position, (role, shape) in enumerate(op._shapes.items()):
        own = index_dtype if role.is_indexing else choices.pick(allowed_dtypes(op, role) or [None])
        spec = typed(op, role, TensorSpec(shape, dtype=own), element)
        operands = operands.with_spec(position, spec)
        if role.is_listed and (values := operands.rule(position).drawn(choices, True)) is not None:
            operands = operands.with_spec(position, holding(spec, values))
    # With the sizes that only the reference can tell, the outputs have other shapes.
    final = measured(operands, element.dtype)
    for position, shape in enumerate(final.infer_shapes(()), start=len(final.input_shapes(()))):
        if shape != (spec := operands.specs[position]).shape:
            operands = operands.with_spec(position, TensorSpec(shape, dtype=spec.dtype))
    return operands._replace(op=final)


@cached
def _require_sound_layout(layout: layouts.Layout) -> None:
    for shape in _shapes_for(layout):
        try:
            layout.check(shape, TYPES[next(iter(layout.dtypes), "float32")].dtype)
        except ValueError:
            continue  # it says itself that it cannot hold this one
        try:
            checked_positions(layout, shape)
        except BadInput as error:
            advice = "; if it holds only some ranks, list them in `ranks`" if len(shape) < 2 else ""
            raise BadInput(f"{error}{advice}") from None


def _shapes_for(layout: layouts.Layout) -> Iterator[Shape]:
    """At each rank: a small one, an empty one, and each side of each block's edge."""
    for rank in (rank for rank in range(MAX_RANK + 1) if rank in layout.ranks):
        small = _SMALL_SHAPE[MAX_RANK - rank :]
        yield small
        yield from (with_extent(small, dim, 0) for dim in {0, rank - 1} if rank)
        for (dim, size), beside in product(blocks_of(layout).items(), (-1, 0, 1)):
            if -dim <= rank and prod(small) * prod(layout.block_shape) <= _LARGEST_PROBE:
                yield with_extent(small, dim, size + beside)


@cached
def _require_sound_op(op_type: type[ops.Op]) -> None:
    calls = list(_calls_of(op_type))
    if not calls:
        misfits = _misfits(op_type) if _draws_from_arguments(op_type) else []
        reason = misfits[0] if misfits else "`arguments` gave nothing for any shape that was tried"
        raise BadInput(f"op {op_type.__name__} has no case: {reason}")
    for op, shapes in calls:
        if field := field_against_its_annotation(op):
            value, annotation = getattr(op, field), field_types(op_type)[field]
            raise BadInput(
                f"op {op_type.__name__}: the field {field} is {value!r}, where its annotation is {annotation}"
            )
        if not op._computes and not may_retype(op_type):
            _require_only_moves(op, shapes)
    _require_steady_traits(op_type, calls)


def _require_steady_traits(op_type: type[ops.Op], calls: Sequence[Call]) -> None:
    try:
        traits = [op.normalized(shapes).traits(shapes) for op, shapes in calls]
        forms = {frozenset((name, type(value)) for name, value in one.items()) for one in traits}
    except Exception as error:
        raise BadInput(f"op {op_type.__name__}: traits {raised(error)}") from None
    if len(forms) > 1 or any(kind not in (int, bool, str) for form in forms for _, kind in form):
        raise BadInput(
            f"op {op_type.__name__}: traits must give ints, bools and strings, "
            f"with the same names and types in every case; one case has {traits[-1]}"
        )


def untested_arguments(rows: Sequence[Supports]) -> list[str]:
    """A warning for each op whose reference refuses some of what its `arguments` offers."""
    own = (op for op in Vocabulary.of(rows).own if issubclass(op, ops.Op) and _draws_from_arguments(op))
    return [
        f"op {op.__name__}: some of what `arguments` offers is not tested, since {misfits[0]}"
        for op in own
        if (misfits := _misfits(op))
    ]


def _misfits(op_type: type[ops.Op]) -> list[str]:
    return [misfit for rank in range(MAX_RANK + 1) for misfit in probe(op_type, rank, False).misfits]


def _draws_from_arguments(op_type: type[ops.Op]) -> bool:
    return next(base for base in op_type.__mro__ if "draw" in vars(base)) is ops.Op


def _calls_of(op_type: type[ops.Op]) -> Iterator[Call]:
    for rank in range(MAX_RANK + 1):
        if _draws_from_arguments(op_type):
            yield from probe(op_type, rank, False).calls
        elif ranks := list(op_type.output_ranks(rank, False, False)):
            frame = ops.Frame(_SMALL_SHAPE[MAX_RANK - rank :], None, _FLOAT.dtype, ranks, op_type.input_counts[0])
            yield from filter(None, (op_type.draw(Fixed(number), frame) for number in range(_DRAWN_CALLS)))


def field_against_its_annotation(op: ops.Op) -> str | None:
    """The first, if there is one. Case files are read by the annotations."""
    for field, value in fields_of(op).items():
        try:
            if field not in op.value_fields:
                _adapter(field_types(type(op))[field]).validate_python(value, strict=True)
        except ValueError:
            return field
    return None


@cached
def _adapter(annotation: Any) -> Any:
    from pydantic import TypeAdapter  # slow to import, and a worker has no use for it

    return TypeAdapter(annotation)


def _require_only_moves(op: ops.Op, shapes: Sequence[Shape]) -> None:
    """Each output element must be one input element, the same whatever the data, or else a constant."""
    listed = _some_values(op, shapes)
    given, shapes = shapes, [shape for position, shape in enumerate(shapes) if position not in listed]
    count = sum(map(prod, shapes))
    numbered = np.arange(_FIRST_NUMBER, _FIRST_NUMBER + count, dtype=_FLOAT.raw)
    # In the opposite order, of either sign, and with the values that arithmetic changes.
    other = numbered[::-1] ^ (np.arange(count, dtype=_FLOAT.raw) % 2 * _FLOAT.sign)
    other[::3] = np.resize(np.array(_FLOAT.specials, _FLOAT.raw), len(other[::3]))
    for first, second in zip(*(_results(op, shapes, bits, listed) for bits in (numbered, other)), strict=True):
        source = first.astype(np.int64) - _FIRST_NUMBER
        is_moved = (source >= 0) & (source < count)
        expected = np.where(is_moved, other[source * is_moved], first) if count else first
        if second.shape != first.shape or (second != expected).any():
            raise BadInput(
                f"op {type(op).__name__}: its reference computes, for {op!r} on {[list(shape) for shape in given]}. "
                "Each output element must be an input element, bit for bit and whatever the data, or a constant"
            )


def _some_values(op: ops.Op, shapes: Sequence[Shape]) -> dict[int, Array]:
    """Of its indices and masks, by position."""
    if not any(role.is_listed for role in op._declared_roles()):
        return {}
    operands = Case(op, "float32", list(map(TensorSpec, shapes)))._operands
    return {position: operands.values(position) for position in operands.listed}


def _results(op: ops.Op, shapes: Sequence[Shape], bits: Array, listed: dict[int, Array]) -> list[Array]:
    pieces = np.split(bits.view(_FLOAT.dtype), np.cumsum([prod(shape) for shape in shapes])[:-1])
    inputs = [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
    for position, values in listed.items():
        inputs.insert(position, values)
    with np.errstate(all="ignore"):
        return [result.view(_FLOAT.raw) for result in reference_of(op, inputs)]
