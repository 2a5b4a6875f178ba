"""The lines of a script that make one tensor, and that look at it after the call."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum
from math import prod

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, Array, ElementType
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.sizes import rounded_up
from tensor_conformance._basics.text import one_line
from tensor_conformance._check.margins import Margins
from tensor_conformance._host.native.backend import has_view
from tensor_conformance._host.native.code import Operand
from tensor_conformance._host.native.literals import dtype_literal, literal, reshaping
from tensor_conformance._model.footprint import guard_slots
from tensor_conformance.layouts import Buffer

_MOST_POSITIONS = 1 << 17  # a script of about a megabyte
_SUFFIXES = ("_memory", "_storage", "_offset")


class Site(Enum):
    """Where a tensor's memory lies. The value is the script's function that puts it there."""

    ANYWHERE = ""
    ALIGNED = "aligned"
    BEFORE_A_FENCE = "before_a_fence"
    AFTER_A_FENCE = "after_a_fence"


@dataclass(frozen=True)
class ScriptTensor:
    operand: Operand
    mentioned: Collection[str]  # the variables that the call uses
    filler: int  # of its guards, gaps and padding
    is_watched: bool  # for stray writes
    is_vast: bool
    place: Site
    margins: Margins

    @property
    def name(self) -> str:
        return self.operand.name

    @property
    def _type(self) -> ElementType:
        return BY_DTYPE[self.operand.dtype]

    @property
    def is_plain(self) -> bool:
        """An ordinary numpy array will do."""
        is_dense = self.operand.layout == Buffer() and self.operand.allocated == self.operand.shape
        needs_memory = self.is_watched or any(self.name + suffix in self.mentioned for suffix in _SUFFIXES)
        return is_dense and not needs_memory and self.place is Site.ANYWHERE and not self._type.is_packed

    def making(self, values: str | None, *, has_zero_padding: bool) -> Iterator[str]:
        """The lines that make it. Without `values`, its elements hold the filler too."""
        name, shape, dtype = self.name, self.operand.shape, dtype_literal(self.operand.dtype)
        if self.is_plain:
            yield f"{name} = {values or f'np.full({shape}, {self.filler}, {dtype})'}"
            return
        count = self._lead + self._size + self._trail
        if self.is_vast:
            if not has_view(self.operand):
                raise BadInput("a script cannot hold a vast view of a packed dtype")
            yield f"{name}_memory = lazy_zeros({count}, {dtype})"
        elif self._type.is_packed:
            yield f"{self._slots} = np.full({count}, {self.filler}, {dtype})"
        else:
            yield f"{self._slots} = {self._placed(f'np.full({count}, {self.filler}, {dtype})')}"
        if has_zero_padding:
            yield f"{self._slots}[{self._storage}] = 0"
        if has_view(self.operand):
            yield f"{name} = {self._view_of(self._slots)}"
            if values:
                yield f"{name}[...] = {values}"
        else:
            yield f"{name}_at = {self._lead} + {self._positions()}  # {one_line(str(self.operand.layout))}"
            if values:
                yield f"{self._slots}[{name}_at] = {values}"
            yield f"{name} = np.array({self._slots}[{name}_at])"
        if self._type.is_packed:
            yield f"{name}_memory = {self._placed(f'packed({self._slots}, {self._type.bits})')}"
        first, last = (slot // self._type.slots_an_item for slot in (self._lead, self._lead + self._size))
        if f"{name}_storage" in self.mentioned:
            yield f"{name}_storage = {name}_memory[{first}:{last}]"
        if f"{name}_offset" in self.mentioned:
            yield f"{name}_offset = {first}"

    @property
    def elements(self) -> str:
        """An expression for its elements, after the call."""
        return self.name if self.is_plain or has_view(self.operand) else f"np.array({self._slots_now}[{self.name}_at])"

    @property
    def padding(self) -> str:
        """An expression for its padding, after the call."""
        return f"np.delete({self._slots_now}[{self._storage}], {self.name}_at.ravel() - {self._lead})"

    def remembering(self) -> str:
        return f"{self.name}_before = {self._slots}.copy()"

    def checking_memory(self, *, is_output: bool) -> Iterator[str]:
        """The lines that check that nothing has changed since `remembering`, other than what an output owns."""
        before = f"{self.name}_before"
        if is_output and not self.operand.layout.has_gaps:
            yield f"{before}[{self._storage}] = {self._slots_now}[{self._storage}]"
        elif is_output:
            own = f"{self._view_of(before)}[...]" if has_view(self.operand) else f"{before}[{self.name}_at]"
            yield f"{own} = {self.elements}"
        what = f"the memory around {self.name}" if is_output else f"{self.name} and the memory around it"
        yield f'check_unchanged("{what}", {before}, {self._slots_now}, {self._lead})'

    @property
    def _slots(self) -> str:
        """The variable that has an item for each slot of its memory."""
        return f"{self.name}_slots" if self._type.is_packed else f"{self.name}_memory"

    @property
    def _slots_now(self) -> str:
        unpacked = f"one_a_byte({self.name}_memory, {self._type.bits}).view({dtype_literal(self.operand.dtype)})"
        return unpacked if self._type.is_packed else self._slots

    @property
    def _guard(self) -> int:
        unit = 8 * self.margins.alignment // self._type.bits
        if self.is_vast:
            return unit
        return rounded_up(guard_slots(self.operand.layout, self.operand.allocated, self._type.bits), unit)

    @property
    def _lead(self) -> int:
        return 0 if self.place is Site.AFTER_A_FENCE else self._guard

    @property
    def _size(self) -> int:
        """The slots of its storage, rounded up to whole bytes."""
        return rounded_up(self.operand.layout.storage_size(self.operand.allocated), self._type.slots_an_item)

    @property
    def _trail(self) -> int:
        if self.place is not Site.BEFORE_A_FENCE:
            return self._guard
        bits = self._type.bits
        return 8 * self.margins.slack(self._size * bits // 8, self.operand.dtype.itemsize) // bits

    @property
    def _storage(self) -> str:
        return f"{self._lead}:{self._lead + self._size}"

    def _placed(self, memory: str) -> str:
        return f"{self.place.value}({memory})" if self.place.value else memory

    def _view_of(self, memory: str) -> str:
        operand, width = self.operand, self.operand.dtype.itemsize
        first = self._lead + operand.storage_offset
        if operand.layout == Buffer():
            return f"{memory}[{first}:{first + prod(operand.shape)}]{reshaping(operand.shape)}"
        strides = tuple(stride * width for stride in operand.strides or ())
        return f"np.ndarray({operand.shape}, {memory}.dtype, {memory}, offset={first * width}, strides={strides})"

    def _positions(self) -> str:
        layout, shape, allocated = self.operand.layout, self.operand.shape, self.operand.allocated
        if prod(shape) > _MOST_POSITIONS:
            raise BadInput(f"a script lists at most {_MOST_POSITIONS:,} elements of a tensor in {layout}")
        positions: Array = layout.read(np.arange(layout.storage_size(allocated), dtype=np.int64), shape, allocated)
        return literal(np.asarray(positions))
