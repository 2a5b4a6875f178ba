from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

from tensor_conformance import Case, Supports, TensorSpec, Unsupported, Violation, layouts, ops, strategies
from tensor_conformance._basics.dtypes import BY_DTYPE, TYPES
from tensor_conformance.backends.numpy import NumpyBackend
from tensor_conformance.layouts import Strided, Texture, Tiled
from tensor_conformance.testing import check


def backend(*, before=None, after=None, rows=NumpyBackend.capabilities):
    class Tampering(NumpyBackend):
        capabilities = rows

        def run(self, op, inputs, outputs):
            if before:
                before(inputs[0], outputs[0])
            super().run(op, inputs, outputs)
            if after:
                after(inputs[0], outputs[0])

    return Tampering()


def clone(dtype="float32", shape=(2, 6), layout=None):
    return Case(ops.Clone(), dtype, [TensorSpec(shape, layout)], layout)


def bits(array):
    return array.view(BY_DTYPE[array.dtype].raw)


def verdict(tampering, *cases):
    with pytest.raises(AssertionError) as failure:
        check(tampering, *cases)
    return str(failure.value)


@given(strategies.cases(NumpyBackend.capabilities))
def test_what_a_backend_is_given(case):
    def inspect(x, out):
        for tensor in x, out:
            assert tensor.allocation.ctypes.data % 256 == 0
            assert tensor.offset * tensor.dtype.itemsize % 256 == 0
            guards = tensor.offset, tensor.allocation.size - tensor.offset - tensor.storage.size
            assert min(guards) * tensor.allocation.itemsize >= 256
            assert tensor.numpy().flags.c_contiguous and not np.shares_memory(tensor.numpy(), tensor.allocation)
            assert tensor.dtype != bool or bits(tensor.allocation).max() <= 1
        poison.append(bits(out.numpy())[case._written_region()])

    def compare(x, out):
        assert (bits(out.numpy())[case._written_region()] != poison[-1]).all()

    poison = []
    unfenced = backend(before=inspect, after=compare)
    unfenced.capabilities = [replace(row, overread=None) for row in unfenced.capabilities]
    check(unfenced, case)
    assert poison


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("distance", [1, 2, 256, 65536])
def test_no_dtype_hides_two_swapped_elements(dtype, distance):
    def swap(x, out):
        values = out.numpy()
        values[[5, 5 + distance]] = values[[5 + distance, 5]]
        out.assign(values)

    assert verdict(backend(after=swap), clone(dtype, (distance + 9,))).startswith("wrong_value")


@pytest.mark.parametrize("dtype", TYPES)
def test_every_bit_of_even_one_element_is_checked_both_ways(dtype):
    def stuck(bit, level):
        def damage(x, out):
            byte, mask = out.storage.view("u1")[bit // 8 :][:1], np.uint8(1 << bit % 8)
            byte[:] = byte | mask if level else byte & ~mask

        return backend(after=damage)

    for bit in range(1 if dtype == "bool" else TYPES[dtype].bits):
        for level in 0, 1:
            with pytest.raises(AssertionError, match="wrong_value"):
                check(stuck(bit, level), clone(dtype, ()))


def test_data_differs_between_inputs_and_steps_and_is_the_same_on_a_replay():
    seen = []

    class Recording(NumpyBackend):
        def run(self, op, inputs, outputs):
            seen.append([bits(x.numpy()).tolist() for x in inputs])
            super().run(op, inputs, outputs)

    case = Case(ops.Concat(0), "float32", [TensorSpec((20,))] * 2)
    check(Recording(), case, case)
    check(Recording(), case)
    first_step, second_step, replay = seen[0], seen[2], seen[4]
    assert len({*first_step[0], *first_step[1], *second_step[0], *second_step[1]}) == 80
    assert replay == first_step


def write(tensor, index):
    bits(tensor.allocation)[tensor.offset + index] ^= 1


@pytest.mark.parametrize("dtype", ["bool", "int8", "float32"])
@pytest.mark.parametrize(
    ("layout", "damage", "kind", "words"),
    [
        (None, lambda x, out: write(out, out.storage.size), "out_of_bounds", "1 past the end of out's storage"),
        (None, lambda x, out: write(x, -2), "out_of_bounds", "2 before in0's storage"),
        (Strided((7, 1)), lambda x, out: write(out, 6), "out_of_bounds", "a gap of out"),
        (None, lambda x, out: write(x, 7), "input_modified", "in0[1,1]"),
        (Texture("width"), lambda x, out: write(x, 7), "input_modified", "padding of in0, at texel (1,0,0) lane 3"),
        (None, lambda x, out: write(out, 3), "wrong_value", "out[0,3] should be in0[0,3]"),
        (Texture("width"), lambda x, out: out.storage.put(0, x.storage[1]), "wrong_value", "same texel, next lane"),
        (Texture("width"), lambda x, out: out.storage.put(5, x.storage[6]), "bad_padding", "is padding of in0"),
    ],
)
def test_each_damage_has_its_own_kind(dtype, layout, damage, kind, words):
    message = verdict(backend(after=damage), clone(dtype, layout=layout))
    assert message.startswith(kind) and words in message


@pytest.mark.parametrize("dtype", TYPES)
def test_an_unwritten_element_is_drawn(dtype):
    held = []

    def restore(x, out):
        values = out.numpy()
        values[0, 4] = held[-1]
        out.assign(values)

    skipping = backend(before=lambda x, out: held.append(out.numpy()[0, 4]), after=restore)
    message = verdict(skipping, clone(dtype, layout=Texture("width")))
    assert message.startswith("unwritten: 1 of 12") and message.endswith("....|?.\n....|..")


def test_a_kernel_that_counts_on_zero_padding_depends_on_it():
    def needs_zeros(x, out):
        out.storage[0] ^= x.storage[6] != 0

    assert verdict(backend(after=needs_zeros), clone("int32", layout=Texture("width"))).startswith("bad_padding")


def test_output_padding_is_free_unless_the_case_has_a_pad_value():
    rows = [Supports(layouts=[Tiled], pad_value=True)]

    def pad_with(value):
        return backend(before=lambda x, out: out.storage.fill(value), rows=rows)

    def case(value):
        return Case(ops.Permute((1, 0), value), "float32", [TensorSpec((3, 2), Tiled())])

    check(pad_with(3), case(None))
    check(pad_with(-0.0), case(-0.0))
    assert verdict(pad_with(0.0), case(-0.0)).startswith("bad_padding: left 1018 elements")


def test_the_destination_of_an_offset_copy_must_keep_its_own_values():
    case = Case(ops.CopyOffset((2,), (0,), (1,), (4,)), "int16", [TensorSpec((2,))])
    assert "out[3] should keep its value" in verdict(backend(after=lambda x, out: out.storage.put(3, 0)), case)


@pytest.mark.parametrize(
    ("dtype", "change", "words"),
    [
        ("float32", lambda x: (bits(x) & 0xFFFFE000).view(x.dtype), "its low 13 bits lost"),
        ("float32", lambda x: np.trunc(x), "its fraction lost"),
        ("float64", lambda x: x.astype("f4").astype("f8"), "converted to float32"),
        ("int64", lambda x: x.astype("i4").astype("i8"), "converted to int32"),
        ("int64", lambda x: x.astype("f8").astype("i8"), "converted to float64"),
        ("float16", lambda x: np.where(np.isnan(x), np.float16("nan"), x), "'nan_payload'"),
        ("float32", lambda x: np.where(x == 0, np.float32(0), x), "'signed_zero'"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_changed_value_is_named(dtype, change, words):
    assert words in verdict(backend(after=lambda x, out: out.assign(change(x.numpy()))), clone(dtype, (1,)))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("nan_payload", lambda b: np.where(b & 0x7FFF > 0x7F80, 0x7FC0, b)),
        ("nan_to_inf", lambda b: np.where(b & 0x7FFF > 0x7F80, b & 0xFF80, b)),
        ("signed_zero", lambda b: np.where(b == 0x8000, 0, b)),
        ("subnormals", lambda b: np.where(b & 0x7F80 == 0, b & 0x8000, b)),
    ],
)
def test_a_relaxation_accepts_its_own_change_and_no_other(name, change):
    def after(x, out):
        bits(out.storage)[:] = change(bits(out.storage))

    others = {"nan_payload", "nan_to_inf", "signed_zero", "subnormals"} - {name}
    check(backend(after=after, rows=[Supports(relax=[name])]), clone("bfloat16", (40,)))
    assert name in verdict(backend(after=after, rows=[Supports(relax=sorted(others))]), clone("bfloat16", (40,)))


def test_a_write_to_an_earlier_steps_tensor_is_caught():
    outputs = []

    def stale(x, out):
        outputs.append(out)
        if out.shape != outputs[0].shape:
            write(next(old for old in reversed(outputs) if old.shape != out.shape), 0)
            outputs[0] = out

    message = verdict(backend(after=stale), clone(shape=(9,)), clone(shape=(10,)))
    assert message.startswith("out_of_bounds") and "out[0] of step 1" in message


def test_data_of_an_earlier_call_is_named():
    first = []
    cached = backend(before=lambda x, out: first.append(x.numpy()), after=lambda x, out: out.assign(first[0]))
    assert "is stale: in0[0,0] of an earlier call" in verdict(cached, clone())


@pytest.mark.parametrize(
    ("action", "kind"),
    [
        (lambda x, out: out.assign(x.numpy()[:1]), "wrong_shape"),
        (lambda x, out: out.assign(x.numpy().astype("f8")), "wrong_dtype"),
        (lambda x, out: 1 / 0, "error: ZeroDivisionError"),
    ],
)
def test_nothing_is_broadcast_or_cast(action, kind):
    assert verdict(backend(before=action), clone()).startswith(kind)


def test_a_case_that_did_not_run_is_no_pass():
    with pytest.raises(Unsupported):
        check(backend(rows=[Supports(layouts=[layouts.Tiled])]), clone())
    with pytest.raises(ValueError, match="did you mean 'out_of_bounds'"):
        Violation("out_of_bound", "")


def test_a_returned_result_gets_a_hint():
    class Returning(NumpyBackend):
        def run(self, op, inputs, outputs):
            return inputs[0].numpy()

    assert "store it with outputs[0].assign" in verdict(Returning(), clone())


def test_the_picture_runs_along_a_dim_that_has_several_elements():
    reversing = backend(after=lambda x, out: out.assign(x.numpy()[:, ::-1]))
    assert "out[0,0:3,0,0:1], dim 1 across (X wrong)\nX.X" in verdict(reversing, clone(shape=(1, 3, 1, 1)))


def test_a_stale_write_is_seen_before_a_large_step_reuses_the_memory():
    kept = []

    def clears_the_last_output(x, out):
        if kept and x.shape[0] > len(kept[-1]):
            kept[-1][:] = 0
        kept.append(out.storage)

    with pytest.raises(AssertionError, match="earlier call"):
        check(backend(after=clears_the_last_output), clone(shape=(100,)), clone(shape=(1 << 20,)))
