"""Named features of a case. Triggers and known failures are conditions over these, so their names are for good."""

from collections.abc import Callable, Container, Sequence
from math import gcd, prod

import numpy as np

from tensor_conformance._model.case import Case, Steps, TensorSpec
from tensor_conformance._model.operands import aliasing_of
from tensor_conformance._model.properties import (
    aliasing_in,
    converted_types,
    has_empty_tensor,
    has_one_layout,
    has_raw_arguments,
    is_dynamic,
)
from tensor_conformance.layouts._base import C, H, W, blocks_of, extent
from tensor_conformance.ops import Overlapping
from tensor_conformance.ops._base import Box, Traits, dims_named_by, may_retype
from tensor_conformance.ops._values import Coordinates, Indices

# Part of the names of some traits, and so the same in every layout. The traits about blocks follow the layout instead.
_VECTOR, _WARP, _VECTOR_BYTES = 4, 32, 16
_INT32_BITS = 31  # smaller offsets count as this wide, so that these traits say nothing of an ordinary case
_LARGEST_GROUP = 1024  # of the work groups that devices allow


def traits_of(steps: Steps) -> Traits:
    """Of the last step. Where two traits explain a failure equally well, the earlier one is named."""
    case = steps[-1]
    source, target = case._lead, case.outputs[0]
    op = case.op.normalized(case._shapes)
    boxes = op.boxes(case._shapes)
    before: Traits = {
        "earlier_steps": len(steps) - 1,
        "empty": has_empty_tensor(case),
        "rank": len(source.shape),
        "layout": source.layout.kind,
        "packing": source.layout.variant_name(),
        "output_layout": target.layout.kind,
        "output_packing": target.layout.variant_name(),
        "element_bytes": case.dtype.itemsize,
        "dtype_class": case._type.category,
        "dtype": case._type.name,
        **_offset_traits(case, case.inputs or case.outputs, ""),
        **_offset_traits(case, case.outputs, "output_"),
        **_operand_traits(case),
        **_lane_traits(case, boxes),
    }
    after: Traits = {
        **_dim_traits(case),
        "raw_arguments": has_raw_arguments(case),
        "inputs": len(case.inputs),
        "outputs": len(case.outputs),
        "output_rank": len(target.shape),
        "mixed_layouts": not has_one_layout(case),
        "dynamic": is_dynamic(case),
        **_shape_traits(source, ""),
        **_shape_traits(target, "output_"),
        "has_unit_dim": 1 in source.shape,
        "row_bytes_mod_16": extent(source.shape, W) * case.dtype.itemsize % _VECTOR_BYTES,
        "step_change": difference(*steps[-2:]) if len(steps) > 1 else "none",
        "element_bits": case._type.bits,
        **_layout_traits(source, "", max((_block_phase(source, box.source) for box in boxes), default=0)),
        **_layout_traits(target, "output_", max((_block_phase(target, box.destination) for box in boxes), default=0)),
        "storage_bytes_mod_16": source._storage_size() * case._type.bits // 8 % _VECTOR_BYTES,
    }
    own = {f"op_{name}" if name in before or name in after else name: v for name, v in op.traits(case._shapes).items()}
    return before | own | after | knob_traits(case, before | own | after)


def knob_traits(case: Case, taken: Container[str] = ()) -> Traits:
    named = ((f"knob_{name}" if name in taken else name, value) for name, value in case.knobs)
    return {name: value if isinstance(value, int) else str(value) for name, value in named}


def _offset_traits(case: Case, specs: Sequence[TensorSpec], prefix: str) -> Traits:
    """The width of the largest offset into any of these tensors."""
    last_slots = [(max(spec._storage_size() - 1, 0), case._type_of(spec).bits) for spec in specs]
    in_elements, in_bytes = max(slot for slot, _ in last_slots), max(slot * bits // 8 for slot, bits in last_slots)
    return {
        f"{prefix}offset_bits": max(in_elements.bit_length(), _INT32_BITS),
        f"{prefix}byte_offset_bits": max(in_bytes.bit_length(), _INT32_BITS),
    }


def _operand_traits(case: Case) -> Traits:
    """Only for the ops that can have such operands."""
    if case._index:
        return _index_traits(case, case._index)
    if may_retype(type(case.op)):
        return _conversion_traits(case)
    return {"aliasing": aliasing_in(case), **_shift_traits(case)} if aliasing_of(type(case.op)) else {}


def _index_traits(case: Case, spec: TensorSpec) -> Traits:
    rule, written = case._operands.rule(1), case._indices()
    assert isinstance(rule, (Indices, Coordinates))
    rules, indices = rule.places, np.asarray(rule.places_of(written))
    lines = rules.lines(indices) if indices.size else indices.reshape(0, 0)
    steps = np.diff(lines)
    return {
        "negative_index": bool((written < 0).any()),
        "index_dtype": spec._dtype_name(),
        "index_rank": len(spec.shape),
        "index_count": indices.size,
        "largest_index": int(indices.max(initial=0)),
        "repeats_index": not np.diff(np.sort(lines)).all(),
        "indices_sorted": bool((steps >= 0).all()),
        "indices_consecutive": bool((steps == 1).all()),
        "indices_reversed": bool(steps.any() and (steps <= 0).all()),
        "has_first_index": bool((indices == 0).any()),
        "has_last_index": bool((indices == rules.limit - 1).any()),
        "index_layout": spec.layout.kind,
        "index_storage_offset": getattr(spec.layout, "offset", 0) if spec.layout.has_gaps else 0,
    }


def _conversion_traits(case: Case) -> Traits:
    result = case._type_of(case.outputs[0])
    return {
        "conversions": len(converted_types(case)),
        "narrows": any(element.bits < case._type.bits for element in converted_types(case)),
        "output_dtype_class": result.category,
        "output_element_bytes": result.dtype.itemsize,
        "output_dtype": result.name,
    }


def _shift_traits(case: Case) -> Traits:
    """Of a copy that can be within one tensor, where its direction decides which order of reads and writes is safe."""
    if not isinstance(case.op, Overlapping):
        return {}
    (box,) = case.op.boxes(case._shapes)
    return {"copies_forwards": box.destination > box.source}


def _shape_traits(spec: TensorSpec, prefix: str) -> Traits:
    shape, elements = spec.shape, prod(spec.shape)
    traits: Traits = {
        "elements": elements,
        "packed_extent_mod_4": extent(shape, spec.layout.fastest_dim) % _VECTOR,
        "width": extent(shape, W),
        "height": extent(shape, H),
        "channels": extent(shape, C),
        "batches": prod(shape[:C]),
        "rows": prod(shape[:W]),
        "largest_extent": max(shape, default=1),
        "long_dims": sum(n > 1 for n in shape),
        "padded": spec._storage_size() > elements,
        "storage_offset": getattr(spec.layout, "offset", 0) if spec.layout.has_gaps else 0,
        "first_extent_mod_4": shape[0] % _VECTOR if shape else 1,
        "elements_mod_4": elements % _VECTOR,
        "elements_alignment": gcd(elements, _LARGEST_GROUP),
        "width_mod_32": extent(shape, W) % _WARP,
        "height_mod_32": extent(shape, H) % _WARP,
    }
    return {prefix + name: value for name, value in traits.items()}


def _layout_traits(spec: TensorSpec, prefix: str, offset_in_block: int) -> Traits:
    blocks = [(extent(spec.shape, dim), size) for dim, size in _blocks(spec).items()]
    traits: Traits = {
        "negative_strides": spec.layout.runs_backwards,
        "zero_padded": spec.layout.pads_with_zeros,
        "blocks_across": max(-(-length // size) for length, size in blocks),
        "partial_block": any(length % size for length, size in blocks),
        "block_tail": blocks[0][0] % blocks[0][1],
        "offset_in_block": offset_in_block,
    }
    return {prefix + name: value for name, value in traits.items()}


def _blocks(spec: TensorSpec) -> dict[int, int]:
    """Vectors stand in where a layout has none. These traits then only repeat earlier ones, which triggers prefer."""
    return blocks_of(spec.layout) or {spec.layout.fastest_dim: _VECTOR}


def _block_phase(spec: TensorSpec, offset: tuple[int, ...]) -> int:
    return max((offset[dim] % size for dim, size in _blocks(spec).items() if -dim <= len(offset)), default=0)


def _lane_traits(case: Case, boxes: list[Box]) -> Traits:
    """For ops that copy boxes: where they start and end along the packed dim. Of several boxes, the most extreme."""
    if not boxes:
        return {}
    source_dim, target_dim = case.inputs[0].layout.fastest_dim, case.outputs[0].layout.fastest_dim

    def start(offset: tuple[int, ...], dim: int) -> int:
        return offset[dim] % _VECTOR if -dim <= len(offset) else 0

    ends = [start(box.destination, target_dim) + extent(box.extent, target_dim) for box in boxes]
    return {
        "source_lane_offset": max(start(box.source, source_dim) for box in boxes),
        "destination_lane_offset": max(start(box.destination, target_dim) for box in boxes),
        "crosses_texel": max(ends) > _VECTOR,
        "ends_inside_texel": any(end % _VECTOR for end in ends),
        "lane_offsets_differ": any(start(b.source, source_dim) != start(b.destination, target_dim) for b in boxes),
        "source_offset": max(max(box.source, default=0) for box in boxes),
        "destination_offset": max(max(box.destination, default=0) for box in boxes),
    }


def _dim_traits(case: Case) -> Traits:
    op, rank = case.op, case.op.axis_count(len(case._lead.shape))
    if not op.axis_fields:
        return {}
    dims = dims_named_by(op)
    traits: Traits = {"negative_dim": min(dims, default=0) < 0}
    if [getattr(op, field) for field in op.axis_fields] == dims[:1]:  # one field, and not a list
        depth = rank - dims[0] % rank
        traits |= {"along_packed_dim": depth == -case.inputs[0].layout.fastest_dim, "dim_from_last": depth - 1}
        traits["along_first_dim"] = depth == rank
    return traits


def difference(before: Case, after: Case) -> str:
    parts: dict[str, Callable[[Case], object]] = {
        "op": lambda case: case.op.name,
        "dtype": lambda case: case.dtype,
        "rank": lambda case: len(case._lead.shape),
        "shape": lambda case: case._shapes,
        "layout": lambda case: ([s.layout for s in case.inputs], {s.layout for s in case.outputs}),
        "arguments": lambda case: case.op,
        "aliasing": lambda case: [spec.same_as for spec in case._tensors],
        "index dtype": lambda case: case._index and case._index.dtype,
        "indices": lambda case: [spec.values for spec in case._tensors],
        "knobs": lambda case: case.knobs,
        "constants": lambda case: [spec.constant for spec in case.inputs],
        "symbols": lambda case: ([spec.symbols for spec in case.inputs], case.expressions),
    }
    return next((name for name, part in parts.items() if part(before) != part(after)), "data")
