"""The plain copy, by `copy.comp`."""

from collections.abc import Sequence

import numpy as np

from tensor_conformance.backends.vulkan._dispatch import Binding, Dispatch
from tensor_conformance.backends.vulkan._geometry import cdiv
from tensor_conformance.backends.vulkan._kernels.grid import as_words, dispatch_groups
from tensor_conformance.backends.vulkan._limits import Limits
from tensor_conformance.shaders._catalog import COPY

UNIT = 16
_SHAPES = [(128, 1), (128, 4), (256, 1), (256, 2), (256, 4), (512, 1), (512, 2)]


def copy(bindings: Sequence[Binding], bases: tuple[int, int], count: int, shape: tuple[int, int]) -> Dispatch:
    """`count` units from and to `bases`, by groups of `shape` = (invocations, units for each)."""
    group_size, per_invocation = shape
    groups = cdiv(count, group_size * per_invocation)
    push = as_words(*bases, count)
    return dispatch_groups(COPY, bindings, groups, group_size, constants={1: per_invocation}, push=push)


def candidate_copies(nbytes: int, limits: Limits) -> list[list[Dispatch]]:
    """The same copy in each shape of group, in as many pieces as the device's buffers make necessary."""
    units, most = max(cdiv(nbytes, UNIT), 1), limits.buffer_bytes // UNIT
    counts = [min(most, units - start) for start in range(0, units, most)]
    # Some devices move zeros faster than data.
    sources = [np.arange(count * UNIT // 4, dtype=np.uint32) for count in counts]
    pieces = [([source.view(), source], count) for source, count in zip(sources, counts, strict=True)]
    shapes = [shape for shape in _SHAPES if shape[0] <= min(limits.invocations, limits.local_size[0])]
    return [[copy(bindings, (0, 0), count, shape) for bindings, count in pieces] for shape in shapes]
