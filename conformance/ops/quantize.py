"""Between floats, and narrow numbers that have a scale and a zero point."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tensor_conformance._basics.dtypes import TYPES, Array, ElementType
from tensor_conformance._basics.fields import Shape
from tensor_conformance.ops._roles import POWERS_OF_TWO, In, Parameter
from tensor_conformance.ops._scaled import E8M0, FLOATS, Scaled, is_quantized


@dataclass(frozen=True, eq=False)
class Quantize(Scaled):
    """`x / scale`, rounded to the nearest with ties to even, plus any zero point, and clamped to the range of `to`."""

    name = "quantize"
    input_roles = In(None), Parameter(None, dtype="scale_dtype", values=POWERS_OF_TWO), Parameter(None, dtype="to")

    @classmethod
    def gives(cls, source: ElementType, to: ElementType) -> bool:
        return source.name in FLOATS and is_quantized(to)

    @property
    def scale_dtype(self) -> str | None:
        return E8M0 if self.e8m0_scale else None

    def formula_for(self, shape: Shape) -> str:
        to, source = TYPES[self.to], f'x.astype("f4") / {self._spread_in_source(1, shape)}'
        source = source if to.is_float else f"np.rint({source})"
        source += f" + {self._spread_in_source(2, shape)}" if self.zero_point else ""
        return f"np.clip({source}, *{to.ends}).astype({to.in_source})"

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        to, (scale, *zero_point) = TYPES[self.to], self._spread(inputs)
        with np.errstate(all="ignore"):
            scaled = inputs[0].astype(np.float32) / scale
            rounded = scaled if to.is_float else np.rint(scaled) + sum(zero_point)
            return [np.asarray(np.clip(rounded, *to.ends)).astype(to.dtype)]


@dataclass(frozen=True, eq=False)
class Dequantize(Scaled):
    """`(x - zero_point) * scale`, which is exact in float32, and is then rounded to `to`."""

    name = "dequantize"
    input_roles = In(None), Parameter(None, dtype="scale_dtype", values=POWERS_OF_TWO), Parameter(None)

    @classmethod
    def gives(cls, source: ElementType, to: ElementType) -> bool:
        return is_quantized(source) and to.name in FLOATS

    @property
    def scale_dtype(self) -> str:
        return E8M0 if self.e8m0_scale else self.to

    def formula_for(self, shape: Shape) -> str:
        source = f'(x.astype("f4") - {self._spread_in_source(2, shape)})' if self.zero_point else 'x.astype("f4")'
        return f"({source} * {self._spread_in_source(1, shape)}).astype({TYPES[self.to].in_source})"

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        scale, *zero_point = self._spread(inputs)
        with np.errstate(all="ignore"):
            return [np.asarray((inputs[0].astype(np.float32) - sum(zero_point)) * scale).astype(TYPES[self.to].dtype)]
