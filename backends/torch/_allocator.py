"""Puts guards around the tensors that a kernel's wrapper allocates, and poison in them.

`torch.empty` and its kin, from Python or C++, end in one of two operators. They get a further kernel under a dispatch
key that torch keeps free for tests. It is on only during a launch, so nothing else in the process notices.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple, Self

import torch

from tensor_conformance import Unsupported
from tensor_conformance._model.backend import StrayWrite
from tensor_conformance.backends.torch._device import Device

__tracebackhide__ = True

_KEY = "TESTING_ONLY_GenericMode"
_POISON, _GUARD = 0x7B, 0x6D  # bytes. As a float of any width the first is large, so that no sum hides it
_LEAST_GUARD, _LONGEST_STEP, _ALIGNMENT = 1 << 16, 1 << 24, 512  # bytes; the last is that of torch's own allocator
# All stay allocated until the call is over. Those after so many, or so many bytes, are left as they are.
_MOST_BLOCKS, _MOST_BYTES = 256, 1 << 30

_in_use: list["Allocator"] = []
_switch = torch._C._dispatch_tls_set_dispatch_key_included  # for this thread


class _Block(NamedTuple):
    memory: Any  # bytes: a guard, the tensor's storage, another guard
    guard: int
    dtype: Any
    shape: Sequence[int]

    @property
    def guards(self) -> Any:
        return self.memory.as_strided((2, self.guard), (len(self.memory) - self.guard, 1))


class Allocator:
    """Enter it around one call's launch.

    A tensor like one of `results` starts as that does, so that an element which is never written is reported as such.
    """

    def __init__(self, device: Device, results: Sequence[Any]) -> None:
        self._device, self._results = device, list(results)
        self._blocks: list[_Block] = []
        self._bytes = 0

    def __enter__(self) -> Self:
        _in_use.append(self)
        _switch(_dispatch().key, True)
        return self

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        _in_use.pop()
        _switch(_dispatch().key, bool(_in_use))
        if self._blocks and isinstance(error, RuntimeError) and "not resizable" in str(error):
            raise Unsupported("it grows a tensor that it has allocated, and that lies between guards") from None

    def require_intact(self) -> None:
        """Once the device has finished."""
        for block in self._blocks:
            if (changed := block.guards != _GUARD).any():
                raise StrayWrite(_in_words(block, changed))

    def guard(self, tensor: Any) -> None:
        """Moves a new tensor into a block of its own, in which its storage is still exactly as large as it is."""
        is_ours = type(tensor) is torch.Tensor and tensor.device == self._device.device
        if not is_ours or tensor.layout != torch.strided or tensor.is_quantized or not tensor.dim() * tensor.numel():
            return  # one that is a scalar or empty is often made only to be resized
        if len(self._blocks) >= _MOST_BLOCKS or self._bytes > _MOST_BYTES or not self._device.can_fill():
            return
        shape, strides, count = tensor.shape, tensor.stride(), tensor.untyped_storage().nbytes()
        step = min(max(strides) * tensor.itemsize, count, _LONGEST_STEP)
        guard = _LEAST_GUARD + step // _ALIGNMENT * _ALIGNMENT
        like = self._result_like(tensor)

        def storage_in(memory: Any) -> Any:
            return memory.untyped_storage()[guard : guard + count]

        def fill(memory: Any) -> None:
            memory.fill_(_GUARD)[guard:-guard].fill_(_POISON)
            if like is not None:
                with suppress(RuntimeError):  # its elements overlap
                    copy_bits(like.new_empty(0).set_(storage_in(memory), 0, shape, strides), like)

        tensor.set_()
        memory = self._device.fresh(count + 2 * guard, fill)
        tensor.set_(storage_in(memory), 0, shape, strides)
        self._blocks.append(_Block(memory, guard, tensor.dtype, shape))
        self._bytes += count

    def _result_like(self, tensor: Any) -> Any:
        """Those that are alike take turns."""
        for place, result in enumerate(self._results):
            if (result.dtype, result.shape) == (tensor.dtype, tensor.shape):
                self._results.append(self._results.pop(place))
                return result
        return None


def copy_bits(destination: Any, source: Any) -> None:
    """A copy of bools may turn 2 into 1, and some dtypes of one byte have no copy at all."""
    if source.itemsize == 1:
        destination, source = destination.view(torch.uint8), source.view(torch.uint8)
    destination.copy_(source)


def _in_words(block: _Block, changed: Any) -> str:
    size, (before, after) = block.dtype.itemsize, (side.nonzero().flatten().cpu() for side in changed)
    count = len((before // size).unique()) + len((after // size).unique())
    if len(after):
        nearest = f"{int(after[0]) // size + 1} past its end"
    else:
        nearest = f"{(block.guard - 1 - int(before[-1])) // size + 1} before its start"
    tensor = f"{str(block.dtype).removeprefix('torch.')} {list(block.shape)}"
    return f"wrote {count} element{'s' * (count > 1)} outside a tensor that it allocated, {tensor}; one is {nearest}"


class _Dispatch(NamedTuple):
    key: Any
    libraries: list[Any]  # whose kernels last as long as they do


@cache
def _dispatch() -> _Dispatch:
    key, aten = torch._C._parse_dispatch_key(_KEY), torch.ops.aten
    others, own = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    others.fallback(torch.library.fallthrough_kernel, _KEY)
    kernels: dict[Any, Callable[..., Any]] = {
        aten.empty.memory_format: partial(_allocate, aten.empty.memory_format),
        aten.empty_strided.default: partial(_allocate, aten.empty_strided.default),
        aten.resize_.default: _resize,
    }
    for operator, kernel in kernels.items():
        own.impl(operator, partial(_beneath, torch._C.DispatchKeySet(key), kernel), _KEY)
    return _Dispatch(key, [others, own])


def _beneath(keys: Any, kernel: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    with torch._C._ExcludeDispatchKeyGuard(keys):
        return kernel(*arguments, **keywords)


def _allocate(operator: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    tensor = operator(*arguments, **keywords)
    if _in_use and not keywords.get("pin_memory") and not torch._C._len_torch_dispatch_stack():  # as when it is traced
        _in_use[-1].guard(tensor)
    return tensor


def _resize(tensor: Any, shape: Sequence[int], **keywords: Any) -> Any:
    """A tensor that outgrows its block leaves it."""
    if type(tensor) is torch.Tensor and not (storage := tensor.untyped_storage()).resizable():
        needed = (tensor.storage_offset() + torch.Size(shape).numel()) * tensor.itemsize
        if needed > storage.nbytes():
            tensor.set_(storage.clone(), tensor.storage_offset(), tensor.shape, tensor.stride())
    return torch.ops.aten.resize_.default(tensor, shape, **keywords)
