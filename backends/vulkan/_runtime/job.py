"""Turns an author's dispatches into launches, checking each against what its shader declares."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensor_conformance import Tensor, Unsupported, layouts
from tensor_conformance.backends.vulkan._dispatch import Allocation, Binding, Data, Dispatch, Scratch
from tensor_conformance.backends.vulkan._geometry import LANES, cdiv
from tensor_conformance.backends.vulkan._library import LoadedShader
from tensor_conformance.backends.vulkan._limits import Limits
from tensor_conformance.backends.vulkan._runtime.api import Handle, ffi
from tensor_conformance.backends.vulkan._runtime.memory import GENERAL
from tensor_conformance.backends.vulkan._runtime.pipeline import Pipeline, as_word
from tensor_conformance.backends.vulkan._runtime.residents import (
    BufferResident,
    ImageResident,
    ScratchResident,
    TableResident,
)
from tensor_conformance.backends.vulkan._runtime.resource import Pool
from tensor_conformance.backends.vulkan._spirv import ImageType, Kind, Slot, Texel
from tensor_conformance.shaders._shader import ShaderError


class Context(NamedTuple):
    """What lasts from run to run."""

    limits: Limits
    memory: Pool
    pipelines: Pool
    sampler: Handle
    margin: int


class Launch(NamedTuple):
    pipeline: Pipeline
    descriptors: list[tuple[Slot, Any]]  # each with its `VkDescriptorBufferInfo` or `VkDescriptorImageInfo`
    push: bytes
    groups: list[int]
    independent: bool


class FloatImage(NamedTuple):
    """A tensor whose values the driver converts as it loads and stores them."""

    dtype: np.dtype[Any]
    is_output: bool


class Job:
    """One run's view of the device. A tensor goes there when a dispatch first binds it."""

    def __init__(self, context: Context, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self._context = context
        self._names = {id(tensor): f"in{number}" for number, tensor in enumerate(inputs)}
        for number, tensor in enumerate(outputs):
            self._names[id(tensor)] = f"out{number}" if len(outputs) > 1 else "out"
        self._tensors, self._outputs = [*inputs, *outputs], outputs
        self._bound: list[object] = []  # kept alive, because residents are found by identity
        self.residents: dict[int, BufferResident | ScratchResident | ImageResident | TableResident] = {}

    def reload(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Puts other tensors in the places of the job's own, from which they must differ only in their data."""
        for own, tensor in zip(self._tensors, (*inputs, *outputs), strict=True):
            resident = self.residents.get(id(own))
            if isinstance(resident, BufferResident | ImageResident):
                resident.reload(tensor)

    def launch(self, program: LoadedShader, dispatch: Dispatch) -> Launch | None:
        limits = self._context.limits
        size = _three_axes("size", dispatch.size)
        if 0 in size:
            return None
        local_size = () if dispatch.local_size is None else _three_axes("local_size", dispatch.local_size)
        constants = tuple([(name, as_word(value)) for name, value in sorted(dispatch.constants.items())])
        pipeline = self._context.pipelines.get(Pipeline, program, local_size, constants)
        groups = list(map(cdiv, size, pipeline.local_size))
        if any(map(int.__gt__, groups, limits.groups)):
            raise Unsupported(f"{program.name} needs {groups} groups, and the device's limit is {list(limits.groups)}")

        push = _as_bytes(dispatch.push).tobytes()
        if program.interface.has_push_constants and not push:
            raise ShaderError(f"{program.name} declares push constants, but the dispatch has none")
        if len(push) > limits.push_bytes:
            raise Unsupported(f"{len(push)} bytes of push constants are past the device's limit of {limits.push_bytes}")

        descriptors = []
        for slot in program.interface.slots:
            binding = dispatch.bindings[slot.binding] if slot.binding < len(dispatch.bindings) else None
            try:
                descriptors.append((slot, self._describe(slot, binding)))
            except ShaderError as error:
                kind = slot.kind.name.lower().replace("_", " ")
                raise ShaderError(f"{program.name}, binding {slot.binding} ({kind}): {error}") from None
        return Launch(pipeline, descriptors, push + bytes(-len(push) % 4), groups, dispatch.independent)

    def _describe(self, slot: Slot, binding: Binding) -> Any:
        if binding is None:
            raise ShaderError("the dispatch gives nothing for it")
        self._bound.append(binding)
        if slot.image:
            view = self._image(binding, slot, slot.image).view
            return ffi.new("VkDescriptorImageInfo *", (self._context.sampler, view, GENERAL))

        bound = binding.tensor if isinstance(binding, Allocation) else binding
        resident = self._buffer(bound)
        start = binding.offset * binding.dtype.itemsize if isinstance(binding, Tensor) else 0
        limits = self._context.limits
        most = limits.uniform_bytes if slot.kind == Kind.UNIFORM_BUFFER else limits.buffer_bytes
        if resident.nbytes - start > most:
            raise Unsupported(f"a binding of {resident.nbytes - start} bytes is past the device's limit of {most}")
        return ffi.new("VkDescriptorBufferInfo *", (resident.handle, start, resident.nbytes - start))

    def _buffer(self, bound: Tensor | Scratch | Data) -> BufferResident | ScratchResident:
        resident = self.residents.get(id(bound))
        if resident is None:
            resident = self.residents[id(bound)] = self._new_buffer(bound)
        if isinstance(resident, ImageResident | TableResident):
            raise ShaderError("it is also bound as an image")
        return resident

    def _new_buffer(self, bound: Tensor | Scratch | Data) -> BufferResident | ScratchResident:
        pool, number = self._context.memory, len(self.residents)
        if isinstance(bound, Scratch):
            self._require_room(bound.nbytes)
            return ScratchResident(pool, number, int(bound.nbytes))
        data = _as_bytes(bound.allocation if isinstance(bound, Tensor) else bound)
        self._require_room(len(data))
        return BufferResident(pool, number, data, comes_back=isinstance(bound, Tensor))

    def _require_room(self, nbytes: int) -> None:
        if nbytes > self._context.limits.memory_bytes:
            raise Unsupported(f"a buffer of {nbytes} bytes is past the device's limits")

    def _image(self, bound: Binding, slot: Slot, image_type: ImageType) -> ImageResident | TableResident:
        if isinstance(bound, np.ndarray):
            _require_texels(bound, image_type)
            texel = Texel(bound.shape[-1], bound.itemsize)
        elif isinstance(bound, Tensor) and isinstance(bound.layout, layouts.Texture):
            texel = Texel(LANES, bound.dtype.itemsize)
        else:
            given = bound if isinstance(bound, Tensor) else type(bound).__name__
            raise ShaderError(f"it needs a tensor in a Texture layout or a numpy array of texels, not {given}")
        if slot.texel and slot.texel.lanes != texel.lanes:
            raise ShaderError(f"its format has {slot.texel.lanes} lanes a texel, and what is bound has {texel.lanes}")
        if slot.texel and slot.texel.lane_bytes != texel.lane_bytes:
            raise ShaderError(f"its format has lanes of {slot.texel.lane_bytes} bytes, which do not hold {bound.dtype}")
        resident = self.residents.get(id(bound))
        if resident is None:
            resident = self.residents[id(bound)] = self._new_image(bound, image_type)
        if not isinstance(resident, ImageResident | TableResident) or resident.image_type != image_type:
            raise ShaderError("it is also bound as a buffer, or as an image of another type")
        if slot.kind == Kind.STORAGE_IMAGE and not resident.image.is_storable:
            raise Unsupported(f"the device has no storage image of {texel.lanes} lanes of {bound.dtype}")
        return resident

    def _new_image(self, bound: Tensor | NDArray[Any], image_type: ImageType) -> ImageResident | TableResident:
        context, number = self._context, len(self.residents)
        if not isinstance(bound, Tensor):
            return TableResident(context.memory, number, bound, image_type, context.limits)
        name = self._names.get(id(bound), "a tensor")
        return ImageResident(context.memory, number, bound, name, image_type, context.margin, context.limits)

    def float_images(self) -> list[FloatImage]:
        outputs = set(map(id, self._outputs))
        return [
            FloatImage(resident.dtype, key in outputs)
            for key, resident in self.residents.items()
            if isinstance(resident, ImageResident) and resident.image_type.numbers == "SFLOAT"
        ]


def _require_texels(array: NDArray[Any], image_type: ImageType) -> None:
    axes = image_type.axes
    has_too_many_dims = any(extent != 1 for extent in array.shape[: -axes - 1])
    if array.ndim < 2 or has_too_many_dims or array.shape[-1] not in (1, 2, LANES):
        full = ", ".join(("depth", "height", "width")[-axes:])
        raise ShaderError(
            f"an array for a {axes}-D image has the shape ({full}, lanes), with 1, 2 or 4 lanes, not {array.shape}"
        )
    kinds, words = ("f", "floats") if image_type.numbers == "SFLOAT" else ("iub", "integers")
    if array.dtype.kind not in kinds or array.itemsize > 4 or not array.dtype.isnative:
        raise ShaderError(f"it needs an array of {words} of at most 32 bits, not {array.dtype}")


def _three_axes(field: str, value: int | Sequence[int]) -> tuple[int, ...]:
    sizes = tuple(value) if isinstance(value, Iterable) else (value,)
    if not 1 <= len(sizes) <= 3 or not all(isinstance(size, int | np.integer) and size >= 0 for size in sizes):
        raise ShaderError(f"a dispatch's {field} is one to three numbers, none negative, not {value!r}")
    return (*map(int, sizes), 1, 1)[:3]


def _as_bytes(data: Data) -> np.ndarray[Any, np.dtype[np.uint8]]:
    if isinstance(data, np.ndarray):
        return data.ravel().view(np.uint8)
    if not isinstance(data, bytes | bytearray):
        raise ShaderError(f"bytes, a bytearray or a numpy array are needed, not {type(data).__name__}")
    return np.frombuffer(data, np.uint8)
