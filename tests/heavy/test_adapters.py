"""Each adapter that needs no GPU on its real runtime, in the environment that ci/adapters makes."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
SETTINGS, FINDINGS = EXAMPLES / "runtimes.toml", EXAMPLES / "findings"

BACKENDS = [
    *("onnxruntime", "onnxruntime-webgpu", "ncnn", "onednn", "ggml,device=cpu", "ggml,device=vulkan"),
    *("openvino", "tinygrad", "torch,device=cpu", "array-api,module=numpy", "array-api,module=jax"),
    *("array-api,module=mlx", "mnn", "tvm", "executorch", "executorch,delegate=xnnpack"),
]
NEED_A_GPU = ("cuda", "cupy")  # in a script's name
SCRIPTS = sorted(script.name for script in FINDINGS.glob("*.py") if not any(x in script.name for x in NEED_A_GPU))

# A script prints what it expected and what it got, unless its claim is one of these.
SIGNALS = {
    "executorch_roll_empty.py": signal.SIGFPE,
    "mlx_roll_large_shift.py": signal.SIGABRT,
    "mnn_pad_axes.py": signal.SIGABRT,
    "onednn_concat_empty.py": signal.SIGSEGV,
    "openvino_broadcast_empty.py": signal.SIGFPE,
    "openvino_gather_empty.py": signal.SIGFPE,
    "openvino_gather_overread.py": signal.SIGSEGV,
    "openvino_pad_crops_past_extent.py": signal.SIGABRT,
    "openvino_scatter_past_data.py": signal.SIGABRT,
}
ERRORS = {
    "executorch_split_symbolic.py": "Attempted to resize a static tensor",
    "executorch_xnnpack_pad_nan.py": "cannot parse value starting with: NaN",
    "executorch_xnnpack_slice_start.py": "constant does not fit",
    "mlx_assign_no_indices.py": "Updates with shape",
    "mnn_fill_scalar.py": "call to readMap meet a error",
    "mnn_split_empty_piece.py": "call to readMap meet a error",
    "openvino_depth_to_space_empty.py": "must be a multiple of divisor",
    "openvino_gather_elements_smaller.py": "are not consistent",
    "openvino_resize_rank_5.py": "only supports resize on spatial",
    "openvino_split_uneven.py": "evenly divisible",
    "tinygrad_scatter_long.py": "Timeout (",
    "tinygrad_scatter_nothing.py": "IndexError: shape mismatch",
    "torch_compile_complex_roll.py": "expected size",
    "torch_pixel_unshuffle_empty.py": "the result has shape [0, 0, 0, 2]",
    "tvm_expand_symbolic.py": "has no attribute 'value'",
    "tvm_expand_to_nothing.py": "Invalid target dimension",
    "tvm_scatter_nd_symbols.py": "ScatterND op requires",
    "tvm_split_computed.py": "cannot handle ShapeExpr",
    "tvm_squeeze_empty.py": "CodeGenVM cannot emit",
    "webgpu_expand_scalar.py": "while running Expand node",
    "webgpu_split_many.py": "Too many storage buffers",
    "webgpu_tile_scalar.py": "while running Tile node",
}

SCRIPTED = """
from tensor_conformance import NativeBackend, Refused, Unsupported
from tensor_conformance._model.call_context import context_of
from tensor_conformance.backends.{module} import {base}

class Scripted({base}):
    name, capabilities = {base}.name, {base}.capabilities

    def run(self, op, inputs, outputs):
        try:
            NativeBackend.run(self, op, inputs, outputs)
        except Exception as error:
            if type(error).__name__ == "Unsupported":  # the script's own class
                raise Unsupported("no kernel") from None
            raise Refused(str(error)) if context_of(self).case.broken else error
"""


def conforms_at_quick(project, backend):
    """A witness that no longer fails would fail the run."""
    ran = project.conformance("run", "-b", backend, "--profile", "quick", "--settings", SETTINGS)
    assert ran.status == 0, ran.output
    for op in ran.backend["declared"]["ops"]:
        assert any(cell["passed"] for cell in ran.backend["matrix"] if cell["op"] == op), op
    print(ran.output)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_quick_profile_finds_only_known_faults(project, backend, monkeypatch):
    monkeypatch.setenv("DEV", "CPU:CLANG:x86_64,haswell")  # tinygrad's known failures are those of AVX2
    conforms_at_quick(project, backend)


@pytest.mark.parametrize(("module", "base"), [("onnxruntime", "OnnxRuntimeBackend"), ("ncnn", "NcnnBackend")])
def test_native_code_does_what_run_does(project, module, base):
    """These two have both, and a script holds only the first."""
    file = project.write("scripted.py", SCRIPTED.format(module=module, base=base))
    conforms_at_quick(project, f"{file}:Scripted")


def test_the_wgsl_example_conforms(project):
    conforms_at_quick(project, f"{EXAMPLES}/wgsl/backend.py:Permute")


def test_the_wgsl_example_sees_a_stray_write(project):
    shader = (EXAMPLES / "wgsl" / "permute.wgsl").read_text()
    project.write("permute.wgsl", shader.replace("element < geometry.count", "element <= geometry.count"))
    file = project.write("backend.py", (EXAMPLES / "wgsl" / "backend.py").read_text())
    ran = project.conformance("run", "-b", f"{file}:Permute", "--profile", "quick", "-x", "--shrink-time", 0)
    assert {failure["kind"] for failure in ran.failures} == {"out_of_bounds"}, ran.output


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_finding_shows_without_the_suite(script):
    done = subprocess.run([sys.executable, FINDINGS / script], capture_output=True, text=True)
    print(done.stdout, done.stderr)
    if script in SIGNALS:
        assert done.returncode == -SIGNALS[script]
    elif script in ERRORS:
        assert done.returncode == 1 and ERRORS[script] in done.stderr
    else:
        assert done.returncode == 1 and "expected" in done.stdout
        assert "Traceback" not in done.stderr or re.search("^AssertionError: wrong", done.stderr, re.MULTILINE)
