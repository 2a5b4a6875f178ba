"""The ops with an index tensor, by `indexed.comp`. The host never looks at the indices."""

from math import gcd, prod
from typing import NamedTuple

from tensor_conformance import ops
from tensor_conformance.backends.vulkan._dispatch import Dispatch
from tensor_conformance.backends.vulkan._geometry import Ints, cdiv, is_nibble
from tensor_conformance.backends.vulkan._kernels.grid import as_words, dispatch_groups, whole
from tensor_conformance.backends.vulkan._kernels.view import AnyTensor
from tensor_conformance.backends.vulkan._kernels.walk import WIDEST, Digit, base_and_strides, walk_block
from tensor_conformance.shaders._catalog import INDEXED, INDEXED_NIBBLES

_GROUP_SIZE = 64  # whole warps on any GPU, and within every device's limit

IndexOp = ops.Take | ops.Gather | ops.IndexCopy | ops.Scatter


class _Walk(NamedTuple):
    """Offsets and strides come in threes: in the source, in the target and in the indices."""

    width: int
    base: Ints
    loops: list[Digit]  # one at least, fastest first
    indexed_strides: Ints  # what each unit of an index adds


def indexed(op: IndexOp, source: AnyTensor, indices: AnyTensor, target: AnyTensor, *, widens: bool) -> list[Dispatch]:
    """With `widens`, an invocation moves several neighbouring elements where they share an index."""
    writes_by_index = isinstance(op, ops.IndexCopy | ops.Scatter)
    picked, dense = (target, source) if writes_by_index else (source, target)
    if 0 in dense.shape:
        return []
    dim = op.dim % len(source.shape)
    walk = _walk(op, dim, source, indices, target)
    if widens and not is_nibble(source.dtype):
        walk = _widened(walk)

    shader = INDEXED_NIBBLES if is_nibble(source.dtype) else INDEXED[walk.width]
    bindings = [whole(target), whole(source), walk_block(walk.base, walk.loops), whole(indices)]
    push = as_words(*walk.indexed_strides[:2], picked.shape[dim], indices.dtype.itemsize, indices.dtype.kind == "i")
    groups = cdiv(prod(extent for extent, _ in walk.loops), _GROUP_SIZE)
    return [dispatch_groups(shader, bindings, groups, _GROUP_SIZE, push=push)]


def _walk(op: IndexOp, dim: int, source: AnyTensor, indices: AnyTensor, target: AnyTensor) -> _Walk:
    """The walk goes over the tensor that is not indexed, in that one's own order."""
    source_base, reads = base_and_strides(source)
    target_base, writes = base_and_strides(target)
    index_base, lookups = base_and_strides(indices)
    index_rank = len(lookups) if isinstance(op, ops.Take) else 1  # how many loops stand for `dim`
    if isinstance(op, ops.Take | ops.IndexCopy):
        lookups = (0,) * dim + lookups + (0,) * (len(reads) - dim - 1)

    if isinstance(op, ops.Take | ops.Gather):
        extents, order, indexed_strides = target.shape, writes, (reads[dim], 0, 0)
        reads = reads[:dim] + (0,) * index_rank + reads[dim + 1 :]
    else:
        extents, order, indexed_strides = source.shape, reads, (0, writes[dim], 0)
        writes = writes[:dim] + (0,) * index_rank + writes[dim + 1 :]

    dims = sorted(range(len(extents)), key=lambda loop: abs(order[loop]))
    loops: list[Digit] = [(extents[loop], (reads[loop], writes[loop], lookups[loop])) for loop in dims]
    return _Walk(source.dtype.itemsize, (source_base, target_base, index_base), _real(loops), indexed_strides)


def _real(loops: list[Digit]) -> list[Digit]:
    """A loop of extent 1 would end the shader's list early."""
    return [loop for loop in loops if loop[0] > 1] or [(1, (0, 0, 0))]


def _widened(walk: _Walk) -> _Walk:
    (extent, inner), *outer = walk.loops
    if inner != (1, 1, 0):
        return walk
    offsets = [walk.base, walk.indexed_strides, *(strides for _, strides in outer)]
    times = gcd(WIDEST // walk.width, extent, *(offset for three in offsets for offset in three[:2]))

    def scaled(three: Ints) -> Ints:
        source, target, index = three
        return source // times, target // times, index

    loops = [(extent // times, inner), *((count, scaled(strides)) for count, strides in outer)]
    return _Walk(walk.width * times, scaled(walk.base), _real(loops), scaled(walk.indexed_strides))
