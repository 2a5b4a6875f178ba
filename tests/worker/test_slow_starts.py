"""What a backend on a GPU asks of its workers: preloading, spares, knobs that it finds, and a device that is lost."""

import os
import sys

import pytest

from tensor_conformance._check.outcome import Fault
from tensor_conformance._host.worker.last_words import with_last_words

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only there are workers forked")

ON_A_GPU = """
    from functools import partial
    from tensor_conformance._model.backend import Hooks
    from tensor_conformance._model.call_context import context_of

    os.environ["SET_BY_THE_FILE"] = "yes"

    class Mine(Backend):
        capabilities = [Supports(ops=["clone"], dtypes=["int8"], min_rank=1, max_rank=1)]

        def setup(self):
            print(os.getpid(), os.getppid(), "preloaded" in sys.modules, file=open("workers", "a"), flush=True)

        def _suite_hooks(self):
            knobs = lambda: {{"block": [4, 8]}}
            return Hooks(preload=partial(__import__, "preloaded"), spares={spares}, take_knobs=knobs, on_a_gpu=True)

        def run(self, op, inputs, outputs):
            context = context_of(self)
            assert not context.has_lost_its_device
            if inputs[0].shape[0] > 5 and self.knobs.get("block") == 8:
                context.has_lost_its_device = True
                raise Violation("out_of_bounds", "touched memory")
            outputs[0].assign(inputs[0].numpy())
"""
SANITIZED = """\
========= COMPUTE-SANITIZER
========= Invalid __global__ read of size 4 bytes
=========     at cast_tile+0x1a0 in /home/me/test_cast.py:21
=========     by thread (1,0,0) in block (0,0,0)
=========     {} 0x7f5a40200000 is out of bounds
"""


@pytest.mark.parametrize("spares", [0, 1])
def test_a_lost_device_is_replaced_by_a_preloaded_worker_that_has_the_same_knobs(project, spares):
    project.write("preloaded.py", "import os\nassert os.environ['SET_BY_THE_FILE']")
    project.write("sitecustomize.py", "import os\nos.sched_getaffinity = lambda pid: {0, 1}")
    variables = os.environ | {"PYTHONPATH": str(project.folder)}
    ran = project.run(ON_A_GPU.format(spares=spares), "-x", "--shrink-time", 1, "--no-corpus", env=variables)
    (failure,) = ran.failures
    (case,) = failure["cases"]
    assert (failure["kind"], case["knobs"]) == ("out_of_bounds", {"block": 8})
    first, *later = (line.split() for line in (project.folder / "workers").read_text().splitlines())
    assert (first[2], {worker[2] for worker in later}) == ("False", {"True"})
    assert len({parent for _, parent, _ in [first, *later]}) == 1 + spares
    assert project.eventually(lambda: not any(os.path.exists(f"/proc/{parent}") for _, parent, _ in later))


def test_cuda_graphs_that_nothing_captures_leave_no_verdict(project):
    source = """
    class Mine(NumpyBackend):
        capabilities = [Supports(ops=["clone"], dtypes=["int8"], max_rank=1, cuda_graphs=True)]
    """
    ran = project.run(source, "--no-corpus", "--skip", "sizes")
    assert ran.status == 2
    assert "declares cuda_graphs, but only a kernel_test or a TorchBackend on a CUDA device" in ran.output


@pytest.mark.parametrize("words", ["Address", "Access to"])
def test_the_report_has_the_kernel_and_the_address_from_compute_sanitizer(words):
    fault = with_last_words(Fault("out_of_bounds", "touched memory", loses_the_device=True), SANITIZED.format(words))
    assert fault.details == (
        "memcheck: Invalid __global__ read of size 4 bytes in cast_tile+0x1a0 in test_cast.py:21: "
        "0x7f5a40200000 is out of bounds",
    )
