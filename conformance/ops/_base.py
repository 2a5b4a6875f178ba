"""What every op has in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

from tensor_conformance._dtypes import Array, DType
from tensor_conformance._fields import MAX_RANK, Shape, per_dim, refuse
from tensor_conformance.ops import _pad_value

Shapes = Sequence[Shape]
Traits = dict[str, bool | int | str]


class Box(NamedTuple):
    """A block of elements that an op copies as it is."""

    source: Shape
    destination: Shape
    extent: Shape


@dataclass(frozen=True, eq=False)
class Op:
    """An op and its arguments. Impossible arguments raise `ValueError` with the field and the reason."""

    name: ClassVar[str]

    # The result in numpy, for people to read: `x` is the first input, `inputs` all of them, `out` the destination.
    _formula: ClassVar[str]
    _max_inputs: ClassVar[int] = 1
    # What the fields mean, so that cases can be normalised and edited without knowing the op.
    _axis_fields: ClassVar[tuple[str, ...]] = ()
    _per_dim_fields: ClassVar[tuple[str, ...]] = ()
    _value_fields: ClassVar[tuple[str, ...]] = ()

    def output_shapes(self, input_shapes: Sequence[Sequence[int]]) -> list[Shape]:
        """The shape of each output. Raises `ValueError` where the arguments do not fit the inputs."""
        shapes = [per_dim("shape", shape) for shape in input_shapes]
        return self._checked_output_shapes(shapes)

    def normalized(self, input_shapes: Sequence[Sequence[int]]) -> Self:
        """The same op without raw arguments: no negative dim or index, no omitted or out-of-range bound."""
        rank = self._axis_count(len(input_shapes[0]))
        changes: dict[str, Any] = {}
        for field in self._axis_fields:
            value = getattr(self, field)
            changes[field] = tuple(d % rank for d in value) if isinstance(value, tuple) else value % rank
        return self._with(**changes)

    def _output_shapes(self, shapes: Shapes) -> list[Shape]:
        raise NotImplementedError

    def _reference(self, inputs: Sequence[Array]) -> list[Array]:
        """The oracle: what the op writes into `_written()` of each output."""
        raise NotImplementedError

    def _is_raw(self, shapes: Shapes) -> bool:
        return self.normalized(shapes) is not self

    def _written(self) -> Any:
        """The index of the elements that the op writes. The rest of an output keeps its values."""
        return ...

    def _output_padding(self) -> Any:
        """The value that the outputs' padding must hold, or None where it may hold anything."""
        return None

    def _fitted(self, shapes: Shapes) -> Self:
        """A similar op that suits these inputs, after their shapes were edited."""
        return self

    def _boxes(self, shapes: Shapes) -> list[Box]:
        """Of a normalised op: the blocks that it copies, if it is an offset copy at heart."""
        return []

    def _traits(self, shapes: Shapes) -> Traits:
        """Of a normalised op: named features of its arguments, for diagnosis."""
        return {}

    def _axis_count(self, rank: int) -> int:
        """How many dims the axis fields count over."""
        return rank

    def _checked_output_shapes(self, shapes: Shapes) -> list[Shape]:
        if not 1 <= len(shapes) <= self._max_inputs:
            wanted = "one input" if self._max_inputs == 1 else f"1 to {self._max_inputs} inputs"
            refuse("inputs", f"{self.name} takes {wanted}, not {len(shapes)}")
        rank = self._axis_count(len(shapes[0]))
        for field in self._axis_fields:
            value = getattr(self, field)
            dims = value if isinstance(value, tuple) else (value,)
            for dim in dims:
                if not -rank <= dim < rank:
                    refuse(field, f"dim {dim} is out of range for rank {rank}")
            if len({dim % rank for dim in dims}) < len(dims):
                refuse(field, f"{list(dims)} names a dim twice")
        outputs = self._output_shapes(shapes)
        if len(outputs[0]) > MAX_RANK:
            refuse("inputs", f"the output would have rank {len(outputs[0])}, above the limit of {MAX_RANK}")
        return outputs

    def _bound_to(self, dtype: DType) -> Self:
        """The op with its pad values in the one form that they have for `dtype`."""
        values = {field: getattr(self, field) for field in self._value_fields}
        bound = {field: _pad_value.bind(field, value, dtype) for field, value in values.items() if value is not None}
        return replace(self, **bound) if bound else self

    def _with(self, **changes: Any) -> Self:
        return (
            self if all(getattr(self, field) == value for field, value in changes.items()) else replace(self, **changes)
        )

    def _key(self) -> tuple[Any, ...]:
        fields = vars(self).items()
        return (self.name, *[_pad_value.identity(v) if k in self._value_fields else v for k, v in fields])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Op) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


def require_rank(field: str, values: Sequence[object], rank: int) -> None:
    if len(values) != rank:
        refuse(field, f"has {len(values)} entries where {rank} are needed, one per dim")


def with_extent(shape: Shape, dim: int, extent: int) -> Shape:
    resized = list(shape)
    resized[dim] = extent
    return tuple(resized)
