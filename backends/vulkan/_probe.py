"""What the driver itself does to floats on their way through an image, as a shader that only copies shows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensor_conformance import Tensor, TensorSpec, layouts
from tensor_conformance.backends.vulkan._dispatch import Dispatch
from tensor_conformance.backends.vulkan._geometry import LANES
from tensor_conformance.shaders._catalog import PROBE_LOAD, PROBE_LOAD_AND_STORE

_SIDE = 128  # texels; an image of one size for all probes spares lavapipe a compilation for each
_VALUES = _SIDE * _SIDE * LANES

Run = Callable[[Sequence[Dispatch], Sequence[Tensor], Sequence[Tensor]], None]


def through_float_image(run: Run, values: NDArray[Any], *, stores: bool) -> NDArray[Any]:
    """The values as they are loaded from an image, and with `stores` as they are then stored in another.

    Each four share a texel, as in a texture's storage: SwiftShader lets one lane damage the next.
    """
    pieces = np.split(values, range(_VALUES, len(values), _VALUES))
    return np.concatenate([_through_one_image(run, piece, stores) for piece in pieces])


def _through_one_image(run: Run, values: NDArray[Any], stores: bool) -> NDArray[Any]:
    filled = np.zeros(_VALUES, values.dtype)
    filled[: len(values)] = values
    source = _tensor(filled, layouts.Texture("width"))
    if stores:
        shader, target = PROBE_LOAD_AND_STORE[values.itemsize], _tensor(np.zeros_like(filled), source.layout)
    else:
        shader, target = PROBE_LOAD, _tensor(np.zeros(_VALUES, np.float32), layouts.Buffer())
    run([Dispatch(shader, [target, source], (_SIDE, _SIDE))], [source], [target])
    with np.errstate(all="ignore"):
        return target.storage[: len(values)].astype(values.dtype)


def _tensor(storage: NDArray[Any], layout: layouts.Layout) -> Tensor:
    return Tensor(TensorSpec((_SIDE, _SIDE * LANES), layout), storage, 0, _VALUES)
