"""What the generators reach of the opt-in ops and operands."""

from dataclasses import dataclass
from itertools import islice, product

import numpy as np
import pytest
from hypothesis import strategies as st

from tensor_conformance import Backend, Case, Supports, TensorSpec, layouts, ops, strategies
from tensor_conformance._basics.choices import Fixed
from tensor_conformance._model.footprint import largest_tensor
from tensor_conformance._model.traits import traits_of
from tensor_conformance.ops._draft import link_types
from tensor_conformance.ops._links import calls_in
from tensor_conformance.strategies._graphs import enumerated
from tensor_conformance.strategies._neighbours.twins import edits_for, twin_of
from tensor_conformance.strategies._space import Space
from tensor_conformance.testing import check

INDEXED = ["take", "gather", "index_copy", "scatter"]
LINKS = [op.name for op in link_types(ops.Chain, Supports(ops=list(ops._BUILT_IN)))]


def traits(row, op):
    return [traits_of((case,)) for case in strategies.boundaries(row, op=op)]


@pytest.mark.parametrize("op", INDEXED)
def test_boundaries_hold_every_sort_of_indices(op):
    found = [t for t in traits(Supports(ops=[op], layouts=[layouts.Strided]), op) if t["index_count"] > 3]
    sorts = ["negative_index", "has_first_index", "has_last_index", "indices_sorted", "indices_reversed"]
    for sort in [*sorts, "indices_consecutive"]:
        assert sum(t[sort] for t in found) >= 3 and not all(t[sort] for t in found), sort
    assert any(t["repeats_index"] for t in found) == (op in ("take", "gather"))
    assert any(t["negative_index"] and not t["negative_dim"] for t in found)
    assert max(t["index_count"] for t in found) > 1 << 16 and max(t["largest_index"] for t in found) > 1 << 16
    assert {t["index_dtype"] for t in found} == {"int32", "int64"}
    assert any(t["index_rank"] > 2 for t in found) == (op != "index_copy")


def test_boundaries_pad_past_the_extent_in_every_mode():
    modes = ["reflect", "symmetric", "edge", "wrap"]
    found = traits(Supports(ops=["pad"], pad_modes=modes), "pad")
    reached = {(t["pad_mode"], t["pads_whole_extent"], t["pads_past_extent"]) for t in found}
    assert reached == {(mode, *how) for mode in modes for how in [(False, False), (True, False), (True, True)]}


@pytest.mark.parametrize(
    ("op", "declared", "kinds"),
    [
        ("concat", ["inputs", "overlap"], {"none", "inputs"}),
        ("copy_offset", ["inputs", "in_place"], {"none", "in_place"}),
        ("copy_offset", ["overlap"], {"none", "in_place", "overlap"}),
    ],
)
def test_boundaries_hold_just_the_aliasing_that_is_declared(op, declared, kinds):
    found = traits(Supports(ops=[op], aliasing=declared, dtypes=["int8"], max_rank=3), op)
    assert {t["aliasing"] for t in found} == kinds
    if op == "copy_offset":
        assert {(t["aliasing"], t["copies_forwards"]) for t in found} == set(product(kinds, (True, False)))


def test_chains_hold_every_ordered_pair_the_rewritten_triples_and_near_misses():
    row = Supports(ops=[*LINKS, "chain"])
    cases = list(enumerated(Space([row], "chain", None)))
    names = [tuple(link.name for link in case.op.ops) for case in cases]
    assert all(map(row.admits, cases)) and set(product(LINKS, repeat=2)) <= set(names)
    for triple in ("permute", "reshape", "permute"), ("pad", "permute", "reshape"):
        assert names.count(triple) >= 20

    def is_undone(case):
        x = np.arange(largest_tensor(case)).reshape(case.inputs[0].shape)
        return np.array_equal(case.op.reference([x])[0], x)

    for pair in ("permute", "permute"), ("roll", "roll"), ("flip", "flip"):
        alike = [c for c, n in zip(cases, names, strict=True) if n == pair and c.inputs[0].shape == c.outputs[0].shape]
        assert set(map(is_undone, alike)) == {True, False}, pair


@dataclass(frozen=True)
class WriteSlots(ops.Indexed):
    """Row i goes to slot `indices[i]` of a cache that is cut into pages."""

    name = "write_slots"
    writes_by_index = True
    pages: int
    page_size: int

    @classmethod
    def arguments(cls, shape):
        return st.integers(1, 4).map(lambda size: cls(shape[0] // size + 1, size)) if len(shape) == 2 else st.nothing()

    def input_shapes(self, shape):
        return [shape, shape[:1]]

    def infer_shapes(self, shapes):
        if len(shapes[0]) != 2 or shapes[1] != shapes[0][:1]:
            raise ValueError("it takes rows, and a slot for each")
        return [(self.pages, self.page_size, shapes[0][1])]

    def index_limit(self, shapes):
        return self.pages * self.page_size

    def written_at(self, indices):
        return np.divmod(indices % (self.pages * self.page_size), self.page_size)

    def reference(self, inputs):
        return [inputs[0]]


def test_an_index_op_of_your_own():
    class Cache(Backend):
        capabilities = (Supports(ops=[WriteSlots], dtypes=["int16"], empty=False),)
        shift = 0

        def run(self, op, inputs, outputs):
            rows = outputs[0].storage.reshape(op.pages * op.page_size, -1)
            rows[(inputs[1].numpy() - self.shift) % len(rows)] = inputs[0].numpy()

    backend, cases = Cache(), list(strategies.boundaries(Cache.capabilities))
    for case in cases:
        check(backend, case)
    assert len(cases) > 10
    backend.shift = 1
    with pytest.raises(AssertionError, match="should"):
        check(backend, *cases)


@dataclass(frozen=True)
class Halve(ops.Op):
    name = "halve"

    @classmethod
    def arguments(cls, shape):
        return st.just(cls()) if shape and shape[-1] % 2 == 0 else st.nothing()

    def reference(self, inputs):
        return [inputs[0][..., ::2]]


def test_an_op_of_your_own_is_chained_only_on_shapes_that_it_offers():
    cases = list(islice(enumerated(Space([Supports(ops=[Halve, "transpose", "chain"])], "chain", None)), 16))
    links = [(op, shapes[0]) for case in cases for op, shapes in calls_in(case.op, case._shapes)]
    assert {("halve", "transpose"), ("transpose", "halve")} <= {tuple(op.name for op in c.op.ops) for c in cases}
    assert all(shape[-1] % 2 == 0 for op, shape in links if op == Halve())


def test_every_twin_of_a_scalar_copy_in_place_can_be_tried():
    space = Space([Supports(ops=["copy_offset"], aliasing=["overlap"])], "copy_offset", None)
    scalar = Case(ops.CopyOffset((), (), (), ()), "int8", [TensorSpec(())], output_same_as=0)
    assert any([twin_of(Fixed(), space, scalar, edit) for edit in edits_for(space, scalar)])  # noqa: C419  (each must run)
