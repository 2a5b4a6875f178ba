"""Sorts tokens by the experts that they are routed to. The kernel is autotuned, and each configuration is tested."""

import torch
import triton
import triton.language as tl
from on_device import DEVICE

from tensor_conformance import In, Mask, Out, signature
from tensor_conformance.testing import kernel_test


@triton.autotune([triton.Config({"BLOCK": block}) for block in (32, 64, 128, 256)], key=["hidden"])
@triton.jit(do_not_specialize=["tokens", "experts"])
def copy_rows(x, routing, ends, y, tokens, experts, hidden, token_stride, column_stride, BLOCK: tl.constexpr):
    blocks, program = tl.cdiv(hidden, BLOCK), tl.program_id(0).to(tl.int64)
    token, expert = program // blocks // experts, program // blocks % experts
    columns = program % blocks * BLOCK + tl.arange(0, BLOCK)
    if tl.load(routing + token * experts + expert):
        row = tl.load(ends + expert * tokens + token) - 1
        loaded = tl.load(x + token * token_stride + columns * column_stride, mask=columns < hidden)
        tl.store(y + row * hidden + columns, loaded, mask=columns < hidden)


def permute(x, routing):
    (tokens, hidden), experts = x.shape, routing.shape[1]
    ends = routing.T.flatten().cumsum(0)
    y = x.new_empty(int(ends[-1]) if len(ends) else 0, hidden)  # this waits for the device, so no graph can hold it
    with torch.cuda.device_of(x):
        copy_rows[lambda config: (tokens * experts * triton.cdiv(hidden, config["BLOCK"]),)](
            x, routing, ends, y, tokens, experts, hidden, *x.stride()
        )
    return y


@signature(x=In("T H", strided=True), routing=Mask("T E"), y=Out("R H"), arrays="torch")
def moe_permute(x, routing):
    _, tokens = torch.where(routing.T)
    return x[tokens]


@kernel_test(moe_permute, dtypes=["float32", "bfloat16"], arrays="torch", device=DEVICE)
def test_moe_permute(x, routing):
    return permute(x, routing)
