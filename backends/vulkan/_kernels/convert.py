"""A copy into another float format, by `convert.comp`."""

from math import prod

from tensor_conformance.backends.vulkan._dispatch import Dispatch
from tensor_conformance.backends.vulkan._geometry import cdiv
from tensor_conformance.backends.vulkan._kernels.grid import as_words, dispatch_groups, whole
from tensor_conformance.backends.vulkan._kernels.moves import Move
from tensor_conformance.backends.vulkan._kernels.view import AnyTensor
from tensor_conformance.backends.vulkan._kernels.walk import element_walk, walk_block
from tensor_conformance.shaders._catalog import CONVERT

_GROUP_SIZE = 64  # whole warps on any GPU, and within every device's limit

# The bits of the exponent and of the fraction.
FLOAT_FORMATS = {"float16": (5, 10), "bfloat16": (8, 7), "float32": (8, 23), "float64": (11, 52)}


def convert(source: AnyTensor, target: AnyTensor) -> list[Dispatch]:
    if 0 in target.shape:
        return []
    walk = element_walk(Move.of(source, target))
    if walk is None:
        raise ValueError("a conversion needs layouts with plain strides")
    digits = [(extent, (read, write)) for extent, read, write in walk.loops]
    bindings = [whole(target), whole(source), walk_block((walk.source_base, walk.target_base), digits)]
    push = as_words(*FLOAT_FORMATS[source.dtype.name], *FLOAT_FORMATS[target.dtype.name])
    groups = cdiv(prod(target.shape), _GROUP_SIZE)
    return [dispatch_groups(CONVERT[target.dtype.itemsize], bindings, groups, _GROUP_SIZE, push=push)]
