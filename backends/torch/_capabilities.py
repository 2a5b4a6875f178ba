"""What PyTorch documents."""

from dataclasses import replace

import numpy as np

from tensor_conformance import Case, Supports, layouts, ops
from tensor_conformance._model.where import ForOps
from tensor_conformance.backends._links import Shape, links_in, pads_in, pads_within_extents, resizes_clearly
from tensor_conformance.backends.torch._calls import MOST_RESIZED_DIMS, PAD_MODES, REFUSABLE, RESIZE_MODES, padded_dims

_MOST_PADDED_DIMS = 3  # in a mode other than `constant`
_HALVES = ("float16", "bfloat16")
_FLOATS = (*_HALVES, "float32", "float64", "complex64", "complex128", "float8_e4m3fn", "float8_e5m2")
_WITH_LONG_INDICES = ("gather", "index_copy", "scatter", "gather_elements", "scatter_elements")
_WITH_A_VALUE = ("pad", "pad_or_crop", "fill")


def is_documented(case: Case) -> bool:
    if isinstance(case.op, (ops.Chain, ops.Graph)) and _writes_a_nan(case):
        return False
    has_calls = all(_has_call(link, shape) for link, shape, _ in links_in(case)) and all(
        _can_pad(*pad) for pad in pads_in(case)
    )
    return has_calls and pads_within_extents(case, {"reflect": 1, "wrap": 0})


def _has_call(op: ops.Op, shape: Shape) -> bool:
    match op:
        case ops.IndexSelect(indices=indices):
            return min(indices, default=0) >= 0
        case ops.DepthToSpace(mode=mode) | ops.SpaceToDepth(mode=mode):
            return mode == "CRD"
        case ops.PadOrCrop():
            return not op.traits([shape])["crops_past_extent"]
    return True


def _can_pad(op: ops.Pad, shape: Shape) -> bool:
    count = padded_dims(op)
    batch_dims = int(count < len(shape) - 1)  # only a batch may be empty
    return op.mode == "constant" or (count <= min(len(shape), _MOST_PADDED_DIMS) and 0 not in shape[batch_dims:])


def _writes_a_nan(case: Case) -> bool:
    """A pad value is passed as a Python number, which keeps no payload."""
    return any(link.name in _WITH_A_VALUE and np.isnan(complex(vars(link)["value"])) for link, _, _ in links_in(case))


def _takes_its_raw_arguments(case: Case) -> bool:
    """Only a subscript takes negative indices, and a list of indices goes to `index_select`."""
    indices = case.inputs[1]
    if isinstance(case.op, ops.Take) and len(indices.shape) != 1:
        return True
    return indices.values is not None and min(indices.values, default=0) >= 0


def _interpolates(case: Case) -> bool:
    assert isinstance(case.op, ops.Resize)
    return (case.op.coordinates, case.op.rounding) in RESIZE_MODES and resizes_clearly(case)


def rows(*, on_cpu: bool, compiles: bool) -> list[Supports]:
    default, is_eager_on_cpu = Supports(), on_cpu and not compiles
    most = Supports(
        ops=[
            *(*default.ops, "roll", "depth_to_space", "space_to_depth", "convert", "chain"),
            *("where", "triangle", "unfold", "fill", "repeat_interleave", "pad_or_crop"),
        ],
        dtypes=[*(name for name in default.dtypes if name not in _FLOATS), "uint64", *_FLOATS],
        layouts=[layouts.Buffer(), layouts.Strided],
        negative_steps=False,
        pad_modes=list(PAD_MODES),
        aliasing=["inputs", "in_place"],
        # Fences and vast views reach a kernel only in the suite's own memory.
        past_32_bits=default.past_32_bits if is_eager_on_cpu else False,
        overread=0 if is_eager_on_cpu else None,
        constants=compiles,
        symbolic_shapes=compiles,
        where=is_documented,
    )
    plain = replace(most, pad_modes=["constant"], aliasing=(), where=None)  # for rows whose ops can have neither
    small = replace(plain, past_32_bits=False)
    with_long_indices = replace(plain, ops=_WITH_LONG_INDICES, index_dtypes=["int64"])
    indexed = [replace(plain, ops=["take"]), with_long_indices]
    if is_eager_on_cpu:  # where these kernels convert to float32 and back
        by_element = [op for op in _WITH_LONG_INDICES if op != "index_copy"]
        indexed.append(replace(with_long_indices, ops=by_element, dtypes=_HALVES, relax=["nan_payload"]))
    graphs = replace(
        small,
        ops=[
            *(op for op in most.ops if op != "chain"),
            "take",
            *_WITH_LONG_INDICES,
            "graph",
            "add",
            "multiply",
            "reduce_max",
        ],
        dtypes=["float32", "int64", "int32", "int8"],
        index_dtypes=["int64"],
        raw_arguments=False,
        where=ForOps(["graph"], is_documented),
    )
    checked = Supports(
        ops=REFUSABLE,
        dtypes=["float32"],
        index_dtypes=["int64"],
        raw_arguments=False,
        past_32_bits=False,
        where=is_documented,
    )
    return [
        replace(most, relax=["double_rounding"]),  # a narrow float is made from float32 only
        *[replace(most, dtypes=_HALVES, relax=["nan_payload"])] * compiles,  # Inductor computes these in float32
        *(replace(row, raw_arguments=False) for row in indexed),
        *(replace(row, where=_takes_its_raw_arguments) for row in indexed),
        replace(plain, ops=_WITH_A_VALUE, dtypes=_FLOATS, relax=["nan_payload"], where=_writes_a_nan),
        replace(small, ops=["gather_nd", "scatter_nd", "bitcast"], dtypes=["float32", "int32", "int8", "uint8"]),
        replace(
            small,
            ops=["resize"],
            dtypes=["float32", "uint8"],
            max_rank=MOST_RESIZED_DIMS,
            empty=False,
            where=_interpolates,
        ),
        graphs,
        # On a GPU a bad index stops the device, and a compiled function has the checks of the eager one.
        *[replace(checked, refuses=True, bad_indices="refuse" if on_cpu else None)] * (not compiles),
    ]
