from collections import Counter
from hashlib import sha256
from itertools import pairwise
from math import prod

import pytest

from tensor_conformance._tools.bench.sets import SETS, load
from tensor_conformance._tools.bench.timing import written_bytes


def cases(name):
    return [benchmark.case() for benchmark in load(name)]


def test_rank4_has_twelve_permutations_at_each_of_four_shapes():
    shapes = Counter(case.inputs[0].shape for case in set(cases("rank4")))
    assert shapes == {(1, 1, 32, 32): 12, (1, 1, 128, 128): 12, (32,) * 4: 12, (96,) * 4: 12}
    assert {case.op.dims[-1] for case in cases("rank4")} == {0, 1}


def test_high_rank_is_large_and_cannot_be_merged_to_a_lower_rank():
    for case in cases("high-rank"):
        assert 192e6 <= written_bytes(case) <= 208e6
        assert min(case.inputs[0].shape) > 1
        assert all(after != before + 1 for before, after in pairwise(case.op.dims))


@pytest.mark.parametrize("rank", range(2, 9))
def test_each_rank_has_the_hard_kinds(rank):
    own = [case for case in cases("high-rank") if len(case.op.dims) == rank]
    assert len(own) >= 6
    assert any(prod(case.inputs[0].shape) % 2 for case in own)
    assert any(case.inputs[0].shape[-1] <= 5 < case.outputs[0].shape[-1] for case in own)
    assert any(case.outputs[0].shape[-1] <= 5 < case.inputs[0].shape[-1] for case in own)
    assert sum(case.op.dims[-1] == rank - 1 for case in own) == (2 if rank > 2 else 0)


def test_offsets_has_each_op_on_buffers_and_textures():
    found = Counter((case.op.name, case.inputs[0].layout.kind) for case in set(cases("offsets")))
    ops = ("copy_offset", "slice", "split", "concat")
    assert found == {(op, kind): 6 for op in ops for kind in ("buffer", "texture")}


def test_a_copy_counts_only_its_box():
    (copy,) = (one for one in load("offsets", "int8") if one.name == "offsets/buffer copy_offset-w-unaligned int8")
    assert written_bytes(copy.case()) == 2 * 192 * 256 * (256 - 33)


def test_the_sets_stay_as_saved_runs_know_them():
    texts = {name: "\n".join(f"{benchmark.name} {benchmark.case()}" for benchmark in load(name)) for name in SETS}

    def digest(*names):
        return sha256("\n".join(map(texts.pop, names)).encode()).hexdigest()[:16]

    assert digest("rank4", "high-rank", "offsets") == "eeea76315d2afe79"
    assert digest("random-int8", "random-float16", "random-float32", "random-float64") == "e4ea528e0ad7cff1"
    assert digest("models") == "a9893564c2b40be8"
    assert not texts
