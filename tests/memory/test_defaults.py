"""What is checked when a row asks for nothing, and what is said where it cannot be."""

import ctypes

import numpy as np
import pytest

from tensor_conformance import Backend, Case, Supports, TensorSpec, Unsupported, layouts, ops, strategies
from tensor_conformance._check import pages
from tensor_conformance._check.margins import Margins
from tensor_conformance._check.outcome import READS
from tensor_conformance._check.trial import Trial
from tensor_conformance._model.footprint import largest_tensor

needs_open_fences = pytest.mark.skipif(not pages.touches_show(), reason="this system hides which pages were read")


def clone(*shape, dtype="float32", layout=None):
    return Case(ops.Clone(), dtype, [TensorSpec(shape, layout)], layout)


def outcome_of(kernel, *cases, **keywords):
    class Mine(Backend):
        def run(self, op, inputs, outputs):
            kernel(inputs[0], outputs[0])

    everywhere = [layouts.Buffer, layouts.Strided, layouts.Tiled]
    rows = [Supports(**{"ops": ["clone"], "dtypes": ["float32", "int8", "int4"], "layouts": everywhere} | keywords)]
    return Trial(Mine(), rows).run(cases, explained=True)


def by_values(x, out):
    out.assign(x.numpy())


def by_storage(x, out):
    out.storage[:] = x.storage


def by_a_device(x, out):
    out.storage[:] = x.allocation.copy()[x.offset :][: x.storage.size]


def peek(address):
    ctypes.string_at(address, 1)


@needs_open_fences
@pytest.mark.parametrize(
    "start_of",
    [lambda x: x.address, lambda x: x.storage.ctypes.data, lambda x: x.allocation.ctypes.data + 4 * x.offset],
    ids=["address", "storage", "allocation"],
)
@pytest.mark.parametrize("byte", [-1, 12, 200])
def test_a_read_outside_an_input_fails_however_the_kernel_found_it(start_of, byte):
    def kernel(x, out):
        peek(start_of(x) + byte)
        by_values(x, out)

    assert outcome_of(kernel, clone(3)).fault.kind == "out_of_bounds"


@needs_open_fences
def test_a_backend_that_takes_no_raw_storage_is_spared_the_fences():
    def calls(kernel, **keywords):
        made = []
        assert outcome_of(lambda x, out: made.append(kernel(x, out)), clone(3), **keywords).status == "passed"
        return len(made)

    assert calls(by_values) == calls(by_storage, overread=None) == calls(by_storage) - 2


@needs_open_fences
@pytest.mark.parametrize(
    ("kernel", "keywords", "unchecked"),
    [
        (by_storage, {}, set()),
        (by_storage, {"overread": None}, {READS, "unaligned storage"}),
        (by_a_device, {}, {READS, "unaligned storage"}),
        (by_values, {}, {"stray reads and writes in its own copies of tensors"}),
    ],
)
def test_a_pass_says_what_was_not_looked_at(kernel, keywords, unchecked):
    outcome = outcome_of(kernel, clone(3), **keywords)
    assert (outcome.status, outcome.unchecked) == ("passed", unchecked)


@needs_open_fences
def test_a_case_past_32_bits_says_that_it_had_no_fences():
    case = clone(layout=layouts.Strided((), 1 << 32))
    outcome = outcome_of(lambda x, out: ctypes.memmove(out.address, x.address, 4), case, past_32_bits=True)
    assert (outcome.status, outcome.unchecked) == ("passed", {"reads outside tensors past 32 bits"})


@pytest.mark.parametrize(
    ("case", "step"),
    [
        (clone(3, 5000), 5000),
        (clone(1, 5000), 5000),
        (clone(5000), 5000),
        (clone(2, 70, 90, dtype="int8"), 70 * 90),
        (clone(3, 4, layout=layouts.Strided((3000, 1))), 3000),
        (clone(64, 96, layout=layouts.Tiled()), 32 * 96),
    ],
    ids=str,
)
@pytest.mark.parametrize("side", ["before", "after"])
def test_a_write_one_whole_step_away_lands_in_a_guard(case, step, side):
    def kernel(x, out):
        by_values(x, out)
        slot = out.offset - 1 - step if side == "before" else out.offset + out.storage.size + step
        assert slot >= 0
        out.allocation.view(np.uint8)[slot * out.dtype.itemsize] ^= 1

    assert outcome_of(kernel, case).fault.message == "wrote 1 element outside out"


@pytest.mark.parametrize(
    ("damaged", "kind"),
    [
        (lambda x, out: x.storage, "input_modified"),
        (lambda x, out: x.allocation[: x.offset], "out_of_bounds"),
        (lambda x, out: out.allocation[-1:], "out_of_bounds"),
        (lambda x, out: out.storage, None),  # a fallback would fill it anew
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "int4"])
@pytest.mark.parametrize("good_calls", [0, 1])
def test_memory_is_checked_after_a_decline(damaged, kind, dtype, good_calls):
    calls = iter(range(good_calls))

    def kernel(x, out):
        if next(calls, None) is not None:
            return by_values(x, out)
        damaged(x, out).view(np.uint8)[...] ^= 0x11
        raise Unsupported("no kernel")

    outcome = outcome_of(kernel, clone(2, 3, dtype=dtype))
    assert (outcome.status, outcome.fault and outcome.fault.kind) == ("failed" if kind else "unsupported", kind)


def test_a_later_decline_excuses_neither_a_wrong_pass_nor_a_stale_write():
    outputs = []

    def wrong_at_first(x, out):
        outputs.append(out.storage)
        if outputs[1:]:
            raise Unsupported("no kernel")

    def stale(x, out):
        if x.shape == (2,):
            outputs[-1][...] = 0
            raise Unsupported("no kernel")
        by_values(x, out)
        outputs.append(out.storage)

    assert outcome_of(wrong_at_first, clone(3)).fault.kind == "unwritten"
    assert "earlier call" in outcome_of(stale, clone(3), clone(2)).fault.message


@pytest.mark.parametrize("dtype", ["float32", "int4"])
@pytest.mark.parametrize("size", [3, 1 << 20])
def test_a_write_to_the_latest_output_of_the_step_before_is_seen(dtype, size):
    latest = {}

    def kernel(x, out):
        by_storage(x, out)
        if latest and x.shape not in latest:  # it flushes a cached descriptor
            latest.popitem()[1].view(np.uint8)[0] ^= 1
        latest[x.shape] = out.storage

    assert outcome_of(kernel, clone(size, dtype=dtype), clone(size, dtype=dtype)).status == "passed"
    fault = outcome_of(kernel, clone(size, dtype=dtype), clone(2)).fault
    assert (fault.step, fault.kind, "earlier call" in fault.message) == (1, "out_of_bounds", True)


@needs_open_fences
def test_a_decline_of_unaligned_storage_names_the_keyword():
    def kernel(x, out):
        if x.address % 16:
            raise Unsupported("unaligned")
        by_storage(x, out)

    assert "`align=`" in outcome_of(kernel, clone(3)).reason
    assert outcome_of(kernel, clone(3), align=16).status == "passed"


@pytest.mark.parametrize("overread", [0, 15, 16])
@pytest.mark.parametrize(("need", "align"), [(8, None), (16, None), (64, 32)])
def test_storage_of_whole_vectors_is_unaligned_in_some_pass_too(need, align, overread):
    def kernel(x, out):
        assert x.address % need == out.address % need == 0
        by_storage(x, out)

    assert outcome_of(kernel, clone(64), align=align, overread=overread).fault
    assert not outcome_of(kernel, clone(64), align=need, overread=overread).fault


@pytest.mark.parametrize("tested", [0, 1])
@pytest.mark.parametrize("case", [clone(4), clone(1 << 22, dtype="int8")], ids=["small", "large"])
def test_a_kernel_that_tests_the_alignment_of_one_tensor_alone_fails(tested, case):
    def kernel(*tensors):
        assert tensors[tested].address % 16 or tensors[1 - tested].address % 16 == 0
        by_storage(*tensors)

    assert "`align`" in outcome_of(kernel, case).fault.details[-1]


@needs_open_fences
def test_a_large_case_has_all_its_data_and_every_fence_in_five_calls():
    addresses, case = [], clone(1 << 22)

    def right(x, out):
        addresses.append((x.address % 16 > 0, out.address % 16 > 0))
        by_storage(x, out)

    def reads_before(x, out):
        peek(x.address - 1)
        by_storage(x, out)

    def loses_nans(x, out):
        out.storage[...] = np.nan_to_num(x.storage)

    assert outcome_of(right, case).status == "passed"
    assert len(addresses) == 5 and {(True, False), (False, True)} < set(addresses)
    assert "before the start of in0" in outcome_of(reads_before, case).fault.message
    fault = outcome_of(loses_nans, case).fault
    assert fault.kind == "wrong_value" and "overread" not in " ".join(fault.details)


def test_one_rows_align_does_not_weaken_another_row():
    assert Margins.of([Supports(), Supports(align=16)]).align == 1


@pytest.mark.parametrize("align", [16, 1024])
def test_every_pass_and_every_view_honours_align(align):
    keywords = {"layouts": [layouts.Strided], "negative_strides": True, "past_32_bits": True, "align": align}
    row = Supports(ops=["clone"], dtypes=["float32", "int8"], max_rank=2, **keywords)
    cases = [case for case in strategies.boundaries(row, op="clone") if largest_tensor(case) < 1000]
    cases = [*cases[:: len(cases) // 30], clone(2, layout=layouts.Strided((1 << 32,), align))]

    def kernel(x, out):
        for tensor in x, out:
            assert tensor.address % align == 0
            assert [abs(s) for s in tensor.strides if s * tensor.dtype.itemsize % align] in ([], [1])
        by_values(x, out)

    assert [outcome_of(kernel, case, **keywords).fault for case in cases] == [None] * len(cases)
    assert all(map(row.admits, cases)) and any(min(case.inputs[0].layout.strides, default=0) < 0 for case in cases)
    assert not row.admits(clone(2, 3, layout=layouts.Strided((3, 1))))


@needs_open_fences
def test_the_fence_follows_align():
    def reads(byte):
        def kernel(x, out):
            peek(x.address + byte)
            by_storage(x, out)

        return outcome_of(kernel, clone(3), align=16).status

    assert [reads(15), reads(16)] == ["passed", "failed"]


@pytest.mark.parametrize("align", [0, 24, 8192])
def test_an_align_that_cannot_be_given_is_refused(align):
    with pytest.raises(ValueError, match="align"):
        Supports(align=align)
