"""What an imported case computes, to compare with the model's own node."""

import numpy as np

from tensor_conformance._model.properties import keeps_destination


def assert_gives(case, tensors, expected):
    """`tensors` are the node's own, in its order. Dims of 1 may differ, as where a stack becomes a concat."""
    data = [x for x in tensors if x.dtype == case.dtype]
    if keeps_destination(case):
        data, destination = data[-1:], data[0].copy()
    inputs = [x.reshape(spec.shape) for x, spec in zip(data, case.inputs, strict=False)]
    if case._index:
        (given,) = (x for x in tensors if x.dtype == case._index.dtype)
        inputs.append(given.reshape(case._index.shape) if case._index.values is None else case._indices())
    results = case.op.reference(inputs)
    if keeps_destination(case):
        destination[case.op.written_at(inputs[1]) if case._index else case.op.written_region()] = results[0]
        results = [destination]
    assert len(results) == len(expected)
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result.squeeze(), wanted.squeeze(), strict=True)
        assert result.tobytes() == wanted.tobytes()  # to the sign of a zero


def ramp(*shape, dtype=np.float32, start=0):
    return np.arange(start, start + np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
