"""What real shaders do with images: write outside them, bring their own, and meet the driver's conversions."""

from contextlib import nullcontext, suppress

import numpy as np
import pytest

from tensor_conformance import Case, TensorSpec, Unsupported, ops
from tensor_conformance.backends.vulkan import Dispatch, executorch
from tensor_conformance.layouts import Buffer, Texture
from tensor_conformance.testing import check

IMAGES = """
layout(binding = 0, rgba{format}) writeonly uniform {kind}image3D target;
layout(binding = 1) uniform {kind}sampler3D source;
#define P ivec3(gl_GlobalInvocationID)
"""
WORD_IMAGES, HALF_IMAGES = IMAGES.format(format="32i", kind="i"), IMAGES.format(format="16f", kind="")
COPY = "imageStore(target, P, texelFetch(source, P, 0));"
WORD_BUFFERS = "layout(binding = 0) buffer Out { int target[]; }; layout(binding = 1) buffer In { int source[]; };"


def clone(dtype, shape=(3, 40), output=None):
    return Case(ops.Clone(), dtype, [TensorSpec(shape, Texture("width"))], output)


def each_texel(shader):
    return lambda target, source: [Dispatch(shader, [target, source], executorch.logical_limits(source))]


UNGUARDED = """
    from tensor_conformance.backends.vulkan import Dispatch, Shader, ShaderBackend, executorch

    class Mine(ShaderBackend):
        small = {"layouts": [layouts.Texture("width")], "max_rank": 2}
        capabilities = [
            Supports(ops=["clone"], dtypes=["int32"], relax=["writes_outside_image"], **small),
            Supports(ops=["flip"], dtypes=["float32"], relax=["signed_zero"]),
        ]

        def dispatches(self, op, inputs, outputs):
            yield Dispatch(Shader("mine.comp"), [outputs[0], inputs[0]], executorch.logical_limits(outputs[0]))
"""
ONE_TEXEL = """{"op": {"name": "clone"}, "dtype": "int32",
                "inputs": [{"shape": [3], "layout": {"kind": "texture", "packed": "width"}}]}"""


def test_writes_outside_an_image_are_a_named_relaxation(project, glsl):
    body = "imageStore(target, P, texelFetch(source, min(P, textureSize(source, 0) - 1), 0));"
    glsl(f"{WORD_IMAGES} layout(local_size_x = 4, local_size_y = 4) in;", body)
    relaxed = project.run(UNGUARDED, "--op", "clone", "--max-elements", 200)
    assert relaxed.status == 0, relaxed.output
    # The other row's op did not run.
    assert relaxed.backend["relaxations"]["declared"] == ["writes_outside_image for int32 in clone"]
    assert "relaxed: writes_outside_image in" in relaxed.output and "signed_zero" not in relaxed.output
    strict = project.conformance("replay", "-b", "mine.py:Mine", "--case", ONE_TEXEL, "--strict", "--shrink-time", 0)
    [failure] = strict.failures
    assert failure["kind"] == "out_of_bounds"
    assert "relax=['writes_outside_image']" in failure["message"] and "image_margin" in failure["message"]


def test_that_relaxation_hides_no_other_fault(launching, glsl):
    shader = glsl(WORD_IMAGES, "imageStore(target, P + ivec3(1, 0, 0), texelFetch(source, P, 0));")
    with pytest.raises(AssertionError, match=r"^unwritten"):
        check(launching(each_texel(shader), relax=["writes_outside_image"]), clone("int32"))


@pytest.mark.parametrize(
    ("declaration", "lookup", "shape", "dtype"),
    [
        (
            ") uniform isampler3D",
            "texelFetch(table, ivec3(i / 4 % 3, i / 12 % 2, i / 24), 0)[i % 4]",
            (2, 2, 3, 4),
            "i4",
        ),
        (") uniform usampler3D", "texelFetch(table, ivec3(i / 2, 0, 0), 0)[i % 2]", (24, 2), "u1"),
        (", r32f) uniform image2D", "imageLoad(table, ivec2(i % imageSize(table).x, i / 8)).x", (6, 8, 1), "f4"),
    ],
)
def test_a_table_in_an_image_of_the_authors_own(launching, glsl, declaration, lookup, shape, dtype):
    shader = glsl(f"{WORD_BUFFERS} layout(binding = 2{declaration} table;", f"target[i] = source[int({lookup})];")
    table = np.arange(48, dtype=dtype)[::-1].reshape(shape)  # and so not contiguous
    backend = launching(lambda target, source: [Dispatch(shader, [target, source, table], 48)])
    check(backend, Case(ops.Flip([0]), "int32", [TensorSpec([48])]))


def test_an_image_of_the_authors_own_carries_data_between_dispatches(launching, glsl):
    shader = glsl(WORD_IMAGES, COPY)

    def dispatches(target, source):
        held = np.zeros((1, 3, 10, 4), np.int32)
        return [Dispatch(shader, [held, source], (10, 3)), Dispatch(shader, [target, held], (10, 3))]

    check(launching(dispatches), clone("int32"))


def test_a_mistake_in_such_an_image_is_named(launching, glsl):
    shader, given = glsl(WORD_IMAGES, COPY), []
    backend = launching(lambda target, source: [Dispatch(shader, [given[-1], source], 1)])
    for array, error, message in [
        (np.zeros(4, np.int32), AssertionError, r"has the shape \(depth, height, width, lanes\).* not \(4,\)"),
        (np.zeros((2, 3), np.int32), AssertionError, "with 1, 2 or 4 lanes"),
        (np.zeros((2, 4), np.int64), AssertionError, "integers of at most 32 bits, not int64"),
        (np.zeros((2, 4), np.float32), AssertionError, "integers of at most 32 bits, not float32"),
        (np.zeros((2, 4), np.int16), AssertionError, "lanes of 4 bytes, which do not hold int16"),
        (np.zeros((2, 2), np.int32), AssertionError, "4 lanes a texel, and what is bound has 2"),
        (np.zeros((1 << 16, 4), np.int32), Unsupported, "past the device's limits"),
        (bytes(16), AssertionError, "or a numpy array of texels, not bytes"),
    ]:
        given.append(array)
        with pytest.raises(error, match=message):
            check(backend, clone("int32"))


def test_swiftshader_is_blamed_for_turning_infinity_into_nan(swiftshader, launching, glsl):
    backend = launching(each_texel(glsl(HALF_IMAGES, COPY)), relax=["nan_payload"])
    with pytest.raises(Unsupported, match=r"^the driver itself .*turns infinity into NaN .* a float16 image$"):
        check(backend, clone("float16"))
    for width in range(1, 30):  # it also damages the lane after an infinity or a NaN
        with suppress(Unsupported):
            check(backend, clone("float16", [width]))


@pytest.mark.parametrize("texel", ["texelFetch(source, P, 0).yxzw", "texelFetch(source, P, 0) + 1e-6"])
def test_the_drivers_fault_hides_none_of_the_kernels(swiftshader, launching, glsl, texel):
    backend = launching(each_texel(glsl(HALF_IMAGES, f"imageStore(target, P, {texel});")), relax=["nan_payload"])
    with pytest.raises(AssertionError, match=r"^wrong_value"):
        check(backend, clone("float16"))


@pytest.mark.parametrize("spoils", [False, True])
def test_a_kernel_that_stores_in_no_image_cannot_plead_swiftshaders_stores(swiftshader, launching, glsl, spoils):
    declarations = "layout(binding = 0) buffer Out { uvec2 target[]; }; layout(binding = 1) uniform sampler3D source;"
    body = """
        vec4 texel = texelFetch(source, ivec3(i, 0, 0), 0);
        uvec4 halves;
        for (int lane = 0; lane < 4; lane++) {
            uint bits = packHalf2x16(vec2(texel[lane], 0)) & 0xffff;
            halves[lane] = isinf(texel[lane]) ? bits & 0x8000 | INFINITY : bits;
        }
        target[i] = halves.xz | halves.yw << 16;
    """
    shader = glsl(f"#define INFINITY {0x7FFF if spoils else 0x7C00}\n{declarations}", body)
    with pytest.raises(AssertionError, match=r"^wrong_value") if spoils else nullcontext():
        check(launching(each_texel(shader), relax=["nan_payload"]), clone("float16", [40], Buffer()))


def test_a_change_that_vulkan_allows_still_fails_and_is_put_down_to_the_driver(launching, glsl):
    with pytest.raises(AssertionError, match=r"the driver does this itself .* or declare relax=\['nan_payload'\]"):
        check(launching(each_texel(glsl(HALF_IMAGES, COPY))), clone("float16"))


def test_a_change_that_the_driver_does_not_make_is_the_kernels(launching, glsl):
    body = "vec4 texel = texelFetch(source, P, 0); imageStore(target, P, mix(texel, vec4(0), equal(texel, vec4(0))));"
    with pytest.raises(AssertionError, match="signed_zero") as failure:
        check(launching(each_texel(glsl(HALF_IMAGES, body)), relax=["nan_payload"]), clone("float16"))
    assert "driver" not in str(failure.value)


def test_the_drivers_share_of_the_wrong_elements_is_told_from_the_kernels(launching, glsl):
    body = "vec4 texel = texelFetch(source, P, 0); imageStore(target, P, mix(texel, vec4(0), equal(texel, vec4(0))));"
    with pytest.raises(AssertionError, match=r"driver changes \d+ of the wrong .* kernel is at fault for the other \d"):
        check(launching(each_texel(glsl(HALF_IMAGES, body))), clone("float16"))


def test_an_array_for_a_flat_image_may_have_a_depth_of_one(launching, glsl):
    declarations = "layout(binding = 0) buffer Out { int target[]; }; layout(binding = 1) uniform isampler2D table;"
    shader = glsl(declarations, "target[i] = texelFetch(table, ivec2(i % 3, i / 3), 0).x;")

    def through(*shape):
        backend = launching(lambda out, x: [Dispatch(shader, [out, x.numpy().reshape(*shape, 1)], 6)])
        check(backend, Case(ops.Clone(), "int32", [TensorSpec([6])]))

    through(1, 2, 3)
    with pytest.raises(AssertionError, match=r"has the shape \(height, width, lanes\)"):
        through(2, 1, 3)
