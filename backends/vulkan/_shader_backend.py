"""The base class of every backend whose kernels are Vulkan compute shaders."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from statistics import median
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from tensor_conformance import Case, Tensor, Unavailable, layouts
from tensor_conformance._basics.errors import unknown
from tensor_conformance._model.backend import READS, STRAY_WRITES, Backend, Control, Hooks, StrayWrite
from tensor_conformance._model.call_context import context_of
from tensor_conformance._model.footprint import allocation_bytes
from tensor_conformance._model.supports import WRITES_OUTSIDE_IMAGE
from tensor_conformance.backends.vulkan._cache import cache_folder
from tensor_conformance.backends.vulkan._dispatch import Dispatch
from tensor_conformance.backends.vulkan._geometry import bits_of, image_extents
from tensor_conformance.backends.vulkan._kernels.copy import candidate_copies
from tensor_conformance.backends.vulkan._library import Library
from tensor_conformance.backends.vulkan._limits import INSTALL_HINT, Limits
from tensor_conformance.backends.vulkan._probe import through_float_image
from tensor_conformance.backends.vulkan._requirements import unmet_needs
from tensor_conformance.ops import Op
from tensor_conformance.shaders._shader import Shader

if TYPE_CHECKING:
    from tensor_conformance.backends.vulkan._runtime.runner import Runner

__tracebackhide__ = True  # an author's traceback shows their own code, not this layer

_ON_STRAY_WRITES = (
    f"Vulkan discards such a write: if the shader relies on that, declare relax={[WRITES_OUTSIDE_IMAGE]}; "
    "if it reads imageSize, set image_margin = 0"
)


class ShaderBackend(Backend):
    """Subclass it, state `capabilities` and write `dispatches`. Uploads, guards and barriers are done for you.

    `device` is an index or part of a name; the default prefers a real GPU. `validate` turns on the Khronos
    validation layer with its synchronization checks, and any message from it then fails the case.
    """

    clock = "device"

    image_margin = 1
    """Poisoned texels past each extent of an image, checked after each run. 0 suits shaders that read `imageSize`."""

    _wanted_device: int | str | None = None
    _validate = False
    _opened: Runner | None = None

    def __init__(self, device: int | str | None = None, validate: bool = False) -> None:
        if isinstance(device, bool) or not isinstance(device, int | str | None):
            raise ValueError(f"device must be an index or part of a name, not {device!r}")
        if validate not in (True, False):
            raise ValueError(f"validate must be true or false, not {validate!r}")
        vars(self).update(_wanted_device=device, _validate=validate)  # a subclass may be a frozen dataclass

    def dispatches(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Iterable[Dispatch]:
        """What to launch for a case, in order. Each dispatch sees what the earlier ones wrote."""
        raise NotImplementedError(f"{type(self).__name__} has no dispatches(op, inputs, outputs) method")

    def fits(self, case: Case) -> bool:
        """Whether the case is within the device's limits, for a row's `where`. Other cases count as unsupported."""
        limits = self._limits
        for spec in (*case.inputs, *case.outputs):
            dtype = case.dtype if spec.dtype is None else spec.dtype
            if isinstance(spec.layout, layouts.Texture):
                used = image_extents(spec.allocated, spec.layout)
                if not limits.image_size(used, self.image_margin, dtype.itemsize):
                    return False
            elif allocation_bytes(spec, bits_of(dtype)) > limits.buffer_bytes:
                return False
        return True

    def device_has(self, feature: str) -> bool:
        """Whether a feature such as "storageBuffer8BitAccess" is on. Like the next two, it needs `setup` first."""
        return bool(_named("feature", feature, self._runner.device.offer.features))

    def device_limit(self, name: str) -> Any:
        """A limit by Vulkan's name, such as "maxComputeSharedMemorySize". A limit for each axis is a tuple."""
        return _named("limit", name, self._runner.device.offer.limits)

    def device_runs(self, shader: Shader) -> bool:
        """Whether the device has all that the shader declares, with its specialization constants at their defaults."""
        return not any(unmet_needs(self._library.load(shader).interface, {}, self._runner.device.offer))

    def setup(self) -> None:
        try:
            from tensor_conformance.backends.vulkan._runtime.runner import Runner
        except ImportError as error:
            raise Unavailable(f"{error}; pip install vulkan") from error
        except OSError as error:
            raise Unavailable(f"there is no Vulkan loader. {INSTALL_HINT}") from error
        runner = Runner(self._wanted_device, self._validate, self._library, self.image_margin, self.__stray_write)
        vars(self).update(_opened=runner, device=runner.device.description)
        if self.clock == "device" and not runner.device.timestamp_bits:
            vars(self).update(clock="wall")

    def teardown(self) -> None:
        if runner := vars(self).pop("_opened", None):
            runner.close()

    def run(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self._runner.run(self.dispatches(op, inputs, outputs), inputs, outputs)

    def measure(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor], rounds: int) -> list[float]:
        """The dispatches alone: by device timestamps, or by the host's clock where there are none."""
        return self._runner.measure([self.dispatches(op, inputs, outputs)], inputs, outputs, rounds)[0]

    def measure_copy(self, nbytes: int, rounds: int) -> list[float]:
        """The best of several shapes of a plain copy by a compute kernel."""
        return min(self._runner.measure(candidate_copies(nbytes, self._limits), [], [], rounds), key=median)

    def _suite_hooks(self) -> Hooks:
        hooks = super()._suite_hooks()._replace(unchecked=self.__unchecked, control=self.__control)
        return hooks._replace(compile_ahead=self.__compile) if cache_folder() else hooks

    def __unchecked(self, case: Case) -> Collection[str]:
        unchecked = [READS, "races and writes outside a binding"]
        if not self.image_margin and any(isinstance(spec.layout, layouts.Texture) for spec in case.outputs):
            unchecked.append(STRAY_WRITES)
        if not self._validate:
            unchecked.append("misuse of Vulkan, which validate=true finds")
        return unchecked

    def __stray_write(self, message: str) -> None:
        if not context_of(self).accepts(WRITES_OUTSIDE_IMAGE):
            raise StrayWrite(f"{message}. {_ON_STRAY_WRITES}")

    def __control(self, values: NDArray[Any]) -> Control | None:
        images = [image for image in self._opened.float_images if image.dtype == values.dtype] if self._opened else []
        if not images or values.dtype.name not in ("float16", "float32"):
            return None
        copied = through_float_image(self._runner.run_aside, values, stores=any(image.is_output for image in images))
        way = f"in a plain copy through a {values.dtype} image"
        return Control(copied, "the driver", way, "move the bits through an integer image")

    def __compile(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self._runner.compile(self.dispatches(op, inputs, outputs), inputs, outputs)

    @cached_property
    def _library(self) -> Library:
        return Library()

    @property
    def _runner(self) -> Runner:
        if self._opened is None:
            raise RuntimeError(f"{type(self).__name__} has no open device; call setup() first, or super().setup()")
        return self._opened

    @property
    def _limits(self) -> Limits:
        return self._runner.device.limits


def _named(what: str, name: str, values: Mapping[str, object]) -> object:
    if name not in values:
        raise ValueError(f"{unknown(f'Vulkan {what}', name, values)} (the suite knows only those that it can use)")
    return values[name]
