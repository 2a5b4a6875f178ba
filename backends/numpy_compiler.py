"""A small compiler over the kernels of `numpy`. It folds constants, and one program serves every size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tensor_conformance import Case, CompiledBackend, Supports, Tensor, constants_of, ops
from tensor_conformance.backends._numpy_kernels import Array, results_of
from tensor_conformance.backends.numpy import NumpyBackend

__all__ = ["NumpyCompiler"]

(_KERNELS,) = NumpyBackend.capabilities


class NumpyCompiler(CompiledBackend):
    """Every op in plain buffers, with constants and symbolic shapes."""

    name = "numpy-compiler"
    device = NumpyBackend.device
    capabilities = (
        Supports(
            ops=_KERNELS.ops, pad_modes=_KERNELS.pad_modes, aliasing=["inputs"], constants=True, symbolic_shapes=True
        ),
    )

    def compile(self, cases: Sequence[Case]) -> list["_Program"]:
        return list(map(_Program, cases))


class _Program:
    def __init__(self, case: Case) -> None:
        self._case, self._flow = case, case.dataflow
        self._constants = constants_of(case)  # by the number of each value. The inputs are the first of those
        self._left: list[tuple[int, ops.Node]] = []
        self._buffers: dict[int, Array] = {}
        for link, node in enumerate(self._flow.nodes):
            if self._constants.keys() >= set(node.reads):
                folded = self._results(link, node, [self._constants[value] for value in node.reads])
                self._constants.update(zip(node.outputs, folded, strict=True))
            else:
                self._left.append((link, node))

    def __call__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        given = zip(self._flow.inputs, [*inputs, *outputs], strict=False)  # a destination comes after the inputs
        values = {value: tensor.numpy() for value, tensor in given if value not in self._constants} | self._constants
        for link, node in self._left:
            results = self._results(link, node, [values[value] for value in node.reads])
            values |= {value: self._kept(value, result) for value, result in zip(node.outputs, results, strict=True)}
        for output, value in zip(outputs, self._flow.outputs, strict=True):
            output.assign(values[value])

    def _results(self, link: int, node: ops.Node, read: list[Array]) -> list[Array]:
        operands = read[: len(node.inputs)]
        shapes = [operand.shape for operand in operands]
        op = self._case.op_on(shapes, link)
        if isinstance(op, ops.Reshape):  # which may have a -1
            return [operands[0].reshape(op.shape)]
        return results_of(replace(op).normalized(shapes), operands, read[-1].copy)

    def _kept(self, value: int, result: Array) -> Array:
        """Each value has a buffer, which grows as it must."""
        if value not in self._buffers or self._buffers[value].size < result.size:
            self._buffers[value] = np.empty(result.size, result.dtype)
        room = self._buffers[value][: result.size]
        room[:] = result.ravel()
        return room.reshape(result.shape)
