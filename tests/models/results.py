"""What an imported case computes, to compare with the model's own node."""

import numpy as np

from tensor_conformance import ops
from tensor_conformance._model.properties import keeps_destination
from tensor_conformance.ops._links import results_of_node


def operands_of(case, tensors):
    """The case's inputs, and then any destination, from a node's own tensors. Those of one dtype keep their order."""
    left = list(tensors)
    destination = [left.pop(0)] if keeps_destination(case) else []
    inputs = []
    for position, spec in enumerate(case.inputs):
        if spec.values is not None:
            inputs.append(case._operands.values(position))
        elif isinstance(case.op, ops.Fill):
            inputs.append(np.zeros(spec.shape, case.dtype))
        else:
            first = next(at for at, x in enumerate(left) if x.dtype == case._type_of(spec).dtype)
            inputs.append(left.pop(first).reshape(spec.shape))
    return inputs + destination


def assert_gives(case, tensors, expected):
    """`tensors` are the node's own, in its order. Dims of 1 may differ, as where a stack becomes a concat."""
    results = case.dataflow.run(operands_of(case, tensors), results_of_node)
    assert len(results) == len(expected)
    for result, wanted in zip(results, expected, strict=True):
        assert (result.squeeze().shape, result.dtype) == (wanted.squeeze().shape, wanted.dtype)
        bits_of = case._type_of(case.outputs[0]).bits_of  # to the sign of a zero
        np.testing.assert_array_equal(bits_of(result).squeeze(), bits_of(wanted).squeeze())


def ramp(*shape, dtype=np.float32, start=0):
    return np.arange(start, start + np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
