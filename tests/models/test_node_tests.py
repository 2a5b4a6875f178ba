"""The node tests of the `onnx` package: `import` states each as a case, whose reference gives what the test expects.

The set is every test of an operator that moves, repeats, pads, packs, casts or quantizes elements, whether or not the
suite has an op for it. Only two sorts are outside it: a `Resize` that interpolates, and the `_expanded` copy of a test.
"""

import warnings
from importlib import import_module

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case import node as node_tests

from tensor_conformance import ops
from tensor_conformance._check.rounding import Rounding, results_by
from tensor_conformance._check.value_changes import excused
from tensor_conformance._tools.models.importing import read

from .results import assert_gives, operands_of

MODULES = (
    *("bitcast", "cast", "castlike", "center_crop_pad", "col2im", "compress", "concat", "constantofshape"),
    *("depthtospace", "dequantizelinear", "dequantizepacked", "expand", "eyelike", "flatten", "gather"),
    *("gatherelements", "gathernd", "identity", "onehot", "pack", "pad", "quantizelinear", "reshape", "resize"),
    *("reversesequence", "scatter", "scatterelements", "scatternd", "slice", "spacetodepth", "split"),
    *("splittosequence", "squeeze", "tensorscatter", "tile", "transpose", "trilu", "unpack", "unsqueeze"),
    *("upsample", "where"),
)
# The inputs that hold data. The others become constants of the model. By default, only the first holds data.
DATA = {
    "ConstantOfShape": (),
    "Concat": range(99),
    **dict.fromkeys(["CastLike", "Gather", "GatherElements", "GatherND", "TensorScatter"], (0, 1)),
    **dict.fromkeys(["Where", "Scatter", "ScatterElements", "ScatterND"], (0, 1, 2)),
    **dict.fromkeys(["QuantizeLinear", "DequantizeLinear"], (0, 1, 2)),
}
# By operator, or by words in a test's name: what `import` says of it, and why.
NO_OP = "no built-in op"
LEFT_OUT = {
    "Col2Im": (NO_OP, "it adds up the windows that overlap"),
    "EyeLike": (NO_OP, "it makes an identity matrix"),
    "OneHot": (NO_OP, "it compares indices with places"),
    "Pack": (NO_OP, "it packs numbers of any width or radix into words"),
    "Unpack": (NO_OP, "it takes such words apart"),
    "DequantizePacked": (NO_OP, "it decodes ggml's blocks"),
    "ReverseSequence": (NO_OP, "it flips a prefix of each batch"),
    "SplitToSequence": (NO_OP, "its output is a sequence"),
    "identity_sequence": ("shapes are not known", "its input is a sequence"),
    "identity_opt": ("shapes are not known", "its input is an optional"),
    "constantofshape_int_shape_zero": ("only works out a shape", "a few fixed integers are taken for a shape"),
    "reduction": ("computes as it writes", "it adds, multiplies or compares where indices repeat"),
}
# It adds a zero point of 0.0 to -0.0. Our floats have no zero point, so the case is not quite the node.
NEARLY = "test_quantizelinear_float4e2m1"


def collected():
    with warnings.catch_warnings(action="ignore"):
        for module in MODULES:
            try:
                import_module(f"{node_tests.__name__}.{module}")
            except ModuleNotFoundError:  # in an older release
                continue
    for test in node_tests._NodeTestCases:
        node = test.model.graph.node[0]
        mode = next((attribute.s for attribute in node.attribute if attribute.name == "mode"), b"nearest")
        if "_expanded" not in test.name and (node.op_type != "Resize" or mode == b"nearest"):
            yield test


def left_out(test):
    node = test.model.graph.node[0]
    words = [node.op_type, test.name.removeprefix("test_"), *(attribute.name for attribute in node.attribute)]
    return next((LEFT_OUT[word] for word in words if word in LEFT_OUT), None)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def imported(test, path):
    model = onnx.ModelProto()
    model.CopyFrom(test.model)
    (node,), ((inputs, _),) = model.graph.node, test.data_sets
    for info, value in zip(model.graph.input, inputs, strict=True):
        if list(node.input).index(info.name) not in DATA.get(node.op_type, (0,)):
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(as_array(value)), info.name))
    onnx.save(model, path)
    (found,) = read(path, {}).nodes
    return found.found


def has_several_right_results(case, x):
    """Out of range, ONNX saturates by default, where numpy does not. To e8m0 it rounds up."""
    return isinstance(case.op, ops.Convert) and len(results_by(Rounding(), case.op, x)) > 1


TESTS = list(collected())


@pytest.mark.parametrize("test", TESTS, ids=[test.name for test in TESTS])
def test_the_reference_agrees_or_the_test_is_listed(test, tmp_path):
    case = imported(test, tmp_path / "model.onnx")
    if listed := left_out(test):
        assert isinstance(case, str) and listed[0] in case
        return
    assert not isinstance(case, str), case
    inputs, expected = ([np.asarray(as_array(value)) for value in side] for side in test.data_sets[0])
    if test.name == NEARLY:
        assert_gives(case, [inputs[0] + np.float32(0), *inputs[1:]], expected)
    elif has_several_right_results(case, x := operands_of(case, inputs)[0]):
        to = case._type_of(case.outputs[0])
        right = (to.bits_of(one) for one in results_by(Rounding(), case.op, x))
        assert np.any([excused(["nan_payload"], one, to.bits_of(expected[0]), to)[0] for one in right], axis=0).all()
    else:
        assert_gives(case, inputs, expected)


def test_at_least_260_are_stated():
    assert sum(not left_out(test) and test.name != NEARLY for test in TESTS) >= 260
