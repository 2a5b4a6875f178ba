"""A node of an ONNX model gives a case that computes what ONNX Runtime does, or a reason."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper, parser

from tensor_conformance import Case, ops
from tensor_conformance._tools.models.importing import read

from .results import assert_gives, ramp

X, IMAGE, LEAST, MOST = ramp(2, 3, 4), ramp(2, 8, 4, 6), -(1 << 63), (1 << 63) - 1
BOX = (np.moveaxis(np.indices((2, 2)), 0, -1) + np.array([0, 1])).tolist()
# Arrays are inputs of the model, and all else is a constant.
NODES = [
    (13, "Transpose", [X], {"perm": [1, 2, 0]}, "permute"),
    (13, "Transpose", [X], {}, "permute"),
    (13, "Reshape", [X, [0, -1, 2]], {}, "reshape"),
    (14, "Reshape", [ramp(0, 3), [3, 0]], {"allowzero": 1}, "reshape"),
    (13, "Flatten", [X], {"axis": -1}, "reshape"),
    (11, "Squeeze", [ramp(1, 3, 1)], {"axes": [-1]}, "squeeze"),
    (13, "Squeeze", [ramp(1, 3, 1), [0]], {}, "squeeze"),
    (13, "Squeeze", [ramp(1, 3, 1)], {}, "squeeze"),
    (11, "Unsqueeze", [X], {"axes": [-2]}, "unsqueeze"),
    (13, "Unsqueeze", [X, [3, 0]], {}, "reshape"),
    (13, "Identity", [X], {}, "clone"),
    (13, "Cast", [X], {"to": onnx.TensorProto.FLOAT16}, "convert"),
    (15, "CastLike", [X, ramp(1, dtype=np.int8)], {}, "convert"),
    (9, "Slice", [X], {"starts": [1, -3], "ends": [9, -1], "axes": [1, 2]}, "slice"),
    (13, "Slice", [X, [1], [MOST]], {}, "slice"),
    (13, "Slice", [X, [-1, 0], [LEAST, 3], [-1, 1], [-2, 2]], {}, "slice"),
    (13, "Slice", [X, [-9], [LEAST], [1], [-1]], {}, "slice"),
    (13, "Slice", [X, [1], [0], None, [-1]], {}, "slice"),
    (11, "Split", [X], {"axis": -1, "split": [1, 3]}, "split"),
    (13, "Split", [X, [2, 1]], {"axis": 1}, "split"),
    (13, "Split", [X], {}, "split"),
    (18, "Split", [X], {"axis": 1, "num_outputs": 2}, "split"),
    (13, "Concat", [X, ramp(2, 1, 4, start=50), ramp(2, 0, 4)], {"axis": -2}, "concat"),
    (13, "Expand", [ramp(3, 1), [2, 1, 4]], {}, "expand"),
    (13, "Tile", [X, [1, 2, 3]], {}, "repeat"),
    (10, "Pad", [X], {"pads": [0, 1, 2, 1, 0, 3], "value": 0.1}, "pad"),
    (13, "Pad", [X, [0, 1, 2, 1, 0, 3], np.float32("-inf")], {}, "pad"),
    (18, "Pad", [X, [1, 2, 0, 1], None, [-1, 1]], {"mode": "reflect"}, "pad"),
    (19, "Pad", [X, [0, 1, 2, 0, 0, 3]], {"mode": "wrap"}, "pad"),
    (13, "Pad", [X, [0, 1, 2, 0, 0, 3]], {"mode": "edge"}, "pad"),
    (13, "Pad", [X, [0, -1, 0, 0, 0, -2]], {}, "slice"),
    (13, "DepthToSpace", [IMAGE], {"blocksize": 2}, "depth_to_space"),
    (13, "DepthToSpace", [IMAGE], {"blocksize": 2, "mode": "CRD"}, "depth_to_space"),
    (13, "SpaceToDepth", [IMAGE], {"blocksize": 2}, "space_to_depth"),
    (13, "Gather", [X, -1], {"axis": 1}, "select"),
    (13, "Gather", [X, [3, -4, 3]], {"axis": -1}, "index_select"),
    (13, "Gather", [X, [[2, -3], [1, 1]]], {"axis": -2}, "take"),
    (13, "Gather", [X, np.array([[1, 0, 1]], np.int32)], {}, "take"),
    (13, "GatherND", [X, [[[1], [-2]]]], {}, "take"),
    (13, "GatherElements", [ramp(2, 3), [[2, -3], [1, 1]]], {"axis": 1}, "gather"),
    (9, "Scatter", [ramp(2, 3), np.array([[2], [0]]), ramp(2, 1, start=50)], {"axis": 1}, "scatter"),
    (18, "ScatterElements", [ramp(2, 3), [[1, -2, 1]], ramp(1, 3, start=50)], {}, "scatter"),
    (13, "ScatterND", [X, BOX, ramp(2, 2, 4, start=50)], {}, "copy_offset"),
    (13, "ScatterND", [ramp(5, 2), [[3], [0]], ramp(2, 2, start=50)], {}, "index_copy"),
    (13, "ScatterND", [X, [[0, 1], [-1, 0]], ramp(2, 4, start=50)], {}, "scatter_nd"),
    (18, "ScatterElements", [ramp(2, 3), [[1, -2]], ramp(1, 2, start=50)], {}, "scatter_elements"),
    (13, "GatherElements", [ramp(2, 3), [[1, 0]]], {}, "gather_elements"),
    (13, "GatherND", [X, [[1, -1]]], {}, "gather_nd"),
    (13, "GatherND", [X, [[[2]], [[-3]]]], {"batch_dims": 1}, "gather_nd"),
    (13, "Pad", [X, [0, -1, 0, 0, 0, 2]], {}, "pad_or_crop"),
    (16, "Where", [ramp(3, 1) > 0, X, ramp(4, start=50)], {}, "where"),
    (14, "Trilu", [X, -1], {"upper": 0}, "triangle"),
    (9, "Upsample", [IMAGE, tuple(np.float32([1, 1, 2, 3]))], {}, "resize"),
    (13, "Resize", [IMAGE, None, None, [2, 8, 7, 5]], {"nearest_mode": "ceil"}, "resize"),
    (13, "QuantizeLinear", [X, 2 ** ramp(3), ramp(3, dtype=np.int8)], {}, "quantize"),
    (13, "DequantizeLinear", [ramp(2, 3, dtype=np.uint8), np.float32(0.5)], {}, "dequantize"),
]


def one_node(opset, kind, operands, attributes):
    names = ["" if operand is None else f"x{number}" for number, operand in enumerate(operands)]
    feeds = {name: x for name, x in zip(names, operands, strict=True) if isinstance(x, np.ndarray)}
    constants = [
        numpy_helper.from_array(np.array(x), name)
        for name, x in zip(names, operands, strict=True)
        if name and name not in feeds
    ]
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    outputs = ["y", "z"] if kind == "Split" else ["y"]
    node = helper.make_node(kind, names, outputs, **attributes)
    graph = helper.make_graph([node], "one", inputs, list(map(helper.make_empty_tensor_value_info, outputs)), constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9), feeds


@pytest.fixture
def found_in(tmp_path):
    def found_in(model, **dims):
        if isinstance(model, str):
            model = parser.parse_model(f'<ir_version: 9, opset_import: ["": 18, "mine": 1]>\n{model}')
        onnx.save(model, tmp_path / "model.onnx")
        return [node.found for node in read(tmp_path / "model.onnx", dims).nodes]

    return found_in


def calls(found):
    return [(case.op, *case._shapes) for case in found if isinstance(case, Case)]


@pytest.mark.parametrize(
    ("opset", "kind", "operands", "attributes", "op"), NODES, ids=[f"{n[1]}-{n[0]}" for n in NODES]
)
def test_the_case_computes_what_the_node_does(found_in, opset, kind, operands, attributes, op):
    model, feeds = one_node(opset, kind, operands, attributes)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    (case,) = found_in(model)
    assert (case.op.name, [spec.shape for spec in case.outputs]) == (op, [y.shape for y in expected])
    assert_gives(case, [np.array(x) for x in operands if x is not None], expected)


@pytest.mark.parametrize(
    ("kind", "operands", "attributes", "reason"),
    [
        ("Relu", [X], {}, "not data movement"),
        ("EyeLike", [ramp(2, 3)], {}, "no built-in op"),
        ("Cast", [X], {"to": onnx.TensorProto.FLOAT}, "changes nothing"),
        ("Cast", [X], {"to": onnx.TensorProto.STRING}, "string"),
        ("Transpose", [ramp(*[1] * 9)], {}, "above the limit of 8"),
        ("Resize", [X, None, None, [2, 3, 8]], {"mode": "linear"}, "interpolates"),
        ("Resize", [X, None, tuple(np.float32([1, 1, 1.9]))], {}, "its scales pick other elements"),
        ("Pad", [X, [0] * 6, ramp()], {}, "data decides its `value`"),
        ("Reshape", [X, np.array([6, 4])], {}, "shapes are not known after Reshape"),
        ("Reshape", [X, [5, 5]], {}, "25 elements"),
        ("Gather", [X, 2], {}, "out of range"),
        ("ScatterND", [X, [[0, 1], [0, -2]], ramp(2, 4)], {}, "would write one destination twice"),
        ("ScatterElements", [ramp(3), [1], ramp(1)], {"reduction": "add"}, "computes as it writes"),
    ],
)
def test_a_node_without_a_right_case_is_left_out(found_in, kind, operands, attributes, reason):
    (found,) = found_in(one_node(18, kind, operands, attributes)[0])
    assert reason in found


def test_arguments_are_worked_out_from_shapes(found_in):
    model = """heads (float[batch, seq, 12] x) => (y) <int64 one = {1}, int64[1] zero = {0}, int64[2] rest = {3, -1}> {
        positive = Relu(x)
        shape = Shape(positive)
        first = Shape<end = 1>(x)
        length = Gather(shape, one)
        second = Unsqueeze(length, zero)
        target = Concat<axis = 0>(first, second, rest)
        split = Reshape(positive, target)
        y = Transpose<perm = [0, 2, 1, 3]>(split)
    }"""
    found = found_in(model, batch=2, seq=7)
    assert calls(found) == [(ops.Reshape((2, 7, 3, 4)), (2, 7, 12)), (ops.Permute((0, 2, 1, 3)), (2, 7, 3, 4))]
    assert found.count("only works out a shape or an argument") == 3


def test_a_size_that_the_data_decides_can_be_given(found_in):
    model = "m (float[5, ?] x) => (y) {\n places = NonZero(x)\n y = Transpose(places) }"
    assert found_in(model, **{"x.1": 3})[1] == "shapes are not known after NonZero; give --dim places.1=N"
    assert calls(found_in(model, **{"x.1": 3, "places.1": 9})) == [(ops.Permute((1, 0)), (2, 9))]


def test_a_slice_whose_starts_are_data_needs_a_declared_shape(found_in):
    model = "m (float[5, 4] x, int64[1] a, int64[1] b) => (float[2, 4] y) {\n y = Slice(x, a, b) }"
    assert calls(found_in(model)) == [(ops.DynamicSlice((2, 4)), (5, 4), (2,))]


def test_declared_shapes_carry_on_after_an_unknown_op(found_in):
    model = "m (float[n] x) => (y) <float[n, 2] pairs> {\n pairs = mine.Fused(x)\n y = Transpose(pairs) }"
    found = found_in(model, n=5)
    assert (found[0], calls(found)) == ("not one of ONNX's own ops", [(ops.Permute((1, 0)), (5, 2))])


def test_functions_and_branches_are_entered_and_loops_are_named(found_in):
    model = """m (float[2, 3] x, bool maybe, int64 count) => (y) <bool no = {0}> {
        turned = mine.Turn<order = [1, 0]>(x)
        chosen = If(no) <then_branch = a () => (p) { p = Identity(x) },
                         else_branch = b () => (q) { q = Flatten<axis = 0>(turned) }>
        either = If(maybe) <then_branch = c () => (r) { r = Identity(chosen) },
                            else_branch = d () => (s) { s = Relu(chosen) }>
        looped = Loop(count, maybe, either) <body = e (i, go, t) => (go, u) { u = Transpose(t) }>
        y = Squeeze(either)
    }
    <domain: "mine", opset_import: ["": 18]>
    Turn <order> (a) => (b) { b = Transpose<perm: ints = @order>(a) }"""
    found = found_in(model)
    assert calls(found) == [
        (ops.Permute((1, 0)), (2, 3)),
        (ops.Reshape((1, 6)), (3, 2)),
        (ops.Clone(), (1, 6)),
        (ops.Squeeze((0,)), (1, 6)),
    ]
    assert "inside a Loop" in found
