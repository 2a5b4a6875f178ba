"""Puts flip.c under test through ctypes. It needs a C compiler.

conformance run --backend examples/c_kernel/backend.py:FlipRows
conformance run --backend examples/c_kernel/backend.py:FlipRows,whole_vectors=true    # writes past the end
"""

import ctypes
import shutil
import subprocess
import tempfile
from math import prod
from pathlib import Path

from tensor_conformance import Backend, Supports, Unavailable

SOURCE = Path(__file__).with_name("flip.c")


def flips_only_rows(case):
    return case.op.dims in ((-1,), (len(case.inputs[0].shape) - 1,))


class FlipRows(Backend):
    capabilities = (Supports(ops=["flip"], dtypes=["float32", "int32", "uint32"], min_rank=1, where=flips_only_rows),)

    def __init__(self, whole_vectors=False):
        self.flags = ["-DWHOLE_VECTORS"] if whole_vectors else []

    def setup(self):
        if not shutil.which("cc"):
            raise Unavailable("there is no C compiler named cc")
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "flip.so")
            subprocess.run(["cc", "-O2", "-shared", "-fPIC", *self.flags, SOURCE, "-o", library], check=True)
            self.flip_rows = ctypes.CDLL(library).flip_rows
        self.flip_rows.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t]
        self.flip_rows.restype = None

    def run(self, op, inputs, outputs):
        *outer, width = inputs[0].shape
        self.flip_rows(inputs[0].address, outputs[0].address, prod(outer), width)
