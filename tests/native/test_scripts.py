"""A failure's script shows it without the suite, and passes once the fault is gone."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from tensor_conformance import Case, CompiledBackend, NativeBackend, NativeCode, TensorSpec, ops, strategies
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._check.call import Call
from tensor_conformance._check.outcome import Fault
from tensor_conformance._check.plan import Plan
from tensor_conformance._check.trial import Trial
from tensor_conformance._host.native.code import operands_of, returns_a_list
from tensor_conformance._model.footprint import elements_held
from tensor_conformance._report.scripts.confirming import _script, plainest_script
from tensor_conformance._report.scripts.expected import expected_lines, has_formula
from tensor_conformance.backends.numpy import NumpyBackend
from tensor_conformance.layouts import Buffer, Strided, Tagged, Texture
from tensor_conformance.testing import check

from .faulty import Faulty

FAULTY = f"{Path(__file__).with_name('faulty.py')}:Faulty"
CASE = '{"op":{"name":"clone"},"dtype":"float32","inputs":[{"shape":[2],"layout":{"kind":"buffer"}}]}'
PADDED = Tagged("A8a", padding="zero")

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of arithmetic on NaNs


def clone(shape=(2, 3), layout=None, dtype="float32", output=None):
    return Case(ops.Clone(), dtype, [TensorSpec(shape, layout)], output)


def fault_of(backend, *steps):
    return Trial(backend, backend.capabilities).run(steps, explained=True).fault


def execute(script, monkeypatch):
    monkeypatch.setenv("FAULTY_MODE", "")  # so that it is put back
    exec(script, {})


@pytest.mark.parametrize(
    ("fault", "keywords", "steps", "kind", "has"),
    [
        ("dense", {}, [clone(layout=Strided((1, 2)))], "wrong_value", "strides=(4, 8)"),
        ("overrun", {}, [clone(output=Strided((4, 1), 1))], "out_of_bounds", "around out"),
        ("scribble", {}, [clone()], "input_modified", "x_before"),
        ("zero_sign", {}, [clone((4, 5))], "wrong_value", "0x80000000"),
        ("nan_and_subnormal", {"relax": ["nan_payload", "signed_zero"]}, [clone((20,))], "wrong_value", "one that"),
        ("flat", {}, [clone()], "wrong_shape", "x = np.arange(1, 7).astype(np.float32).reshape(2, 3)"),
        ("error", {}, [clone()], "error", "reshape(7, 7)"),
        ("cache", {}, [clone(), clone((3, 2))], "wrong_shape", "# An earlier call"),
        ("stale", {}, [clone()], "wrong_value", "aligned("),
        ("overread", {}, [clone()], "out_of_bounds", "before_a_fence("),
        ("aligned_overread", {"align": 512}, [clone()], "out_of_bounds", "before_a_fence("),
        ("late_write", {}, [clone()], "out_of_bounds", "an earlier tensor"),
        ("leak", {}, [clone()] * 20, "error", "for _ in range("),
        ("storage", {}, [clone((3,), Tagged("A8a"))], "wrong_value", "out_at"),
        ("storage", {}, [clone((4,), dtype="int4")], "wrong_value", "packed("),
        ("padding", {"zero_padding": True}, [clone((3,), output=PADDED)], "bad_padding", "padding"),
        ("wrap", {"past_32_bits": True}, [clone((), Strided((), 1 << 32))], "wrong_value", "lazy_zeros("),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isidentifier() else "",
)
def test_the_script_shows_the_failure(fault, keywords, steps, kind, has):
    found = fault_of(Faulty(fault, **keywords), *steps)
    assert found.kind.replace("bad_padding", "wrong_value") == kind.replace("bad_padding", "wrong_value")
    attempt = plainest_script(Faulty(fault, **keywords), tuple(steps[: found.step + 1]), found, "title", 30, False)
    assert attempt.shows_it, attempt.script + attempt.output
    assert has in attempt.script
    assert "tensor_conformance" not in attempt.script


@pytest.mark.parametrize("kind", ["wrong_value", "wrong_shape", "out_of_bounds", "crash"])
@pytest.mark.parametrize("layout", [Buffer(), Buffer("height"), Strided((-1, 3), 2)], ids=str)
def test_the_script_passes_without_the_fault(kind, layout, monkeypatch):
    backend, case = Faulty(negative_strides=True), clone(layout=layout, output=layout)
    script = _script(backend, (clone((2,)), case), Fault(kind, ""), 30, False)
    for detail in script.details():
        execute(script.text(detail, "title"), monkeypatch)


@pytest.mark.parametrize("op", NumpyBackend.capabilities[0]._op_types)
def test_a_script_expects_what_the_suite_does(op):
    cases = (case for case in strategies.boundaries(NumpyBackend.capabilities, op=op) if elements_held(case) < 1000)
    for _, case in zip(range(12), cases, strict=False):
        assert has_formula(case)
        plan = Plan(case, 0)
        call, (inputs, outputs) = Call(plan, plan.data.passes - 1), operands_of(case)
        arrays = (region.bits(call.before).view(region.type.dtype) for region in plan.regions)
        variables = {"np": np, "ml_dtypes": ml_dtypes}
        variables |= {operand.name: array for operand, array in zip(inputs + outputs, arrays, strict=True)}
        exec("\n".join(expected_lines(case, [x.name for x in inputs], outputs[0].name)), variables)
        results = variables["expected"] if returns_a_list(case) else [variables["expected"]]
        for result, region, wanted in zip(results, plan.outputs, call.expected, strict=True):
            assert (result.shape, region.type.bits_of(result).tobytes()) == (wanted.shape, wanted.tobytes()), case


@pytest.mark.parametrize("element", TYPES.values(), ids=list(TYPES))
def test_literals_keep_every_bit(element):
    specials = np.stack([element.as_raw(bits) for bits in element.specials]).view(element.dtype)
    for array in specials, specials[:0], specials[None], *(specials[i, ...] for i in range(len(specials))):
        again = eval(NativeCode.literal(array), {"np": np, "ml_dtypes": ml_dtypes})
        assert (again.shape, again.dtype) == (array.shape, array.dtype)
        assert element.bits_of(again).tobytes() == element.bits_of(array).tobytes()


def test_a_script_that_does_not_show_the_failure_says_so():
    attempt = plainest_script(Faulty("only_here"), (clone(),), fault_of(Faulty("only_here"), clone()), "", 30, False)
    assert (attempt.shows_it, attempt.ending) == (False, "exited with status 0")


@pytest.mark.parametrize(("fault", "kind"), [("crash", "crash"), ("hang", "timeout")])
def test_the_command_writes_a_script_and_a_report(project, fault, kind):
    options = "--timeout", 0.3, "--shrink-time", 0, "--bug-reports", "bugs"
    ran = project.conformance("replay", "-b", f"{FAULTY},fault={fault}", "--case", CASE, *options)
    (failure,) = ran.failures
    report = Path(failure["bug_report"])
    assert (ran.status, failure["kind"], ran.report["warnings"]) == (1, kind, [])
    assert f"bug report: {report}" in ran.output
    assert report.with_suffix(".py").read_text() in report.read_text()
    assert r"a \<b\>device\</b\> raise" in report.read_text()
    assert subprocess.run([sys.executable, report.with_suffix(".py")], capture_output=True).returncode != 0


def test_other_backends_are_told_why_they_get_none(project):
    source = "class Mine(Backend):\n    def run(self, op, inputs, outputs): pass"
    ran = project.run(source, "--op", "clone", "--shrink-time", 0, "-x", "--bug-reports", "bugs")
    assert ran.status == 1
    assert "it is not a NativeBackend" in ran.output


def test_an_interrupt_while_scripts_are_tried_keeps_the_report(project):
    source = """
    class Mine(NativeBackend):
        def native_code(self, op, inputs, outputs):
            waits = "if 'tensor_conformance' not in sys.modules: open('trying', 'w').close(); time.sleep(60)"
            return NativeCode(setup=f"import sys, time\\n{waits}", call="result = -x")
    """
    options = "--case", CASE, "--shrink-time", 0, "--bug-reports", "bugs", "--json", "report.json"
    process = project.start("replay", "-b", project.plugin(source), *options)
    assert project.eventually((project.folder / "trying").exists)
    process.terminate()
    assert "interrupted while writing the bug reports" in process.communicate()[0]
    assert process.returncode == 1
    assert json.loads((project.folder / "report.json").read_text())["backends"][0]["failures"]


@pytest.mark.parametrize("bases", [(NativeBackend,), (CompiledBackend, NativeBackend)], ids=["plain", "compiled"])
def test_each_part_runs_as_often_as_it_should(bases, capsys):
    parts = {part: f"print('{part}')" for part in ("setup", "build", "cleanup")}
    members = {
        "native_code": lambda self, op, inputs, outputs: NativeCode(call="result = x", **parts),
        "compile": lambda self, cases: map(partial(NativeBackend.program, self), cases),
    }
    backend = type("Mine", bases, members)()
    check(backend, clone(), clone(), clone((2,)))
    backend.teardown()
    assert sorted(capsys.readouterr().out.split()) == ["build", "build", "cleanup", "cleanup", "setup"]


@pytest.mark.parametrize("layout", [*Buffer.variants(), Strided((1, -8, 2), 20)], ids=str)
def test_strides_and_address_lead_to_each_element(layout):
    (tensor,), _ = Call(Plan(clone((2, 3, 4), layout), 0), 0).tensors()
    slots = tensor.storage_offset + np.tensordot(tensor.strides, np.indices(tensor.shape), axes=1)
    assert tensor.storage[slots].tobytes() == tensor.numpy().tobytes()
    assert tensor.address == tensor.storage[slots[0, 0, 0] :].ctypes.data


def test_a_texture_has_no_strides():
    assert Call(Plan(clone(layout=Texture("width")), 0), 0).tensors()[0][0].strides is None


def test_native_code_may_be_indented():
    code = NativeCode(
        call="""
        if x.size:
            result = x
        """
    )
    assert code.call.strip() == "if x.size:\n    result = x"


def test_a_subclass_of_native_code_may_have_fields_that_are_not_text():
    @dataclass(frozen=True, kw_only=True)
    class Counted(NativeCode):
        launches: int

    assert Counted(call="pass", launches=2).launches == 2
