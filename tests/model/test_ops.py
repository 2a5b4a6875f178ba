import pickle

import numpy as np
import pytest
from hypothesis import given

from tensor_conformance import Backend, Case, Supports, TensorSpec, layouts, ops, strategies
from tensor_conformance._report.scripts.expected import formula

X = np.arange(6).reshape(2, 3)


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (ops.Permute((-1, 0)), [[[0, 3], [1, 4], [2, 5]]]),
        (ops.Transpose(0, 1), [[[0, 3], [1, 4], [2, 5]]]),
        (ops.CopyOffset((1, 2), (1, 1), (0, 0), (4, 4)), [[[4, 5]]]),
        (ops.Slice((None, -1), (1, None), (1, -2)), [[[2, 0]]]),
        (ops.Select(1, -1), [[2, 5]]),
        (ops.IndexSelect(1, (2, 2, 0)), [[[2, 2, 0], [5, 5, 3]]]),
        (ops.Split(1, (1, 0, 2)), [[[0], [3]], [[], []], [[1, 2], [4, 5]]]),
        (ops.Expand((1, 2, 3)), [[[[0, 1, 2], [3, 4, 5]]]]),
        (ops.Repeat((1, 2)), [[[0, 1, 2, 0, 1, 2], [3, 4, 5, 3, 4, 5]]]),
        (ops.Reshape((3, 2)), [[[0, 1], [2, 3], [4, 5]]]),
        (ops.Unsqueeze(-2), [[[[0, 1, 2]], [[3, 4, 5]]]]),
        (ops.Flip((1,)), [[[2, 1, 0], [5, 4, 3]]]),
        (ops.Pad((0, 1), (1, 0), 7), [[[7, 0, 1, 2], [7, 3, 4, 5], [7, 7, 7, 7]]]),
    ],
)
def test_reference(op, expected):
    assert [result.tolist() for result in op.reference([X])] == expected


@given(strategies.cases(Supports(dtypes=["uint16"])))
def test_the_formula_the_reference_the_shapes_and_the_normal_form_agree(case):
    inputs = [np.arange(np.prod(s.shape, dtype=int), dtype=np.uint16).reshape(s.shape) for s in case.inputs]
    results = case.op.reference(inputs)
    written = eval(formula(case), {"np": np, "x": inputs[0], "inputs": inputs})
    normal = case.op.normalized(case._shapes)
    for other in written if isinstance(written, list) else [written], normal.reference(inputs):
        assert all(np.array_equal(a, b) for a, b in zip(results, other, strict=True))
    assert [np.empty(s.shape)[case.op.written_region()].shape for s in case.outputs] == [r.shape for r in results]
    assert normal.normalized(case._shapes) == normal
    assert pickle.loads(pickle.dumps(case)) == case


def test_a_slice_as_start_count_and_step():
    op = ops.Slice((-10, None, 5), ((1 << 63) - 1, None, 2), (1, -2, 1))
    assert op.ranges((12, 5, 7)) == [(2, 10, 1), (4, 3, -2), (0, 0, 1)]
    assert op.normalized([(12, 5, 7)]) == ops.Slice((2, 4, 5), (12, None, 2), (1, -2, 1))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ops.Permute((0, 0)), "dims: .* not a permutation"),
        (lambda: ops.Permute(range(9)), "dims: rank 9"),
        (lambda: ops.Transpose(0.5, 1), "dim0: 0.5 is not an integer"),
        (lambda: ops.Slice((0,), (1,), (0,)), "steps: "),
        (lambda: ops.Slice((0, 0), (1,), (1,)), "starts: "),
        (lambda: ops.CopyOffset((3,), (0,), (2,), (4,)), "dst_offset: .* ends at 5"),
        (lambda: ops.Reshape((-1, 2)), "shape: -1"),
        (lambda: ops.Pad((1,), (1,), "x"), "value: "),
        (lambda: ops.Split(0, (1, 2)).output_shapes([(4,)]), "sizes: they add up to 3"),
        (lambda: ops.Concat(0).output_shapes([(1,)] * 1025), "1 to 1024 inputs"),
        (lambda: ops.Concat(0).output_shapes([(1, 2), (1, 3)]), "differ in more than dim 0"),
        (lambda: ops.Flip((0, -2)).output_shapes([(2, 2)]), "names a dim twice"),
        (lambda: ops.Select(0, 2).output_shapes([(2,)]), "index: 2 is out of range"),
        (lambda: ops.Squeeze((0,)).output_shapes([(2,)]), "extent 2, not 1"),
        (lambda: ops.Unsqueeze(0).output_shapes([(1,) * 8]), "rank 9"),
        (lambda: ops.Expand((3,)).output_shapes([(2,)]), "does not broadcast"),
        (lambda: Case(ops.Pad((1,), (1,), 0.1), "float32", [TensorSpec((1,))]), "not exact in float32"),
        (lambda: Case(ops.Pad((1,), (1,), 300), "uint8", [TensorSpec((1,))]), "not exact in uint8"),
        (lambda: Case(ops.Clone(), "flaot32", [TensorSpec((1,))]), "did you mean 'float32'"),
        (lambda: Supports(ops="permute"), "ops: 'permute' is not a sequence"),
        (lambda: Supports(ops=["permtue"]), "did you mean 'permute'"),
        (lambda: Supports(layouts=["buffer"]), "layouts: "),
        (lambda: Supports(relax=["tolerance"]), "relax: "),
    ],
)
def test_what_is_impossible_is_refused_with_its_field(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_pad_values_compare_by_bits():
    def pad(value):
        return ops.Pad((1,), (0,), value)

    payload = np.array(0x7FC00001, np.uint32).view(np.float32)[()]
    assert pad(0.0) != pad(-0.0) and pad(7) == pad(7.0)
    assert len({pad(float("nan")), pad(np.float32("nan")), pad(payload)}) == 2
    bound = Case(pad(payload), "float32", [TensorSpec((1,))]).op
    assert np.array(bound.value, np.float32).view(np.uint32) == 0x7FC00001


def test_defaults_keep_their_meaning():
    row = Supports()
    assert (len(row.ops), len(row.dtypes), row.layouts) == (16, 12, (layouts.Buffer(),))
    assert not row.admits(Case(ops.Permute((0,), pad_value=0), "int8", [TensorSpec((1,))]))
    assert not row.admits(Case(ops.Clone(), "int8", [TensorSpec((1,), allocated=(2,))]))
    sharded = TensorSpec((1,), layouts.Tiled("l1", layouts.Shard("width", (2, 1))))
    assert not Supports(layouts=[layouts.Tiled]).admits(Case(ops.Clone(), "int8", [sharded]))


def test_a_backend_is_named_after_its_own_class():
    class Named(Backend):
        name = "named"

    class Child(Named):
        pass

    assert (Named.name, Child.name) == ("named", "Child")
