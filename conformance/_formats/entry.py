"""An entry of a case file. It may leave layouts open, and then stands for one case in each layout of a backend."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from tensor_conformance._basics.dtypes import TYPES, DType, element_type
from tensor_conformance._basics.fields import Shape, refuse
from tensor_conformance._model.breach import Breach
from tensor_conformance._model.case import Case, Steps, TensorSpec
from tensor_conformance._model.supports import Supports
from tensor_conformance.layouts import Buffer, Layout
from tensor_conformance.ops import Op
from tensor_conformance.ops._base import may_retype
from tensor_conformance.ops._roles import INDEX_DTYPES, Role


class Input(NamedTuple):
    shape: Shape
    layout: Layout | None = None
    allocated: Sequence[int] | None = None
    dtype: str | None = None
    values: Sequence[int] | None = None
    constant: bool = False
    symbols: Sequence[str | None] = ()


@dataclass(frozen=True)
class Step:
    op: Op
    dtype: DType
    # An integer is the position of the input that it is the same as. A signature's outputs come after its inputs.
    inputs: tuple[Input | int, ...]
    output_layout: Layout | list[Layout] | None
    output_allocated: Sequence[Sequence[int]] | None
    output_same_as: int | None = None
    knobs: Mapping[str, Any] = field(default_factory=dict)
    adapts: bool = False
    expressions: Mapping[str, str] = field(default_factory=dict)
    broken: Breach | None = None

    @property
    def _roles(self) -> Sequence[Role]:
        return self.op._roles(len(self.inputs), 1)

    @property
    def is_portable(self) -> bool:
        """An index tensor alone does not make it so."""
        pairs = zip(self._roles, self.inputs, strict=False)
        return any(isinstance(given, Input) and given.layout is None and not role.is_beside for role, given in pairs)

    def case(self, open_layout: Callable[[Shape], Layout]) -> Case:
        specs: list[TensorSpec] = []
        for position, (role, given) in enumerate(zip(self._roles, self.inputs, strict=False)):
            if isinstance(given, Input):
                specs.append(self._spec(given, role, open_layout))
            elif given < position:
                specs.append(replace(specs[given], same_as=given))
            else:
                refuse(f"inputs[{position}].same_as", f"must name an earlier input, not {given}")
        keywords: dict[str, Any] = {"knobs": self.knobs, "expressions": self.expressions, "broken": self.broken}
        if self.op._names_its_operands:
            count = sum(not role.is_written for role in self._roles)
            return Case(self.op, self.dtype, specs[:count], outputs=specs[count:], **keywords)
        output_layout = self.output_layout
        is_open = bool(specs) and isinstance(self.inputs[0], Input) and self.inputs[0].layout is None
        if output_layout is None and is_open and self.output_same_as is None:
            output_layout = [open_layout(shape) for shape in self.op.output_shapes([spec.shape for spec in specs])]
        keywords |= {"output_allocated": self.output_allocated, "output_same_as": self.output_same_as}
        return Case(self.op, self.dtype, specs, output_layout, **keywords)

    def _spec(self, given: Input, role: Role, open_layout: Callable[[Shape], Layout]) -> TensorSpec:
        layout = given.layout
        if layout is None and role.is_beside:
            layout = Buffer()
            with suppress(ValueError):  # as it stays where the open layout has no room for its rank or dtype
                wanted = open_layout(given.shape) if self.is_portable else layout
                wanted.check(
                    given.shape, element_type(given.dtype or (INDEX_DTYPES[0] if role.is_listed else self.dtype)).dtype
                )
                layout = wanted
        layout = layout or open_layout(given.shape)
        return TensorSpec(**given._replace(layout=layout)._asdict())

    def example(self) -> Case:
        """The case with plain buffers where its layouts are open."""
        return self.case(lambda shape: Buffer())

    def adapted_to(self, row: Supports) -> "Step":
        """With its layouts left open, and the nearest dtypes and arguments that the row has."""

        def adapted(role: Role, given: Input | int) -> Input | int:
            if isinstance(given, int):
                return given
            dtype = _nearest(given.dtype or INDEX_DTYPES[0], row.index_dtypes) if role.is_indexing else given.dtype
            return given._replace(layout=None, dtype=dtype)

        op = self.op if row.raw_arguments else self.op.normalized(self.example()._shapes)
        # A conversion from another dtype would be another kernel.
        dtype = self.dtype if may_retype(type(op)) else TYPES[_nearest(self.dtype.name, row.dtypes)].dtype
        inputs = tuple(map(adapted, self._roles, self.inputs))
        return replace(self, op=op, dtype=dtype, inputs=inputs, output_layout=None)


def _nearest(name: str, names: Sequence[str]) -> str:
    """A float stays a float if it can, as when a model is run at another precision."""

    def distance(other: str) -> tuple[bool, int, bool]:
        a, b = TYPES[name], TYPES[other]
        return a.category != b.category, abs(a.bits.bit_length() - b.bits.bit_length()), a is not b

    return min(names, key=distance, default=name)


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
        """The entry in each layout of the rows that can hold it, and with each value of a knob that it leaves open.

        Whether the rows admit them is still to be asked.
        """
        found: dict[Steps, None] = {}
        for steps in self._with_knobs(rows):
            if not self.is_portable:
                found[tuple(step.example() for step in steps)] = None
                continue
            for family in dict.fromkeys(family for row in rows for family in row._families):
                for sample in range(len(family.samples(()))):
                    with suppress(ValueError):
                        found[tuple(step.case(lambda s: family.samples(s)[sample]) for step in steps)] = None  # noqa: B023
        return list(found)

    def adapted_variants(self, rows: Sequence[Supports]) -> list[Steps]:
        """For a backend that admits none of `variants`: what each row makes of the steps that adapt."""
        found: list[Steps] = []
        for row in rows:
            if any(step.adapts and step.op.name in row._op_types for step in self.steps):
                steps = tuple(step.adapted_to(row) if step.adapts else step for step in self.steps)
                with suppress(ValueError):  # a pad value need not be exact in the other dtype
                    found += replace(self, steps=steps).variants([row])
        return list(dict.fromkeys(found))

    def _with_knobs(self, rows: Sequence[Supports]) -> Iterator[Sequence[Step]]:
        fitting = [row for row in rows if all(step.op.name in row._op_types for step in self.steps)]
        for row in fitting:
            for turn in range(max(map(len, row.knobs.values()), default=0)):
                chosen = {name: values[turn % len(values)] for name, values in row.knobs.items()}
                yield [replace(step, knobs={**chosen, **step.knobs}) for step in self.steps]
        if not fitting or not all(row.knobs for row in fitting):
            yield self.steps
