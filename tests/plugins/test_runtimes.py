"""The adapters on the real runtimes. Nothing here skips: the `ncnn` and `onnxruntime` extras must be installed."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import onnx
import pytest

from tensor_conformance import Case, Supports, TensorSpec, Unavailable, Unsupported, ops
from tensor_conformance.backends._probing import without_missing_kernels
from tensor_conformance.backends._versions import OLDEST
from tensor_conformance.backends.array_api import ArrayApiBackend
from tensor_conformance.backends.ggml import GgmlBackend
from tensor_conformance.backends.ncnn import NcnnBackend
from tensor_conformance.backends.onednn import OneDnnBackend
from tensor_conformance.backends.onnxruntime import OnnxRuntimeBackend, WebGpuBackend
from tensor_conformance.backends.openvino import OpenVinoBackend
from tensor_conformance.backends.tinygrad import TinygradBackend
from tensor_conformance.backends.torch import PyTorchBackend
from tensor_conformance.testing import check

ROOT = Path(__file__).parents[2]
SETTINGS, FINDINGS = ROOT / "examples" / "runtimes.toml", ROOT / "examples" / "findings"
KNOWN = tomllib.loads(SETTINGS.read_text())["tool"]["tensor-conformance"]["known"]
IN_CI = ("ncnn", "onnxruntime")  # the WebGPU provider needs a newer lavapipe than Debian's
LEAST_PASSED = 5  # half of an op's opening cases; a known fault may take the others

NCNN_SUITE = """
from tensor_conformance.testing import ConformanceSuite

class TestNcnn(ConformanceSuite):
    backend = "ncnn"
"""

# ncnn's own Flip layer has no Vulkan code, and gives the right answer on the CPU.
FALLS_BACK = """
from tensor_conformance import Supports
from tensor_conformance.backends import ncnn

ncnn.param_text = lambda op, shapes: "7767517\\n2 2\\nInput x0 0 1 x0\\nFlip flip 1 1 x0 y0 -23300=1,0\\n"

class FallsBack(ncnn.NcnnBackend):
    capabilities = [Supports(ops=["flip"])]
"""


def script_of(entry):
    return re.search(r"\((\w+\.py)\)$", entry["reason"])[1]


# The relaxation that allows rounding to int4 allows either kind of tie, so that fault has no entry.
SCRIPTS_IN_CI = sorted(
    {script_of(entry) for entry in KNOWN if entry["backend"] in IN_CI} | {"onnxruntime_int4_ties.py"}
)


def assert_only_known_faults(report, backend):
    """Each witness ran, and would have failed the run by passing. Each op has cases that pass."""
    witnesses = next(stage["cases"] for stage in report["stages"] if stage["stage"] == "known")
    assert witnesses == sum(entry["backend"] == backend for entry in KNOWN)
    for op in report["declared"]["ops"]:
        assert sum(cell["passed"] for cell in report["matrix"] if cell["op"] == op) >= LEAST_PASSED, op


@pytest.mark.slow
def test_the_quick_profile_finds_only_known_faults_in_onnx_runtime(conformance):
    status, printed, report = conformance("run", "-b", "onnxruntime", "--profile", "quick", "--settings", SETTINGS)
    assert status == 0, printed
    assert_only_known_faults(report, "onnxruntime")


@pytest.mark.slow
def test_the_opening_cases_find_only_known_faults_in_ncnn(project):
    """It compiles shaders for each case, so the whole quick profile would take over a minute."""
    project.write("test_ncnn.py", NCNN_SUITE)
    done = project.pytest("-k", "opening or known", "--conformance-profile=quick", f"--conformance-settings={SETTINGS}")
    assert done.status == 0, done.output
    assert_only_known_faults(done.backend, "ncnn")


def test_setup_drops_what_the_runtime_lacks_but_not_from_the_rows_of_a_subclass(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")

    class States(OnnxRuntimeBackend):
        capabilities = (Supports(ops=["pad"], dtypes=["int16", "int32"]),)

    def declares_a_pad_of(dtype, backend):
        return any(row.admits(Case(ops.Pad((1,), (0,), 0), dtype, [TensorSpec((2,))])) for row in backend.capabilities)

    shipped, stated = OnnxRuntimeBackend(), States()
    shipped.setup()
    stated.setup()
    assert declares_a_pad_of("int32", shipped)
    assert not declares_a_pad_of("int16", shipped)
    assert declares_a_pad_of("int16", stated)


def test_a_name_goes_with_its_last_kernel_and_a_chain_with_any_of_its_own():
    def attempt(case):
        if case.op.name == "roll" or case.dtype == "int8" or (case.op.name, case.dtype) == ("flip", "int16"):
            raise Unsupported("no kernel")
        if case.op.name == "clone":
            raise RuntimeError("a fault, which is no reason to leave the op out")

    rows = [Supports(ops=["flip", "roll", "clone", "chain"], dtypes=["int8", "int16", "int32"]), Supports(ops=["roll"])]
    [row] = without_missing_kernels(rows, attempt)
    assert (row.ops, row.dtypes) == (("flip", "clone", "chain"), ("int16", "int32"))
    chain = ops.Chain((ops.Clone(), ops.Flip((0,))))
    assert [row.admits(Case(chain, dtype, [TensorSpec((2,))])) for dtype in row.dtypes] == [False, True]


def test_a_take_of_a_list_is_another_kernel_than_that_of_a_matrix():
    def attempt(case):
        if len(case.inputs[1].shape) != 1:
            raise Unsupported("no kernel")

    [row] = without_missing_kernels([Supports(ops=["take"], dtypes=["int8"])], attempt)
    indices = [TensorSpec(shape, dtype="int32", values=[0]) for shape in [(1,), (1, 1)]]
    assert [row.admits(Case(ops.Take(0), "int8", [TensorSpec((2,)), x])) for x in indices] == [True, False]


def test_every_built_in_op_is_asked_about():
    def attempt(case):
        raise Unsupported("no kernel")

    single = [name for name in ops._BUILT_IN if name not in ("chain", "graph", "mixed_concat")]
    assert without_missing_kernels([Supports(ops=[name], dtypes=["int8", "float32"]) for name in single], attempt) == []


@pytest.mark.parametrize(
    ("make", "module", "release"),
    [
        (OnnxRuntimeBackend, "onnxruntime", "1.9.2"),
        (NcnnBackend, "ncnn", "1.0.20250503"),
        (OpenVinoBackend, "openvino", "2024.6.0-17404-4c0f47d2335-releases/2024/6"),
        (TinygradBackend, "tinygrad", "0.9.2"),
        (PyTorchBackend, "torch", "2.5.1+cpu"),
        (lambda: ArrayApiBackend("cupy"), "cupy", "13.6.0"),
    ],
)
def test_a_runtime_that_is_too_old_names_the_version_that_is_needed(monkeypatch, make, module, release):
    monkeypatch.setitem(sys.modules, module, SimpleNamespace(__version__=release))
    with pytest.raises(Unavailable, match=f"{module} {re.escape(release)} is too old.*needs {OLDEST[module]} or"):
        make().setup()


def test_a_module_of_an_older_array_api_standard_is_too_old(monkeypatch):
    monkeypatch.setitem(sys.modules, "arrays", SimpleNamespace(__array_api_version__="2023.12"))
    with pytest.raises(Unavailable, match=r"needs 2024\.12"):
        ArrayApiBackend("arrays").setup()


@pytest.mark.parametrize(
    ("name", "source", "reason"),
    [
        ("ggml", 'const char *ggml_version(void) { return "0.9.4"; }', "ggml 0.9.4 is too old"),
        ("ggml", "int unrelated;", "ggml with no version is too old"),
        ("onednn", "int *dnnl_version(void) { static int v[] = {2, 6, 3}; return v; }", "onednn 2.6.3 is too old"),
    ],
)
def test_a_library_that_is_too_old_names_the_version_that_is_needed(tmp_path, name, source, reason):
    file = tmp_path / "libggml-base.so"
    subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-", "-o", file], input=source, text=True, check=True)
    backend = GgmlBackend(tmp_path) if name == "ggml" else OneDnnBackend(file)
    with pytest.raises(Unavailable, match=f"{reason}.*needs {OLDEST[name]} or"):
        backend.setup()


def test_the_adapters_and_the_installer_have_the_same_lower_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = {extra: needs for extra, needs in project["optional-dependencies"].items() if extra not in ("dev", "plot")}
    for extra, needs in extras.items():
        for name, bound in (requirement.split(">=") for requirement in needs):
            is_for_webgpu = (extra, name) == ("onnxruntime-webgpu", "onnxruntime")
            module = name.removeprefix("apache-").replace("-", "_")
            assert OLDEST["onnxruntime for WebGPU" if is_for_webgpu else module] == bound


@pytest.mark.parametrize(
    ("op", "nodes"),
    [
        (ops.Chain((ops.Permute((1, 0, 2)), ops.Permute((0, 2, 1)))), ["Transpose"]),
        (ops.Roll((0,), (0,)), ["Slice", "Slice", "Concat"]),  # the optimiser would drop the Slice that takes all
    ],
)
def test_only_chains_are_optimised(monkeypatch, tmp_path, op, nodes):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    backend = OnnxRuntimeBackend()
    backend.setup()
    backend._providers = lambda options: setattr(options, "optimized_model_filepath", str(tmp_path / "ran.onnx"))
    check(backend, Case(op, "float32", [TensorSpec((2, 3, 4))]))
    assert [node.op_type for node in onnx.load(tmp_path / "ran.onnx").graph.node] == nodes


def test_slice_bounds_past_int64_reach_onnx_with_their_meaning(conformance):
    op = {"name": "slice", "starts": [-(2**70)], "stops": [2**63], "steps": [2]}
    case = json.dumps({"op": op, "dtype": "int8", "inputs": [{"shape": [5]}]})
    status, printed, _ = conformance("replay", "-b", "onnxruntime", "--case", case)
    assert status == 0, printed


def test_a_layer_that_falls_back_to_the_cpu_is_not_a_pass(conformance, tmp_path):
    (tmp_path / "falls_back.py").write_text(FALLS_BACK)
    case = '{"op": {"name": "flip", "dims": [0]}, "dtype": "float32", "inputs": [{"shape": [3]}]}'
    status, printed, report = conformance("replay", "-b", f"{tmp_path}/falls_back.py:FallsBack", "--case", case)
    assert status == 2, printed
    assert report["counts"] == {"passed": 0, "failed": 0, "unsupported": 1, "known": 0}
    assert "Flip would run on the CPU" in printed


def test_ncnn_without_a_driver_says_how_to_get_one(conformance, tmp_path):
    no_driver = dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], str(tmp_path / "none.json"))
    status, printed, _ = conformance("run", "-b", "ncnn", "--op", "clone", env={**os.environ, **no_driver})
    assert status == 2
    assert "install a driver" in printed


@pytest.mark.parametrize("backend", [NcnnBackend, OnnxRuntimeBackend, WebGpuBackend, OpenVinoBackend, TinygradBackend])
def test_a_missing_runtime_names_its_extra(monkeypatch, backend):
    monkeypatch.setitem(sys.modules, backend.name.removesuffix("-webgpu"), None)
    with pytest.raises(Unavailable, match=f"`{backend.name}` extra"):
        backend().setup()


@pytest.mark.parametrize(
    ("backend", "library", "reason"),
    [
        (OneDnnBackend, "no-such-file.so", "no-such-file.so.*give library=FILE"),
        (OneDnnBackend, "libm.so.6", "libm.so.6 is not oneDNN"),
        (GgmlBackend, "no-such-folder", "no-such-folder/libggml-base.so.*give library=FOLDER"),
    ],
)
def test_a_missing_library_says_how_to_name_it(backend, library, reason):
    with pytest.raises(Unavailable, match=reason):
        backend(library).setup()


def test_ggml_refuses_a_device_that_it_does_not_have():
    with pytest.raises(ValueError, match="cpu or vulkan, not 'cuda'"):
        GgmlBackend(device="cuda")


@pytest.mark.parametrize("script", ["ncnn_padding_four", "onnxruntime_float8_negative_zero"])
def test_a_known_fault_gets_a_script_that_shows_it(conformance, tmp_path, script):
    entry = next(entry for entry in KNOWN if script in entry["reason"])
    options = "--case", entry["witness"], "--shrink-time", "0", "--bug-reports", tmp_path / "bugs"
    status, printed, report = conformance("replay", "-b", entry["backend"], *options)
    assert (status, [failure["kind"] for failure in report["failures"]]) == (1, ["wrong_value"]), printed
    [page] = (tmp_path / "bugs").glob("*.md")
    assert "AssertionError: wrong elements" in page.read_text()


def test_a_subclass_keeps_its_own_batch_and_may_hand_on_another_op(project):
    source = """
    from tensor_conformance import Supports, ops
    from tensor_conformance.backends.onnxruntime import OnnxRuntimeBackend

    class Mine(OnnxRuntimeBackend):
        batch, capabilities = "mine", [Supports(ops=["flip"])]

        def run(self, op, inputs, outputs):
            super().run(ops.Clone(), inputs, outputs)
    """
    case = '{"op": {"name": "flip", "dims": [0]}, "dtype": "int8", "inputs": [{"shape": [2]}]}'
    ran = project.conformance("replay", "-b", project.plugin(source), "--case", case, "--shrink-time", 0)
    assert [failure["kind"] for failure in ran.failures] == ["wrong_value"], ran.output


@pytest.mark.parametrize(
    ("backend", "op", "dtype", "relaxed"),
    [
        (OnnxRuntimeBackend, ops.Repeat((1,)), "float16", {"nan_payload"}),
        (OnnxRuntimeBackend, ops.Chain((ops.Clone(), ops.Pad((1,), (0,), 0))), "float16", {"nan_payload"}),
        (OnnxRuntimeBackend, ops.Repeat((1,)), "float32", set()),
        (OnnxRuntimeBackend, ops.Flip((0,)), "float16", set()),
        (WebGpuBackend, ops.Repeat((1,)), "float16", set()),
        (NcnnBackend, ops.Clone(), "float16", {"nan_payload", "subnormals"}),
        (NcnnBackend, ops.Clone(), "float32", set()),
    ],
)
def test_special_values_are_relaxed_only_where_the_runtime_casts(backend, op, dtype, relaxed):
    rows = [row for row in backend.capabilities if row.admits(Case(op, dtype, [TensorSpec((2,))]))]
    assert rows
    assert {name for row in rows for name in row.relax} - {"double_rounding"} == relaxed


@pytest.mark.parametrize("script", SCRIPTS_IN_CI)
def test_a_finding_shows_without_the_suite(script):
    done = subprocess.run([sys.executable, FINDINGS / script], capture_output=True, text=True)
    assert done.returncode == 1, done.stdout
    assert "Traceback" not in done.stderr
    assert "expected" in done.stdout


def test_each_known_fault_has_a_standalone_script_and_a_place_in_the_docs():
    scripts = {script.name: script.read_text() for script in FINDINGS.glob("*.py")}
    assert set(map(script_of, KNOWN)) <= scripts.keys()
    for name, text in scripts.items():
        assert "tensor_conformance" not in text
        assert name in (ROOT / "docs" / "runtimes.md").read_text()


def test_the_findings_are_counted_as_they_are_listed_and_each_names_its_contract():
    page = (ROOT / "docs" / "runtimes.md").read_text()
    tables = page[page.index("### Wrong data") : page.index("### Differences that are not")].split("### ")[1:]
    rows = [re.findall(r"^\|.*\.py` \|$", table, re.MULTILINE) for table in tables]
    assert all(row.split("|")[-4].strip() for table in rows for row in table)
    wrong, damage, errors, special = counts = list(map(len, rows))
    assert re.search(f"{sum(counts)} findings in .*; {wrong + damage} are wrong", (ROOT / "README.md").read_text())
    results = " ".join((ROOT / "docs" / "results.md").read_text().split())
    assert re.search(f"number {sum(counts)}: {wrong} give .*, {damage} damage .*, {errors} are .* {special} c", results)
