"""Signatures with torch tensors on both sides, on the CPU and on a GPU if there is one."""

from functools import cache
from math import prod

import pytest
import torch

from tensor_conformance import Choice, In, Index, InOut, Mask, Out, Supports, signature, strategies
from tensor_conformance.backends.torch import TorchBackend
from tensor_conformance.testing import check, kernel_test

pytestmark = pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
DTYPES = ["float16", "bfloat16", "float8_e4m3fn", "complex64", "bool"]


@signature(
    x=In("T H", strided=True),
    keep=Mask("T"),
    fill=In("", optional=True),
    kept=Out("R H"),
    masked=Out("T H"),
    count=Out("", dtype="int64"),
    arrays="torch",
)
def masks(x, keep, fill, masked):
    masked[...] = 0 if fill is None else fill
    for row in keep.nonzero():
        masked[int(row)] = x[int(row)]
    return x[keep], keep.sum()


@signature(
    x=In("T H", dtype="float32"),
    rows=Index("T", below="R", unique=True, skip=-1),
    cache=InOut("R H", dtype="to", strided="R"),
    to=Choice(torch.float32, torch.bfloat16),
    arrays="torch",
)
def store(x, rows, cache, to):
    cache[rows[rows >= 0]] = x[rows >= 0].to(to)


@cache
def cases_of(row):
    cases = list(strategies.boundaries(row))
    return [case for case in cases if max(prod(x.shape) for x in (*case.inputs, *case.outputs)) < 3000][::3]


def run_all(backend):
    backend.setup()
    assert cases_of(backend.capabilities[0])
    for case in cases_of(backend.capabilities[0]):
        check(backend, case)


class Subclass(torch.Tensor):
    pass


def masks_by(change, device):
    @kernel_test(masks, dtypes=DTYPES, arrays="torch", device=device)
    def kernel(x, keep, fill, count):
        assert x.device.type == count.device.type == device
        count.copy_(keep.count_nonzero())
        masked = torch.where(keep[:, None], x, x.new_zeros(()) if fill is None else fill)
        return change(x.index_select(0, keep.nonzero()[:, 0])), masked

    return kernel()


@pytest.mark.parametrize(
    "change", [lambda kept: kept, lambda kept: kept.as_subclass(Subclass)], ids=["plain", "subclass"]
)
def test_returned_tensors_are_compared(change, device):
    run_all(masks_by(change, device))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda kept: kept[:1].expand_as(kept), r"kept\[1,0\] should be x\["),
        (lambda kept: kept[1:], "wrong_shape: kept"),
        (lambda kept: kept.to(torch.complex128), "wrong_dtype: kept"),
    ],
)
def test_a_wrong_result_is_named(change, words, device):
    with pytest.raises(AssertionError, match=words):
        run_all(masks_by(change, device))


@pytest.mark.parametrize("least", [0, -1])
def test_an_op_in_a_row_of_a_torch_backend(least, device):
    class Mine(TorchBackend):
        capabilities = (Supports(ops=[store], dtypes=["float32"]),)

        def launch(self, op, inputs, outputs):
            (x, rows), (cache,) = inputs, outputs
            for token, row in enumerate(rows.tolist()):
                if row >= least and op.R:
                    cache[row].copy_(x[token])

    if least == 0:
        run_all(Mine(device))
    else:
        with pytest.raises(AssertionError, match=r"cache\["):
            run_all(Mine(device))
