"""An op with a signature has scripts, and runs on the backends that are given source code or that compile."""

import json
from itertools import islice

import numpy as np
import pytest

from tensor_conformance import (
    Case,
    CompiledBackend,
    In,
    Index,
    InOut,
    NativeBackend,
    NativeCode,
    Out,
    Supports,
    TensorSpec,
    signature,
    strategies,
)
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.outcome import Fault
from tensor_conformance._check.trial import Trial
from tensor_conformance._formats.case_reader import read_line
from tensor_conformance._formats.case_writer import to_line
from tensor_conformance._model.footprint import elements_held
from tensor_conformance._model.vocabulary import Vocabulary
from tensor_conformance._report.scripts.blank import to_script
from tensor_conformance._report.scripts.confirming import _script
from tensor_conformance.testing import check

from . import forms

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of arithmetic on NaNs


@signature(
    x=In("N", strided=True),
    fill=In("", optional=True),
    rows=Index("N", below="R", unique=True, skip=-1),
    table=InOut("R"),
    spare=Out("N", optional=True),
    result=Out("N", dtype="float16", partial=True),
)
def stash(x, fill, rows, table, spare, result):
    live = rows >= 0
    table[rows[live]] = x[live] if fill is None else fill
    result[live] = x[live]
    if spare is not None:
        spare[...] = x


ROWS = [Supports(ops=[stash], dtypes=["float32"])]
IN_PLACE = """
    table[rows[{live}]] = x[{live}] if fill is None else fill
    result_[...] = x
    if spare is not None:
        spare[...] = x
"""
RETURNING = """
    new = table.copy()
    new[rows[{live}]] = x[{live}] if fill is None else fill
    result = [new, None if spare is None else x.copy(), x.astype(np.float16)]
"""


class Native(NativeBackend):
    capabilities = ROWS

    def __init__(self, source=IN_PLACE, live="rows >= 0"):
        self.call = source.format(live=live)

    def native_code(self, op, inputs, outputs):
        assert (inputs[1] is not None, outputs[1] is not None) == (op.has_fill, op.has_spare)
        return NativeCode(call=self.call)


class Compiled(CompiledBackend):
    capabilities = ROWS

    def compile(self, cases):
        return [self.program for _ in cases]

    @staticmethod
    def program(inputs, outputs):
        arrays = [None if tensor is None else tensor.numpy() for tensor in (*inputs, *outputs)]
        kernel(*arrays)
        for tensor, array in zip(outputs, arrays[len(inputs) :], strict=True):
            if tensor is not None:
                tensor.assign(array)


def kernel(x, fill, rows, table, spare, result):
    variables = {"x": x, "fill": fill, "rows": rows, "table": table, "spare": spare, "result_": result}
    exec(NativeCode(call=IN_PLACE.format(live="rows >= 0")).call, variables)


def case_of(has_fill, has_spare, rows=(2, -1, 0)):
    op = stash(N=len(rows), R=len(rows) + 1, has_fill=has_fill, has_spare=has_spare)
    fill = [TensorSpec(())] if has_fill else []
    return Case(op, "float32", [TensorSpec((len(rows),)), *fill, TensorSpec((len(rows),), values=rows)])


def script_of(case):
    return to_script(read_line(to_line((case,)), "a case", "case", Vocabulary((type(case.op),))))


CASES = [case_of(False, True), case_of(True, False)]


@pytest.mark.parametrize("backend", [Native(), Native(RETURNING), Compiled()], ids=["native", "returning", "compiled"])
def test_optional_operands_are_none(backend):
    check(backend, *CASES)


@pytest.mark.parametrize("source", [IN_PLACE, RETURNING], ids=["in place", "returning"])
@pytest.mark.parametrize("case", [*CASES, case_of(False, False, (*range(1100), -1))], ids=["spare", "fill", "long"])
def test_a_bug_report_fails_with_the_fault_and_passes_without_it(source, case):
    wrong = Native(source, live="...")
    fault = Trial(wrong, ROWS).run((case,), explained=True).fault
    failing, passing = _script(wrong, (case,), fault, 30, False), _script(Native(source), (case,), fault, 30, False)
    for detail in failing.details():
        exec(passing.text(detail, "title"), {})
        with pytest.raises(AssertionError, match="wrong elements"):
            exec(failing.text(detail, "title"), {})


def test_a_case_too_large_to_list_has_a_script_only_where_no_result_is_needed():
    op = forms.transpose(H=1024, W=1024)
    case = Case(op, "int8", [TensorSpec((1024, 1024))])
    backend = Native("out[...] = x.T")
    backend.native_code = lambda *arguments: NativeCode(call=backend.call)
    crash = _script(backend, (case,), Fault("crash", ""), 30, False)
    (detail,) = crash.details()
    exec(text := crash.text(detail, "title"), {})
    assert len(text) < 1000
    with pytest.raises(BadInput, match="at most 1,048,576 elements"):
        _script(backend, (case,), Fault("wrong_value", ""), 30, False).details()


@pytest.mark.parametrize("case", CASES, ids=["spare", "fill"])
def test_the_script_of_a_case_tells_a_right_kernel_from_a_wrong_one(case):
    def on_bits(inputs, out):
        (x, fill, rows), (table, spare, result) = inputs, out
        floats = [None if bits is None else bits.view(np.float32) for bits in (x, fill, table, spare)]
        kernel(*floats[:2], rows, *floats[2:], result.view(np.float16))
        return out

    script = script_of(case).replace("    return reference(inputs, out)", "    return mine(inputs, out)")
    exec(script, {"mine": on_bits})
    with pytest.raises(AssertionError, match="not equal"):
        exec(script, {"mine": lambda inputs, out: out})


@pytest.mark.parametrize("op", [forms.eye, forms.exchange, forms.select, forms.scaled_cast, forms.widen, forms.pad_two])
def test_other_forms_of_signature_have_scripts(op, capsys):
    cases = strategies.boundaries(Supports(ops=[op], dtypes=["bfloat16"]))
    for case in islice((case for case in cases if elements_held(case) < 100), 3):
        exec(script_of(case), {})
    assert "bit-exact" in capsys.readouterr().out


def test_the_command_writes_a_bug_report(project):
    backend = project.plugin("""
        @signature(x=In("N"), fill=In("", optional=True), y=Out("N"))
        def flip(x):
            return x[::-1]

        class Mine(NativeBackend):
            capabilities = [Supports(ops=[flip], dtypes=["int8"])]

            def native_code(self, op, inputs, outputs):
                return NativeCode(call="y[...] = x")
        """)
    operands = {"x": {"shape": [2]}, "y": {"shape": [2]}}
    case = json.dumps({"op": {"name": "flip", "N": 2, "has_fill": False}, "dtype": "int8", "operands": operands})
    run = project.conformance("replay", "-b", backend, "--case", case, "--shrink-time", 0, "--bug-reports", "bugs")
    (script,) = (project.folder / "bugs").glob("*.py")
    assert run.status == 1 and "does not show" not in run.output and "y[...] = x" in script.read_text(), run.output
