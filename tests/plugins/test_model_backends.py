"""`OnnxBackend`, on ONNX's own evaluator. tests/heavy has `ExportBackend`."""

import json
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator

from tensor_conformance import Case, In, InOut, Supports, TensorSpec, Unsupported, layouts, ops, signature
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._formats.case_writer import to_line
from tensor_conformance._model.breach import Breach
from tensor_conformance.backends.onnx import OnnxBackend
from tensor_conformance.testing import check

from .test_forms import documented

LINES = documented("docs/connect.md", "ReferenceEvaluator")
MATRIX = TensorSpec((2, 4))

# Its Split by count gives the pieces in the wrong order.
FAULTY = """
import onnx
from onnx.reference import ReferenceEvaluator
from tensor_conformance.backends.onnx import OnnxBackend

os.environ["MINE_IS_QUIET"] = "1"
BY_COUNT = "num_outputs"

def goes_by_count(model):
    return any(field.name == BY_COUNT for node in onnx.load_from_string(model).graph.node for field in node.attribute)

class Right(OnnxBackend):
    capabilities = [Supports(ops=["split"], dtypes=["int32"], constants=True, symbolic_shapes=True)]

    def setup(self):
        self.make = ReferenceEvaluator

    def load(self, model):
        assert os.environ["MINE_IS_QUIET"]
        session = self.make(model)
        return lambda arrays: session.run(None, dict(zip(session.input_names, arrays)))

class Mine(Right):
    def __init__(self, step=-1):
        self.step = step

    def load(self, model):
        run, step = super().load(model), self.step if goes_by_count(model) else 1
        return lambda arrays: run(arrays)[::step]
"""


class Evaluator(OnnxBackend):
    def __init__(self, **keywords):
        self.capabilities, self.models = [Supports(**keywords)], []

    def load(self, model):
        self.models.append(onnx.load_from_string(model))
        session = ReferenceEvaluator(model)
        return lambda arrays: session.run(None, dict(zip(session.input_names, arrays, strict=True)))


@dataclass(frozen=True)
class SwapHalves(ops.Op):
    dim: int

    name = "swap_halves"

    def reference(self, inputs):
        return [np.concatenate(np.split(inputs[0], 2, self.dim)[::-1], self.dim)]

    @classmethod
    def arguments(cls, shape):
        return st.sampled_from([cls(dim) for dim, n in enumerate(shape) if n % 2 == 0] or [None]).filter(bool)


@signature(row=In("D"), table=InOut("N D"))
def write_first_row(row, table):
    table[:1] = row


def test_a_runtime_is_under_test_in_ten_lines(project):
    assert len([line for line in LINES.splitlines() if line]) <= 10
    project.write("mine.py", LINES)
    ran = project.conformance("run", "-b", "mine.py:Mine", "--profile=quick", "--op=split", "--skip=sizes")
    assert ran.status == 0 and ran.backend["counts"]["passed"] > 50, ran.output


def test_a_fault_of_one_spelling_replays_and_comes_with_a_model_and_a_script(project, tmp_path):
    op = {"name": "split", "dim": 0, "sizes": [2, 2]}
    case = json.dumps({"op": op, "dtype": "int32", "knobs": {"spelling": "short"}, "inputs": [{"shape": [4]}]})
    ran = project.conformance(
        "replay", "-b", project.plugin(FAULTY), "--case", case, "--shrink-time=0", "--bug-reports", tmp_path
    )
    assert [failure["kind"] for failure in ran.failures] == ["wrong_value"], ran.output
    [model], [script] = tmp_path.glob("split*.onnx"), tmp_path.glob("split*.py")
    assert [node.op_type for node in onnx.load(model).graph.node] == ["Split"]
    assert "tensor_conformance" not in script.read_text()
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert "AssertionError: wrong" in done.stderr


def test_the_script_of_a_series_of_sizes_loads_its_model_once(project, tmp_path):
    source = (
        FAULTY
        + """
class Remembers(Right):
    def load(self, model):
        run, sizes = super().load(model), []

        def with_the_first_size(arrays):
            sizes.append(len(arrays[0]))
            return [piece[: sizes[0]] for piece in run(arrays)]

        return with_the_first_size
"""
    )
    inputs = [{"shape": [n, 2], "symbols": ["N", None]} for n in (1, 3)]
    steps = [{"op": {"name": "split", "dim": 1, "sizes": [1, 1]}, "dtype": "int32", "inputs": [x]} for x in inputs]
    file = project.write("cases.json", {"format": 1, "cases": [{"sequence": steps}]})
    backend = project.plugin(source).replace(":Mine", ":Remembers")
    ran = project.conformance("replay", "-b", backend, file, "--shrink-time=0", "--bug-reports", tmp_path)
    assert [failure["kind"] for failure in ran.failures] == ["wrong_shape"], ran.output
    [page] = tmp_path.glob("split*.md")
    assert page.read_text().count("adapter.load(") == 1 and "did not show" not in page.read_text()


@pytest.mark.parametrize(
    ("op", "indices", "spelling", "inputs", "nodes"),
    [
        (ops.Take(0), True, "full", 2, ["Gather"]),
        (ops.Take(0), True, "short", 1, ["Constant", "Gather"]),
        (ops.IndexSelect(0, (1, 0)), False, "full", 1, ["Gather"]),
        (ops.IndexSelect(0, (1, 0)), False, "fed", 2, ["Gather"]),
        (ops.Reshape((1, 8)), False, "short", 1, ["Flatten"]),
        (ops.Reshape((1, 8)), False, "dynamic", 2, ["Reshape"]),
    ],
)
def test_a_spelling_decides_what_is_an_input_and_which_nodes_there_are(op, indices, spelling, inputs, nodes):
    backend = Evaluator(ops=[op.name], knobs={"spelling": [spelling]})
    specs = [MATRIX, *[TensorSpec((2,), dtype="int64", values=[1, 0])] * indices]
    check(backend, Case(op, "float32", specs, knobs={"spelling": spelling}))
    [model] = backend.models
    assert (len(model.graph.input), [node.op_type for node in model.graph.node]) == (inputs, nodes)


@pytest.mark.parametrize("op", [SwapHalves(1), ops.Pad((1, 0), (0, 0), mode="symmetric")], ids=["own", "symmetric"])
def test_an_op_without_a_lowering_names_the_method_to_add(op):
    with pytest.raises(BadInput, match=f"no lowering for {op.name}.*lower_{op.name}"):
        check(Evaluator(ops=[type(op)], pad_modes=["symmetric"]), Case(op, "float32", [MATRIX]))


def test_the_documented_lowering_serves_an_op_of_ones_own_alone_and_in_a_chain():
    variables = {"OnnxBackend": Evaluator, "ExportBackend": object}
    exec(documented("docs/reference/model-backends.md", "lower_swap_halves"), variables)
    backend = variables["Mine"](ops=[SwapHalves, "flip", "chain"])
    check(backend, *(Case(op, "int8", [MATRIX]) for op in (SwapHalves(1), ops.Chain((ops.Flip((0,)), SwapHalves(1))))))
    assert len(backend.models) == 2


def test_a_signature_is_lowered_with_what_its_outputs_hold():
    class Mine(Evaluator):
        def lower_write_first_row(self, graph, op, inputs):
            return [graph.node("ScatterND", inputs[1], np.zeros(1, np.int64), inputs[0])]

    check(Mine(ops=[write_first_row]), Case(write_first_row(D=4, N=2), "int32", [TensorSpec((4,))]))


def test_cases_share_a_model_but_for_the_one_that_fails():
    class Mine(Evaluator):
        batch = 8

        def load(self, model):
            run = super().load(model)

            def without_transposes(arrays):
                assert b"Transpose" not in model
                return run(arrays)

            return without_transposes

    backend = Mine()
    good = [Case(ops.Flip((0,)), "int32", [TensorSpec((n,))]) for n in (2, 3, 4)]
    bad = Case(ops.Permute((1, 0)), "int32", [MATRIX])
    backend._suite_hooks().expect([(case,) for case in [bad, *good]])
    for case in good:
        check(backend, case)
    with pytest.raises(AssertionError, match="error: AssertionError"):
        check(backend, bad)
    assert [len(model.graph.output) for model in backend.models] == [4, 2, 2, 1, 1]


@pytest.mark.parametrize(("writes_outputs", "side"), [(False, "input_modified"), (True, "out_of_bounds")])
def test_the_arrays_lie_in_the_suites_memory(writes_outputs, side):
    class Mine(OnnxBackend):
        def load(self, model):
            def run(inputs, outputs=None):
                if outputs is None:
                    result, inputs[0][0, 0] = inputs[0].copy(), 0
                    return [result]
                outputs[0][...] = inputs[0]
                np.lib.stride_tricks.as_strided(outputs[0], (9,), (4,))[8] = 0

            return run

    Mine.writes_outputs = writes_outputs
    with pytest.raises(AssertionError, match=side):
        check(Mine(), Case(ops.Clone(), "int32", [MATRIX]))


def test_only_a_listed_exception_refuses_and_only_a_call_that_the_model_can_state():
    class Mine(Evaluator):
        def load(self, model):
            onnx.shape_inference.infer_shapes(model, strict_mode=True)
            return super().load(model)

    def invalid(op, **changes):
        return Case(op, "float32", [MATRIX], broken=Breach("dim_out_of_range", changes))

    backend, permute = Mine(refuses=True), invalid(ops.Permute((1, 0)), dims=(2, 0))
    with pytest.raises(AssertionError, match=r"error: .*InferenceError"):
        check(backend, permute)
    backend.refusals = [onnx.shape_inference.InferenceError]
    check(backend, permute)
    with pytest.raises(Unsupported, match="cannot state an invalid transpose"):
        check(backend, invalid(ops.Transpose(0, 1), dim0=2))
    backend = Mine(refuses=True)
    backend.refusals = ["InferenceError"]
    with pytest.raises(BadInput, match=r"refusals: .* is not a list of exception types"):
        check(backend, permute)


def test_a_runtime_may_reject_a_dtype_that_onnx_does_not_allow_and_no_other():
    class Rejects(Evaluator):
        def load(self, model):
            raise RuntimeError("no such kernel")

    row, flip = {"dtypes": ["float8_e4m3fn"]}, Case(ops.Flip((0,)), "float8_e4m3fn", [MATRIX])
    check(Evaluator(**row), flip)
    with pytest.raises(Unsupported, match="ONNX has no Slice of float8e4m3fn"):
        check(Rejects(**row), flip)
    with pytest.raises(AssertionError, match="no such kernel"):
        check(Rejects(**row), Case(ops.Permute((1, 0)), "float8_e4m3fn", [MATRIX]))


def test_a_result_that_is_no_list_is_not_the_runtimes_fault():
    class Mine(Evaluator):
        def load(self, model):
            return lambda arrays: arrays[0]

    with pytest.raises(BadInput, match="must give a list of arrays, not ndarray"):
        check(Mine(), Case(ops.Clone(), "int32", [MATRIX]))


SCATTER = Case(ops.Scatter(0, (4,)), "int32", [TensorSpec((2,)), TensorSpec((2,), dtype="int64", values=[3, 0])])
FED_INDICES = Case(ops.IndexSelect(0, (1, 0)), "int32", [MATRIX], knobs={"spelling": "fed"})


@pytest.mark.parametrize("case", [SCATTER, FED_INDICES, Case(ops.Clone(), "int4", [MATRIX])])
def test_an_input_that_is_a_copy_must_not_change_either(case):
    class Mine(Evaluator):
        def load(self, model):
            run = super().load(model)

            def with_the_last_input_as_scratch(arrays):
                results = [result.copy() for result in run(arrays)]
                arrays[-1][...] = 0
                return results

            return with_the_last_input_as_scratch

    keywords = {"ops": [case.op.name], "dtypes": [case.dtype]}
    check(Evaluator(**keywords), case)
    with pytest.raises(AssertionError, match="input_modified"):
        check(Mine(**keywords), case)


def test_a_runtime_that_writes_its_outputs_must_carry_the_destination_over(project, tmp_path):
    source = """
from tensor_conformance.backends.onnx import OnnxBackend

class Mine(OnnxBackend):
    capabilities = [Supports(ops=["scatter"], knobs={"spelling": ["full"]})]
    writes_outputs = True

    def load(self, model):
        return lambda inputs, outputs: outputs[0].put(inputs[1], inputs[0])
"""
    file = project.write("cases.json", {"format": 1, "cases": [json.loads(to_line((SCATTER,)))]})
    ran = project.conformance(
        "replay", "-b", project.plugin(source), file, "--shrink-time=0", "--bug-reports", tmp_path
    )
    assert [failure["kind"] for failure in ran.failures] == ["wrong_value"], ran.output
    [page] = tmp_path.glob("scatter*.md")
    assert "did not show" not in page.read_text()


def test_an_invalid_model_is_wrong_only_in_its_one_rule():
    class Mine(Evaluator):
        refusals = (onnx.checker.ValidationError,)

        def load(self, model):
            onnx.checker.check_model(model)
            self.models.append(onnx.load_from_string(model))
            return lambda arrays: [arrays[0]]

    backend = Mine(bad_indices="refuse")
    with pytest.raises(AssertionError, match="not_refused"):
        check(backend, FED_INDICES._with_breach(Breach("index_out_of_range", {"indices": (2, 0)})))
    assert len(backend.models[0].graph.input) == 2


def test_a_spelling_that_there_is_not_is_a_mistake():
    case = Case(ops.Clone(), "int32", [MATRIX], knobs={"spelling": "shrot"})
    with pytest.raises(BadInput, match="spelling 'shrot'"):
        check(Evaluator(knobs={"spelling": ["shrot"]}), case)


def test_a_packed_view_is_not_passed_off_as_a_dense_tensor():
    backend = Evaluator(dtypes=["int4"], layouts=[layouts.Buffer, layouts.Strided])
    backend.writes_outputs = True
    with pytest.raises(Unsupported, match="cannot lie in"):
        check(backend, Case(ops.Clone(), "int4", [TensorSpec((2, 4), layouts.Strided((1, 2)))]))
