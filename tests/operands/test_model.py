"""What the opt-in ops and operands mean, what is refused, and how they are stored."""

import io
import json
import re
import warnings
from dataclasses import replace
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from tensor_conformance import Case, Supports, TensorSpec, layouts, ops
from tensor_conformance._basics.choices import Fixed
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.sizes import SMALL
from tensor_conformance._formats.case_reader import read_line
from tensor_conformance._formats.case_writer import to_entry, to_line
from tensor_conformance._formats.export import to_npz
from tensor_conformance._model.footprint import elements_held
from tensor_conformance._report.scripts.blank import to_script
from tensor_conformance.backends.numpy import NumpyBackend
from tensor_conformance.strategies._space import Space
from tensor_conformance.testing import check

from ..each_op import each_op

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/case-file.schema.json").read_text())
WITH_NEW_OPERANDS = (*(op for op in ops._BUILT_IN if op not in Supports().ops), "pad", "concat", "copy_offset")
X, IN_PLACE = TensorSpec((4,)), ops.CopyOffset((2,), (0,), (1,), (4,))


def index(*values, dtype="int64", layout=None):
    return TensorSpec((len(values),), layout, dtype=dtype, values=values)


def parsed(entry):
    return read_line(json.dumps(entry), "a case", "case")


def results(case):
    """What the numpy backend makes of 0, 1, 2, ..., once the suite has checked it."""

    class Watched(NumpyBackend):
        capabilities = NumpyBackend.capabilities

        def run(self, op, inputs, outputs):
            held = [tensor.allocation.copy() for tensor in (inputs[0], outputs[0])]
            outputs[0].assign(np.full(outputs[0].shape, -1, outputs[0].dtype))
            inputs[0].assign(np.arange(np.prod(inputs[0].shape), dtype=inputs[0].dtype).reshape(inputs[0].shape))
            super().run(op, inputs, outputs)
            self.result = outputs[0].numpy().tolist()
            inputs[0].allocation[:], outputs[0].allocation[:] = held
            super().run(op, inputs, outputs)

    backend = Watched()
    check(backend, case)
    return backend.result


@pytest.mark.parametrize(
    ("op", "inputs", "expected"),
    [
        (ops.Take(0), [X, TensorSpec((2, 2), values=[3, 0, -1, 1])], [[3, 0], [3, 1]]),
        (ops.Gather(1), [TensorSpec((2, 3)), TensorSpec((2, 1), values=[2, -3])], [[2], [3]]),
        (ops.IndexCopy(0, (3, 2)), [TensorSpec((2, 2)), index(-1, 0)], [[2, 3], [-1, -1], [0, 1]]),
        (ops.Scatter(1, (2, 2)), [TensorSpec((2, 1)), TensorSpec((2, 1), values=[1, 0])], [[-1, 0], [1, -1]]),
        (ops.Roll((0, -1), (6, -1)), [X], [3, 0, 1, 2]),
        (ops.DepthToSpace(2, "DCR"), [TensorSpec((1, 8, 1, 1))], [[[[0, 2], [4, 6]], [[1, 3], [5, 7]]]]),
        (ops.DepthToSpace(2, "CRD"), [TensorSpec((1, 8, 1, 1))], [[[[0, 1], [2, 3]], [[4, 5], [6, 7]]]]),
        (ops.SpaceToDepth(2, "DCR"), [TensorSpec((1, 2, 2, 2))], [[[[n]] for n in (0, 4, 1, 5, 2, 6, 3, 7)]]),
        (ops.Pad((5,), (1,), mode="reflect"), [TensorSpec((3,))], [1, 0, 1, 2, 1, 0, 1, 2, 1]),
        (ops.Pad((1,), (4,), mode="symmetric"), [TensorSpec((3,))], [0, 0, 1, 2, 2, 1, 0, 0]),
        (ops.Pad((2,), (1,), mode="edge"), [TensorSpec((3,))], [0, 0, 0, 1, 2, 2]),
        (ops.Pad((4,), (1,), mode="wrap"), [TensorSpec((3,))], [2, 0, 1, 2, 0, 1, 2, 0]),
        (ops.Concat(0), [TensorSpec((2,)), TensorSpec((2,), same_as=0)], [0, 1, 0, 1]),
        (ops.Chain([ops.Pad((1,), (0,), 7), ops.Convert("int8"), ops.Flip((0,))]), [TensorSpec((2,))], [1, 0, 7]),
    ],
)
def test_results_worked_out_by_hand(op, inputs, expected):
    assert results(Case(op, "int32", inputs)) == expected


def test_an_overlapping_copy_is_as_if_through_a_temporary():
    assert results(Case(IN_PLACE, "int32", [X], output_same_as=0)) == [0, 0, 1, 3]


def test_aliased_operands_are_one_tensor_and_each_has_its_own_dtype():
    seen = []

    class Looks(NumpyBackend):
        capabilities = (replace(NumpyBackend.capabilities[0], align=256),)

        def run(self, op, inputs, outputs):
            tensors = [*inputs, *outputs]
            seen.append([(tensors.index(tensor), tensor.dtype.name) for tensor in tensors])
            assert all(tensor.storage.ctypes.data % 256 == 0 for tensor in tensors)
            super().run(op, inputs, outputs)

    def operands(case):
        check(Looks(), case)
        return seen[-1]

    assert operands(Case(ops.Concat(0), "int8", [X, TensorSpec((4,), same_as=0)]))[:2] == [(0, "int8")] * 2
    assert operands(Case(IN_PLACE, "int8", [X], output_same_as=0)) == [(0, "int8")] * 2
    assert operands(Case(ops.Take(0), "int4", [X, index(1, dtype="int16")])) == [(0, "int4"), (1, "int16"), (2, "int4")]
    assert operands(Case(ops.Convert("complex128"), "bool", [X])) == [(0, "bool"), (1, "complex128")]


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: Case(ops.Take(0), "int8", [X, index(4)]), "index 4 is out of range for extent 4"),
        (lambda: Case(ops.Take(0), "int8", [X, index(-1, dtype="uint8")]), "value -1 does not fit in uint8"),
        (
            lambda: Case(ops.Take(0), "int8", [X, index(1, dtype="float32")]),
            "its dtype is float32, and must be one of int64, int8",
        ),
        (lambda: Case(ops.Take(0), "int8", [X, TensorSpec((2,), values=[1])]), "has 1 entries for a tensor of shape"),
        (lambda: Case(ops.Take(0), "int8", [TensorSpec((0,)), TensorSpec((2,))]), "has only 0 to choose from"),
        (lambda: Case(ops.Take(0), "int8", [X, index(1, 2, layout=layouts.Strided((0,)))]), "share a slot"),
        (lambda: Case(ops.IndexCopy(0, (5,)), "int8", [X, index(0, 4, 2, -1)]), "would write one destination twice"),
        (lambda: Case(ops.Gather(0), "int8", [TensorSpec((2, 2)), TensorSpec((2, 3))]), "differ in more than dim 0"),
        (lambda: Case(ops.Clone(), "int8", [index(1)]), "is not an index tensor of clone"),
        (lambda: Case(ops.Concat(0), "int8", [X, TensorSpec((3,), same_as=0)]), "must have the shape, layout"),
        (lambda: Case(ops.Clone(), "int8", [X], output_same_as=0), "clone cannot run within one tensor"),
        (lambda: Case(IN_PLACE, "int8", [TensorSpec((3,))], output_same_as=0), "the output has shape [4]"),
        (lambda: Case(ops.Pad((1,), (0,), mode="wrap"), "int8", [TensorSpec((0,))]), "no element with which to pad"),
        (lambda: Case(ops.DepthToSpace(2, "DCR"), "int8", [TensorSpec((1, 6, 1, 1))]), "no multiple of 4"),
        (lambda: Case(ops.Chain([ops.Pad((1,), (0,), 300), ops.Convert("int8")]), "int32", [X]), "no defined result"),
        (lambda: Case(ops.Chain([ops.Split(0, (2, 2)), ops.Clone()]), "int8", [X]), "must have one output"),
        (lambda: Case(ops.Chain([ops.Clone(), ops.Flip((1,))]), "int8", [X]), "flip(dims=[1]) does not fit [4]"),
        (lambda: ops.Chain([ops.Clone()]), "a chain has 2 to 6 ops, not 1"),
        (lambda: ops.Chain([ops.Clone(), ops.Take(0)]), "take cannot be in a chain"),
        (lambda: ops.Pad((1,), (1,), mode="mirror"), "unknown value 'mirror'"),
        (lambda: ops.Convert("half"), "unknown dtype 'half'"),
        (lambda: Supports(ops=["chain", "concat"]), "a chain is made of the row's other ops"),
        (lambda: Supports(index_dtypes=["float32"]), "unknown index dtype 'float32'"),
        (lambda: Supports(aliasing=["inplace"]), "did you mean 'in_place'"),
    ],
)
def test_what_is_impossible_is_refused_with_the_reason(build, reason):
    with pytest.raises(ValueError, match=re.escape(reason)):
        build()


@pytest.mark.parametrize(
    ("case", "keywords", "too_few"),
    [
        (Case(ops.Pad((1,), (1,), mode="edge"), "int8", [X]), {"pad_modes": ["edge"]}, {}),
        (Case(ops.Take(0), "int8", [X, index(1, dtype="uint8")]), {"index_dtypes": ["uint8"]}, {}),
        (Case(ops.Take(0), "int8", [X, index(-1)]), {}, {"raw_arguments": False}),
        (Case(ops.Concat(0), "int8", [X, TensorSpec((4,), same_as=0)]), {"aliasing": ["inputs"]}, {}),
        (Case(IN_PLACE, "int8", [X], output_same_as=0), {"aliasing": ["overlap"]}, {"aliasing": ["in_place"]}),
        (Case(ops.CopyOffset((2,), (0,), (2,), (4,)), "int8", [X], output_same_as=0), {"aliasing": ["overlap"]}, {}),
        (Case(ops.Convert("int4"), "int8", [X]), {"dtypes": ["int8", "int4"]}, {}),
        (Case(ops.Chain([ops.Clone(), ops.Roll((0,), (1,))]), "int8", [X]), {}, {"ops": ["chain", "clone"]}),
        (Case(ops.Chain([ops.Unsqueeze(0), ops.Squeeze((0,))]), "int8", [X]), {}, {"max_rank": 1}),
    ],
)
def test_each_is_opt_in(case, keywords, too_few):
    every_op = {"ops": list(ops._BUILT_IN)}
    assert Supports(**every_op | keywords).admits(case)
    assert not Supports(**every_op | too_few).admits(case)


def test_indices_are_a_plain_list_where_the_row_has_no_rank_or_layout_for_them():
    row = Supports(ops=["index_copy"], layouts=[layouts.Tagged("acdb")], min_rank=4)
    case = Space([row], "index_copy", None).draw(Fixed(1), SMALL)
    assert row.admits(case) and (len(case.inputs[1].shape), case.inputs[1].layout) == (1, layouts.Buffer())


@pytest.mark.parametrize(("dim", "expected"), [(0, [2, 0, 33, 4, 49, 23]), (-1, [-26, 0, 10, 14, -1, -44])])
def test_indices_that_a_file_leaves_out_never_change(dim, expected):
    entry = {"op": {"name": "take", "dim": dim}, "dtype": "int8", "inputs": [{"shape": [50]}, {"shape": [6]}]}
    assert parsed(entry).example()[0]._indices().tolist() == expected


def test_the_forms_of_the_design_are_read():
    aliased = {"op": {"name": "concat", "dim": 0}, "dtype": "int8", "inputs": [{"shape": [4]}, {"same_as": 0}]}
    op = {"name": "copy_offset", "extent": [2], "src_offset": [0], "dst_offset": [1], "dst_shape": [4]}
    in_place = {"op": op, "dtype": "int8", "inputs": [{"shape": [4]}], "output_same_as": 0}
    indices = {"shape": [3], "dtype": "int32", "values": [2, 0, 1]}
    take = {"op": {"name": "take", "dim": 0}, "dtype": "int8", "inputs": [{"shape": [4]}, indices]}
    assert parsed(aliased).example() == (Case(ops.Concat(0), "int8", [X, TensorSpec((4,), same_as=0)]),)
    assert parsed(in_place).example() == (Case(IN_PLACE, "int8", [X], output_same_as=0),)
    assert parsed(take).example() == (Case(ops.Take(0), "int8", [X, index(2, 0, 1, dtype="int32")]),)
    for entry in aliased, in_place, take:  # and with their layouts open, they run in all
        variants = parsed(entry).variants(NumpyBackend.capabilities)
        assert {case.inputs[0].layout.kind for (case,) in variants} >= {"buffer", "strided", "texture", "blocked"}
        check(NumpyBackend(), *(case for (case,) in variants))


def test_an_aliased_input_has_no_other_field():
    inputs = [{"shape": [4]}, {"shape": [4], "same_as": 0}]
    with pytest.raises(BadInput, match=r"inputs\[1\]: an input with same_as has no other field; remove shape"):
        parsed({"op": {"name": "concat", "dim": 0}, "dtype": "int8", "inputs": inputs})


def test_an_error_in_a_chain_names_its_link():
    links = [{"name": "clone"}, {"name": "flip", "dim": 0}]
    with pytest.raises(BadInput, match=r"op\.ops\[1\]: unknown field 'dim'"):
        parsed({"op": {"name": "chain", "ops": links}, "dtype": "int8", "inputs": [{"shape": [4]}]})


@pytest.mark.parametrize("op", each_op(WITH_NEW_OPERANDS))
def test_drawn_cases_conform_and_survive_every_format(op, capsys):
    space, validator = Space(NumpyBackend.capabilities, op, None), jsonschema.Draft202012Validator(SCHEMA)
    cases = [case for number in range(30) if (case := space.draw(Fixed(number * 7919), SMALL))]
    for case in cases:
        check(NumpyBackend(), case)
        assert read_line(to_line((case,)), "a case", "case").example() == (case,)
    smallest = sorted(cases, key=elements_held)[:6]
    for case in smallest:
        validator.validate({"format": 1, "cases": [to_entry((case,))]})
        entry = parsed(to_entry((case,)))
        # Against the suite's own result, and not merely the script's reference against itself.
        arrays, found = np.load(io.BytesIO(to_npz(entry))), []
        script = to_script(entry).replace("    actual = kernel(", "    found.append(expected[0])\n    actual = kernel(")
        with warnings.catch_warnings(action="ignore"):  # of overflows, and of imaginary parts
            exec(script, {"found": found})
        assert found
        for number, result in enumerate(found):
            name = case._roles[len(case.inputs)].name
            assert result.tobytes() == arrays[f"step0_call{number}_{name}_expected"].tobytes(), str(case)
    assert len(cases) > 25 and capsys.readouterr().out == "bit-exact\n" * len(smallest)
