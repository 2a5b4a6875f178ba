from pathlib import Path

from tensor_conformance import Supports, layouts
from tensor_conformance.backends.vulkan import Dispatch, Shader, ShaderBackend

CLONE = Shader(Path(__file__).with_name("clone.comp"))


class Clone(ShaderBackend):
    capabilities = (Supports(ops=["clone"], dtypes=["uint32"], layouts=[layouts.Buffer()], max_rank=2, empty=False),)

    def dispatches(self, op, inputs, outputs):
        count = inputs[0].storage.size
        yield Dispatch(CLONE, [outputs[0], inputs[0]], size=count, push=count.to_bytes(4, "little"))
