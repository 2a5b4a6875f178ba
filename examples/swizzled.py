"""A layout of your own: `conformance run --backend examples/swizzled.py:SwizzledBackend`."""

from dataclasses import dataclass
from math import prod

import numpy as np

from tensor_conformance import Backend, Supports, layouts

SIDE = 8


@dataclass(frozen=True)
class Swizzled(layouts.Layout):
    """8x8 tiles, in which each column is XORed with its row, as GPUs do to spread a column over all memory banks."""

    kind = "swizzled"
    ranks = range(2, 5)
    block_shape = (SIDE, SIDE)

    def storage_size(self, shape):
        return prod(shape[:-2]) * prod(extent + -extent % SIDE for extent in shape[-2:])

    def positions(self, shape):
        down, across = (-(-extent // SIDE) for extent in shape[-2:])
        tiles = np.arange(self.storage_size(shape)).reshape(*shape[:-2], down, across, SIDE, SIDE)
        row, column = np.indices(shape[-2:])
        return tiles[..., row // SIDE, column // SIDE, row % SIDE, (column ^ row) % SIDE]


class SwizzledBackend(Backend):
    capabilities = (Supports(ops=["permute", "clone"], layouts=[Swizzled(), layouts.Buffer()]),)

    def run(self, op, inputs, outputs):
        source, target = inputs[0], outputs[0]
        dims = op.normalized([source.shape]).dims if op.name == "permute" else range(len(source.shape))
        index = list(np.indices(source.shape))
        target.storage[address(target, [index[dim] for dim in dims])] = source.storage[address(source, index)]


def address(tensor, index):
    """The kernel's own arithmetic. Calling `positions` here would check the layout against itself."""
    linear = 0
    if not isinstance(tensor.layout, Swizzled):
        for position, extent in zip(index, tensor.shape, strict=True):
            linear = linear * extent + position
        return linear
    *outer, row, column = index
    for position, extent in zip(outer, tensor.shape, strict=False):
        linear = linear * extent + position
    height, width = tensor.shape[-2:]
    tile = (linear * ((height + 7) >> 3) + (row >> 3)) * ((width + 7) >> 3) + (column >> 3)
    return tile << 6 | (row & 7) << 3 | (row ^ column) & 7
