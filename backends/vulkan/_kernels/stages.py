"""A call as stages. Each is one op, and reads what the one before left on the device."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensor_conformance import ops
from tensor_conformance.backends.vulkan._geometry import Ints, is_nibble
from tensor_conformance.backends.vulkan._kernels.view import AnyTensor, temporary


class Stage(NamedTuple):
    op: ops.Op
    inputs: Sequence[AnyTensor]
    outputs: Sequence[AnyTensor]


def stages_of(op: ops.Op, inputs: Sequence[AnyTensor], outputs: Sequence[AnyTensor]) -> list[Stage]:
    source, target = inputs[0], outputs[0]
    if isinstance(op, ops.Chain):
        between = [temporary(shape, dtype) for shape, dtype in intermediates(op, source.shape, source.dtype)]
        reads, writes = [source, *between], [*between, target]
        return [Stage(link, [read], [write]) for link, read, write in zip(op.ops, reads, writes, strict=True)]
    # Boxes of nibbles that are apart can still meet in a word, which one invocation would read as another writes it.
    if isinstance(op, ops.CopyOffset) and source is target and (_boxes_meet(op) or is_nibble(source.dtype)):
        held, origin = temporary(op.extent, source.dtype), (0,) * len(op.extent)
        return [
            Stage(ops.CopyOffset(op.extent, op.src_offset, origin, op.extent), [source], [held]),
            Stage(ops.CopyOffset(op.extent, origin, op.dst_offset, op.dst_shape), [held], [target]),
        ]
    return [Stage(op, inputs, outputs)]


def intermediates(chain: ops.Chain, shape: Ints, dtype: np.dtype[Any]) -> Iterator[tuple[Ints, np.dtype[Any]]]:
    """The shape and dtype of each result but the last."""
    for link in chain.ops[:-1]:
        shape, dtype = link.output_shapes([shape])[0], np.dtype(link.result_dtype(dtype))
        yield shape, dtype


def _boxes_meet(op: ops.CopyOffset) -> bool:
    by_dim = zip(op.src_offset, op.dst_offset, op.extent, strict=True)
    return all(abs(source - target) < extent for source, target, extent in by_dim)
