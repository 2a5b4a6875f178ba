"""Traits of a single dim: where it is, how it is stored, and what the op does along it."""

from collections.abc import Container, Iterator, Sequence
from functools import cache
from itertools import combinations

from tensor_conformance._diagnose.traits.movement import permutation_of, touched_dims
from tensor_conformance._model.addressing import strides_of
from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance.layouts._base import blocks_of, extent
from tensor_conformance.ops import CopyOffset, Op, Roll, Slice
from tensor_conformance.ops._base import Traits

AGAINST = "_against_"  # in the name of a trait that compares two lengths along a dim
LESS, EQUAL, MORE = "less", "equal", "more"

# The dims whose traits are a case's own too, under such names as `last_dim.step`, and the trait that tells each.
POSITIONS: dict[str, tuple[str, int]] = {
    "last_dim": ("from_last", 0),
    "second_last_dim": ("from_last", 1),
    "third_last_dim": ("from_last", 2),
    "first_dim": ("number", 0),
    "second_dim": ("number", 1),
    "packed_dim": ("packed", True),
    "output_packed_dim": ("output_packed", True),
}
_REPEAT_THE_OUTPUT_SHAPE = ("shape", "dst_shape")  # of `per_dim_fields`


def dim_traits(case: Case, op: Op) -> list[Traits]:
    """For each dim of the first input, and each that a broadcast adds to it. `op` is the case's own, normalised."""
    source, target = case.inputs[0], case.outputs[0]
    rank = max(len(source.shape), len(target.shape) if op.per_dim_fields else 0)
    touched = {dim - len(source.shape) for dim in touched_dims(case, op)}
    inputs, outputs = _storage_traits(source, rank, ""), _storage_traits(target, rank, "output_")
    permutation = permutation_of(op, rank)
    dims = []
    for number, dim in enumerate(range(-rank, 0)):
        is_added = -dim > len(source.shape)
        traits: Traits = {"number": number, "from_last": -dim - 1, "touched": is_added or dim in touched}
        traits |= inputs[dim]
        lengths = {"extent": extent(source.shape, dim)}
        if permutation is not None:
            traits |= outputs[permutation.index(number)] | {"output_from_last": rank - 1 - permutation.index(number)}
        elif len(target.shape) == rank:  # otherwise no dim of the output is this one
            traits |= outputs[dim]
            lengths["output_extent"] = target.shape[dim]
        arguments = _arguments(op, source, dim)
        lengths |= {name: abs(value) for name, value in arguments.items()}
        dims.append(
            traits
            | arguments
            | _consequences(op, source, dim)
            | _as_written(case.op, source, dim)
            | dict(_comparisons(lengths))
        )
    return dims


def position_traits(dims: Sequence[Traits], taken: Container[str]) -> Traits:
    """Not for a position whose name is `taken` by a trait of someone's op."""
    return {
        _at(position, name): value
        for position, (mark, there) in POSITIONS.items()
        if position not in taken
        for dim in dims
        if dim.get(mark) == there
        for name, value in dim.items()
    }


@cache
def _at(position: str, trait: str) -> str:
    """A diagnosis keeps thousands of cases, which so share their names."""
    return f"{position}.{trait}"


def _storage_traits(spec: TensorSpec, rank: int, prefix: str) -> list[Traits]:
    blocks, strides = blocks_of(spec.layout), strides_of(spec.shape, spec.layout)
    dims = []
    for dim in range(-rank, 0):
        length, block = extent(spec.shape, dim), blocks.get(dim, 1)
        traits: Traits = {"extent": length, "packed": dim == spec.layout.fastest_dim, "block": block}
        traits["partial_block"] = length % block > 0
        if strides and length > 1:  # otherwise no kernel can tell what it is
            traits["stride"] = strides[dim]
        dims.append({prefix + name: value for name, value in traits.items()})
    return dims


def _arguments(op: Op, source: TensorSpec, dim: int) -> dict[str, int]:
    if isinstance(op, Slice):
        start, _, step = op.ranges(source.shape)[dim]
        return {"start": start, "step": step}
    if isinstance(op, Roll):
        pairs = zip(op.dims, op.shifts, strict=True)
        return {"shift": sum(shift for rolled, shift in pairs if rolled == dim + len(source.shape))}
    if isinstance(op, CopyOffset):
        offsets = {"source_offset": op.src_offset[dim], "destination_offset": op.dst_offset[dim]}
        return {"copied": op.extent[dim], **offsets}
    lists = {field: getattr(op, field) for field in op.per_dim_fields if field not in _REPEAT_THE_OUTPUT_SHAPE}
    return {field: values[dim] for field, values in lists.items() if -dim <= len(values) and type(values[dim]) is int}


def _consequences(op: Op, source: TensorSpec, dim: int) -> Traits:
    """What a kernel works out from the arguments, and then branches on."""
    length = extent(source.shape, dim)
    if isinstance(op, Roll):
        return {"net_shift": _arguments(op, source, dim)["shift"] % max(length, 1)}
    if isinstance(op, Slice):
        start, count, step = op.ranges(source.shape)[dim]
        end = max(start, start + (count - 1) * step) + 1
        return {"step_size": abs(step), "source_end": end, "source_left": length - end}
    if isinstance(op, CopyOffset):
        source_end, destination_end = op.src_offset[dim] + op.extent[dim], op.dst_offset[dim] + op.extent[dim]
        return {
            "source_end": source_end,
            "source_left": length - source_end,
            "destination_end": destination_end,
            "destination_left": op.dst_shape[dim] - destination_end,
        }
    return {}


def _as_written(op: Op, source: TensorSpec, dim: int) -> Traits:
    """What normalising the arguments would hide."""
    if isinstance(op, Roll):
        pairs = zip(op.dims, op.shifts, strict=True)
        return {"negative_shift": any(by < 0 and (rolled - dim) % len(source.shape) == 0 for rolled, by in pairs)}
    if not isinstance(op, Slice):
        return {}
    traits: Traits = {}
    for name, bound in ("start", op.starts[dim]), ("stop", op.stops[dim]):
        traits |= {f"omitted_{name}": bound is None, f"negative_{name}": (bound or 0) < 0}
        traits[f"{name}_out_of_range"] = abs(bound or 0) > source.shape[dim]
    return traits


def _comparisons(lengths: dict[str, int]) -> Iterator[tuple[str, str]]:
    for (first, a), (second, b) in combinations(lengths.items(), 2):
        yield f"{second}{AGAINST}{first}", LESS if b < a else EQUAL if b == a else MORE
