#version 450
// Staging into int8 blocks, one word an invocation, with no 8-bit access.

#include "indexing.glslh"

layout(binding = 0) writeonly buffer Out { uint t_out[]; };
layout(binding = 1) readonly buffer In { uint t_in[]; };
layout(binding = 2) uniform Meta { BufferMetadata meta; };
layout(binding = 3) uniform Layout { uint word; };

void main() {
    uint number = gl_GlobalInvocationID.x;
    if (number >= meta.numel / 4) {
        return;
    }
    uint inner = PACKED_DIM(word), outer = FIELD(word, 5), outer_block = FIELD(word, 7);
    uvec4 index = uvec4(0), sizes = meta.sizes[0];
    uint rest = number / outer_block;
    for (int place = 3; place >= 0; place--) {
        uint dim = FIELD(word, place);
        index[dim] = rest / meta.strides[0][dim];
        rest %= meta.strides[0][dim];
    }
    index[inner] *= 4;
    index[outer] = index[outer] * outer_block + number % outer_block;
    uint bytes = 0;
    for (int lane = 0; lane < 4; lane++, index[inner]++) {
        if (all(lessThan(index, sizes))) {
            uint offset = ((index.w * sizes.z + index.z) * sizes.y + index.y) * sizes.x + index.x;
            bytes |= bitfieldExtract(t_in[offset / 4], int(offset % 4 * 8), 8) << 8 * lane;
        }
    }
    t_out[number] = bytes;
}
