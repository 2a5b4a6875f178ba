"""Arguments that are themselves large. The strategies keep them small, since they multiply a case's size."""

from collections.abc import Iterator

from tensor_conformance import ops
from tensor_conformance._case import Case
from tensor_conformance.strategies._boundaries import fixed_source
from tensor_conformance.strategies._op_edges import addressed_differently
from tensor_conformance.strategies._ops import Call
from tensor_conformance.strategies._space import Space

_CALLS: list[Call] = [
    # Whole tiles, several each way
    (ops.Permute((1, 0)), [(256, 96)]),
    (ops.Permute((2, 1, 0)), [(64, 2, 32)]),
    (ops.Transpose(1, 2), [(2, 64, 128)]),
    # Offsets past 8 bits, and past a work group or a page
    (ops.CopyOffset((2, 7), (1, 258), (0, 1027), (3, 1040)), [(3, 270)]),
    (ops.CopyOffset((5, 3), (1026, 1), (257, 2), (263, 6)), [(1033, 4)]),
    (ops.CopyOffset((6, 2, 3), (130, 0, 1), (259, 1, 0), (266, 3, 3)), [(137, 2, 4)]),
    (ops.Pad((0, 259), (1, 2), 1), [(2, 5)]),
    (ops.Pad((257, 0), (0, 300), 1), [(3, 2)]),
    (ops.Pad((3, 5, 0, 1), (2, 0, 9, 0), 1), [(2, 2, 3, 5)]),
    # Many repeats and pieces
    (ops.Repeat((1, 259)), [(2, 3)]),
    (ops.Repeat((35, 2)), [(3, 5)]),
    (ops.Repeat((2, 3, 2, 3)), [(2, 3, 2, 5)]),
    (ops.Split(1, (1,) * 33), [(3, 33)]),
    (ops.Split(0, (2, 1, 3) * 11), [(66, 5)]),
    # Steps that carry across faces and tiles, in more rows than there are cores
    (ops.Slice((0, 1), (3, 140), (1, 2)), [(3, 140)]),
    (ops.Slice((0, 0), (131, 37), (1, 3)), [(131, 37)]),
    (ops.Slice((2, 5), (139, 70), (3, 17)), [(140, 70)]),
    (ops.Slice((69, 138), (0, 0), (-2, -3)), [(70, 140)]),
    # Enough work groups at unaligned cuts for a race to show
    (ops.Split(1, (129, 255)), [(387, 384)]),
    (ops.Concat(0), [(193, 384), (194, 384)]),
]


def far_arguments(space: Space) -> Iterator[Case]:
    source = fixed_source(space, "far")
    for family in addressed_differently(space):
        for call in (call for call in _CALLS if call[0].name == space.op):
            case = space.place(source, family, call, family)
            if case and any(row.admits(case) for row in space.rows):
                yield case
