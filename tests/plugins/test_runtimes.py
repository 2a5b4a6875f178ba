"""The adapters on the real runtimes. Nothing here skips: the `ncnn` and `onnxruntime` extras must be installed."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tensor_conformance import Unavailable
from tensor_conformance.backends.ncnn import NcnnBackend
from tensor_conformance.backends.onnxruntime import OnnxRuntimeBackend, WebGpuBackend

ROOT = Path(__file__).parents[2]
SETTINGS, FINDINGS = ROOT / "examples" / "runtimes.toml", ROOT / "examples" / "findings"
KNOWN = tomllib.loads(SETTINGS.read_text())["tool"]["tensor-conformance"]["known"]
IN_CI = ("ncnn", "onnxruntime")  # the WebGPU provider needs a newer lavapipe than Debian's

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


@pytest.mark.parametrize("backend", IN_CI)
def test_the_quick_profile_finds_only_known_faults(conformance, backend):
    status, printed, report = conformance("run", "-b", backend, "--profile", "quick", "--settings", SETTINGS)
    assert status == 0, printed
    assert report["counts"]["passed"] >= 400
    assert report["counts"]["known"] >= sum(entry["backend"] == backend for entry in KNOWN)


def test_known_faults_fail_without_the_settings(conformance):
    witness = next(entry["witness"] for entry in KNOWN if "ncnn_padding_four" in entry["reason"])
    status, printed, report = conformance("replay", "-b", "ncnn", "--case", witness, "--shrink-time", "0")
    assert status == 1, printed
    assert [failure["kind"] for failure in report["failures"]] == ["wrong_value"]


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


@pytest.mark.parametrize(
    ("backend", "module"), [(NcnnBackend, "ncnn"), (OnnxRuntimeBackend, "onnxruntime"), (WebGpuBackend, "onnxruntime")]
)
def test_a_missing_runtime_names_its_extra(monkeypatch, backend, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(Unavailable, match=f"`{backend.name}` extra"):
        backend().setup()


@pytest.mark.parametrize("script", sorted({script_of(entry) for entry in KNOWN if entry["backend"] in IN_CI}))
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
