import io
import subprocess
from math import prod
from pathlib import Path

import numpy as np
import pytest

from tensor_conformance import Backend, Case, Supports, TensorSpec, ops
from tensor_conformance.layouts import Tagged
from tensor_conformance.testing import check


def reordered_by_onednn(folder, extents):
    """Each tag that the library has, up to the rank of `extents`, with the storage that its reorder writes."""
    program = folder / "reorder"
    subprocess.run(["gcc", Path(__file__).with_name("reorder_with_onednn.c"), "-ldnnl", "-o", program], check=True)
    output = io.BytesIO(subprocess.run([program, *map(str, extents)], capture_output=True, check=True).stdout)
    while line := output.readline():
        tag, slots = line.decode().split()
        yield tag, np.frombuffer(output.read(4 * int(slots)), np.int32)


@pytest.mark.parametrize("extents", [(19, 35, 5, 3, 2, 2, 1, 2), (2, 3, 17, 2, 1, 3)])
def test_storage_has_the_bytes_of_real_onednn_reorders(tmp_path, extents):
    results, different = dict(reordered_by_onednn(tmp_path, extents)), []
    for tag, storage in results.items():
        layout = Tagged(tag, "zero")
        shape = extents[: min(layout.ranks)]
        if not np.array_equal(layout.pack(np.arange(1, prod(shape) + 1, dtype=np.int32).reshape(shape)), storage):
            different.append(tag)
    assert len(results) > 400 and {"acdb", "aBcd16b", "ABcd16b16a", "ABcd4b16a4b"} <= results.keys()
    assert different == []


@pytest.mark.parametrize(
    ("tag", "message"),
    [
        ("nchw", "each of the letters 'abcd' once"),
        ("aab", "each of the letters 'abc' once"),
        ("aBcd", "capitals must be just the dims that have blocks"),
        ("abcd16b", "capitals must be just the dims that have blocks"),
        ("aB8z", "capitals must be"),
        ("aB0b", "not letters and then blocks"),
        ("", "not letters and then blocks"),
        ("abcdefghi", "more than 8 dims"),
    ],
)
def test_a_bad_tag_is_refused(tag, message):
    with pytest.raises(ValueError, match=f"tag: .*{message}"):
        Tagged(tag)


class Copying(Backend):
    capabilities = (Supports(layouts=[Tagged], dtypes=["float32", "int4"], zero_padding=True),)

    def __init__(self, whole_storage):
        self.whole_storage = whole_storage

    def run(self, op, inputs, outputs):
        if self.whole_storage:
            outputs[0].storage[:] = inputs[0].storage
        else:
            outputs[0].assign(inputs[0].numpy())


@pytest.mark.parametrize("dtype", ["float32", "int4"])
def test_zero_padding_arrives_as_zeros_and_must_be_left_as_zeros(dtype):
    def clone(source, target):
        return Case(ops.Clone(), dtype, [TensorSpec((1, 5), Tagged("aB3b", source))], Tagged("aB3b", target))

    check(Copying(whole_storage=True), clone("zero", "zero"))
    check(Copying(whole_storage=False), clone("any", "any"))
    for backend, case in (Copying(False), clone("zero", "zero")), (Copying(True), clone("any", "zero")):
        with pytest.raises(AssertionError, match="bad_padding: left 1 element of out's padding without zeros"):
            check(backend, case)


def test_the_class_stands_for_zero_padding_only_where_the_row_says_so():
    case = Case(ops.Clone(), "int8", [TensorSpec((1, 5), Tagged("aB7b", "zero"))])
    assert Supports(layouts=[Tagged], zero_padding=True).admits(case) and not Supports(layouts=[Tagged]).admits(case)
    with pytest.raises(ValueError, match="its padding must be zero"):
        Case(ops.Permute((0, 1), pad_value=1), "int8", case.inputs)
