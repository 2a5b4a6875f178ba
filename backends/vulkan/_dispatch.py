"""What an author says about one launch of a shader."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensor_conformance import Tensor
from tensor_conformance.shaders._shader import Shader, ShaderError

Data = bytes | bytearray | NDArray[Any]


@dataclass(frozen=True)
class Allocation:
    """Binds a tensor from the start of its leading guard: `storage[0]` is then element `tensor.offset`.

    For a 4-bit dtype it is byte `tensor.offset`.
    """

    tensor: Tensor


@dataclass(frozen=True, eq=False)
class Scratch:
    """Memory that only the device has. It starts as poison, and the same object is the same memory within a case."""

    nbytes: int

    def __post_init__(self) -> None:
        if not isinstance(self.nbytes, int | np.integer) or self.nbytes < 0:
            raise ShaderError(f"the size of scratch memory is a number of bytes, not {self.nbytes!r}")


Binding = Tensor | Allocation | Scratch | Data | None


@dataclass(frozen=True)
class Dispatch:
    """One launch. The shader's own declarations decide each binding's descriptor kind and each image's format."""

    shader: Shader

    bindings: Sequence[Binding]
    """By binding number, in set 0. Data that is the same object in two dispatches of a case is the same memory."""

    size: int | Sequence[int]
    """Invocations along x, y and z. They are rounded up to whole groups, and a dispatch of none is skipped."""

    _: KW_ONLY

    local_size: int | Sequence[int] | None = None
    """For a shader that takes its local size from specialization constants."""

    constants: Mapping[int, int | float] = field(default_factory=dict)
    """Specialization constants by id. Each set of values costs a pipeline."""

    push: Data = b""
    """Push constants."""

    independent: bool = False
    """It may overlap the dispatches since the last barrier: neither side touches bytes that the other writes."""
