"""A signature under each command and under pytest."""

import json
import tomllib

import numpy as np
import pytest

HEADER = """\
import sys
import numpy as np
from tensor_conformance import *
from tensor_conformance.backends.numpy import NumpyBackend
from tensor_conformance.testing import kernel_test

SIZES = {"T": Size(max=40), "N": Size(max=9), "D": Size(max=9)}

@signature(x=In("T D"), ids=Index("N", below="T", skip=-1, dtype="int32"), out=InOut("N D"), **SIZES)
def gather(x, ids, out):
    out[ids >= 0] = x[ids[ids >= 0]]
"""
RIGHT = """
@kernel_test(gather, dtypes=["float32"], knobs={"block": [1, 4]})
def test_mine(x, ids, out, block):
    for row in np.flatnonzero(ids != -1):
        out[row] = x[ids[row]]
"""
FAULTY = f"""{RIGHT}    if block == 4 and len(x):
        out[ids == -1] = x[-1]
"""
MINE = "-b", "test_mine.py:test_mine"
QUICK = *MINE, "--profile", "quick"


def a_case(**changes):
    operands = {"x": {"shape": [2, 3]}, "ids": {"shape": [2], "values": [-1, 0]}, "out": {"shape": [2, 3]}}
    case = {"op": {"name": "gather", "T": 2, "N": 2, "D": 3}, "dtype": "float32", "knobs": {"block": 4}}
    return case | {"operands": operands | changes.pop("operands", {})} | changes


def replay(project, *cases, backend=MINE):
    project.write("cases.json", {"format": 1, "cases": list(cases)})
    return project.conformance("replay", "cases.json", *backend, "--shrink-time", 0)


@pytest.fixture
def right(project):
    project.write("test_mine.py", HEADER + RIGHT)
    return project


@pytest.fixture
def faulty(project):
    project.write("test_mine.py", HEADER + FAULTY)
    return project


@pytest.mark.slow
def test_accept_writes_a_trigger_that_is_a_when_and_a_where(faulty):
    faulty.write("pyproject.toml", "")
    assert faulty.conformance("accept", *QUICK).status == 0
    (known,) = tomllib.loads((faulty.folder / "pyproject.toml").read_text())["tool"]["tensor-conformance"]["known"]
    assert "block" in known["when"] and "ids.values" in known["when"]
    run = faulty.conformance("run", *QUICK, "--seed", 1)
    assert run.status == 0 and run.backend["counts"]["known"]

    where = f"not ({known['when']})"
    faulty.write("test_mine.py", HEADER + FAULTY.replace("knobs=", f"where={where!r}, knobs="))
    assert faulty.conformance("run", *QUICK, "--no-known").status == 0


def test_a_written_case_replays_with_its_knob_or_else_with_each(faulty):
    failed = replay(faulty, a_case())
    assert failed.status == 1 and "x[1,0]" in failed.output and "block=4" in failed.output
    counts = replay(faulty, a_case(knobs={})).backend["counts"]
    assert (counts["passed"], counts["failed"]) == (1, 1)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"operands": {"x": {"shape": [2, 4]}}}, "x: it has the shape [2, 4]"),
        ({"operands": {"out": {"shape": [3, 3]}}}, "out: it has the shape [3, 3]"),
        ({"operands": {"ids": {"shape": [2], "values": [-2, 0]}}}, "ids.values: the index -2"),
        ({"operands": {"ids": {"shape": [2], "dtype": "int64"}}}, "ids: its dtype is int64"),
        ({"operands": {"y": {"shape": []}}}, "operands: gather has x, ids, out"),
        ({"op": {"name": "gather", "T": 99, "N": 2, "D": 3}}, "T: 99 is not"),
        ({"knobs": {"block": 3}}, "no capability row admits"),
    ],
)
def test_a_slip_in_a_written_case_gives_no_verdict(right, changes, words):
    run = replay(right, a_case(**changes))
    assert (run.status, words in run.output, "Traceback" in run.output) == (2, True, False), run.output


def test_show_and_npz_use_the_authors_names(right):
    run = right.conformance("show", *MINE, "--case", json.dumps(a_case()), "--npz", "case.npz")
    assert run.status == 0 and "gather(T=2" in run.output
    arrays = {name.removeprefix("step0_call0_"): array for name, array in np.load(right.folder / "case.npz").items()}
    assert arrays["ids"].tolist() == [-1, 0] and (arrays["out_expected"][1] == arrays["x"][0]).all()


@pytest.mark.slow
def test_a_corpus_serves_an_own_op_and_the_built_in_one_of_its_name(right):
    built_in = {"op": {"name": "gather", "dim": 0}, "dtype": "float32", "inputs": [{"shape": [3]}, {"shape": [2]}]}
    right.write("corpus/both.json", {"format": 1, "cases": [a_case(), built_in]})
    right.write("pyproject.toml", '[tool.tensor-conformance]\ncorpus = "corpus"\n')
    run = right.conformance("run", *QUICK, "-b", "numpy", "--op", "gather", "--layout", "buffer", "--dtype", "float32")
    assert run.status == 0, run.output
    for backend in run.report["backends"]:
        assert any(stage["cases"] for stage in backend["stages"] if stage["stage"] == "corpus")


@pytest.mark.slow
def test_backends_check_and_bench(right):
    assert right.conformance("backends", "--check", MINE[1]).status == 0
    right.write("cases.json", {"format": 1, "cases": [a_case()]})
    run = right.conformance("bench", "cases.json", *MINE, "--rounds", 1)
    assert run.status == 0 and "gather" in run.output, run.output


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"T D"', '"T, D"', "x: put only spaces"),
        ("    out[ids >= 0] =", "    sys.exit(0)\n    out[ids >= 0] =", "its reference raised SystemExit"),
        pytest.param(
            "    out[ids >= 0] =", "    assert len(x) != 33\n    out[ids >= 0] =", "T=33", marks=pytest.mark.slow
        ),
        ("knobs=", "where=\"T > 'a'\", knobs=", "T > 'a'"),
        ("knobs=", "where='x.shape > 1', knobs=", "x.shape > 1"),
        pytest.param("knobs=", "where='block == 1', knobs=", "block=4", marks=pytest.mark.slow),
    ],
)
def test_a_mistake_gives_status_2(project, old, new, words):
    project.write("test_mine.py", (HEADER + RIGHT).replace(old, new))
    run = project.conformance("run", *QUICK, "-x", "--shrink-time", 0)
    assert (run.status, words in run.output, "Traceback" in run.output) == (2, True, False), run.output


@pytest.mark.slow
def test_an_op_and_knobs_beside_built_in_ops(project):
    source = """
class Mine(NumpyBackend):
    capabilities = [Supports(ops=[gather, "flip"], dtypes=["int8"], max_rank=2, knobs={"path": ["slow", "fast"]})]

    def run(self, op, inputs, outputs):
        if op.name == "flip":
            return super().run(op if self.knobs["path"] == "slow" else ops.Clone(), inputs, outputs)
        x, ids, out = (tensor.numpy() for tensor in (*inputs, *outputs))
        outputs[0].assign(np.where(ids[:, None] < 0, out, x[ids]) if op.T else out)
"""
    project.write("mine.py", HEADER + source)
    run = project.conformance("run", "-b", "mine.py:Mine", "--profile", "quick", "--save", "saved")
    (failure,) = run.failures
    assert (run.status, failure["op"]) == (1, "flip") and "path=fast" in run.output
    assert project.conformance("replay", "saved", "-b", "mine.py:Mine", "--shrink-time", 0).status == 1


@pytest.mark.slow
def test_shards_merge(faulty):
    for part in 1, 2:
        faulty.conformance("run", *QUICK, "--shard", f"{part}/2", f"--json={part}.json")
    run = faulty.conformance("merge", "1.json", "2.json", "--json", "all.json")
    assert run.status == 1 and len(json.loads((faulty.folder / "all.json").read_text())["backends"][0]["bugs"]) == 1


@pytest.mark.slow
def test_fuzzing_keeps_its_cases_and_finds_a_fault(right):
    arguments = "fuzz", *QUICK, "--time", 15, "--state", "state", "-x", "--shrink-time", 0
    assert right.conformance(*arguments).status == 0 and any((right.folder / "state").rglob("kept-*.json"))
    right.write("test_mine.py", HEADER + FAULTY)
    assert right.conformance(*arguments).status == 1


@pytest.mark.slow
def test_a_failure_gives_a_bug_report(faulty):
    run = faulty.conformance("run", *QUICK, "-x", "--bug-reports", "bugs", "--html=r.html", "--junit=r.xml")
    assert run.status == 1 and "Traceback" not in run.output and "ids" in (faulty.folder / "r.html").read_text()


@pytest.mark.slow
def test_a_corpus_may_hold_the_cases_of_another_file_s_op_but_not_of_one_that_is_gone(right):
    right.write("pyproject.toml", '[tool.tensor-conformance]\ncorpus = "corpus"\n')
    other = a_case(op={"name": "embed", "T": 2, "N": 2, "D": 3})
    right.write("corpus/cases.json", {"format": 1, "cases": [a_case(), other]})
    run = "run", "-b", "test_mine.py::test_mine", "--profile", "quick"
    gone = right.conformance(*run)
    assert gone.status == 2 and "unknown op 'embed'" in gone.output
    right.write("test_other.py", HEADER.replace("def gather", "def embed"))
    shared = right.conformance(*run)
    assert shared.status == 0 and "not tested: stored cases" in shared.output
