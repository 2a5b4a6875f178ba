"""The base of the ops whose second input is a tensor of indices."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeGuard

from tensor_conformance._basics.dtypes import TYPES, Array, DType
from tensor_conformance._basics.fields import Shape, refuse
from tensor_conformance.ops._base import Op, Shapes
from tensor_conformance.ops._roles import In, Index, Role
from tensor_conformance.ops._values import Coordinates, Indices, Rule


@dataclass(frozen=True, eq=False)
class Indexed(Op):
    """An op with an index tensor, `inputs[1]`. The suite chooses its dtype, layout and values."""

    input_counts = range(2, 3)

    writes_by_index: ClassVar[bool] = False
    """The indices say where elements go. The output then arrives holding data, and no index repeats within a line."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        cls._input_roles = In(None), Index(None, "index_limit", unique=cls.writes_by_index, negative=True), In(None)
        super().__init_subclass__(**kwargs)

    def index_limit(self, shapes: Shapes) -> int | Shape:
        """The indices are below this, and a negative one counts back from it.

        Where the last dim of the index tensor holds coordinates, there is a limit for each.
        """
        raise NotImplementedError(f"{type(self).__name__} has no index_limit(shapes) method")

    def line_dim(self, shapes: Shapes) -> int | None:
        """The dim of the index tensor along which it is sorted, reversed or without repeats. None: all are one line."""
        return None

    def written_at(self, indices: Array) -> Any:
        """With `writes_by_index`: the numpy index of the output elements that the reference gives."""
        raise NotImplementedError(f"{type(self).__name__} has no written_at(indices) method")

    def index_behind(self, source: Shape, destination: Shape) -> tuple[Shape, int] | None:
        """For reports: the place and value of the index that would move this input element to that output element.

        None where no index could. It is asked of a normalised op.
        """
        return None

    def output_shapes(self, input_shapes: Sequence[Sequence[int]]) -> list[Shape]:
        outputs = super().output_shapes(input_shapes)
        shapes = [tuple(shape) for shape in input_shapes]
        indices = self._indices_on(shapes, TYPES["int64"].dtype).places
        limit, needed = indices.limit, indices.different
        if needed > limit:
            refuse("inputs", f"{self.name} needs {needed} different indices here, and has only {limit} to choose from")
        return outputs

    @classmethod
    def output_ranks(cls, rank: int, raw: bool, empty: bool) -> Collection[int]:
        """A negative index makes a case raw, whatever the op's fields are."""
        return super().output_ranks(rank, False, empty)

    def _rule_of(self, role: Role, shapes: Shapes, dtype: DType, listed: Callable[[str], Array | None]) -> Rule:
        if isinstance(role, Index):
            return self._indices_on(shapes, dtype)
        return super()._rule_of(role, shapes, dtype, listed)

    def _indices_on(self, shapes: Shapes, dtype: DType) -> Indices | Coordinates:
        role, limit = self._input_roles[1], self.index_limit(shapes)
        assert isinstance(role, Index)
        if isinstance(limit, tuple):
            return Coordinates(shapes[1], dtype, limit, role.unique, role.negative)
        return Indices(shapes[1], dtype, limit, self.line_dim(shapes), role.unique, role.negative)


def writes_by_index(op: Op) -> TypeGuard[Indexed]:
    return isinstance(op, Indexed) and op.writes_by_index
