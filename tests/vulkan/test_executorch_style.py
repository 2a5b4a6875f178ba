"""Everything that shaders written for ExecuTorch's Vulkan backend need, tried with our own shaders in that style."""

import struct
from math import prod
from pathlib import Path

import numpy as np
import pytest

from tensor_conformance import Case, Supports, TensorSpec, Unsupported, ops
from tensor_conformance.backends.vulkan import Dispatch, Shader, ShaderBackend, executorch
from tensor_conformance.layouts import Blocked, Buffer, Strided, Texture
from tensor_conformance.testing import check

FOLDER = Path(__file__).with_name("executorch_style")
PACKINGS = ["width", "height", "channels"]
# The element in a buffer, the lane in a register, its prefix in type names, and the image format.
TYPES = {
    "float32": ("float", "float", "", "rgba32f"),
    "float16": ("float16_t", "float", "", "rgba16f"),
    "int32": ("int", "int", "i", "rgba32i"),
    "int8": ("int8_t", "int", "i", "rgba8i"),
    "uint8": ("uint8_t", "uint", "u", "rgba8ui"),
}


class Permute(ShaderBackend):
    capabilities = (Supports(layouts=[Buffer]),)

    def dispatches(self, op, inputs, outputs):
        element = {"float16": "float16_t", "int8": "int8_t", "float64": "double"}[inputs[0].dtype.name]
        shader = Shader(FOLDER / "permute_buffer.glsl", defines={"T": element})
        tensors = [outputs[0], inputs[0]]
        word = sum(dim << 4 * place for place, dim in enumerate(executorch.permutation(op.dims)))
        bindings = [*tensors, *map(executorch.buffer_metadata, tensors)]
        yield Dispatch(shader, bindings, prod(inputs[0].shape), local_size=(64, 1, 1), constants={5: word})


class Upload(ShaderBackend):
    capabilities = (Supports(layouts=[Buffer(), Texture, Blocked], relax=["nan_payload"]),)
    axes = 3
    extra_defines = ()

    def dispatches(self, op, inputs, outputs):
        [source], [target] = inputs, outputs
        word = executorch.layout_word(target)
        if isinstance(target.layout, Blocked):
            bindings = [target, source, executorch.buffer_metadata(target), np.array([word], np.uint32)]
            yield Dispatch(Shader(FOLDER / "nchw_to_int8x4.glsl"), bindings, target.storage.size // 4, local_size=16)
            return
        element, lane, prefix, image_format = TYPES[source.dtype.name]
        defines = {"T": element, "LANE": lane, "TEXEL": f"{prefix}vec4", "FORMAT": image_format}
        defines |= {"IMAGE": f"{prefix}image{self.axes}D", "AXES": "xyz"[: self.axes], **dict(self.extra_defines)}
        yield Dispatch(
            Shader(FOLDER / "nchw_to_image.glsl", defines=defines),
            [target, source, executorch.texture_metadata(target)],
            executorch.logical_limits(target),
            local_size=(4, 2, 2),
            constants={3: word, 4: True, 5: 0.5},
        )


class Concat(ShaderBackend):
    capabilities = (Supports(layouts=[Texture("width")]),)

    def dispatches(self, op, inputs, outputs):
        [target], offsets = outputs, bytearray(4 * (len(inputs) + 1))
        limits = executorch.logical_limits(target)
        for piece, source in enumerate(inputs):
            push = struct.pack("12i", *limits, 0, *executorch.sizes(source), piece, 0, 0, 0)
            bindings = [target, target, source, offsets]
            yield Dispatch(Shader(FOLDER / "append_width.glsl"), bindings, limits, local_size=(2, 2, 2), push=push)


def upload(shape, layout, dtype="float32"):
    return Case(ops.Clone(), dtype, [TensorSpec(shape)], layout)


@pytest.mark.parametrize(("dtype", "packed"), list(zip(["float16", "int8", "float64"], PACKINGS, strict=True)))
def test_buffers_with_uniform_metadata_and_a_pipeline_for_each_constant(opened, dtype, packed):
    backend = opened(Permute(validate=True))
    for dims in (4, 0, 3, 1, -3), (1, 0, 2, 4, 3):
        check(backend, Case(ops.Permute(dims), dtype, [TensorSpec((2, 3, 4, 5, 6), Buffer(packed))]))


@pytest.mark.parametrize(("dtype", "packed"), list(zip(TYPES, PACKINGS * 2, strict=False)))
def test_float_and_integer_images(opened, dtype, packed):
    check(opened(Upload(validate=True)), upload((2, 5, 6, 7), Texture(packed), dtype))


def test_two_dimensional_images(opened):
    backend = opened(Upload(validate=True))
    backend.axes = 2
    check(backend, upload((3, 5, 7), Texture("channels")))
    with pytest.raises(Unsupported, match="a 2-D image cannot hold out, which is 2 texels deep"):
        check(backend, upload((5, 5, 7), Texture("channels")))


def test_a_shader_that_reads_the_image_size_needs_the_margins_off(opened):
    class Sized(Upload):
        extra_defines = (("BOUND_BY_IMAGE_SIZE", 1),)

    class Bare(Sized):
        image_margin = 0

    check(opened(Bare(validate=True)), upload((3, 5, 7), Texture("width")))
    with pytest.raises(AssertionError, match=r"^out_of_bounds: texel"):
        check(opened(Sized(validate=True)), upload((3, 5, 7), Texture("width")))


def test_int8_blocks(opened):
    backend = opened(Upload(validate=True))
    for block in "4W", "4C", "4C1W", "4W4C", "4H4W":
        check(backend, upload((2, 6, 2, 5), Blocked(block), "int8"))


def test_an_image_bound_twice_and_a_buffer_shared_by_several_dispatches(opened):
    inputs = [TensorSpec((2, 3, width), Texture("width")) for width in (5, 6, 0, 2)]
    check(opened(Concat(validate=True)), Case(ops.Concat(2), "float32", inputs))


# The expected values below follow ExecuTorch (pytorch/executorch, BSD-3-Clause) at commit cff6f4dd32.
@pytest.mark.parametrize(
    ("packed", "order", "strides", "word"),
    [
        ("width", (0, 1, 2, 3), (1, 7, 35, 105), 0x11103210),
        ("height", (1, 0, 2, 3), (5, 1, 35, 105), 0x11013201),
        ("channels", (2, 0, 1, 3), (3, 21, 1, 105), 0x11023102),
    ],
)
def test_buffer_metadata(packed, order, strides, word):
    spec = TensorSpec((2, 3, 5, 7), Buffer(packed))
    expected = (7, 5, 3, 2, 1, 1, 1, 1, *order, 4, 5, 6, 7, *strides, 210, 210, 210, 210, 4, 210)
    assert struct.unpack("26I", executorch.buffer_metadata(spec)) == expected
    assert executorch.layout_word(spec) == word


def test_buffer_metadata_of_a_scalar():
    assert struct.unpack("26I", executorch.buffer_metadata(TensorSpec(()))) == (*[1] * 8, *range(8), *[1] * 8, 0, 1)


@pytest.mark.parametrize(
    ("block", "strides", "numel"),
    [
        ("4W", (1, 2, 4), 96),
        ("4C", (2, 10, 1), 80),
        ("4C1W", (1, 10, 5), 80),
        ("4W4C", (2, 4, 1), 128),
        ("4H4W", (1, 2, 2), 192),
    ],
)
def test_block_strides(block, strides, numel):
    words = struct.unpack("26I", executorch.buffer_metadata(TensorSpec((6, 2, 5), Blocked(block))))
    assert (words[16:19], words[25]) == (strides, numel)


@pytest.mark.parametrize(
    ("shape", "packed", "limits", "word"),
    [
        ((2, 3, 2, 5), "width", (2, 2, 6), 0x14102210),
        ((2, 3, 5, 7), "height", (7, 2, 6), 0x14012210),
        ((2, 5, 2, 3), "channels", (3, 2, 4), 0x14022210),
    ],
)
def test_texture_metadata(shape, packed, limits, word):
    spec = TensorSpec(shape, Texture(packed))
    expected = (*shape[::-1], *limits, 1, 0, 1, 2, 2, PACKINGS.index(packed))
    assert struct.unpack("13i", executorch.texture_metadata(spec)) == expected
    assert executorch.layout_word(spec) == word


def test_permutation():
    assert executorch.permutation((4, 0, 3, 1, 2)) == (2, 3, 1, 4, 0, 5, 6, 7)


@pytest.mark.parametrize(
    ("helper", "layout"),
    [
        (executorch.buffer_metadata, Texture("width")),
        (executorch.texture_metadata, Buffer()),
        (executorch.layout_word, Strided([1])),
    ],
)
def test_a_helper_refuses_another_kind_of_layout(helper, layout):
    with pytest.raises(ValueError, match="is needed"):
        helper(TensorSpec([3], layout))
