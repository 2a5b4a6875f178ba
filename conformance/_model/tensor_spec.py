"""One tensor of a case, without its data."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from tensor_conformance._basics.caching import cached_property
from tensor_conformance._basics.dtypes import DType, element_type
from tensor_conformance._basics.fields import Exact, Shape, fields_of, integer, per_dim, refuse, sequence, settle
from tensor_conformance.layouts import _BUILT_IN, Buffer, Layout

_SHOWN_VALUES = 12  # enough for a shrunk case


@dataclass(frozen=True, init=False)
class TensorSpec(Exact):
    """A tensor's shape and layout. `allocated` is the larger shape that a dynamic tensor was allocated at."""

    shape: Shape
    layout: Layout
    allocated: Shape

    dtype: DType | None
    """None: that of the case."""

    values: tuple[Any, ...] | None
    """Of indices, a mask and the like, in C order. None: they are a fixed function of the op and the shapes."""

    same_as: int | None
    """The position of the input that is this very tensor."""

    constant: bool
    """Of an input: its data is known when the case is compiled, and `constants_of` gives it."""

    symbols: tuple[str | None, ...]
    """Of an input whose extents vary from call to call: a name for each dim that does, and otherwise None. Or empty."""

    def __init__(
        self,
        shape: Sequence[int],
        layout: Layout | None = None,
        allocated: Sequence[int] | None = None,
        *,
        dtype: Any = None,
        values: Sequence[float] | None = None,
        same_as: int | None = None,
        constant: bool = False,
        symbols: Sequence[str | None] = (),
    ) -> None:
        shape = per_dim("shape", shape)
        layout = Buffer() if layout is None else layout
        if not isinstance(layout, Layout):
            refuse("layout", f"{layout!r} is not a layout instance")
        allocated = shape if allocated is None else per_dim("allocated", allocated)
        if allocated != shape:
            if len(allocated) != len(shape) or any(a < n for a, n in zip(allocated, shape, strict=True)):
                refuse("allocated", f"shape {list(shape)} does not fit in {list(allocated)}")
            if layout.has_gaps:
                refuse("allocated", f"a {layout.kind} tensor cannot be dynamic")
            if layout.storage_size(shape) > layout.storage_size(allocated):
                refuse("allocated", f"in {layout}, {list(shape)} takes more storage than {list(allocated)}")
        settle(
            self,
            shape=shape,
            layout=layout,
            allocated=allocated,
            dtype=None if dtype is None else element_type(dtype).dtype,
            values=None if values is None else _numbers(values),
            same_as=None if same_as is None else integer("same_as", same_as, minimum=0),
            constant=bool(constant),
            symbols=_symbols(symbols, shape) if symbols else (),
        )
        if constant and (self.symbols or layout.has_gaps or allocated != shape):
            refuse("constant", "it has one shape, and is not a view")

    @property
    def symbolic_shape(self) -> tuple[int | str, ...]:
        """The shape, with each symbol in the place of its extent."""
        return tuple(symbol or extent for extent, symbol in zip_longest(self.shape, self.symbols))

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self).copy()
        for name in "_key", "_kept_identity":
            state.pop(name, None)
        return state

    def _storage_size(self) -> int:
        return self._slots

    @cached_property
    def _slots(self) -> int:
        return self.layout.storage_size(self.allocated)

    def _identity(self) -> Hashable:
        """With the dtype by its name, since numpy takes None for float64."""
        return self.shape, self.layout, self.allocated, self._dtype_name(), self.values, self.same_as, *self._marks

    @property
    def _marks(self) -> tuple[Any, ...]:
        """What a compiler is told of it, if anything."""
        return ("constant",) if self.constant else self.symbols

    @cached_property
    def _key(self) -> tuple[Any, ...]:
        """Part of a case's digest, and so the same in every release."""
        # Someone's own layouts may share their words.
        is_built_in = type(self.layout) is _BUILT_IN.get(self.layout.kind)
        layout = str(self.layout) if is_built_in else (self.layout.kind, fields_of(self.layout))
        key: tuple[Any, ...] = self.shape, layout, self.allocated
        is_plain = self.dtype is None and self.same_as is None
        key = key if is_plain else (*key, self._dtype_name(), self.values, self.same_as)
        return key + self._marks

    def _dtype_name(self) -> str:
        return "" if self.dtype is None else element_type(self.dtype).name

    def __str__(self) -> str:
        if self.same_as is not None:
            return f"in{self.same_as}"
        inside = f" in {list(self.allocated)}" if self.allocated != self.shape else ""
        extents = (f"{symbol}={n}" if symbol else str(n) for n, symbol in zip_longest(self.shape, self.symbols))
        kind = f"{'constant' * self.constant} {self._dtype_name()}".strip()
        text = f"{kind} [{', '.join(extents)}]{inside} {self.layout}".lstrip()
        if self.values is None:
            return text
        more = ", ..." if len(self.values) > _SHOWN_VALUES else ""
        return f"{text} = [{', '.join(map(str, self.values[:_SHOWN_VALUES]))}{more}]"


def _symbols(given: Sequence[str | None], shape: Shape) -> tuple[str | None, ...]:
    symbols = sequence("symbols", given)
    if len(symbols) != len(shape) or not all(x is None or (isinstance(x, str) and x.isidentifier()) for x in symbols):
        refuse("symbols", f"{list(symbols)} is not a name or None for each dim of {list(shape)}")
    return symbols if any(symbols) else ()


def _numbers(values: Sequence[float]) -> tuple[float, ...]:
    numbers = sequence("values", values)
    if {*map(type, numbers)} <= {int, float}:
        return numbers
    return tuple(float(number) if isinstance(number, float) else integer("values", number) for number in numbers)
