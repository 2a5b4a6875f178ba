"""An entry of a case file. It may leave layouts open, and then stands for one case in each layout of a backend."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from tensor_conformance._basics.dtypes import DType, element_type
from tensor_conformance._basics.fields import Shape, refuse
from tensor_conformance._model.case import Case, Steps, TensorSpec
from tensor_conformance._model.operands import DEFAULT_INDEX_DTYPE
from tensor_conformance._model.supports import Supports
from tensor_conformance.layouts import Buffer, Layout
from tensor_conformance.ops import Indexed, Op


class Input(NamedTuple):
    shape: Shape
    layout: Layout | None = None
    allocated: Sequence[int] | None = None
    dtype: str | None = None
    values: Sequence[int] | None = None


@dataclass(frozen=True)
class Step:
    op: Op
    dtype: DType
    inputs: tuple[Input | int, ...]  # an integer is the position of the input that it is the same as
    output_layout: Layout | list[Layout] | None
    output_allocated: Sequence[Sequence[int]] | None
    output_same_as: int | None = None

    @property
    def is_portable(self) -> bool:
        """An index tensor alone does not make it so."""
        inputs = self.inputs[:1] if isinstance(self.op, Indexed) else self.inputs
        return any(isinstance(given, Input) and given.layout is None for given in inputs)

    def case(self, open_layout: Callable[[Shape], Layout]) -> Case:
        inputs: list[TensorSpec] = []
        for position, given in enumerate(self.inputs):
            if isinstance(given, Input):
                inputs.append(self._spec(given, position, open_layout))
            elif given < position:
                inputs.append(replace(inputs[given], same_as=given))
            else:
                refuse(f"inputs[{position}].same_as", f"must name an earlier input, not {given}")
        output_layout = self.output_layout
        is_open = bool(inputs) and isinstance(self.inputs[0], Input) and self.inputs[0].layout is None
        if output_layout is None and is_open and self.output_same_as is None:
            output_layout = [open_layout(shape) for shape in self.op.output_shapes([spec.shape for spec in inputs])]
        keywords: dict[str, Any] = {"output_allocated": self.output_allocated, "output_same_as": self.output_same_as}
        return Case(self.op, self.dtype, inputs, output_layout, **keywords)

    def _spec(self, given: Input, position: int, open_layout: Callable[[Shape], Layout]) -> TensorSpec:
        layout = given.layout
        if layout is None and position == 1 and isinstance(self.op, Indexed):
            layout = Buffer()
            with suppress(ValueError):  # as it stays where the open layout has no room for its rank or dtype
                wanted = open_layout(given.shape) if self.is_portable else layout
                wanted.check(given.shape, element_type(given.dtype or DEFAULT_INDEX_DTYPE).dtype)
                layout = wanted
        layout = layout or open_layout(given.shape)
        return TensorSpec(given.shape, layout, given.allocated, dtype=given.dtype, values=given.values)

    def example(self) -> Case:
        """The case with plain buffers where its layouts are open."""
        return self.case(lambda shape: Buffer())


@dataclass(frozen=True)
class Entry:
    name: str  # for test ids
    origin: str  # for messages
    steps: tuple[Step, ...]
    note: str
    file: Path | None

    @property
    def is_portable(self) -> bool:
        return any(step.is_portable for step in self.steps)

    def example(self) -> Steps:
        return tuple(step.example() for step in self.steps)

    def variants(self, rows: Sequence[Supports]) -> list[Steps]:
        """The entry in each layout of the rows that can hold it. Whether they admit it is still to be asked."""
        if not self.is_portable:
            return [self.example()]
        found: dict[Steps, None] = {}
        for family in dict.fromkeys(family for row in rows for family in row._families):
            for sample in range(len(family.samples(()))):
                with suppress(ValueError):
                    found[tuple(step.case(lambda s: family.samples(s)[sample]) for step in self.steps)] = None  # noqa: B023
        return list(found)
