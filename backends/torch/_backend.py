"""The base of backends whose kernels take torch tensors. The modules that import torch are imported only by `setup`."""

import os
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from tensor_conformance import Tensor, Unavailable, Violation, ops
from tensor_conformance._model.backend import READS, Backend, Hooks
from tensor_conformance._model.call_context import context_of
from tensor_conformance.backends.torch import _triton

if TYPE_CHECKING:
    from tensor_conformance.backends.torch._launcher import Launcher

__tracebackhide__ = True

# Cleared before each timed round. That empties a GPU's cache, and keeps it busy while the host launches the kernel.
_BALLAST_BYTES = 1 << 29
_MOST_SPARES, _BYTES_FOR_A_SPARE = 6, 1 << 32  # of a GPU's free memory, of which a further worker takes about an eighth
_NOT_A_TOUCH = "misaligned", "assert"  # in the words of an error that takes the device with it


class Returned(dict[int, tuple[str, Any]]):
    """From a launch that allocates its results: the name and the tensor of each, by its position among the outputs."""


class TorchBackend(Backend):
    """Write `launch` in place of `run`. `device` is torch's name for it."""

    carriers: ClassVar[Mapping[str, str]] = {}
    """For a dtype, the name of the one in which the kernels take it. That is uint8 for a packed one by default."""

    _returned_outputs: Collection[int] = ()  # the positions of those in a `Returned`

    # They are set through `vars`, since a subclass may be a frozen dataclass, which has an `__init__` of its own.
    _device_name: str
    _torch: Any
    _device: Any
    _module: Any
    _launcher: "Launcher"

    def __init__(self, device: str = "cuda") -> None:
        vars(self).update(_device_name=str(device))

    def launch(self, op: ops.Op, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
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
        if self._has_a_launch:
            from tensor_conformance.backends.torch._launcher import Launcher

            launcher = Launcher(self._device, context_of(self), self.carriers, self._returned_outputs)
            vars(self).update(_launcher=launcher)
            if self._device.type == "cuda":
                launcher.warm_up()

    def teardown(self) -> None:
        if "_launcher" in vars(self):
            self._launcher.device.close()
        super().teardown()

    def run(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        if not self._has_a_launch:
            self.launch(op, inputs, outputs)  # which says so
        with self._watching_the_device():
            self._launcher.run(partial(self.launch, op), inputs, outputs)

    def measure(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor], rounds: int) -> list[float]:
        return self._timed(self._launcher.bare(partial(self.launch, op), inputs, outputs), rounds)

    def measure_copy(self, nbytes: int, rounds: int) -> list[float]:
        source = self._torch.ones(nbytes, dtype=self._torch.uint8, device=self._device)
        return self._timed(partial(source.clone().copy_, source), rounds)

    @property
    def _has_a_launch(self) -> bool:
        """A subclass may have a `run` of its own in its place."""
        return getattr(self.launch, "__func__", None) is not TorchBackend.launch

    def _suite_hooks(self) -> Hooks:
        is_cuda, has_triton = self._device.type == "cuda", _triton.is_imported()
        spares = min(self._module.mem_get_info(self._device)[0] // _BYTES_FOR_A_SPARE, _MOST_SPARES) if is_cuda else 0
        preload = partial(_preload, "torch._dynamo" in sys.modules, has_triton and is_cuda)
        hooks = super()._suite_hooks()._replace(preload=preload, spares=spares, on_a_gpu=self._device.type != "cpu")
        if self._has_a_launch:
            hooks = hooks._replace(settings=self._launcher.device.settings)
            if has_triton:
                compile_ahead = self._compile_ahead if spares == _MOST_SPARES else None
                hooks = hooks._replace(take_knobs=self._launcher.triton.take_knobs, compile_ahead=compile_ahead)
        if self._device.type == "cpu" or hooks.settings is not None:
            return hooks._replace(owns_memory=True)
        return hooks._replace(unchecked=lambda case: [READS])

    def _compile_ahead(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Only a real call tells which kernels a wrapper launches. The second is for the passes at fences."""
        for is_unaligned in False, True:
            self._launcher.triton.takes_all_as_unaligned = is_unaligned
            self.run(op, inputs, outputs)

    def _probe(self) -> None:
        self._torch.ones(1, device=self._device).cpu()

    @contextmanager
    def _watching_the_device(self) -> Iterator[None]:
        """After an illegal access, each later call in the process would fail too, so the worker is replaced."""
        try:
            yield
        except RuntimeError as error:
            try:
                self._probe()
            except RuntimeError:
                context, words = context_of(self), f"{type(error).__name__}: {error}".partition("\n")[0]
                context.has_lost_its_device = True
                if context.staging.touch and not any(word in words for word in _NOT_A_TOUCH):
                    raise Violation("out_of_bounds", context.staging.touch) from None
                raise Violation("crash", words) from None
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


def _preload(imports_dynamo: bool, compiles_with_triton: bool) -> None:
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # a process that has started CUDA cannot be forked
    import_module("tensor_conformance.backends.torch._launcher")
    if imports_dynamo:  # as the first call of a custom op does
        import_module("torch._dynamo")
    if compiles_with_triton:
        import_module("triton.runtime.cache").triton_key()  # a hash of all its files, which it keeps


def _wall_seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
