"""Tensors and data on the device for the length of one run. They travel as opaque bytes, with their guards."""

from math import prod
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from tensor_conformance import Tensor, Unsupported
from tensor_conformance.backends.vulkan._geometry import LANES, cdiv, image_extents, is_nibble
from tensor_conformance.backends.vulkan._limits import Limits
from tensor_conformance.backends.vulkan._runtime.api import Handle, lib, vk
from tensor_conformance.backends.vulkan._runtime.memory import Buffer, Image
from tensor_conformance.backends.vulkan._runtime.resource import Pool
from tensor_conformance.backends.vulkan._spirv import ImageType, Texel

_SMALLEST_BUFFER = 1 << 16
_LARGE_PAGE = 1 << 21
_BLOCK_ALIGNMENT = 16
_SCRATCH_POISON = 0xCDCDCDCD  # not zeros, which would often be right by luck


def _pooled_buffer(pool: Pool, nbytes: int, number: int, *, for_shaders: bool) -> Buffer:
    # Few sizes make for many hits: powers of two, and then whole pages of the largest kind.
    size = min(max(_SMALLEST_BUFFER, 1 << (nbytes - 1).bit_length()), cdiv(nbytes, _LARGE_PAGE) * _LARGE_PAGE)
    return pool.get(Buffer, size, for_shaders, copy=number)


def _in_whole_blocks(nbytes: int) -> int:
    return max(cdiv(nbytes, _BLOCK_ALIGNMENT), 1) * _BLOCK_ALIGNMENT


class BufferResident:
    def __init__(self, pool: Pool, number: int, data: NDArray[np.uint8], *, comes_back: bool) -> None:
        self._comes_back = comes_back
        self.nbytes = _in_whole_blocks(len(data))
        self._buffer = _pooled_buffer(pool, self.nbytes, number, for_shaders=True)
        self.handle = self._buffer.handle
        self._load(data)

    def reload(self, tensor: Tensor) -> None:
        self._load(tensor.allocation.view(np.uint8))

    def _load(self, data: NDArray[np.uint8]) -> None:
        self._data = data
        self._buffer.mapped[: len(data)] = data
        if self.nbytes > len(data):
            self._buffer.mapped[len(data) : self.nbytes] = 0

    def record_upload(self, commands: Handle) -> None:
        if self._buffer.is_staged:
            lib.vkCmdCopyBuffer(commands, self._buffer.staging, self.handle, 1, [(0, 0, self.nbytes)])

    def record_download(self, commands: Handle) -> None:
        if self._buffer.is_staged and self._comes_back:
            lib.vkCmdCopyBuffer(commands, self.handle, self._buffer.staging, 1, [(0, 0, self.nbytes)])

    def finish(self) -> None:
        if self._comes_back:
            self._data[:] = self._buffer.mapped[: len(self._data)]


class ScratchResident:
    """Scratch memory. It is filled first, or a read of what was never written would give what an earlier case left."""

    def __init__(self, pool: Pool, number: int, nbytes: int) -> None:
        self.nbytes = _in_whole_blocks(nbytes)
        self.handle = _pooled_buffer(pool, self.nbytes, number, for_shaders=True).handle

    def record_upload(self, commands: Handle) -> None:
        lib.vkCmdFillBuffer(commands, self.handle, 0, self.nbytes, _SCRATCH_POISON)

    def record_download(self, commands: Handle) -> None:
        pass

    def finish(self) -> None:
        pass


class ImageResident:
    """Out-of-range image writes vanish, so the image is made larger than the tensor and its margins are checked."""

    def __init__(
        self, pool: Pool, number: int, tensor: Tensor, name: str, image_type: ImageType, margin: int, limits: Limits
    ) -> None:
        if is_nibble(tensor.dtype):
            raise Unsupported(f"there is no image format with 4-bit lanes, for {name}")
        self.image_type = image_type
        self._name = name
        self.dtype = tensor.dtype
        self._texel_words = width = tensor.dtype.itemsize
        self._used = x, y, z = image_extents(tensor.allocated, tensor.layout)
        if image_type.axes == 2 and z > 1:
            raise Unsupported(f"a 2-D image cannot hold {name}, which is {z} texels deep")
        size = limits.image_size(self._used[: image_type.axes], margin, width)
        if size is None:
            raise Unsupported(f"{name} takes {self._used} texels and a margin, which is past the device's limits")
        extents = (*size, 1)[:3]
        nbytes = prod(extents) * LANES * width
        self.image = pool.get(
            Image, image_type.axes, _image_format(image_type, Texel(LANES, width)), extents, copy=number
        )
        self.view = self.image.view
        self._staging = _pooled_buffer(pool, nbytes, number, for_shaders=False)
        self._number = number
        self._words = self._staging.mapped[:nbytes].view(np.uint32).reshape(extents[2], extents[1], -1)
        self._inside = self._words[:z, :y, : x * width]
        self.reload(tensor)

    def reload(self, tensor: Tensor) -> None:
        # The poison follows the guards, so it changes from pass to pass and replays.
        self._poison = crc32(tensor.allocation[: tensor.offset].view(np.uint8).data, self._number)
        self._storage = tensor.storage.view(np.uint32).reshape(self._inside.shape)
        self._words.fill(self._poison)
        self._inside[...] = self._storage

    def record_upload(self, commands: Handle) -> None:
        self.image.record_upload(commands, self._staging)

    def record_download(self, commands: Handle) -> None:
        self.image.record_download(commands, self._staging)

    def finish(self) -> None:
        self._storage[...] = self._inside
        self._inside[...] = self._poison

    def stray_write(self) -> str | None:
        """The first in the margin, in words. Only after `finish`."""
        damaged = self._words != self._poison
        if not damaged.any():
            return None
        z, y, word = map(int, np.unravel_index(damaged.argmax(), damaged.shape))
        x = word // self._texel_words
        return f"texel ({x},{y},{z}) of {self._name} was written, outside its extents {self._used}"


class TableResident:
    """An author's own array as an image of just its size: lanes along its last dim, and x along the one before."""

    def __init__(self, pool: Pool, number: int, array: NDArray[Any], image_type: ImageType, limits: Limits) -> None:
        self.image_type = image_type
        *sizes, lanes = array.shape
        if max(sizes) > limits.image_extent[image_type.axes] or array.nbytes > limits.memory_bytes:
            raise Unsupported(f"an image of {tuple(sizes[::-1])} texels is past the device's limits")
        extents = (*(max(size, 1) for size in reversed(sizes)), 1, 1)[:3]  # there is no empty image
        nbytes = prod(extents) * lanes * array.itemsize
        image_format = _image_format(image_type, Texel(lanes, array.itemsize))
        self.image = pool.get(Image, image_type.axes, image_format, extents, copy=number)
        self.view = self.image.view
        self._staging = _pooled_buffer(pool, nbytes, number, for_shaders=False)
        self._staging.mapped[:nbytes] = array.ravel().view(np.uint8) if array.size else 0

    def record_upload(self, commands: Handle) -> None:
        self.image.record_upload(commands, self._staging)

    def record_download(self, commands: Handle) -> None:
        pass

    def finish(self) -> None:
        pass


def _image_format(image_type: ImageType, texel: Texel) -> Any:
    bits = 8 * texel.lane_bytes
    if bits > 32 or (bits == 8 and image_type.numbers == "SFLOAT"):
        raise Unsupported(f"there is no image format with {bits}-bit {image_type.numbers} lanes")
    lanes = "".join(f"{lane}{bits}" for lane in "RGBA"[: texel.lanes])
    return getattr(vk, f"VK_FORMAT_{lanes}_{image_type.numbers}")
