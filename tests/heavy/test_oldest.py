"""Each backend on the oldest release of its runtime, in the environment that ci/lowest makes."""

import os
from collections import Counter

import pytest

from tensor_conformance.backends._versions import OLDEST

RUNTIMES = {
    "onnxruntime": "onnxruntime",
    "onnxruntime-webgpu": "onnxruntime_ep_webgpu",
    "ncnn": "ncnn",
    "onednn": "onednn",
    "ggml,device=cpu": "ggml",
    "ggml,device=vulkan": "ggml",
    "openvino": "openvino",
    "tinygrad": "tinygrad",
    "torch,device=cpu": "torch",
    "array-api,module=numpy": "numpy",
    "array-api,module=jax": "jax",
    "array-api,module=mlx": "mlx",
}
SUITE = """
from tensor_conformance.testing import ConformanceSuite

class TestIt(ConformanceSuite):
    backend = {!r}
"""


@pytest.mark.parametrize("backend", ["numpy", "tile", "vulkan"])
def test_a_built_in_backend_conforms(project, backend):
    ran = project.conformance("run", "-b", backend, "--profile", "quick")
    assert ran.status == 0, ran.output


@pytest.mark.parametrize("backend", RUNTIMES)
def test_an_adapter_drives_the_oldest_runtime_that_it_admits(project, backend):
    """An old release has bugs of its own, which take a few cases. A call that it lacks takes a whole op or dtype."""
    older = {"PYTHONPATH": os.environ["OLDEST_ONNXRUNTIME"]} if backend == "onnxruntime" else {}
    project.write("test_it.py", SUITE.format(backend))
    options = "-k", "opening", "--conformance-profile=quick", "--conformance-shrink-time=0"
    ran = project.pytest(*options, env=os.environ | older)
    print(ran.output)
    assert ran.status == ran.backend["status"] == int(bool(ran.failures))
    # A failure outranks status 2, and would hide these.
    assert ran.backend["problems"] == []
    assert [name for what in ("ops", "dtypes", "layouts") for name in ran.backend["never_ran"][what]] == []
    assert f" {OLDEST[RUNTIMES[backend]]}" in ran.backend["device"]
    assert ran.backend["counts"]["passed"] >= 5 * len(ran.backend["declared"]["ops"])
    passed, failed = Counter(), Counter()
    for cell in ran.backend["matrix"]:
        for name in cell["op"], cell["dtype"]:
            passed[name] += cell["passed"]
            failed[name] += cell["failed"]
    assert [name for name in passed if 2 * passed[name] <= failed[name]] == []
