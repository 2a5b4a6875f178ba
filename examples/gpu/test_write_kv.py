"""Writes the keys and values of new tokens into a paged cache, which may be in fp8."""

import torch
import triton
import triton.language as tl
from on_device import DEVICE

from tensor_conformance import Choice, In, Index, InOut, Size, signature
from tensor_conformance.testing import kernel_test


@triton.jit
def store_head(source, scale, cache, mask):
    loaded = tl.load(source, mask=mask)
    if cache.dtype.element_ty != loaded.dtype:
        loaded = (loaded.to(tl.float32) / tl.load(scale)).to(cache.dtype.element_ty)  # which saturates
    tl.store(cache, loaded, mask=mask)


@triton.jit
def write_heads(
    key, value, slots, key_scale, value_scale, key_cache, value_cache,
    key_stride, value_stride, page_stride, row_stride, head_stride,
    D: tl.constexpr, P: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    token, head, lane = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64), tl.arange(0, BLOCK)
    slot = tl.load(slots + token)
    mask = (lane < D) & (slot >= 0)
    place = slot // P * page_stride + slot % P * row_stride + head * head_stride + lane
    store_head(key + token * key_stride + head * D + lane, key_scale, key_cache + place, mask)
    store_head(value + token * value_stride + head * D + lane, value_scale, value_cache + place, mask)


def write_to_cache(key, value, slots, key_scale, value_scale, key_cache, value_cache):
    _, page_size, heads, head_size = key_cache.shape
    with torch.cuda.device_of(key):
        write_heads[len(slots), heads](
            key, value, slots, key_scale, value_scale, key_cache, value_cache,
            key.stride(0), value.stride(0), *key_cache.stride()[:3],
            head_size, page_size, triton.next_power_of_2(head_size),
        )  # fmt: skip


@signature(
    key=In("T H D", dtype="kv", strided="T"),
    value=In("T H D", dtype="kv", strided="T"),
    slots=Index("N", below="B*P", unique=True, skip=-1, dtype="int64"),
    key_scale=In("", dtype="float32", values="powers_of_two"),
    value_scale=In("", dtype="float32", values="powers_of_two"),
    key_cache=InOut("B P H D", dtype="cache", strided="B P H"),
    value_cache=InOut("B P H D", dtype="cache", strided="B P H"),
    H=Size(max=128),
    D=Choice(64, 80, 128, static=True),
    P=Choice(1, 16, static=True),
    kv=Choice("float16", "bfloat16"),
    cache=Choice("float16", "bfloat16", "float8_e4m3fn"),
    require=["N <= T", "cache in (kv, 'float8_e4m3fn')"],
    arrays="torch",
)
def write_kv(key, value, slots, key_scale, value_scale, key_cache, value_cache):
    (tokens,) = torch.where(slots >= 0)
    for new, scale, cache in (key[tokens], key_scale, key_cache), (value[tokens], value_scale, value_cache):
        if cache.dtype != new.dtype:
            new = (new.float() / scale).clamp(-448, 448).to(cache.dtype)
        cache.flatten(0, 1)[slots[tokens]] = new


@kernel_test(
    write_kv,
    arrays="torch",
    device=DEVICE,
    cuda_graphs=DEVICE == "cuda",
    where="key_cache.strides == value_cache.strides",
)
def test_write_kv(key, value, slots, key_scale, value_scale, key_cache, value_cache):
    write_to_cache(key, value, slots, key_scale, value_scale, key_cache, value_cache)
