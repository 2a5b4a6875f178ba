"""What PyTorch documents."""

from dataclasses import replace

import numpy as np

from tensor_conformance import Case, Supports, layouts, ops
from tensor_conformance.backends._links import Shape, links_in, pads_within_extents
from tensor_conformance.backends.torch._calls import PAD_MODES, padded_dims

_MOST_PADDED_DIMS = 3  # in a mode other than `constant`
_HALVES = ("float16", "bfloat16")
_FLOATS = (*_HALVES, "float32", "float64", "complex64", "complex128", "float8_e4m3fn", "float8_e5m2")


def _is_documented(case: Case) -> bool:
    if isinstance(case.op, ops.Chain) and any(map(_pads_with_nan, case.op.ops)):
        return False
    has_calls = all(_has_call(link, shape) for link, shape, _ in links_in(case))
    return has_calls and pads_within_extents(case, {"reflect": 1, "wrap": 0})


def _has_call(op: ops.Op, shape: Shape) -> bool:
    match op:
        case ops.IndexSelect(indices=indices):
            return min(indices, default=0) >= 0
        case ops.DepthToSpace(mode=mode) | ops.SpaceToDepth(mode=mode):
            return mode == "CRD"
        case ops.Pad(mode=mode) if mode != "constant":
            count = padded_dims(op)
            batch_dims = int(count < len(shape) - 1)  # only a batch may be empty
            return count <= min(len(shape), _MOST_PADDED_DIMS) and 0 not in shape[batch_dims:]
    return True


def _pads_with_nan(op: ops.Op) -> bool:
    """A pad value is passed as a Python number, which keeps no payload."""
    return isinstance(op, ops.Pad) and bool(np.isnan(complex(op.value)))


def _takes_its_raw_arguments(case: Case) -> bool:
    """Only a subscript takes negative indices, and a list of indices goes to `index_select`."""
    indices = case.inputs[1]
    if isinstance(case.op, ops.Take) and len(indices.shape) != 1:
        return True
    return indices.values is not None and min(indices.values, default=0) >= 0


def rows(*, on_cpu: bool, compiles: bool) -> list[Supports]:
    default, is_eager_on_cpu = Supports(), on_cpu and not compiles
    most = Supports(
        ops=[*default.ops, "roll", "depth_to_space", "space_to_depth", "convert", "chain"],
        dtypes=[*(name for name in default.dtypes if name not in _FLOATS), "uint64", *_FLOATS],
        layouts=[layouts.Buffer(), layouts.Strided],
        negative_steps=False,
        pad_modes=list(PAD_MODES),
        aliasing=["inputs", "in_place"],
        # Fences and vast views reach a kernel only in the suite's own memory.
        past_32_bits=default.past_32_bits if is_eager_on_cpu else False,
        overread=0 if is_eager_on_cpu else None,
        where=_is_documented,
    )
    plain = replace(most, pad_modes=["constant"], aliasing=())  # for rows whose ops can have neither
    with_long_indices = replace(plain, ops=["gather", "index_copy", "scatter"], index_dtypes=["int64"])
    indexed = [replace(plain, ops=["take"]), with_long_indices]
    if is_eager_on_cpu:  # where these two kernels convert to float32 and back
        indexed.append(replace(with_long_indices, ops=["gather", "scatter"], dtypes=_HALVES, relax=["nan_payload"]))
    constant_pads = replace(plain, ops=["pad"], dtypes=_FLOATS, past_32_bits=False)
    return [
        replace(most, relax=["double_rounding"]),  # a narrow float is made from float32 only
        *[replace(most, dtypes=_HALVES, relax=["nan_payload"])] * compiles,  # Inductor computes these in float32
        *(replace(row, raw_arguments=False, where=None) for row in indexed),
        *(replace(row, where=_takes_its_raw_arguments) for row in indexed),
        replace(constant_pads, relax=["nan_payload"], where=lambda case: _pads_with_nan(case.op)),
    ]
