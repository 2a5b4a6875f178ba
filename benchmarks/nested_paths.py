"""Backends with a fault behind five nested fast paths, each named by `reached`.

conformance fuzz -b benchmarks/nested_paths.py:Transposes --time 120 -x --state "$(mktemp -d)"
conformance run -b benchmarks/nested_paths.py:Transposes --profile deep
"""

from collections.abc import Sequence
from math import prod

from tensor_conformance import Backend, Supports, Tensor, layouts, ops


def _strides(tensor: Tensor) -> tuple[int, ...]:
    """In elements."""
    if isinstance(tensor.layout, layouts.Strided):
        return tensor.layout.strides
    return tuple(prod(tensor.shape[dim + 1 :]) for dim in range(len(tensor.shape)))


def _is_aligned(tensor: Tensor, nbytes: int) -> bool:
    return getattr(tensor.layout, "offset", 0) * tensor.dtype.itemsize % nbytes == 0


class Transposes(Backend):
    """A permute that picks ever narrower kernels. The last one takes batches in pairs, and loses an odd one's tail."""

    capabilities = (Supports(ops=["permute"], layouts=[layouts.Buffer(), layouts.Strided]),)

    def run(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (source,), (target,) = inputs, outputs
        op = op.normalized([source.shape])
        assert isinstance(op, ops.Permute)
        result = source.numpy().transpose(op.dims).copy()
        if (
            self._takes_paired_kernel(op.dims, source, target)
            and (batches := prod(source.shape[:-2])) % 2
            and batches > 1
        ):
            result.reshape(batches, -1)[-1, -8:] = result.reshape(batches, -1)[-2, -8:]
        target.assign(result)

    def _takes_paired_kernel(self, dims: tuple[int, ...], source: Tensor, target: Tensor) -> bool:
        rank = len(dims)
        if rank < 3 or dims != (*range(rank - 2), rank - 1, rank - 2) or 0 in source.shape:
            return False
        self.reached("batched transpose")
        rows, columns = source.shape[-2:]
        if source.dtype.itemsize != 2 or _strides(source)[-1] != 1 or _strides(target)[-1] != 1:
            return False
        self.reached("packed halves")
        if columns % 8 or _strides(source)[-2] % 8 or not _is_aligned(source, 16):
            return False
        self.reached("vector loads")
        if rows % 32:
            return False
        self.reached("whole warps")
        if rows != columns or _strides(source)[-2] == columns:
            return False
        self.reached("pitched squares")
        return True
