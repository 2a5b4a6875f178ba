"""Ops and a layout with the hooks that docs/extending.md showed."""

from dataclasses import dataclass
from math import prod

import numpy as np
from hypothesis import strategies as st

from tensor_conformance import Backend, Supports, layouts, ops


@dataclass(frozen=True)
class Place(ops.Op):
    """Writes its input into a longer tensor, `gap` elements along a dim."""

    name = "place"
    formula = "out[{gap}:] = x, along dim {dim}"
    axis_fields = ("dim",)
    dim: int
    gap: int

    @classmethod
    def arguments(cls, shape):
        return st.builds(cls, st.integers(0, len(shape) - 1), st.integers(0, 40)) if shape else st.nothing()

    @classmethod
    def boundaries(cls, edges):
        assert edges.layout.kind and edges.ranks and edges.dtypes and edges.outputs
        assert not edges.aliasing and {edges.is_first, edges.leads} <= {True, False}
        for run in edges.runs(two_offsets=True):
            shape = list(run.shape)
            shape[run.dim] = run.length
            yield ops.Boundary(cls(run.dim, run.offset + run.other_offset), [tuple(shape)], is_far=run.length > 2)
        for shape, dim, sizes in edges.pieces():
            yield ops.Boundary(cls(dim, sizes[0]), [shape], output="any", is_far=True)
        for extent in edges.extents(edges.dims[0]):
            yield ops.Boundary(cls(0, 41), [edges.shape(extent)], dtype="int16")

    def __post_init__(self):
        if self.gap < 0:
            raise ValueError("the gap is negative")

    def reference(self, inputs):
        return [inputs[0]]

    def infer_shapes(self, shapes):
        shape = list(shapes[0])
        shape[self.dim] += self.gap
        return [tuple(shape)]

    def written_region(self):
        return (*[slice(None)] * self.dim, slice(self.gap, None))

    def boxes(self, shapes):
        origin = [0] * len(shapes[0])
        return [ops.Box(tuple(origin), (*origin[: self.dim], self.gap, *origin[self.dim + 1 :]), shapes[0])]

    def traits(self, shapes):
        return {"leaves_a_gap": self.gap > 0}


@dataclass(frozen=True)
class Stack(ops.Op):
    """Steers generation, and has two modes."""

    name = "stack"
    input_counts = range(2, 4)
    takes_any_arguments = True
    side: str

    @classmethod
    def forms_in(cls, row):
        return ["front", "back"]

    def form_name(self):
        return self.side

    @classmethod
    def output_ranks(cls, rank, raw, empty):
        return [rank + 1] if rank or not empty else []

    @classmethod
    def draw(cls, choices, frame):
        return cls(frame.form or choices.pick(["front", "back"])), [frame.input_shape(choices)] * frame.inputs

    def reference(self, inputs):
        return [np.stack(inputs, {"front": 0, "back": -1}[self.side])]


@dataclass(frozen=True)
class PutRows(ops.Indexed):
    name = "put_rows"
    writes_by_index = True
    rows: int

    @classmethod
    def arguments(cls, shape):
        return st.builds(cls, st.integers(shape[0], shape[0] + 9)) if shape else st.nothing()

    def input_shapes(self, shape):
        return [shape, shape[:1]]

    def index_limit(self, shapes):
        return self.rows

    def infer_shapes(self, shapes):
        if shapes[1] != shapes[0][:1] or self.rows < shapes[0][0]:
            raise ValueError("each row needs a place of its own")
        return [(self.rows, *shapes[0][1:])]

    def written_at(self, indices):
        return indices

    def reference(self, inputs):
        return [inputs[0]]


@dataclass(frozen=True)
class Rows(layouts.Layout):
    """Rows start at multiples of so many elements, and what lies between them is someone else's."""

    kind = "rows"
    ranks = range(1, 3)
    dtypes = ("int16",)
    has_gaps = True
    block_name = "line"
    multiple: int = 6

    @property
    def block_shape(self):
        return (self.multiple,)

    @classmethod
    def variants(cls):
        return [cls(3), cls(6)]

    def variant_name(self):
        return f"of {self.multiple}"

    def check(self, shape, dtype, *, written=False):
        super().check(shape, dtype, written=written)

    def storage_size(self, shape):
        return prod(shape[:-1]) * self.pitch(shape)

    def positions(self, shape):
        return np.arange(prod(shape[:-1])).reshape(*shape[:-1], 1) * self.pitch(shape) + np.arange(shape[-1])

    def pitch(self, shape):
        return -(-shape[-1] // self.multiple) * self.multiple


class Own(Backend):
    capabilities = [
        Supports(ops=[Place], dtypes=["int16"], layouts=[Rows], raw_arguments=False),
        Supports(ops=[Stack, PutRows], dtypes=["int16"], max_rank=2),
    ]

    def run(self, op, inputs, outputs):
        x, out = inputs[0].numpy(), outputs[0].numpy()
        if op.name == "place":
            self.reached("a boundary of its own" if op.gap == 41 else inputs[0].layout.variant_name())
            out.swapaxes(0, op.dim)[op.gap :] = x.swapaxes(0, op.dim)
        elif op.name == "stack":
            self.reached(op.side)
            np.moveaxis(out, 0 if op.side == "front" else -1, 0)[...] = [tensor.numpy() for tensor in inputs]
        else:
            out[inputs[1].numpy()] = x
        outputs[0].assign(out)
