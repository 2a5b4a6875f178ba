"""The `vulkan` backend: our own shaders, on the same layer that anyone's shaders use."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from tensor_conformance import Case, Tensor, Unavailable, ops
from tensor_conformance.backends._checks import refusing, require_valid
from tensor_conformance.backends.vulkan._capabilities import capabilities_for
from tensor_conformance.backends.vulkan._dispatch import Dispatch
from tensor_conformance.backends.vulkan._kernels.schedule import schedule
from tensor_conformance.backends.vulkan._kernels.stages import intermediates
from tensor_conformance.backends.vulkan._kernels.tuning import Tuning, tuning_for
from tensor_conformance.backends.vulkan._kernels.view import temporary_bytes
from tensor_conformance.backends.vulkan._shader_backend import ShaderBackend

_VARIANTS = ("tuned", "simple")
_TUNINGS = ("auto", "gpu", "cpu")
# What `ragged_tiles.comp` needs, by element width.
_FOR_RAGGED = {1: ("shaderInt8", "storageBuffer8BitAccess"), 2: ("shaderInt16", "storageBuffer16BitAccess"), 4: ()}
# Shaders count elements in 32 bits, and their division by multiplication needs the top one free.
_MOST_ELEMENTS = (1 << 31) - 1


class _Call(NamedTuple):
    op: ops.Op
    geometry: list[tuple[object, ...]]
    paths: set[str]


class VulkanBackend(ShaderBackend):
    """Every op on buffers, strided and tagged buffers, and textures. `variant` is "tuned" or "simple".

    `tuning` is "gpu" or "cpu" for that kind's group sizes and thresholds, whatever the device is.
    """

    name = "vulkan"

    _last_call: _Call | None = None
    _wanted_tuning = "auto"

    def __init__(
        self, variant: str = "tuned", device: int | str | None = None, validate: bool = False, tuning: str = "auto"
    ) -> None:
        super().__init__(device, validate)
        if variant not in _VARIANTS:
            raise ValueError(f"variant must be {' or '.join(_VARIANTS)}, not {variant!r}")
        if tuning not in _TUNINGS:
            raise ValueError(f"tuning must be one of {', '.join(_TUNINGS)}, not {tuning!r}")
        self._variant, self._wanted_tuning = variant, tuning

    def setup(self) -> None:
        super().setup()
        self._tuning = self._chosen_tuning()
        widths = tuple(width for width, features in _FOR_RAGGED.items() if all(map(self.device_has, features)))
        if widths != self._tuning.ragged.widths:
            self._tuning = replace(self._tuning, ragged=self._tuning.ragged._replace(widths=widths))
        self.capabilities = capabilities_for(self._limits.element_widths, self.fits)
        if type(self) is VulkanBackend:  # a subclass has kernels of its own, and says for itself what they refuse
            self.capabilities = refusing(self.capabilities, bad_indices="any")

    def _chosen_tuning(self) -> Tuning:
        if self._wanted_tuning == "auto":
            return tuning_for(self._limits)
        for_cpu, for_gpu = (tuning_for(self._limits._replace(is_cpu=is_cpu)) for is_cpu in (True, False))
        if self._wanted_tuning == "gpu" and vars(for_gpu) == vars(for_cpu):
            self.teardown()
            raise Unavailable(f"the groups of the GPU tuning are too large for {self.device}")
        return for_gpu if self._wanted_tuning == "gpu" else for_cpu

    def fits(self, case: Case) -> bool:
        specs = (*case.inputs, *case.outputs)
        sizes = (max(prod(spec.shape), spec.layout.storage_size(spec.allocated)) for spec in specs)
        if isinstance(case.op, ops.Chain):
            for shape, dtype in intermediates(case.op, case.inputs[0].shape, case.dtype):
                if prod(shape) > _MOST_ELEMENTS or temporary_bytes(shape, dtype) > self._limits.buffer_bytes:
                    return False
        return max(sizes) <= _MOST_ELEMENTS and super().fits(case)

    def run(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """The passes of a case differ only in their data, so all but the first submit the same commands again."""
        geometry, last = _geometry_of([*inputs, *outputs]), self._last_call
        if last and last.op is op and last.geometry == geometry:
            self._reach(last.paths)
            if self._runner.run_again(inputs, outputs):
                return
        self._last_call = None
        super().run(op, inputs, outputs)
        if type(self) is VulkanBackend:  # a subclass's dispatches may depend on anything
            self._last_call = _Call(op, geometry, self._last_paths)

    def dispatches(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Iterator[Dispatch]:
        require_valid(op, inputs, outputs)
        dispatches, self._last_paths = schedule(op, inputs, outputs, self._tuning, is_tuned=self._variant == "tuned")
        self._reach(self._last_paths)
        return iter(dispatches)

    def _reach(self, paths: Iterable[str]) -> None:
        for path in paths:
            self.reached(path)


def _geometry_of(tensors: list[Tensor]) -> list[tuple[object, ...]]:
    """All but their data. The last entry of each tells which are the same tensor."""
    return [(t.shape, t.layout, t.allocated, t.dtype, t.offset, t.allocation.size, tensors.index(t)) for t in tensors]
