"""Writes the keys and values of new tokens into a paged cache, which may be in fp8."""

import numpy as np
from pointers import flat

from tensor_conformance import Choice, In, Index, InOut, signature
from tensor_conformance.testing import kernel_test


@signature(
    key=In("T H D", dtype="kv", strided="T"),
    value=In("T H D", dtype="kv", strided="T"),
    slots=Index("N", below="B*P", unique=True, skip=-1, dtype="int64"),
    key_scale=In("", dtype="float32", values="powers_of_two"),
    value_scale=In("", dtype="float32", values="powers_of_two"),
    key_cache=InOut("B P H D", dtype="cache", strided="B P H"),
    value_cache=InOut("B P H D", dtype="cache", strided="B P H"),
    D=Choice(64, 80, 128, static=True),
    P=Choice(1, 16, static=True),
    kv=Choice("float16", "bfloat16", "float32"),
    cache=Choice("float16", "bfloat16", "float32", "float8_e4m3fn"),
    require=["N <= T", "cache in (kv, 'float8_e4m3fn')"],
)
def write_kv(key, value, slots, key_scale, value_scale, key_cache, value_cache, P):
    tokens = np.flatnonzero(slots >= 0)
    for new, scale, cache in (key[tokens], key_scale, key_cache), (value[tokens], value_scale, value_cache):
        if cache.dtype != new.dtype:
            new = np.clip(new.astype(np.float32) / scale, -448, 448).astype(cache.dtype)
        cache[divmod(slots[tokens], P)] = new


def store(source, token_stride, slots, scale, cache):
    """The kernel, for one of the two caches."""
    (_, page_size, heads, head_size), (memory, (page_stride, row_stride, head_stride, _)) = cache.shape, flat(cache)
    token, head, lane = np.ix_(np.nonzero(slots != -1)[0], range(heads), range(head_size))
    loaded = source[token * token_stride + head * head_size + lane]
    if cache.itemsize == 1:
        with np.errstate(all="ignore"):
            loaded = np.maximum(np.minimum(loaded.astype(np.float32) * (1 / scale), 448), -448).astype(cache.dtype)
    slot = slots[token]
    memory[slot // page_size * page_stride + slot % page_size * row_stride + head * head_stride + lane] = loaded


@kernel_test(write_kv, where="key_cache.strides == value_cache.strides")
def test_write_kv(key, value, slots, key_scale, value_scale, key_cache, value_cache):
    (keys, key_strides), (values, value_strides) = flat(key), flat(value)
    store(keys, key_strides[0], slots, key_scale, key_cache)
    store(values, value_strides[0], slots, value_scale, value_cache)
