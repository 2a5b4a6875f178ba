import hashlib
import json
from math import prod
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensor_conformance import Case, TensorSpec, layouts, ops, strategies
from tensor_conformance.layouts import Blocked, Buffer, RowMajor, Shard, Strided, Texture, Tiled

VECTORS = json.loads(Path(__file__).with_name("upstream_vectors.json").read_text())["vectors"]


def numbered(shape, dtype=np.int64):
    return (np.arange(prod(shape)) + 1).astype(dtype).reshape(shape)


@pytest.mark.parametrize(("kind", "variant", "shape", "padding", "size", "digest"), VECTORS)
def test_packing_equals_upstream(kind, variant, shape, padding, size, digest):
    layout = getattr(layouts, kind)(variant)
    storage = layout.pack(numbered(shape, np.int8 if kind == "Blocked" else np.int64), padding)
    assert storage.size == size
    assert hashlib.sha256(storage.astype("<i8").tobytes()).hexdigest()[:16] == digest


@pytest.mark.parametrize(
    ("layout", "shape", "index", "slot"),
    [
        (Buffer("height"), (2, 3, 5, 7), (1, 2, 3, 4), 198),
        (Buffer("channels"), (2, 3, 5, 7), (1, 2, 3, 4), 182),
        (Texture("channels"), (2, 5, 2, 3), (1, 4, 1, 2), 92),
        (Tiled(), (2, 17, 33), (1, 16, 32), 3 * 1024 + 512),
        (Strided((1, 10), 3), (4, 5), (2, 4), 45),
    ],
)
def test_an_element_lies_where_the_layout_says(layout, shape, index, slot):
    array = numbered(shape)
    assert layout.pack(array)[slot] == array[index]


@given(st.data())
def test_unpack_undoes_pack(data):
    shape = data.draw(strategies.shapes(max_rank=5))
    layout, array = data.draw(strategies.packings(shape)), numbered(shape)
    storage = layout.pack(array, -1)
    assert np.array_equal(layout.unpack(storage, shape), array)
    assert (storage == -1).sum() == storage.size - array.size


def test_a_resized_texture_is_the_box_at_the_origin():
    layout, allocated, shape = Texture("channels"), (2, 8, 2, 3), (2, 3, 2, 2)
    storage = np.zeros(layout.storage_size(allocated), np.int64)
    layout.write(storage, shape, allocated, numbered(shape))
    image = storage.reshape(4, 2, 3, 4)
    assert image[1, 0, 0, 0] == numbered(shape)[1, 0, 0, 0]
    assert not image[2:].any() and not image[:, :, 2].any()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Buffer("chanels"), "packed: .*did you mean 'channels'"),
        (lambda: Blocked("8W"), "block: "),
        (lambda: Case(ops.Clone(), "int8", [TensorSpec((2, 3), Strided((3, -1), 1))]), "offset: must be at least 2"),
        (lambda: Tiled("dram", Shard("height", (2, 2))), "memory: .*l1"),
        (lambda: Shard("height", (2,)), "grid: "),
        (lambda: Case(ops.Clone(), "int8", [TensorSpec((1,) * 5, Texture("width"))]), "ranks 0 to 4, not 5"),
        (lambda: Case(ops.Clone(), "int8", [TensorSpec((), RowMajor())]), "ranks 1 to 8, not 0"),
        (lambda: Case(ops.Clone(), "int16", [TensorSpec((2,), Blocked("4W"))]), "int8 only"),
        (lambda: Case(ops.Clone(), "int8", [TensorSpec((2, 2))], Strided((1, 1))), "overlap"),
        (lambda: TensorSpec((3,), allocated=(2,)), "allocated: "),
    ],
)
def test_an_impossible_layout_is_refused_with_its_field(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_interleaved_strides_that_do_not_overlap_can_be_an_output():
    case = Case(ops.Clone(), "int8", [TensorSpec((3, 2))], Strided((2, 3)))
    assert case.outputs[0].layout.storage_size((3, 2)) == 8
