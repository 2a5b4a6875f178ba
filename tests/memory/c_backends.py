"""Backends over kernels.c. `library` is a build of it."""

import ctypes
from dataclasses import replace

import numpy as np

from tensor_conformance import Backend, Supports, layouts
from tensor_conformance.backends.numpy import NumpyBackend


def address(tensor):
    return ctypes.c_void_p(tensor.allocation.ctypes.data + tensor.offset * tensor.allocation.itemsize)


def numbers(*values):
    return (ctypes.c_int64 * len(values))(*values)


def view(tensor):
    if isinstance(tensor.layout, layouts.Strided):
        return numbers(*tensor.layout.strides, tensor.layout.offset)
    return numbers(*(int(np.prod(tensor.shape[dim + 1 :])) for dim in range(len(tensor.shape))), 0)


class Views(Backend):
    def __init__(self, library="", past_32_bits=True):
        self.kernels = ctypes.CDLL(library)
        kinds = [layouts.Buffer(), layouts.Strided]
        self.capabilities = [
            Supports(ops=["clone"], dtypes=["int8", "float32"], layouts=kinds, past_32_bits=past_32_bits, overread=0)
        ]

    def run(self, op, inputs, outputs):
        x, out = inputs[0], outputs[0]
        rank, width = ctypes.c_int64(len(x.shape)), ctypes.c_int64(x.dtype.itemsize)
        self.kernels.copy_view(address(x), address(out), rank, width, numbers(*x.shape), view(x), view(out))


class Vectors(Backend):
    def __init__(self, library="", overread=0):
        self.kernels = ctypes.CDLL(library)
        self.capabilities = [Supports(ops=["clone"], dtypes=["int8", "float32"], max_rank=2, overread=overread)]

    def run(self, op, inputs, outputs):
        self.kernels.copy_vectors(address(inputs[0]), address(outputs[0]), ctypes.c_int64(inputs[0].storage.nbytes))


class Peeks(NumpyBackend):
    """Right, but for a look at one byte: the `at`th past the end of an operand's storage, or if negative, before it."""

    def __init__(self, library="", operand=0, at=0, overread=0):
        self.kernels, self.operand, self.at = ctypes.CDLL(library), operand, at
        self.capabilities = [replace(NumpyBackend.capabilities[0], overread=overread)]

    def run(self, op, inputs, outputs):
        tensor = [*inputs, *outputs][self.operand]
        if self.at:
            distance = self.at if self.at < 0 else tensor.storage.nbytes + self.at - 1
            self.kernels.peek(ctypes.c_void_p(address(tensor).value + distance))
        super().run(op, inputs, outputs)


class NeedsAlignment(Peeks):
    def run(self, op, inputs, outputs):
        if address(inputs[0]).value % 16:
            self.kernels.peek(None)
        super().run(op, inputs, outputs)
