"""A class that breaks the rules is refused at once, with the reason."""

from dataclasses import dataclass
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensor_conformance import Case, Supports, TensorSpec, Unsupported, layouts, ops, strategies
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._model.soundness import untested_arguments
from tensor_conformance.backends.numpy import NumpyBackend
from tensor_conformance.ops._retyping import goes
from tensor_conformance.testing import check


def op(**members):
    usual = {
        "name": "mine",
        "arguments": classmethod(lambda cls, shape: st.just(cls())),
        "reference": lambda self, inputs: [inputs[0]],
    }
    return dataclass(frozen=True)(type("Mine", (ops.Op,), {k: v for k, v in (usual | members).items() if v}))


def layout(**members):
    usual = {
        "kind": "mine",
        "storage_size": lambda self, shape: prod(shape),
        "positions": lambda self, shape: np.arange(prod(shape)).reshape(shape),
    }
    return dataclass(frozen=True)(type("Mine", (layouts.Layout,), {k: v for k, v in (usual | members).items() if v}))


def drawing(value, annotation):
    return {"__annotations__": {"x": annotation}, "arguments": classmethod(lambda cls, shape: st.just(cls(value)))}


@pytest.mark.parametrize(
    ("members", "reason"),
    [
        ({"name": "a b"}, "letters, digits and underscores"),
        ({"name": None}, "has none"),
        ({"reference": None}, "no `reference` method"),
        ({"arguments": None}, "no `arguments` method"),
        ({"arguments": lambda self, shape: st.nothing()}, "must be a @classmethod"),
        ({"arguments": classmethod(lambda cls, shape: [cls()])}, "must return a Hypothesis strategy"),
        ({"arguments": classmethod(lambda cls, shape: st.integers())}, "must draw instances of it"),
        ({"arguments": classmethod(lambda cls, shape: st.just(cls()) if shape[0] else None)}, "raised IndexError"),
        ({"arguments": classmethod(lambda cls, shape: st.builds(cls, st.just(1)))}, "raised TypeError"),
        ({"arguments": classmethod(lambda cls, shape: st.nothing())}, "has no case"),
        ({"reference": lambda self, inputs: [inputs[0] + inputs[0]]}, "its reference computes"),
        ({"reference": lambda self, inputs: [inputs[0] + inputs[0].dtype.type(0)]}, "its reference computes"),
        ({"reference": lambda self, inputs: [abs(inputs[0])]}, "its reference computes"),
        ({"reference": lambda self, inputs: [np.sort(inputs[0], axis=None)]}, "its reference computes"),
        ({"reference": lambda self, inputs: [inputs[0].astype(np.float64)]}, "computes: it gives float64"),
        ({"reference": lambda self, inputs: inputs[0]}, "must return a list of arrays"),
        ({"reference": lambda self, inputs: [inputs[0].fill(0)]}, "read-only"),
        (
            {"reference": lambda self, inputs: [inputs[0].tranpose()]},
            r"is broken.*AttributeError.*test_rules.py, line \d+",
        ),
        ({"reference": lambda self, inputs: [inputs[0].tranpose() if inputs[0].ndim == 3 else inputs[0]]}, "is broken"),
        ({"reference": lambda self, inputs: [inputs[0].reshape(-1, 1009)]}, "has no case.*ValueError"),
        ({"input_shapes": lambda self, shape: [shape, shape]}, "set input_counts"),
        ({"traits": lambda self, shapes: {"ratio": 2.5}}, "traits must give ints"),
        ({"traits": lambda self, shapes: {f"rank_{len(shapes[0])}": True}}, "the same names"),
        (drawing([1], list), "fields are ints, bools, strings"),
        (drawing(None, int), "the field x is None"),
        ({"__annotations__": {"traits": int}}, "would hide Op.traits"),
    ],
)
def test_a_broken_op_is_refused(members, reason):
    with pytest.raises(ValueError, match=f"op Mine.*{reason}"):
        strategies.cases(Supports(ops=[op(**members)]))


@pytest.mark.parametrize(
    ("members", "reason"),
    [
        ({"positions": None}, "no `positions` method"),
        ({"storage_size": None}, "no `storage_size` method"),
        ({"positions": lambda self, shape: np.zeros(shape, int)}, r"two elements are in one slot: \[0\] and \[1\]"),
        ({"positions": lambda self, shape: np.arange(prod(shape)).reshape(shape) + 1}, "outside its storage_size"),
        ({"positions": lambda self, shape: np.arange(prod(shape))}, "integers of that shape"),
        ({"storage_size": lambda self, shape: prod(shape[:-1]) * shape[-1]}, "IndexError.*list them in `ranks`"),
        ({"storage_size": lambda self, shape: prod(shape) / 1}, "a whole number"),
        ({"block_shape": 24}, "a tuple of positive integers"),
        ({"ranks": 4}, "ranks must hold"),
        ({"__annotations__": {"pitch": int}}, "list instances of it"),
    ],
)
def test_a_broken_layout_is_refused(members, reason):
    with pytest.raises(ValueError, match=f"layout Mine.*{reason}"):
        strategies.cases(Supports(layouts=[layout(**members)]))


def test_a_boundary_that_is_not_one_is_put_down_to_the_hook():
    broken = op(boundaries=classmethod(lambda cls, edges: [ops.Boundary(cls(), (4, 5))]))
    with pytest.raises(BadInput, match="op Mine: boundaries must yield a possible Boundary"):
        list(strategies.boundaries(Supports(ops=[broken], max_rank=2)))


def test_arguments_that_the_reference_refuses_are_named():
    picky = op(reference=lambda self, inputs: [inputs[0].swapaxes(0, 1)])
    (warning,) = untested_arguments([Supports(ops=[picky, Halve])])
    assert warning.startswith("op Mine: some of what `arguments` offers is not tested") and "AxisError" in warning


def test_two_classes_of_one_backend_may_not_share_a_name():
    with pytest.raises(ValueError, match="the name 'mine' is taken"):
        strategies.cases([Supports(ops=[op()]), Supports(ops=[op()])])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (("+ np.arange(shape[-1])", "+ np.arange(shape[-1]) % 24"), "two elements are in one slot"),
        (("[::-1], self.dim)]", "[::-1], self.dim) * 2]"), "its reference computes"),
        (('"rows24"', '"buffer"'), "the name 'buffer' is taken"),
        (("+ np.arange(shape[-1])", "+ np.arange(shape[-1]) % 250"), "two elements are in one slot"),
    ],
)
def test_the_command_exits_2_and_blames_no_kernel(project, documented, change, reason):
    project.write("mine.py", documented.replace(*change))
    run = project.conformance("run", "-b", "mine.py:Mine", "--profile", "quick")
    assert (run.status, run.failures, reason in run.output, "Traceback" in run.output) == (2, [], True, False)


@dataclass(frozen=True)
class Halve(ops.Op):
    """Its reference would take a negative dim or an odd extent as well, which `arguments` never offers."""

    name = "halve"
    dim: int

    @classmethod
    def arguments(cls, shape):
        return st.sampled_from([cls(0)]) if len(shape) == 3 and shape[0] % 6 == 0 else st.nothing()

    def reference(self, inputs):
        return [np.array_split(inputs[0], 2, self.dim)[0]]


@settings(max_examples=25)
@given(strategies.sequences(Supports(ops=[Halve], dynamic_shapes=True)))
def test_every_generated_step_has_arguments_that_the_op_offers(steps):
    for case in steps:
        assert (case.op, len(case.inputs[0].shape), case.inputs[0].shape[0] % 6) == (Halve(0), 3, 0)


def test_the_numpy_backend_declines_an_op_that_it_does_not_know():
    class Hopeful(NumpyBackend):
        capabilities = (Supports(ops=[Halve]),)

    with pytest.raises(Unsupported, match="no numpy kernel for halve"):
        check(Hopeful(), Case(Halve(0), "int8", [TensorSpec((6, 1, 1))]))


@pytest.mark.parametrize("name", ops._BUILT_IN)
@settings(max_examples=15)
@given(data=st.data())
def test_the_built_in_ops_have_the_same_hooks(name, data):
    shape = data.draw(st.sampled_from([(2, 1, 5), (4,), (3, 2, 1, 6)]))
    drawn = data.draw(ops._BUILT_IN[name].arguments(shape))
    dtype = next(dtype for dtype in ("int8", *Supports().dtypes) if goes(type(drawn), dtype, drawn.form_name()))
    case = Case(drawn, dtype, [TensorSpec(s) for s in drawn.input_shapes(shape)])
    results = drawn.reference([np.zeros(spec.shape, case._type_of(spec).dtype) for spec in case.inputs])
    assert [r.shape for r in results] == [np.empty(s.shape)[case._written_region()].shape for s in case.outputs]


@pytest.mark.parametrize("side", [16, 24, 64])
def test_edges_come_from_the_layouts_own_blocks(side):
    tiles = layouts.Tagged(f"aBC{side}b{side}c")
    cases = list(strategies.boundaries(Supports(layouts=[tiles], dtypes=["int8"]), op="copy_offset"))
    for dim in -1, -2:
        assert {side - 1, side, side + 1, 2 * side, 2 * side + 1} <= {case.inputs[0].shape[dim] for case in cases}
        assert {side // 2, side} <= {case.op.dst_offset[dim] for case in cases}
