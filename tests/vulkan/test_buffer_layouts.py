"""Tagged buffers, negative strides and the opt-in dtypes, in both variants."""

from dataclasses import dataclass, replace
from math import prod
from random import Random
from string import ascii_lowercase

import numpy as np
import pytest

from tensor_conformance import Case, Supports, TensorSpec, Unsupported, ops
from tensor_conformance.backends.vulkan import Dispatch, Shader, ShaderBackend, VulkanBackend
from tensor_conformance.backends.vulkan._capabilities import capabilities_for
from tensor_conformance.layouts import Buffer, Layout, Strided, Tagged, Texture
from tensor_conformance.shaders._catalog import OFFSET_COPY
from tensor_conformance.testing import check

NIBBLES = ["int4", "uint4", "float4_e2m1fn"]
ONE_OF_EACH_WIDTH = ["int4", "float8_e5m2", "float16", "float32", "complex64", "complex128"]
TWELVE_BLOCKS = "AB" + "2a1b" * 3 + "1a2b" * 3

COPY_WORDS = """#version 450
layout(binding = 0, std430) buffer Target { uint target[]; };
layout(binding = 1, std430) readonly buffer Source { uint source[]; };
void main() { target[gl_GlobalInvocationID.x] = source[gl_GlobalInvocationID.x]; }
"""


@dataclass(frozen=True)
class Backwards(Layout):
    """In reverse C order, padded to whole words of nibbles."""

    kind = "backwards"

    def storage_size(self, shape):
        return prod(shape) + -prod(shape) % 8

    def positions(self, shape):
        return np.arange(prod(shape))[::-1].reshape(shape)


@pytest.fixture
def any_tag(backend, monkeypatch):
    """The rows give most ops only two tags, to keep runs short. The shaders take any."""
    row = next(row for row in backend.capabilities if Tagged in row.layouts)
    monkeypatch.setattr(backend, "capabilities", [replace(row, ops=Supports().ops)])
    return backend


def shaders_of(backend, case):
    """Checks the case, and names the shaders that served it."""
    names = set()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend, "reached", names.add)
        check(backend, case)
    return names


def random_tag(random, rank):
    letters = random.sample(ascii_lowercase[:rank], rank)
    blocks = [(random.choice([1, 2, 3, 5]), random.choice(letters)) for _ in range(random.randrange(4))]
    blocked = {letter for _, letter in blocks}
    outer = "".join(letter.upper() if letter in blocked else letter for letter in letters)
    return Tagged(outer + "".join(f"{size}{letter}" for size, letter in blocks), random.choice(["any", "zero"]))


@pytest.mark.parametrize("rank", range(1, 9))
def test_permute_between_random_tags(backend, rank):
    random = Random(rank)
    for dtype in ONE_OF_EACH_WIDTH:
        shape = [random.randint(1, 7 if rank < 5 else 3) for _ in range(rank)]
        op = ops.Permute(random.sample(range(rank), rank))
        check(backend, Case(op, dtype, [TensorSpec(shape, random_tag(random, rank))], random_tag(random, rank)))


@pytest.mark.parametrize(
    ("tag", "shape"),
    [
        ("ABcd4b16a4b", (17, 19, 2, 1)),
        (TWELVE_BLOCKS, (9, 11)),
        ("hGfedcBA" + "1a1b1g" * 3 + "2g3b2a", (3, 2, 1, 2, 1, 2, 3, 2)),
        ("A1001a", (1003,)),
    ],
)
def test_uncommon_tags_with_other_layouts(backend, tag, shape):
    tagged, ones = Tagged(tag, "zero"), [1] * len(shape)
    strides = [-prod(shape[dim + 1 :]) for dim in range(len(shape))]
    specs = [TensorSpec(shape, layout) for layout in (tagged, Buffer(), Strided(strides, prod(shape)))]
    for dtype in "uint4", "uint64":
        check(backend, Case(ops.Concat(0), dtype, specs, tagged))
        check(backend, Case(ops.Clone(), dtype, specs[:1], specs[2].layout))
        check(backend, Case(ops.Slice([0] * len(shape), shape, [2, *ones[1:]]), dtype, specs[:1], tagged))


@pytest.mark.parametrize("dtype", ["int4", "int8", "float16"])
def test_zero_padding_that_ends_anywhere_in_a_word(backend, dtype):
    for block in range(2, 10):
        check(backend, Case(ops.Clone(), dtype, [TensorSpec([1])], Tagged(f"A{block}a", "zero")))


def test_only_padding_that_must_be_zeros_is_cleared(backend):
    def clears(dtype, shape, layout):
        return "clear" in shaders_of(backend, Case(ops.Clone(), dtype, [TensorSpec(shape)], layout))

    assert clears("int4", [3, 3], Tagged("ba", "zero"))  # the spare nibble
    assert not clears("int8", [3, 3], Tagged("ba", "zero"))
    assert not clears("int8", [3, 4], Tagged("aB4b", "zero"))
    assert not clears("int8", [3, 3], Tagged("aB4b"))


@pytest.mark.parametrize("dtype", ["uint4", "float32"])
def test_zero_padding_of_every_kind_of_output(any_tag, dtype):
    layout = Tagged("Ab3a", "zero")
    spec = TensorSpec([7, 5], layout)
    check(any_tag, Case(ops.Split(0, (1, 0, 3, 3)), dtype, [spec], layout))
    check(any_tag, Case(ops.CopyOffset([2, 3], [1, 1], [2, 0], [7, 3]), dtype, [spec], layout))
    check(any_tag, Case(ops.Pad([1, 0], [0, 2], 3), dtype, [spec], layout))
    check(any_tag, Case(ops.Pad([1, 0], [0, 2], 3), dtype, [TensorSpec([0, 5], layout)], layout))
    for allocated in (8, 5), (10, 7):
        check(any_tag, Case(ops.Clone(), dtype, [spec], layout, output_allocated=[allocated]))


def test_every_pair_of_nibble_offsets(backend):
    for source in range(8):
        for target in range(8):
            check(backend, Case(ops.Clone(), "int4", [TensorSpec([11], Strided([1], source))], Strided([1], target)))


@pytest.mark.parametrize("dtype", NIBBLES)
def test_pieces_that_share_bytes(backend, dtype):
    pieces = [TensorSpec([67, width]) for width in (1, 3, 2, 1)]
    for output in Buffer(), Strided([-15, 2], 991), Tagged("Ba3b"):
        check(backend, Case(ops.Concat(1), dtype, pieces, output))
    check(backend, Case(ops.Split(1, (1, 3, 3)), dtype, [TensorSpec([67, 7])]))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        *(("int4", -3), ("uint4", 15), ("float4_e2m1fn", -0.0), ("float8_e4m3fn", -448), ("float8_e5m2", np.inf)),
        *(("uint64", 2**64 - 2), ("complex64", 1.5 - 2j), ("complex128", 0.1 - 0.3j)),
    ],
)
def test_pad_values(backend, dtype, value):
    for layout in Buffer(), Tagged("aBc8b", "zero"):
        check(backend, Case(ops.Pad([0, 1, 2], [1, 0, 1], value), dtype, [TensorSpec([2, 3, 2], layout)]))


@pytest.mark.parametrize(
    ("dtype", "source", "target", "shader"),
    [
        ("float32", Strided([-40, -1], 479), Strided([-40, -1], 479), "copy"),
        ("float8_e4m3fn", Buffer(), Strided([-41, 1], 452), "shifted_rows"),
        ("uint64", Buffer(), Strided([40, -1], 39), "rows.width8"),
        ("complex64", Strided([40, -1], 39), Strided([-1, -12], 479), "tiles.width8.side1"),
        ("complex128", Tagged("ba"), Buffer(), "tiles.width16.side1"),
        ("float8_e5m2", Buffer(), Tagged("ba"), "tiles.width1.side4"),
    ],
)
def test_whatever_has_plain_strides_reaches_the_tuned_shaders(backends, dtype, source, target, shader):
    case = Case(ops.Clone(), dtype, [TensorSpec([12, 40], source)], target)
    assert shaders_of(backends["tuned"], case) == {shader}
    check(backends["simple"], case)


def test_a_device_without_narrow_storage_keeps_the_nibbles():
    rows = capabilities_for((4, 8, 16), lambda case: True)
    dtypes = {name for row in rows for name in row.dtypes}
    assert {name for name in dtypes if np.dtype(name).itemsize < 4} == set(NIBBLES)


@pytest.mark.parametrize("layout", [Buffer(), Backwards()], ids=str)
def test_nibbles_in_your_own_backend_fit_at_two_a_byte(opened, tmp_path, layout):
    (tmp_path / "copy.comp").write_text(COPY_WORDS)

    class Mine(ShaderBackend):
        capabilities = (Supports(ops=["clone"], dtypes=["int4"], layouts=[layout]),)

        def dispatches(self, op, inputs, outputs):
            yield Dispatch(Shader(tmp_path / "copy.comp"), [outputs[0], inputs[0]], outputs[0].storage.size // 4)

    backend = opened(Mine(validate=True))
    limits = backend._limits._replace(buffer_bytes=512 + 2 * 768)  # its guards are longer than a vector
    backend._runner.device.limits = limits
    backend._runner._context = backend._runner._context._replace(limits=limits)
    largest, too_large = (Case(ops.Clone(), "int4", [TensorSpec([n], layout)], layout) for n in (1024, 1025))
    check(backend, largest)
    assert backend.fits(largest)
    assert not backend.fits(too_large)


def test_no_image_holds_nibbles(opened):
    class Mine(VulkanBackend):
        def dispatches(self, op, inputs, outputs):
            yield Dispatch(OFFSET_COPY[1], [outputs[0], inputs[0]], 1, push=bytes(128))

    backend = opened(Mine())
    backend.capabilities = [Supports(dtypes=["int4"], layouts=[Texture])]
    with pytest.raises(Unsupported, match="4-bit lanes"):
        check(backend, Case(ops.Clone(), "int4", [TensorSpec([4], Texture("width"))]))
