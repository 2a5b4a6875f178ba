"""The built-in ops as parameters of a test that takes long for each."""

import pytest

from tensor_conformance import ops

_NAMES = list(ops._BUILT_IN)
RUNTIME_OPS = _NAMES[_NAMES.index("batch_take") : _NAMES.index("dequantize") + 1]
_IN_CI = ("scatter_nd", "where", "quantize")  # one with coordinates, one with a mask and one with scales


def each_op(names=_NAMES, slow=()):
    slow = {*slow, *RUNTIME_OPS} - {*_IN_CI}
    return [pytest.param(name, marks=[pytest.mark.slow] * (name in slow)) for name in names]
