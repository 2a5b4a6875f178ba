"""Constants, and one program at many sizes."""

import math
from dataclasses import replace
from itertools import count, islice, pairwise
from pathlib import Path

import numpy as np
import pytest

from benchmarks.faults.catalog import load_faults
from tensor_conformance import (
    Case,
    In,
    Out,
    Size,
    Supports,
    TensorSpec,
    at_plain_sizes,
    constants_of,
    layouts,
    load_cases,
    ops,
    save_cases,
    signature,
)
from tensor_conformance._basics.choices import Fixed
from tensor_conformance._diagnose.investigator import Investigator
from tensor_conformance._diagnose.shrink import shrink
from tensor_conformance._formats.case_reader import read_line
from tensor_conformance._host.worker.in_process import InProcessWorker
from tensor_conformance._host.worker.target import parse
from tensor_conformance._model.properties import has_constants
from tensor_conformance.backends import numpy_compiler
from tensor_conformance.backends.numpy import NumpyBackend
from tensor_conformance.backends.numpy_compiler import NumpyCompiler
from tensor_conformance.strategies._edits import assign, at_sizes
from tensor_conformance.strategies._programs import series
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._variables import symbol
from tensor_conformance.testing import check

ROW = replace(NumpyCompiler.capabilities[0], dtypes=NumpyBackend.capabilities[0].dtypes)
FAULTS = {fault.name: fault for fault in load_faults() if fault.set == "programs"}
COMPILER = """\
from tensor_conformance.backends.numpy_compiler import NumpyCompiler

def at_one_size(program):
    sizes = set()

    def run(inputs, outputs):
        sizes.add(inputs[0].shape)
        if len(sizes.difference([(0,)])) > 1:
            raise Unsupported("no")
        program(inputs, outputs)

    return run

class Mine(NumpyCompiler):
    capabilities = [Supports(ops=["flip"], dtypes=["int8"], max_rank=1, constants=True, symbolic_shapes=True, {row})]

    def compile(self, cases):
        return [{result} for case, program in zip(cases, super().compile(cases))]
"""


class Counting(NumpyCompiler):
    capabilities = (ROW,)

    def __init__(self):
        self.compiled = []

    def compile(self, cases):
        self.compiled += cases
        return super().compile(cases)


def reshape(size, text="3 * in0.shape[0]"):
    spec = TensorSpec([size, 6], symbols=["N", None])
    return Case(ops.Reshape([3 * size, 2]), "float32", [spec], expressions={"shape[0]": text})


def drawn(op, is_wanted, number, row=ROW):
    space = Space([row], op, None)
    cases = (space.draw(Fixed(7919 * seed), "small") for seed in islice(count(), 100 * number))
    return list(islice((case for case in cases if case and is_wanted(case) and row.admits(case)), number))


def witness_of(name):
    return read_line(FAULTS[name].witness, name, "").example()


def planted(fault, folder):
    text = Path(numpy_compiler.__file__).read_text()
    for patch in fault.patches:
        text = patch.applied_to(text)
    (file := folder / f"{fault.name.replace('-', '_')}.py").write_text(text)
    return f"{file}:NumpyCompiler"


@pytest.mark.parametrize("op", [op for op in ROW._op_types if Space([ROW], op, None)])
def test_every_op_gets_constants_and_programs_that_grow_and_shrink(op):
    with_constants, symbolic = drawn(op, has_constants, 3), drawn(op, lambda case: case._sizes, 6)
    runs = [series(case, ROW.admits) for case in symbolic]
    for steps in *zip(with_constants), *runs:
        check(backend := Counting(), *steps)
        assert backend.compiled == [steps[0]]
    sizes = [[min(step._sizes.values()) for step in steps] for steps in runs]
    changes = {np.sign(after - before) for own in sizes for before, after in pairwise(own)}
    assert len(with_constants) == 3 and {-1, 1} <= changes and any(1 in own for own in sizes)


def test_sizes_go_through_zero_only_in_a_row_with_empty_tensors():
    assert 0 in [step._sizes["N"] for step in series(reshape(4), ROW.admits)]
    assert min(step._sizes["N"] for step in series(reshape(4), replace(ROW, empty=False).admits)) == 1


def test_a_reshape_is_spelt_both_ways():
    cases = drawn("reshape", lambda case: case.expressions, 20)
    assert {text == "-1" for case in cases for _, text in case.expressions} == {True, False}


def test_a_static_size_of_a_signature_is_never_a_symbol():
    @signature(x=In("T D"), y=Out("D T"), D=Size(1, 8, static=True))
    def turn(x):
        return x.T

    row = Supports(ops=[turn], symbolic_shapes=True)
    cases = drawn("turn", lambda case: case._sizes, 5, row)
    assert {(case.inputs[0].symbols, case.expressions) for case in cases} == {(("N", None), (("T", "x.shape[0]"),))}
    assert len({step.op.T for step in series(cases[0], row.admits)}) > 2


def test_inputs_that_must_agree_share_a_symbol():
    case = Case(ops.Concat(1), "int8", [TensorSpec([3, 2]), TensorSpec([3, 2])])
    assert [spec.symbolic_shape for spec in assign(case, {symbol(0, 0): True}).inputs] == [("N", 2), ("N", 2)]
    assert [spec.symbolic_shape for spec in assign(case, {symbol(1, 0): True}).inputs] == [(3, "N"), (3, 2)]
    assert assign(Case(ops.Squeeze([0]), "int8", [TensorSpec([1])]), {symbol(0, 0): True}) is None


def test_arguments_are_worked_out_by_the_backends_own_operators():
    class Text(str):
        def __rmul__(self, other):
            return Text(f"Mul({other}, {self})")

    assert reshape(2).op_on([[Text("batch"), 6]]).shape == ("Mul(3, batch)", 2)
    assert reshape(2, "-1").op_on([[Text("batch"), 6]]).shape == (-1, 2)
    assert at_sizes(reshape(2, "-1"), {"N": 5}) == reshape(5, "-1")
    assert [at_plain_sizes(reshape(size)) for size in (0, 1, 7)] == [reshape(2), reshape(2), reshape(7)]


def test_a_constant_is_the_same_in_every_pass_and_at_every_size():
    seen = []

    class Watching(NumpyCompiler):
        def run(self, op, inputs, outputs):
            seen.append((inputs[0].numpy().tobytes(), inputs[1].numpy().tobytes()))
            super().run(op, inputs, outputs)

    case = Case(ops.Concat(0), "float32", [TensorSpec([3], symbols=["N"]), TensorSpec([40], constant=True)])
    check(Watching(), case, at_sizes(case, {"N": 9}))
    ((position, data),) = constants_of(case).items()
    assert position == 1 and {constant for _, constant in seen} == {data.tobytes()}
    assert len({other for other, _ in seen}) > 2
    assert np.isnan(data).any() and len(np.unique(data[np.isfinite(data)])) > 30


@pytest.mark.parametrize("period", [4, 16, 32])
def test_a_constant_of_few_values_has_no_period(period):
    case = Case(ops.Dequantize("float32", (0,)), "int8", [TensorSpec([64]), TensorSpec([64], constant=True)])
    scales = constants_of(case)[1]
    assert (scales[period:] != scales[:-period]).mean() > 0.5


@pytest.mark.parametrize("dtype", ["int8", "uint4", "int2"])
@pytest.mark.parametrize("e8m0_scale", [False, True])
def test_a_constant_scalar_is_never_one_that_may_be_left_out(dtype, e8m0_scale):
    op = ops.Dequantize("float32", zero_point=True, e8m0_scale=e8m0_scale)
    case = Case(op, dtype, [TensorSpec([4]), *[TensorSpec([], constant=True)] * 2])
    assert {float(value) for value in constants_of(case).values()}.isdisjoint([0, 1])


def test_a_program_serves_one_sequence_alone():
    backend = Counting()
    for _ in range(2):
        check(backend, reshape(1), reshape(4), reshape(4, "-1"), reshape(0))
    assert backend.compiled.count(reshape(1)) == 2 and set(backend.compiled) == {reshape(1), reshape(4, "-1")}


def test_they_are_stored_and_have_digests_of_their_own(tmp_path):
    plain = Case(ops.Reshape([6, 2]), "float32", [TensorSpec([2, 6])])
    cases = [plain, reshape(2), reshape(2, "-1"), Case(plain.op, "float32", [TensorSpec([2, 6], constant=True)])]
    save_cases(tmp_path / "cases.json", cases)
    assert load_cases(tmp_path / "cases.json") == cases
    assert len({case._digest for case in cases}) == len(cases)
    assert [Supports().admits(case) for case in cases] == [True, False, False, False]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: reshape(2, "in0.shape[0]"), "it is 6, and `in0.shape.0.` is 2"),
        (lambda: reshape(2, "in0.size // 2"), "is not made of integers, extents"),
        (lambda: reshape(2, "in1.shape[0]"), "has no value"),
        (lambda: replace_expressions(reshape(2), {"shape[2]": "1"}), "reshape has no such argument"),
        (lambda: replace_expressions(reshape(2), {"shape(0)": "1"}), "is not an argument"),
        (lambda: Case(ops.Select(0, 1), "int8", [TensorSpec([2])], expressions={"index": "1"}), "need an input with"),
        (lambda: Case(ops.Clone(), "int8", [TensorSpec([2, 3], symbols=["N", "N"])]), "N is both 2 and 3"),
        (lambda: Case(ops.Clone(), "int8", [TensorSpec([2])], outputs=[TensorSpec([2], constant=True)]), "only an in"),
        (lambda: TensorSpec([2, 3], symbols=["N"]), "for each dim"),
        (lambda: TensorSpec([2], layouts.Strided([2]), constant=True), "is not a view"),
    ],
)
def test_what_makes_no_sense_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def replace_expressions(case, expressions):
    return Case(case.op, case.dtype, case.inputs, expressions=expressions)


@pytest.mark.parametrize(
    ("row", "result", "keyword"),
    [
        ("", "Unsupported('no') if case.inputs[0].constant else program", "constants"),
        ("", "Unsupported('no') if case.inputs[0].symbols else program", "symbolic_shapes"),
        pytest.param("where='not symbolic or in0.size == 3'", "program", "symbolic_shapes", marks=pytest.mark.slow),
        ("", "at_one_size(program)", "symbolic_shapes"),
    ],
)
def test_a_keyword_that_is_not_run_gives_no_verdict(project, row, result, keyword):
    done = project.run(COMPILER.format(row=row, result=result), "--in-process", "--skip=sizes", "--no-corpus")
    assert done.status == 2 and keyword in done.output, done.output


def test_a_default_run_catches_a_fault_at_a_later_size(project):
    backend = planted(FAULTS["buffer-not-regrown"], project.folder)
    done = project.conformance(
        "run", "-b", backend, "--op=flip", "--no-corpus", "--in-process", "-x", "--shrink-time=0"
    )
    assert done.status == 1 and done.failures[0]["kind"] == "wrong_value", done.output


def shrunk(name, steps, folder):
    worker = InProcessWorker(parse(planted(FAULTS[name], folder)))

    def fails(candidate):
        fault = worker.run(candidate).fault
        return bool(fault) and fault.step == len(candidate) - 1

    assert fails(steps)
    return shrink(steps, fails, worker.description.rows, math.inf)


def test_a_fault_at_a_later_size_shrinks_to_two_steps(tmp_path):
    case = Case(ops.Transpose(0, -1), "float16", [TensorSpec([1, 1, 9], symbols=["N", None, None])])
    steps = tuple(at_sizes(case, {"N": size}) for size in (1, 0, 1, 33))
    assert shrunk("specialised-on-one", steps, tmp_path) == witness_of("specialised-on-one")


def test_an_input_stays_a_constant_only_if_the_fault_needs_it(tmp_path):
    inputs = [TensorSpec([5, 3], constant=True), TensorSpec([2], values=[1, -2], constant=True)]
    (case,) = shrunk("constant-index-clamped", (Case(ops.Take(0), "int16", inputs),), tmp_path)
    assert [(spec.shape, spec.constant) for spec in case.inputs] == [((2,), False), ((), True)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "term"), [("specialised-on-one", "symbols_before"), ("constant-index-clamped", "in1.constant")]
)
def test_a_trigger_names_what_the_compiler_was_told(tmp_path, name, term):
    worker, steps = InProcessWorker(parse(planted(FAULTS[name], tmp_path))), witness_of(name)
    trigger = Investigator(worker, [], math.inf).investigate(steps, worker.run(steps).fault).trigger
    assert term in trigger.when.text
    assert not trigger.when.covers(read_line(FAULTS[name].control, "", "").example())
