"""The plain copy, by `copy.comp`."""

import numpy as np

from tensor_conformance.backends.vulkan._dispatch import Dispatch
from tensor_conformance.backends.vulkan._geometry import cdiv
from tensor_conformance.backends.vulkan._kernels.grid import Launch, as_words
from tensor_conformance.backends.vulkan._kernels.tuning import Group
from tensor_conformance.backends.vulkan._kernels.walk import WIDEST
from tensor_conformance.backends.vulkan._limits import Limits
from tensor_conformance.shaders._catalog import COPY

_CANDIDATES = [Group(size, per_invocation) for size in (128, 256, 512) for per_invocation in (1, 2, 4)]


def copy(source_base: int, target_base: int, count: int, group: Group) -> Launch:
    push = as_words(source_base, target_base, count)
    return Launch(COPY, cdiv(count, group.work), group.size, {1: group.per_invocation}, push=push)


def candidate_copies(nbytes: int, limits: Limits) -> list[list[Dispatch]]:
    """The same copy by each shape of group, in as many pieces as the device's buffers make necessary."""
    total, most = max(cdiv(nbytes, WIDEST), 1), limits.buffer_bytes // WIDEST
    counts = [min(most, total - start) for start in range(0, total, most)]
    # Some devices move zeros faster than data.
    sources = [np.arange(count * WIDEST // 4, dtype=np.uint32) for count in counts]
    # A view is another object, and so other memory on the device.
    pieces = [(count, source.view(), source) for count, source in zip(counts, sources, strict=True)]
    groups = [group for group in _CANDIDATES if group.size <= min(limits.invocations, limits.local_size[0])]
    return [[copy(0, 0, count, group).dispatch(*buffers) for count, *buffers in pieces] for group in groups]
