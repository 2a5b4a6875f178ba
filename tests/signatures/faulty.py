"""The kernels of examples/signatures, each with a fault of the kind that its authors make."""

import sys
from pathlib import Path

import numpy as np

from tensor_conformance.testing import kernel_test

sys.path.append(str(Path(__file__).parents[2] / "examples" / "signatures"))

import test_gemm_pack as gemm
import test_int4_repack as int4
import test_moe_permute as moe
import test_scale_swizzle as swizzle
import test_varlen_pad as varlen
import test_write_kv as kv

ALIKE = "key_cache.strides == value_cache.strides"


@kernel_test(kv.write_kv, where=ALIKE)
def value_has_keys_stride(key, value, slots, key_scale, value_scale, key_cache, value_cache):
    (keys, strides), (values, _) = kv.flat(key), kv.flat(value)
    kv.store(keys, strides[0], slots, key_scale, key_cache)
    kv.store(np.resize(values, len(keys)), strides[0], slots, value_scale, value_cache)


@kernel_test(kv.write_kv, where=ALIKE)
def padding_slot_is_written(key, value, slots, key_scale, value_scale, key_cache, value_cache):
    for new, scale, cache in (key, key_scale, key_cache), (value, value_scale, value_cache):
        memory, strides = kv.flat(new)
        kv.store(memory, strides[0], np.maximum(slots, 0 if len(cache) else -1), scale, cache)


@kernel_test(moe.moe_permute, dtypes=["float32", "bfloat16"], knobs={"block": [1024, 64]})
def one_block_of_columns(x, routing, probs, row_map, block):
    y, y_probs = moe.permute(x, routing, probs, row_map, block)
    if block == 64:
        y[:, block:] = 0
    return y, y_probs


@kernel_test(varlen.varlen_pad, dtypes=["float16", "float32"])
def stops_at_an_empty_sequence(packed, starts, lengths, padded, valid):
    varlen.pad(packed, starts, lengths * np.cumprod(lengths > 0), padded, None)
    if valid is not None:
        varlen.pad(packed[:, :0], starts, lengths, padded[:, :, :0], valid)


@kernel_test(int4.int4_repack)
def ignores_the_permutation_after_one_tile(weights, perm, out):
    int4.repack(weights, None if perm is None else np.concatenate([perm[:16], np.arange(16, len(perm))]), out)


@kernel_test(swizzle.scale_swizzle, dtypes=["uint8"])
def leaves_the_padding(scales, out):
    swizzle.swizzle(scales, out)


@kernel_test(gemm.gemm_pack)
def no_zero_point_without_a_bias(weights, bias, packed, nr, kr, zero_point):
    gemm.pack(weights, bias, packed, nr, kr, 0 if bias is None else zero_point)
