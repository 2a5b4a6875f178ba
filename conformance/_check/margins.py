"""What a case's rows ask of the memory around its tensors, and of values and indices out of range."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from tensor_conformance._basics.sizes import rounded_up
from tensor_conformance._model.backend import EDITION
from tensor_conformance._model.breach import BAD_INDICES, REFUSE
from tensor_conformance._model.footprint import ALIGNMENT
from tensor_conformance._model.supports import Supports
from tensor_conformance.ops._roles import Role


class Margins(NamedTuple):
    overread: int | None = None  # bytes past the end of storage that may be read; None: any
    align: int = 1  # bytes; storage is also aligned to its elements
    edition: int = EDITION
    saturates: bool = False
    bad_indices: str = REFUSE
    takes_invalid_calls: bool = False
    cuda_graphs: bool = False
    least_alignment: int = 1  # of every tensor of the call, as the strictest operand needs

    @classmethod
    def of(cls, rows: Sequence[Supports], *, edition: int = EDITION) -> Self:
        """Of the rows that admit a case. The largest `overread` that one states holds, and the strictest `bad_indices`.

        Each row says that the kernel takes the case as little aligned as that row allows, so the least `align` holds.
        """
        stated = [row.overread for row in rows if row._states_overread and row.overread is not None]
        is_off = edition == 1 or any(row.overread is None for row in rows)
        align = min((row.align or 1 for row in rows), default=1)
        saturates = any(row.saturates for row in rows)
        is_checking = any(row._takes_invalid_calls for row in rows)
        bad_indices = min((row.bad_indices for row in rows if row.bad_indices), key=BAD_INDICES.index, default=REFUSE)
        overread, cuda_graphs = max(stated, default=None if is_off else 0), any(row.cuda_graphs for row in rows)
        return cls(overread, align, edition, saturates, bad_indices, is_checking, cuda_graphs)

    def of_operand(self, role: Role) -> Self:
        if not role.states_overread and not role.align:
            return self
        overread = role.overread if role.states_overread else self.overread
        return self._replace(overread=overread, align=role.align or self.align)

    @property
    def alignment(self) -> int:
        """Of storage, in bytes, in the passes that have no fence."""
        return max(ALIGNMENT, self.align, self.least_alignment)

    def slack(self, size: int, item: int) -> int:
        """The bytes between aligned storage of `size` bytes and the nearest place for a fence after it."""
        return rounded_up(size + (self.overread or 0), max(item, self.align)) - size


UNDECLARED = Margins()  # for a look at a case apart from any backend
