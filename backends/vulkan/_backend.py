"""The `vulkan` backend: our own shaders, on the same layer that anyone's shaders use."""

from collections.abc import Iterator, Sequence
from math import prod

from tensor_conformance import Case, Supports, Tensor, layouts
from tensor_conformance.backends.vulkan._dispatch import Dispatch
from tensor_conformance.backends.vulkan._kernels.choice import simple_dispatch, tuned_dispatch
from tensor_conformance.backends.vulkan._kernels.moves import moves_of
from tensor_conformance.backends.vulkan._kernels.tuning import tuning_for
from tensor_conformance.backends.vulkan._shader_backend import ShaderBackend
from tensor_conformance.ops import Op
from tensor_conformance.shaders._catalog import SHIPPED

_VARIANTS = ("tuned", "simple")
_DTYPES = {
    1: ("bool", "int8", "uint8"),
    2: ("int16", "uint16", "float16", "bfloat16"),
    4: ("int32", "uint32", "float32"),
    8: ("int64", "float64"),
}
_BUFFERS = (layouts.Buffer, layouts.Strided)
_BLOCKED_OPS = ("clone", "permute", "slice", "concat")
# Shaders count elements in 32 bits, and their division by multiplication needs the top one free.
_MOST_ELEMENTS = (1 << 31) - 1


class VulkanBackend(ShaderBackend):
    """Every op on buffers, strided buffers and textures. `variant` is "tuned" or "simple"."""

    name = "vulkan"

    def __init__(self, variant: str = "tuned", device: int | str | None = None, validate: bool = False) -> None:
        super().__init__(device, validate)
        if variant not in _VARIANTS:
            raise ValueError(f"variant must be {' or '.join(_VARIANTS)}, not {variant!r}")
        self._variant = variant

    def setup(self) -> None:
        super().setup()
        self._tuning = tuning_for(self._limits)
        widths = self._limits.element_widths
        narrow = [name for width in widths if width <= 4 for name in _DTYPES[width]]
        rows = [
            Supports(dtypes=narrow, layouts=[*_BUFFERS, layouts.Texture], dynamic_shapes=True, where=self.fits),
            Supports(dtypes=_DTYPES[8], layouts=_BUFFERS, dynamic_shapes=True, where=self.fits),
        ]
        if 1 in widths:
            every = [layouts.Blocked, *_BUFFERS, layouts.Texture]
            rows.append(
                Supports(ops=_BLOCKED_OPS, dtypes=["int8"], layouts=every, dynamic_shapes=True, where=self.fits)
            )
        self.capabilities = rows

    def fits(self, case: Case) -> bool:
        specs = (*case.inputs, *case.outputs)
        sizes = (max(prod(spec.shape), spec.layout.storage_size(spec.allocated)) for spec in specs)
        return max(sizes) <= _MOST_ELEMENTS and super().fits(case)

    def dispatches(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Iterator[Dispatch]:
        for move in moves_of(op, inputs, outputs):
            dispatch = tuned_dispatch(move, self._tuning) if self._variant == "tuned" else simple_dispatch(move)
            self.reached(SHIPPED[dispatch.shader].stem)
            yield dispatch
