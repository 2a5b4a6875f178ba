"""Puts permute.comp under test: conformance run --backend examples/shader/backend.py:MyPermute"""

import struct
from math import prod
from pathlib import Path

from tensor_conformance import Supports
from tensor_conformance.backends.vulkan import Dispatch, Shader, ShaderBackend, executorch

PERMUTE = Shader(Path(__file__).with_name("permute.comp"))


class MyPermute(ShaderBackend):
    capabilities = (Supports(ops=["permute"], dtypes=["float32"], max_rank=4),)

    def dispatches(self, op, inputs, outputs):
        push = struct.pack("8i", *executorch.sizes(inputs[0]), *executorch.permutation(op.dims)[:4])
        yield Dispatch(PERMUTE, [outputs[0], inputs[0]], size=prod(outputs[0].shape), push=push)
