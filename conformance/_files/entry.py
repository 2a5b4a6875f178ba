"""An entry of a case file. It may leave layouts open, and then stands for one case in each layout of a backend."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tensor_conformance._case import Case, Steps, TensorSpec
from tensor_conformance._dtypes import DType
from tensor_conformance._fields import Shape
from tensor_conformance._supports import Supports
from tensor_conformance.layouts import Buffer, Layout
from tensor_conformance.ops import Op


@dataclass(frozen=True)
class Step:
    op: Op
    dtype: DType
    inputs: tuple[tuple[Shape, Layout | None, Sequence[int] | None], ...]  # shape, layout, allocated
    output_layout: Layout | list[Layout] | None
    output_allocated: Sequence[Sequence[int]] | None

    def case(self, open_layout: Callable[[Shape], Layout]) -> Case:
        inputs = [TensorSpec(shape, layout or open_layout(shape), size) for shape, layout, size in self.inputs]
        output_layout = self.output_layout
        if output_layout is None and inputs and self.inputs[0][1] is None:
            output_layout = [open_layout(shape) for shape in self.op.output_shapes([spec.shape for spec in inputs])]
        return Case(self.op, self.dtype, inputs, output_layout, output_allocated=self.output_allocated)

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
        return any(layout is None for step in self.steps for _, layout, _ in step.inputs)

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
