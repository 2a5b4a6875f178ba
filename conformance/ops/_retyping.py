"""The base of the ops whose output has another dtype than their input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import (
    BY_DTYPE,
    DEFAULT_DTYPES,
    PLAINEST_DTYPES,
    TYPES,
    DType,
    ElementType,
    element_type,
)
from tensor_conformance._basics.fields import Shape, refuse, settle
from tensor_conformance.ops._base import Call, Op, Shapes
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._steered import Steered

if TYPE_CHECKING:
    from tensor_conformance._model.supports import Supports


@dataclass(frozen=True, eq=False)
class Retyping(Steered):
    """An op whose output has the dtype `to`, another of the row's. Unless it `computes`, elements keep their bits."""

    to: str

    forms_keyword = "dtypes"

    def __post_init__(self) -> None:
        settle(self, to=element_type(self.to).name)

    @classmethod
    def gives(cls, source: ElementType, to: ElementType) -> bool:
        """Whether it goes from a first input of the one dtype to the other."""
        return True

    @classmethod
    def drawn_dtype(cls, choices: Choices, frame: Frame) -> str:
        """For `draw`: a `to` that suits the frame, if any does. It is the input's own only where there is no other."""
        names, source = cls.forms_in(frame.row) if frame.row else _results(cls, DEFAULT_DTYPES), BY_DTYPE[frame.dtype]
        fitting = [name for name in names if cls.gives(source, TYPES[name])] or names or [source.name]
        return frame.form or choices.pick([name for name in fitting if name != source.name] or fitting)

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        return cls(cls.drawn_dtype(choices, frame)), [frame.input_shape(choices)]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        return [shapes[0]]

    def result_dtype(self, dtype: DType) -> DType:
        if not self.gives(BY_DTYPE[dtype], TYPES[self.to]):
            refuse("to", f"{self.name} does not go from {dtype} to {self.to}")
        return TYPES[self.to].dtype

    def is_within(self, row: "Supports") -> bool:
        return self.to in row._result_dtypes

    @classmethod
    def forms_in(cls, row: "Supports") -> Sequence[str]:
        return [name for name in row._result_dtypes if any(goes(cls, source, name) for source in row.dtypes)]

    def form_name(self) -> str:
        return self.to

    def plainer(self, shapes: Shapes) -> Iterator[Call]:
        for name in PLAINEST_DTYPES[: PLAINEST_DTYPES.index(self.to)]:
            yield replace(self, to=name), list(shapes)


def _results(op_type: type[Op], names: Sequence[str]) -> list[str]:
    return [name for name in names if any(goes(op_type, source, name) for source in names)]


def goes(op_type: type[Op], source: str, form: str) -> bool:
    """Whether a case of this dtype can have that form of the op."""
    return not issubclass(op_type, Retyping) or op_type.gives(TYPES[source], TYPES[form])
