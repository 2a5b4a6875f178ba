"""Named features of a case. Triggers and known failures are conditions over these, so their names are for good."""

from collections.abc import Callable
from math import gcd, prod

from tensor_conformance._case import Case, Steps, TensorSpec
from tensor_conformance._dtypes import MANTISSA_BITS, NAMES
from tensor_conformance._supports import is_uniform
from tensor_conformance.layouts._base import C, H, W, extent
from tensor_conformance.layouts._packed import LANES
from tensor_conformance.layouts._paged import TILE
from tensor_conformance.ops._base import Traits

_LARGEST_GROUP = 1024


def traits_of(steps: Steps) -> Traits:
    """Of the last step. Where two traits explain a failure equally well, the earlier one is named."""
    case = steps[-1]
    source, target = case.inputs[0], case.outputs[0]
    op = case.op.normalized(case._shapes)
    return {
        "earlier_steps": len(steps) - 1,
        "empty": case._is_empty(),
        "rank": len(source.shape),
        "layout": source.layout.kind,
        "packing": source.layout._variant(),
        "output_layout": target.layout.kind,
        "output_packing": target.layout._variant(),
        "element_bytes": case.dtype.itemsize,
        "dtype_class": "float" if case.dtype in MANTISSA_BITS else "bool" if case.dtype.kind == "b" else "integer",
        "dtype": NAMES[case.dtype],
        **_offset_traits(case),
        **op._traits(case._shapes),
        **_dim_traits(case),
        "raw_arguments": op is not case.op,
        "inputs": len(case.inputs),
        "outputs": len(case.outputs),
        "output_rank": len(target.shape),
        "mixed_layouts": not is_uniform(case),
        "dynamic": case._is_dynamic(),
        **_shape_traits(source, ""),
        **_shape_traits(target, "output_"),
        "has_unit_dim": 1 in source.shape,
        "row_bytes_mod_16": extent(source.shape, W) * case.dtype.itemsize % 16,
        "step_change": _difference(*steps[-2:]) if len(steps) > 1 else "none",
    }


def _shape_traits(spec: TensorSpec, prefix: str) -> Traits:
    shape, elements = spec.shape, prod(spec.shape)
    traits: Traits = {
        "elements": elements,
        "packed_extent_mod_4": extent(shape, spec.layout._lane_dim()) % LANES,
        "width": extent(shape, W),
        "height": extent(shape, H),
        "channels": extent(shape, C),
        "batches": prod(shape[:C]),
        "rows": prod(shape[:W]),
        "largest_extent": max(shape, default=1),
        "long_dims": sum(n > 1 for n in shape),
        "padded": spec._storage_size() > elements,
        "storage_offset": getattr(spec.layout, "offset", 0),
        "first_extent_mod_4": shape[0] % LANES if shape else 1,
        "elements_mod_4": elements % LANES,
        "elements_alignment": gcd(elements, _LARGEST_GROUP),
        "width_mod_32": extent(shape, W) % TILE,
        "height_mod_32": extent(shape, H) % TILE,
    }
    return {prefix + name: value for name, value in traits.items()}


def _offset_traits(case: Case) -> Traits:
    """For ops that copy boxes: where they start and end along the packed dim. Of several boxes, the most extreme."""
    boxes = case.op.normalized(case._shapes)._boxes(case._shapes)
    if not boxes:
        return {}
    source_dim, target_dim = case.inputs[0].layout._lane_dim(), case.outputs[0].layout._lane_dim()

    def start(offset: tuple[int, ...], dim: int) -> int:
        return offset[dim] % LANES if -dim <= len(offset) else 0

    ends = [start(box.destination, target_dim) + extent(box.extent, target_dim) for box in boxes]
    return {
        "source_lane_offset": max(start(box.source, source_dim) for box in boxes),
        "destination_lane_offset": max(start(box.destination, target_dim) for box in boxes),
        "crosses_texel": max(ends) > LANES,
        "ends_inside_texel": any(end % LANES for end in ends),
        "lane_offsets_differ": any(start(b.source, source_dim) != start(b.destination, target_dim) for b in boxes),
        "source_offset": max(max(box.source, default=0) for box in boxes),
        "destination_offset": max(max(box.destination, default=0) for box in boxes),
    }


def _dim_traits(case: Case) -> Traits:
    op, rank = case.op, case.op._axis_count(len(case.inputs[0].shape))
    values = [getattr(op, field) for field in op._axis_fields]
    if not values:
        return {}
    dims = [dim for value in values for dim in (value if isinstance(value, tuple) else (value,))]
    traits: Traits = {"negative_dim": min(dims, default=0) < 0}
    if values == dims[:1]:
        depth = rank - dims[0] % rank
        traits |= {"along_packed_dim": depth == -case.inputs[0].layout._lane_dim(), "dim_from_last": depth - 1}
        traits["along_first_dim"] = depth == rank
    return traits


def _difference(before: Case, after: Case) -> str:
    parts: dict[str, Callable[[Case], object]] = {
        "op": lambda case: case.op.name,
        "dtype": lambda case: case.dtype,
        "rank": lambda case: len(case.inputs[0].shape),
        "shape": lambda case: case._shapes,
        "layout": lambda case: ([s.layout for s in case.inputs], {s.layout for s in case.outputs}),
        "arguments": lambda case: case.op,
    }
    return next((name for name, part in parts.items() if part(before) != part(after)), "data")
