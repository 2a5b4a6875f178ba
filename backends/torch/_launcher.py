"""One call of a kernel that takes torch tensors: its views, what it allocates and what it returns."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch

from tensor_conformance import Tensor, Unsupported, Violation
from tensor_conformance._model.call_context import CallContext
from tensor_conformance.backends.torch import _triton
from tensor_conformance.backends.torch._allocator import Allocator, copy_bits
from tensor_conformance.backends.torch._backend import Returned
from tensor_conformance.backends.torch._cuda import Cuda
from tensor_conformance.backends.torch._device import Device
from tensor_conformance.backends.torch._driver import Driver

__tracebackhide__ = True

Shape = tuple[int, ...]
Launch = Callable[[Sequence[Any], Sequence[Any]], object]  # of the inputs and the outputs


class Launcher:
    """`returned` has the positions of the outputs that a launch gives back, where it fills the others."""

    def __init__(
        self, device: Any, context: CallContext, carriers: Mapping[str, str], returned: Collection[int]
    ) -> None:
        self._carriers = {_name_of(dtype): _torch_dtype(_name_of(carrier)) for dtype, carrier in carriers.items()}
        self._returned, self.triton = returned, _triton.Triton(context)
        self.device = _opened(device, context)

    def run(self, launch: Launch, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        tensors, allocators = _distinct(inputs, outputs), list[Allocator]()

        def work(memories: Sequence[Any]) -> Callable[[], None]:
            given, filled = self._views(tensors, memories, inputs, outputs)
            allocators.append(Allocator(self.device, [filled[at] for at in self._returned if filled[at] is not None]))
            with self.triton.on(given + filled), allocators[-1]:
                return partial(_store, launch(given, filled), filled)

        self.device.call(tensors, work)
        for allocator in allocators:
            allocator.require_intact()

    def warm_up(self) -> None:
        """Loads what every call needs, so that a worker that stands by is quick at its first."""
        _triton.warm_up()
        like = torch.empty(2, dtype=torch.uint8, device=self.device.device)
        with Allocator(self.device, [like]) as allocator:
            torch.empty_like(like)
        allocator.require_intact()

    def bare(self, launch: Launch, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Callable[[], object]:
        """The launch as its author makes it, for timing."""
        tensors = _distinct(inputs, outputs)
        return partial(launch, *self._views(tensors, self.device.copies_of(tensors), inputs, outputs))

    def _views(self, tensors: Sequence[Tensor], memories: Sequence[Any], *sides: Sequence[Tensor]) -> list[list[Any]]:
        views = dict(zip(tensors, map(self._view_of, tensors, memories), strict=True))
        return [list(map(views.get, side)) for side in sides]

    def _view_of(self, tensor: Tensor, memory: Any) -> Any:
        shape, strides, start = tensor.shape, tensor.strides, tensor.storage_offset
        if strides is None or min(strides, default=0) < 0:
            raise Unsupported("a torch tensor is a Buffer, a RowMajor, or Strided with no negative stride")
        element = tensor._type
        if element.name not in self._carriers:
            self._carriers[element.name] = torch.uint8 if element.is_packed else _torch_dtype(element.name)
        carrier = self._carriers[element.name]
        before = tensor.offset * tensor.dtype.itemsize  # the bytes of its guard
        if (count := 8 * carrier.itemsize // element.bits) != 1:
            shape, strides, start = _in_carriers(tensor, strides, count, carrier)
            if (memory.data_ptr() + before) % carrier.itemsize or len(memory) % carrier.itemsize:
                raise Unsupported(f"a torch tensor of {carrier} needs a row with align={carrier.itemsize}")
        return memory.view(carrier).as_strided(shape, strides, before // carrier.itemsize + start)


def _opened(device: Any, context: CallContext) -> Device:
    """Where the driver lacks something, the verdict names what could not be looked at."""
    if device.type == "cuda" and not torch.version.hip:
        with suppress(OSError, AttributeError, RuntimeError):
            return Cuda(device, context, Driver(torch.cuda.current_device()))
    return Device(device)


def _distinct(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[Tensor]:
    return list(dict.fromkeys(filter(None, [*inputs, *outputs])))  # an optional operand may be None


def _name_of(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def _torch_dtype(name: str) -> Any:
    if not isinstance(dtype := getattr(torch, name, None), torch.dtype):
        raise Unsupported(f"PyTorch {torch.__version__} has no dtype {name}; name one that it has in `carriers`")
    return dtype


def _in_carriers(tensor: Tensor, strides: Sequence[int], count: int, carrier: Any) -> tuple[Shape, Shape, int]:
    """The shape, strides and offset, where each item holds `count` neighbours along the last dim of stride 1."""
    shape, is_empty = tensor.shape, 0 in tensor.shape  # the strides of an empty tensor mean nothing
    dim = max((dim for dim, stride in enumerate(strides) if stride == 1 or is_empty), default=None)
    steps = [tensor.storage_offset, *(step for other, step in enumerate(strides) if other != dim and shape[other] > 1)]
    if dim is None or not count or shape[dim] % count or (not is_empty and any(step % count for step in steps)):
        advice = "state `multiple_of` for that size, and `align`"
        raise Unsupported(f"a torch tensor holds {tensor.dtype} only in rows of whole items of {carrier}; {advice}")
    in_items = tuple(1 if other == dim else stride // count for other, stride in enumerate(strides))
    return (*shape[:dim], shape[dim] // count, *shape[dim + 1 :]), in_items, tensor.storage_offset // count


def _store(returned: object, outputs: Sequence[Any]) -> None:
    """On the device and its current stream, as whoever uses the results next would read them."""
    if isinstance(returned, torch.Tensor) and not any(x is not None and returned.is_set_to(x) for x in outputs):
        raise TypeError("launch returned a new tensor; write it to the output, as in outputs[0].copy_(result)")
    for position, (name, result) in returned.items() if isinstance(returned, Returned) else ():
        output = outputs[position]
        if result.shape != output.shape:
            raise Violation("wrong_shape", f"{name} has shape {list(result.shape)}, not {list(output.shape)}")
        if result.dtype != output.dtype:
            raise Violation("wrong_dtype", f"{name} has dtype {_name_of(result.dtype)}, not {_name_of(output.dtype)}")
        if result.device.type == output.device.type and result.device != output.device:
            raise Violation("error", f"{name} is on {result.device}, and its operands are on {output.device}")
        copy_bits(output, result.detach())
