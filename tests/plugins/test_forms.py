"""A correct backend of each form that the docs describe gets a plain "Conforms".

These forms get theirs elsewhere:

    ctypes on `address`                 plugins/test_c_kernel.py
    a plugin with its test class        plugins/test_new_backend.py
    kernel_test                         docs/test_tutorial.py
    an op or a layout of one's own      extending/test_own_classes.py
    CompiledBackend                     compiled/test_compiled.py
    a C program, live and by files      exec/test_projects.py, exec/test_files.py
    conversions                         operands/test_faults.py
    TorchBackend, Triton, WGSL          heavy/, which CI leaves out for their large runtimes
"""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
OTHERS = """
    from tensor_conformance.backends.vulkan import VulkanBackend

    SMALL = {"dtypes": ["float32"], "min_rank": 1, "max_rank": 2}

    class RawStorage(Backend):
        capabilities = [Supports(ops=["clone"], layouts=[layouts.Strided], negative_strides=True, **SMALL)]

        def run(self, op, inputs, outputs):
            tensors = *inputs, *outputs
            source, target = (t.storage_offset + np.tensordot(t.strides, np.indices(t.shape), 1) for t in tensors)
            outputs[0].allocation[outputs[0].offset + target] = inputs[0].storage[source]

    class OnNumpy(NumpyBackend):
        name = "on-numpy"
        capabilities = [Supports(ops=["copy_offset"], aliasing=["in_place", "overlap"], **SMALL)]

    class OnVulkan(VulkanBackend):
        name = "on-vulkan"

        def setup(self):
            super().setup()
            self.capabilities = [Supports(ops=["clone"], **SMALL)]
"""


def documented(page, heading):
    """The block of code that has this heading of a class."""
    blocks = re.findall(r"^```python\n(.*?)^```$", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return next(block for block in blocks if heading in block)


def test_each_form_conforms(project):
    """They share one run and few dtypes, to be quick."""
    project.write("plain.py", documented("docs/connect.md", "class Mine(Backend)"))
    project.write("native.py", documented("docs/reference/bug-reports.md", "class Mine(NativeBackend)"))
    project.plugin(documented("docs/reference/ops.md", "class Embedding(Backend)") + textwrap.dedent(OTHERS))
    backends = [
        *("plain.py:Mine", "native.py:Mine"),
        *(f"mine.py:{name}" for name in ("Embedding", "RawStorage", "OnNumpy", "OnVulkan")),
        *(f"{ROOT}/examples/{name}" for name in ("shader/backend.py:MyPermute", "tile_kernel.py:MyTranspose")),
    ]
    arguments = [f"--backend={backend}" for backend in backends]
    finished = project.conformance("run", "--profile=quick", "--no-corpus", "--dtype=float32", *arguments)
    assert finished.status == 0 and finished.last_line.startswith("Conforms ("), finished.output
    assert [backend["counts"]["passed"] >= 20 for backend in finished.report["backends"]] == [True] * len(backends)
