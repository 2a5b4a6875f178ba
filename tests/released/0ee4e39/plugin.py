"""The backends of the case files and the benchmark."""

import numpy as np

from tensor_conformance import Backend, Supports, layouts
from tensor_conformance.backends.numpy import NumpyBackend

LAYOUTS = (layouts.Buffer, layouts.Strided, layouts.Texture, layouts.Blocked, layouts.RowMajor, layouts.Tiled)


class Defaults(Backend):
    def run(self, op, inputs, outputs):
        NumpyBackend().run(op, inputs, outputs)


class Everything(Defaults):
    capabilities = (Supports(layouts=LAYOUTS, pad_value=True, sharded=True, dynamic_shapes=True),)

    def run(self, op, inputs, outputs):
        if op.name == "permute" and op.pad_value is not None:
            outputs[0].storage[:] = np.array(op.pad_value, outputs[0].dtype)
        super().run(op, inputs, outputs)
