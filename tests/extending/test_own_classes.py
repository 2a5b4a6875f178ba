"""Someone's op and layout, in their backend's own file, through the real command and pytest."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import tensor_conformance
from tensor_conformance import Case, Supports, TensorSpec, ops, strategies
from tensor_conformance._diagnose.traits.table import Table
from tensor_conformance._formats.case_reader import read_line
from tensor_conformance._formats.case_writer import to_line
from tensor_conformance._model.vocabulary import Vocabulary
from tensor_conformance._report.scripts.blank import to_script

EXAMPLES = Path(__file__).parents[2] / "examples"
WRONG = """

class Wrong(Mine):
    def run(self, op, inputs, outputs):
        super().run(op if op.dim < 2 else Rotate(op.dim, 0), inputs, outputs)
"""
SUITES = """
from mine import Mine, Wrong
from tensor_conformance.testing import ConformanceSuite

class TestMine(ConformanceSuite):
    backend = Mine

class TestWrong(ConformanceSuite):
    backend = "mine.py:Wrong"
"""
QUICK = "--profile", "quick", "--shrink-time", 6
SMALLEST = {"name": "rotate", "dim": 2, "count": 1}


def require_diagnosed(failure):
    (case,) = failure["cases"]
    assert (case["op"], case["inputs"][0]["shape"], case["dtype"]) == (SMALLEST, [1, 1, 2], "float32")
    assert "dim > 1" in failure["trigger"]
    assert "should be in0[0,0,1] and is in0[0,0,0]" in failure["details"][0]
    assert json.loads(Path(failure["file"]).read_text())["cases"] == [case]


@pytest.mark.slow
def test_a_right_kernel_conforms_with_the_same_cases_in_two_processes(project, documented):
    project.write("mine.py", documented)
    run = "run", "-b", "mine.py:Mine", *QUICK, "--dtype=float32"
    alone, spread = (project.conformance(*run, "-n", count) for count in (1, 2))
    assert (alone.status, alone.last_line.startswith("Conforms (")) == (0, True), alone.output
    assert {(cell["op"], cell["layout"]) for cell in alone.backend["matrix"]} == {
        ("rotate", "buffer"),
        ("rotate", "rows24"),
    }
    assert spread.backend["fingerprint"] == alone.backend["fingerprint"]


def test_a_wrong_kernel_fails_shrinks_is_explained_saved_and_replayed(project, documented):
    project.write("mine.py", documented + WRONG)
    run = project.conformance("run", "-b", "mine.py:Wrong", *QUICK, "--save", "cases", "-x", "--skip=sizes")
    assert run.status == 1
    require_diagnosed(run.failures[0])
    assert project.conformance(*shlex.split(run.failures[0]["replay"])[1:], "--shrink-time", 0).status == 1
    assert project.conformance("replay", "cases", "-b", "mine.py:Mine").status == 0


@pytest.mark.slow
def test_under_pytest(project, documented):
    project.write("mine.py", documented + WRONG)
    project.write("test_mine.py", SUITES)
    options = "--conformance-profile=quick", "--conformance-shrink-time=6", "--conformance-save=cases"
    run = project.pytest(*options, "-k", "opening", "-v", "--import-mode=prepend")
    right, wrong = run.report["backends"]
    assert (run.status, right["status"]) == (1, 0) and "test_conforms[rotate-rows24-opening]" in run.output
    require_diagnosed(wrong["failures"][0])


@pytest.mark.slow
def test_stored_cases_open_wherever_their_backend_is_given(project, documented):
    project.write("mine.py", documented + WRONG)
    entry = {"op": SMALLEST, "dtype": "int8", "inputs": [{"shape": [2, 1, 25], "layout": {"kind": "rows24"}}]}
    file = project.write("corpus/own.json", {"format": 1, "cases": [entry]})
    refused = project.conformance("replay", file, "-b", "numpy")
    assert refused.status == 2 and "unknown op 'rotate'" in refused.output and "--backend" in refused.output

    shown = project.conformance("show", file, "-b", "mine.py:Mine", "--script", "case.py")
    assert "out[0,0,0] at storage[0] is in0[0,0,1] at storage[1]" in shown.output and "block_tail=1" in shown.output
    assert subprocess.run([sys.executable, project.folder / "case.py"], capture_output=True).stdout == b"bit-exact\n"

    settings = f"""
        [tool.tensor-conformance]
        corpus = 'corpus'
        backends = ['mine.py:Wrong']

        [[tool.tensor-conformance.known]]
        backend = 'Wrong'
        kind = 'wrong_value'
        reason = 'inner dims'
        when = {{dim = {{min = 2}}}}
        witness = '{json.dumps(entry)}'
        """
    project.write("pyproject.toml", settings)
    own = project.conformance("run", "--profile", "quick", "--layout", "rows24")
    assert own.status == 0 and own.backend["counts"]["known"] > 2
    other = project.conformance("run", "-b", "numpy", "--profile", "quick", "--op", "flip", "--layout", "buffer")
    assert other.status == 0 and "that this backend does not have" in other.output


@pytest.mark.slow
def test_strings_bools_none_and_further_inputs_shrink_and_are_saved(project):
    run = project.run(
        """
        from dataclasses import dataclass
        from hypothesis import strategies as st

        @dataclass(frozen=True)
        class Stack(ops.Op):
            name = "stack"
            input_counts = range(2, 3)
            order: str
            backwards: bool
            label: tuple[int, str] | None

            @classmethod
            def arguments(cls, shape):
                labels = st.none() | st.just((3, "x'y"))
                stacks = st.builds(cls, st.sampled_from(["ab", "ba"]), st.booleans(), labels)
                return stacks if len(shape) < 4 else st.nothing()

            def reference(self, inputs):
                return [np.stack(inputs[:: 1 if self.order == "ab" else -1])]

        class Mine(Backend):
            capabilities = [Supports(ops=[Stack], dtypes=["int16"])]

            def run(self, op, inputs, outputs):
                outputs[0].assign(np.stack([x.numpy() for x in inputs]))
        """,
        *("--shrink-time", 4, "-x"),
    )
    (failure,) = run.failures
    (case,) = failure["cases"]
    assert case["op"] == {"name": "stack", "order": "ba", "backwards": False, "label": None}
    assert [tensor["shape"] for tensor in case["inputs"]] == [[], []] and failure["when"] == "order == 'ba'"
    assert project.conformance(*shlex.split(failure["replay"])[1:], "--shrink-time", 0).status == 1


def test_the_boundary_stage_alone_finds_a_fault_at_the_edge_of_a_24_wide_block(project, documented):
    fault = """

class Edgy(Backend):
    capabilities = [Supports(ops=["clone"], layouts=[Rows24()], dtypes=["float32"])]

    def run(self, op, inputs, outputs):
        outputs[0].storage[:] = inputs[0].storage
        if inputs[0].shape[-1] == 48 and outputs[0].storage.size:  # just two blocks: the second loses its last element
            outputs[0].storage[47] = inputs[0].storage[23]
"""
    project.write("mine.py", documented + fault)
    project.write("test_edgy.py", SUITES.replace("Mine, Wrong", "Edgy as Mine").partition("class TestWrong")[0])
    run = project.pytest("-k", "boundaries", "--conformance-shrink-time=2")
    assert [stage["stage"] for stage in run.backend["stages"]] == ["boundaries"]
    assert run.failures[0]["cases"][0]["inputs"][0]["shape"] == [48] and "| block edge" in run.failures[0]["picture"][0]


@pytest.mark.parametrize("example", ["im2col.py:Im2ColBackend", "swizzled.py:SwizzledBackend"])
@pytest.mark.slow
def test_the_examples_conform(project, example):
    run = project.conformance("run", "-b", EXAMPLES / example, "--profile", "quick")
    assert run.status == 0 and run.last_line.startswith("Conforms ("), run.output
    assert run.backend["counts"]["passed"] > 80


@pytest.mark.slow
def test_a_built_in_op_or_layout_is_one_file(project, documented):
    package = project.folder / "site/tensor_conformance"
    shutil.copytree(Path(tensor_conformance.__file__).parent, package, ignore=shutil.ignore_patterns("spirv"))
    header, op, layout, backend = documented.replace("from tensor_conformance import", "# ").split("\n\n\n")
    (package / "ops/rotate.py").write_text(f"{header}\nfrom tensor_conformance.ops import _base as ops\n{op}")
    (package / "layouts/rows.py").write_text(
        f"{header}\nfrom tensor_conformance.layouts import _base as layouts\n{layout}"
    )
    project.write(
        "mine.py",
        f"{header}\nfrom tensor_conformance import *\n{backend}".replace("[Rotate]", "['rotate']").replace(
            "Rows24", "layouts.Rows24"
        ),
    )
    environment = {"PYTHONPATH": str(package.parent)}
    assert project.conformance("run", "-b", "mine.py:Mine", "--profile", "quick", env=environment).status == 0
    assert '"rotate"' in project.conformance("show", "--schema", env=environment).output


def test_the_documented_steered_op_has_what_a_built_in_one_has():
    source = re.findall(r"```python\n(.*?)```", (EXAMPLES.parent / "docs/extending.md").read_text(), re.DOTALL)[-1]
    exec(source, variables := {"dataclass": dataclass, "ops": ops, "__name__": __name__})
    drop = variables["Drop"]
    assert {len(case.inputs[0].shape) for case in strategies.boundaries(Supports(ops=[drop], max_rank=2))} == {1, 2}

    case = Case(drop(2), "int8", [TensorSpec((2, 3))])
    assert Table.from_data({"touches_last_dim": True, "keeps_one": True}, (case,)).covers((case,))
    assert Supports(ops=[drop], where="rank - 1 in touched and keeps_one").admits(case)
    script = to_script(read_line(to_line((case,)), "a case", "case", Vocabulary((drop,))))
    assert "x[..., 2:]" in script
    exec(script, {})
