"""The backend of the mutation report."""

from pathlib import Path

from tensor_conformance import Supports
from tensor_conformance.backends.vulkan import Dispatch, Shader, ShaderBackend

CLONE = Shader(Path(__file__).with_name("clone.comp"))


class Clone(ShaderBackend):
    capabilities = (Supports(ops=["clone"], dtypes=["uint32"], max_rank=1, empty=False),)

    def setup(self):
        super().setup()
        self.device = "any device"  # `--resume` keeps verdicts only from the same device

    def dispatches(self, op, inputs, outputs):
        yield Dispatch(CLONE, [outputs[0], inputs[0]], size=inputs[0].storage.size)
