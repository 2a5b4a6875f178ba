"""A pad value in the wrong place is named as that."""

import pytest

from tensor_conformance import Backend, Case, Supports, TensorSpec, ops
from tensor_conformance.testing import check


@pytest.mark.parametrize("dtype", ["int8", "float32", "complex128"])
def test_a_pad_value_over_data_is_named(dtype):
    class OneTooMany(Backend):
        capabilities = (Supports(ops=["pad"], dtypes=[dtype]),)

        def run(self, op, inputs, outputs):
            (padded,) = op.reference([inputs[0].numpy()])
            padded[2] = padded[1]
            outputs[0].assign(padded)

    with pytest.raises(AssertionError, match=r"out\[2\] should be in0\[0\] and is the pad value"):
        check(OneTooMany(), Case(ops.Pad((2,), (1,), 7), dtype, [TensorSpec((5,))]))
