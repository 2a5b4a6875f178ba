"""The base of backends whose kernels take torch tensors."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from tensor_conformance import Tensor, Unavailable, Unsupported, Violation, ops
from tensor_conformance._model.backend import READS, Backend, Hooks

# Cleared before each timed round. That empties a GPU's cache, and keeps it busy while the host launches the kernel.
_BALLAST_BYTES = 1 << 29


class TorchBackend(Backend):
    """Write `launch` in place of `run`. `device` is torch's name for it."""

    # They are set through `vars`, since a subclass may be a frozen dataclass, which has an `__init__` of its own.
    _device_name: str
    _torch: Any
    _device: Any
    _module: Any

    def __init__(self, device: str = "cuda") -> None:
        vars(self).update(_device_name=str(device))

    def launch(self, op: ops.Op, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Fills `outputs` in place. Each tensor is a strided view into guarded memory on the device."""
        raise NotImplementedError(f"{type(self).__name__} has no launch(op, inputs, outputs) method")

    def setup(self) -> None:
        vars(self).setdefault("_device_name", self.device or "cuda")
        try:
            import torch
        except ImportError as error:
            raise Unavailable(f"{error}; install tensor-conformance with its `torch` extra") from None
        try:
            vars(self).update(_torch=torch, _device=torch.device(self._device_name))
            self._probe()
        except Exception as error:  # a build without that device fails an assertion
            reason = str(error).partition("\n")[0]
            raise Unavailable(f"torch cannot use the device {self._device_name!r}: {reason}") from None
        name = self._device_name
        if self._device.type != "cpu":
            vars(self).update(_module=torch.get_device_module(self._device), clock="device")
            if hasattr(self._module, "set_device") and self._device.index is not None:
                self._module.set_device(self._device)  # Triton launches on the current one
            if hasattr(self._module, "get_device_name"):
                name = self._module.get_device_name(self._device)
        vars(self).update(device=f"{name}, PyTorch {torch.__version__}")

    def run(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        with self._watching_the_device():
            memories, launch = self._uploaded(op, inputs, outputs)
            try:
                returned = launch()
            finally:  # memory is checked after a decline too
                if self._device.type != "cpu":
                    for tensor, memory in memories.items():
                        self._bytes_of(tensor).copy_(memory)
        if isinstance(returned, self._torch.Tensor) and not any(
            t is not None and returned.is_set_to(t) for t in launch.args[-1]
        ):
            raise TypeError("launch returned a new tensor; write it to the output, as in outputs[0].copy_(result)")

    def measure(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor], rounds: int) -> list[float]:
        return self._timed(self._uploaded(op, inputs, outputs)[1], rounds)

    def measure_copy(self, nbytes: int, rounds: int) -> list[float]:
        source = self._torch.ones(nbytes, dtype=self._torch.uint8, device=self._device)
        return self._timed(partial(source.clone().copy_, source), rounds)

    def _suite_hooks(self) -> Hooks:
        hooks = super()._suite_hooks()
        if self._device.type == "cpu":
            return hooks._replace(owns_memory=True)
        return hooks._replace(unchecked=lambda case: [READS])

    def _uploaded(
        self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> tuple[dict[Tensor, Any], partial[Any]]:
        """Each tensor's bytes on the device, guards included, and the call of `launch` on views of them."""
        tensors = dict.fromkeys(filter(None, [*inputs, *outputs]))  # an optional operand may be None
        memories = {tensor: self._bytes_of(tensor).to(self._device) for tensor in tensors}
        views = {tensor: self._view_of(tensor, memory) for tensor, memory in memories.items()}
        return memories, partial(self.launch, op, list(map(views.get, inputs)), list(map(views.get, outputs)))

    def _bytes_of(self, tensor: Tensor) -> Any:
        return self._torch.from_numpy(tensor.allocation.view(np.uint8))

    def _view_of(self, tensor: Tensor, memory: Any) -> Any:
        if tensor.strides is None or min(tensor.strides, default=0) < 0:
            raise Unsupported("a torch tensor is a Buffer, a RowMajor, or Strided with no negative stride")
        if tensor.allocation.dtype != tensor.dtype:
            raise Unsupported(f"a torch tensor cannot hold {tensor.dtype}, two to a byte")
        elements = memory.view(getattr(self._torch, tensor.dtype.name))
        return elements.as_strided(tensor.shape, tensor.strides, tensor.offset + tensor.storage_offset)

    def _probe(self) -> None:
        self._torch.ones(1, device=self._device).cpu()

    @contextmanager
    def _watching_the_device(self) -> Iterator[None]:
        """After an illegal access, each later call in the process would fail too. A crash has it replaced."""
        try:
            yield
        except RuntimeError as error:
            try:
                self._probe()
            except RuntimeError:
                raise Violation("crash", f"{type(error).__name__}: {error}".partition("\n")[0]) from None
            raise

    def _timed(self, work: Callable[[], object], rounds: int) -> list[float]:
        work()  # it may have to be compiled
        if self._device.type == "cpu":
            return [_wall_seconds(work) for _ in range(rounds)]
        ballast = self._torch.empty(_BALLAST_BYTES, dtype=self._torch.uint8, device=self._device)
        events = [[self._module.Event(enable_timing=True) for _ in ("start", "end")] for _ in range(rounds)]
        for start, end in events:
            ballast.zero_()
            start.record()
            work()
            end.record()
        events[-1][-1].synchronize()
        return [start.elapsed_time(end) / 1000 for start, end in events]


def _wall_seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
