"""What a torch kernel allocates and returns, and the dtypes that it takes in others. All on the CPU."""

import pytest
import torch

from tensor_conformance import Case, In, Out, Supports, TensorSpec, Unsupported, layouts, ops, signature
from tensor_conformance.backends.torch import TorchBackend
from tensor_conformance.testing import check, kernel_test


@signature(x=In("R C"), out=Out("R C"), arrays="torch")
def same(x):
    return x.clone()


def checked(kernel, dtype="float32", **keywords):
    backend = kernel_test(same, arrays="torch", dtypes=[dtype], **keywords)(kernel)()
    backend.setup()
    check(backend, Case(same(R=2, C=8), dtype, [TensorSpec((2, 8))]))


def write_at(tensor, element):
    address = tensor.data_ptr() + element * tensor.itemsize
    torch.empty(0).set_(torch._C._construct_storage_from_data_pointer(address, tensor.device, 4)).zero_()


@torch.library.custom_op("tests::copy", mutates_args=())
def custom_copy(x: torch.Tensor, stray: int) -> torch.Tensor:
    out = torch.empty_like(x).copy_(x)
    if stray:
        write_at(out, stray)
    return out


@pytest.mark.parametrize(
    "allocate", [torch.empty_like, torch.zeros_like, torch.clone, lambda x: x.new_empty(16).view(2, 8)]
)
@pytest.mark.parametrize(("element", "words"), [(16, "1 past its end"), (5000, "4985 past"), (-2, "2 before")])
def test_a_write_beside_a_tensor_that_the_kernel_allocates_is_caught(allocate, element, words):
    def kernel(x):
        write_at(out := allocate(x).copy_(x), element)
        return out

    with pytest.raises(AssertionError, match=f"out_of_bounds: wrote 1 element outside .* allocated, float32.*{words}"):
        checked(kernel)


def test_a_custom_op_needs_only_its_call_and_is_guarded_too():
    checked(lambda x: torch.ops.tests.copy(x, 0))
    with pytest.raises(AssertionError, match="outside a tensor that it allocated"):
        checked(lambda x: torch.ops.tests.copy(x, 16))


def test_an_element_of_a_result_that_is_not_written_is_reported_as_that():
    def kernel(x):
        out = torch.empty_like(x)
        out[:, 1:] = x[:, 1:]
        return out

    with pytest.raises(AssertionError, match="unwritten: 2 of 16"):
        checked(kernel)


def test_scratch_memory_is_never_zero_by_luck():
    with pytest.raises(AssertionError, match="wrong_value"):
        checked(lambda x: x + torch.empty(8, dtype=x.dtype), "int32")


def test_a_result_that_is_kept_from_an_earlier_call_is_wrong():
    kept = {}
    with pytest.raises(AssertionError, match="wrong_value"):
        checked(lambda x: kept.setdefault(x.shape, x.clone()))


def test_a_guarded_tensor_behaves_as_any_other():
    kept = []

    def kernel(x):
        out = torch.empty(4).fill_(7).resize_(64)
        assert out[:4].tolist() == [7] * 4
        fresh = torch.empty(2, 8)
        assert (fresh.storage_offset(), fresh.untyped_storage().nbytes(), fresh.data_ptr() % 64) == (0, 64, 0)
        kept.append(torch.full((3,), len(kept)))
        assert [int(tensor.sum()) for tensor in kept] == [3 * number for number in range(len(kept))]
        for _ in range(300):
            torch.empty(1)
        return out[:16].view(2, 8).copy_(x)

    checked(kernel)
    assert torch.empty(4).untyped_storage().resizable()


def test_a_compiled_wrapper_passes():
    checked(torch.compile(lambda x: torch.empty_like(x).copy_(x), backend="aot_eager"))


@pytest.mark.parametrize(
    ("result", "words"),
    [(lambda x: x.T.clone(), r"wrong_shape: out has shape \[8, 2\]"), (lambda x: x.half(), "wrong_dtype: out has")],
)
def test_a_result_is_neither_broadcast_nor_cast(result, words):
    with pytest.raises(AssertionError, match=words):
        checked(result)


@pytest.mark.parametrize(
    ("dtype", "carrier", "columns", "keywords"),
    [
        ("int4", torch.uint8, 4, {}),
        ("uint2", torch.uint8, 2, {}),
        ("float4_e2m1fn", torch.float4_e2m1fn_x2, 4, {"carriers": {"float4_e2m1fn": torch.float4_e2m1fn_x2}}),
        ("uint4", torch.int32, 1, {"carriers": {"uint4": "int32"}, "align": 4}),
        ("float8_e8m0fnu", torch.float8_e8m0fnu, 8, {}),
        ("float8_e8m0fnu", torch.uint8, 8, {"carriers": {torch.float8_e8m0fnu: torch.uint8}}),
    ],
)
def test_a_kernel_gets_and_returns_a_dtype_in_its_carrier(dtype, carrier, columns, keywords):
    def kernel(x):
        assert (x.dtype, x.shape) == (carrier, (2, columns))
        return x.view(torch.uint8).clone().view(carrier)

    checked(kernel, dtype, **keywords)


def test_nibbles_that_are_swapped_are_caught():
    with pytest.raises(AssertionError, match="wrong_value"):
        checked(lambda x: x << 4 | x >> 4, "int4")


def test_a_carrier_lies_along_the_dim_that_is_packed_and_must_be_whole():
    class Mine(TorchBackend):
        capabilities = (Supports(dtypes=["int4"], layouts=[layouts.Strided]),)

        def launch(self, op, inputs, outputs):
            assert (inputs[0].shape, inputs[0].stride()) == ((2, 3), (1, 3))
            outputs[0].copy_(inputs[0])

    def clone(layout):
        return Case(ops.Clone(), "int4", [TensorSpec((4, 3), layout)], layout)

    backend = Mine("cpu")
    backend.setup()
    check(backend, clone(layouts.Strided((1, 6), 2)))
    with pytest.raises(Unsupported, match="only in rows of whole items"):
        check(backend, clone(layouts.Strided((1, 6), 1)))


def test_an_empty_tensor_is_packed_along_its_last_dim_whatever_its_strides():
    backend = kernel_test(same, arrays="torch", dtypes=["int4"], layouts=[layouts.Buffer(), layouts.Strided])(
        lambda x: x.clone()
    )()
    backend.setup()
    check(backend, Case(same(R=2, C=0), "int4", [TensorSpec((2, 0), layouts.Strided((1, 1), 0))], layouts.Buffer()))
