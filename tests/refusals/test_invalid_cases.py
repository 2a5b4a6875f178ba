"""Invalid cases follow from each op's rules, are invalid to numpy too, and are ordinary cases."""

import pickle
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
from hypothesis import strategies as st

from tensor_conformance import Case, In, Index, Out, Size, Supports, TensorSpec, ops, signature
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._formats.case_reader import read_line
from tensor_conformance._formats.case_writer import to_line
from tensor_conformance._model.breach import Breach
from tensor_conformance.backends.numpy import NumpyBackend
from tensor_conformance.backends.tile import TileBackend
from tensor_conformance.ops._links import Composite
from tensor_conformance.strategies._edits import assign
from tensor_conformance.strategies._invalid_cases import enumerated
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._variables import extent
from tensor_conformance.testing import check

NUMPY = NumpyBackend()
NUMPY.setup()
SINGLE_OPS = [name for name, op in NUMPY.capabilities[0]._op_types.items() if not issubclass(op, Composite)]


@cache
def invalid(op, **keywords):
    row = Supports(ops=[op], **{"refuses": True, "bad_indices": "refuse", **keywords})
    return list(enumerated(Space([row], getattr(op, "name", op), None), 1))


def rules(op, **keywords):
    return {case.broken.rule for case in invalid(op, **keywords)}


def permute(breach):
    return Case(ops.Permute((1, 0)), "float32", [TensorSpec((2, 3))], broken=breach)


@pytest.mark.parametrize("op", SINGLE_OPS)
def test_each_op_has_invalid_cases_which_are_stored_whole_and_which_our_backend_refuses(op):
    cases = list(enumerated(Space(NUMPY.capabilities, op, "strided"), 1))
    assert cases
    for case in cases:
        check(NUMPY, case)
        assert read_line(to_line((case,)), "", "").example() == (case,)
        assert case._digest != case._valid._digest


@pytest.mark.parametrize("op", ["permute", "concat", "copy_offset"])
def test_the_tile_backend_refuses_them(op):
    backend = TileBackend()
    cases = list(enumerated(Space(backend.capabilities, op, "tiled"), 1))
    assert cases
    for case in cases:
        check(backend, case)


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("permute", {"dim_out_of_range", "repeated_dim", "short_list", "long_list", "output_shape"}),
        ("concat", {"dim_out_of_range", "extents_disagree", "ranks_disagree", "output_shape"}),
        ("slice", {"zero_argument", "short_list", "long_list", "output_shape"}),  # its bounds are clamped
        ("repeat", {"negative_argument", "output_shape"}),
        ("take", {"dim_out_of_range", "index_out_of_range", "output_shape"}),
    ],
)
def test_the_rules_of_an_op(op, expected):
    assert rules(op) == expected


@pytest.mark.parametrize(
    ("op", "in_numpy"),
    [
        ("reshape", lambda op, x: x[0].reshape(op.shape)),
        ("expand", lambda op, x: np.broadcast_to(x[0], np.broadcast_shapes(x[0].shape, op.shape))),
        ("roll", lambda op, x: np.roll(x[0], op.shifts, op.dims)),
        ("squeeze", lambda op, x: np.squeeze(x[0], op.dims)),
        ("concat", lambda op, x: np.concatenate(x, op.dim)),
        ("gather", lambda op, x: np.take_along_axis(x[0], x[1].astype(int), op.dim)),
    ],
)
def test_numpy_takes_none_of_them(op, in_numpy):
    cases = [case._sent for case in invalid(op, bad_indices=None) if case.broken.rule != "output_shape"]
    assert cases
    for sent in cases:
        with pytest.raises((ValueError, IndexError)):
            in_numpy(sent.op, [np.zeros(spec.shape) for spec in sent.inputs])


@pytest.mark.parametrize(("op", "field"), [("gather_nd", "depth"), ("cache_update", "length")])
def test_an_argument_that_repeats_a_shape_is_left_alone(op, field):
    assert invalid(op) and field not in {case.broken.culprit for case in invalid(op)}


def test_each_keyword_sends_only_its_own():
    assert "index_out_of_range" not in rules("select", bad_indices=None)
    assert rules("select", refuses=False) == {"index_out_of_range"}
    assert invalid("take", refuses=False, bad_indices=None) == []


def test_where_is_asked_about_the_valid_call_unless_it_names_the_rule():
    assert "short_list" in rules("permute", where="len(dims) == rank")
    assert rules("permute", where="broken != 'short_list'") == rules("permute") - {"short_list"}
    with pytest.raises(ValueError, match="did you mean 'short_list'"):
        Supports(where="broken != 'shortlist'")


def test_a_row_of_one_rank_still_gets_short_permutations():
    cases = invalid("permute", min_rank=4, max_rank=4)
    assert "short_list" in {case.broken.rule for case in cases}
    assert {len(spec.shape) for case in cases for spec in case._sent._tensors} == {4}


@signature(x=In("T H"), y=In("T H"), free=In("F"), out=Out("T H//2"), H=Size(multiple_of=2), require="H >= T")
def halves(x, y, free):
    return x[:, ::2]


def test_a_signature_has_its_extents_and_its_require():
    assert rules(halves) == {"extents_disagree", "output_shape", "H >= T"}
    assert "free" not in {case.broken.culprit for case in invalid(halves)}  # nothing else says what F is
    for sent in (case._sent for case in invalid(halves) if case.broken.rule == "H >= T"):
        assert sent.op.H < sent.op.T and sent.op.H % 2 == 0
        assert sent.inputs[0].shape == sent.inputs[1].shape == (sent.op.T, sent.op.H)


@signature(x=In("T"), ids=Index("N", below="T", skip=-1), out=Out("N"))
def padded_take(x, ids):
    return np.append(x, np.zeros(1, x.dtype))[ids]


def test_no_bad_index_lies_on_the_side_of_skip():
    values = [case.broken.changes[0][1] for case in invalid(padded_take, refuses=False)]
    assert values and min(values) > 0


@dataclass(frozen=True)
class Halve(ops.Op):
    dim: int
    name = "halve"
    axis_fields = ("dim",)

    def reference(self, inputs):
        return np.split(inputs[0], 2, self.dim)

    @classmethod
    def arguments(cls, shape):
        even = [cls(dim) for dim, n in enumerate(shape) if n % 2 == 0]
        return st.sampled_from(even) if even else st.nothing()


def test_an_op_class_has_what_its_reference_rejects():
    assert rules(Halve) == {"dim_out_of_range", "extents_disagree", "output_shape"}


def test_an_edit_breaks_the_same_rule_again():
    longer = assign(permute(Breach("short_list", {"dims": [0], "out.shape": [2]})), {extent(0): 5})
    assert str(longer._sent).startswith("permute(dims=[0]) float32: [5, 3] buffer(width) -> [5] ")


def test_what_is_sent_pickles_and_has_no_output_shapes():
    sent = pickle.loads(pickle.dumps(permute(Breach("repeated_dim", {"dims": [0, 0]}))._sent))
    assert sent.op.dims == (0, 0)
    with pytest.raises(ValueError, match="not a permutation"):
        sent.op.output_shapes([(2, 3)])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ('{"dims": [-1, 0]}', "still valid"),
        ('{"dim": [0]}', "did you mean 'dims'"),
        ('{"dims": 3}', "of another type"),
        ('{"in0.values[0]": 3}', "has no values"),
        ('{"out.shape": [-1]}', "less than 0"),
        ("{}", "changes nothing"),
    ],
)
def test_a_mistake_in_a_stored_breach_is_named(changes, words):
    valid = to_line((permute(None),))
    with pytest.raises(BadInput, match=words):
        read_line(f'{valid[:-1]}, "broken": {{"rule": "mine", "changes": {changes}}}}}', "file", "")
