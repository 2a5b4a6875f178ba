"""The `vulkan` backend: our own shaders, on the same layer that anyone's shaders use."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

from tensor_conformance import Case, Tensor
from tensor_conformance.backends.vulkan._capabilities import capabilities_for, without_opt_ins
from tensor_conformance.backends.vulkan._dispatch import Dispatch
from tensor_conformance.backends.vulkan._kernels.choice import simple_dispatch, tuned_dispatch
from tensor_conformance.backends.vulkan._kernels.clear import clears
from tensor_conformance.backends.vulkan._kernels.moves import moves_of
from tensor_conformance.backends.vulkan._kernels.tuning import tuning_for
from tensor_conformance.backends.vulkan._shader_backend import ShaderBackend
from tensor_conformance.ops import Op
from tensor_conformance.shaders._catalog import SHIPPED

_VARIANTS = ("tuned", "simple")
# Shaders count elements in 32 bits, and their division by multiplication needs the top one free.
_MOST_ELEMENTS = (1 << 31) - 1


class VulkanBackend(ShaderBackend):
    """Every op on buffers, strided and tagged buffers, and textures. `variant` is "tuned" or "simple"."""

    name = "vulkan"

    def __init__(self, variant: str = "tuned", device: int | str | None = None, validate: bool = False) -> None:
        super().__init__(device, validate)
        if variant not in _VARIANTS:
            raise ValueError(f"variant must be {' or '.join(_VARIANTS)}, not {variant!r}")
        self._variant = variant

    def setup(self) -> None:
        super().setup()
        self._tuning = tuning_for(self._limits)
        rows = capabilities_for(self._limits.element_widths, self.fits)
        self.capabilities = rows if type(self) is VulkanBackend else without_opt_ins(rows)

    def fits(self, case: Case) -> bool:
        specs = (*case.inputs, *case.outputs)
        sizes = (max(prod(spec.shape), spec.layout.storage_size(spec.allocated)) for spec in specs)
        return max(sizes) <= _MOST_ELEMENTS and super().fits(case)

    def dispatches(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Iterator[Dispatch]:
        moves = [
            tuned_dispatch(move, self._tuning) if self._variant == "tuned" else simple_dispatch(move)
            for move in moves_of(op, inputs, outputs)
        ]
        if clearing := clears(op, outputs):
            moves[0] = replace(moves[0], independent=False)  # the moves write over the zeros
        for dispatch in clearing + moves:
            self.reached(SHIPPED[dispatch.shader].stem)
            yield dispatch
