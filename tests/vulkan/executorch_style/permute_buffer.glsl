#version 450
// A scatter over two metadata blocks, with the permutation in a specialization constant.

#extension GL_EXT_shader_16bit_storage : enable
#extension GL_EXT_shader_8bit_storage : enable
#include "indexing.glslh"

layout(binding = 0) writeonly buffer Out { T t_out[]; };
layout(binding = 1) readonly buffer In { T t_in[]; };
layout(binding = 2) uniform OutMeta { BufferMetadata outp; };
layout(binding = 3) uniform InMeta { BufferMetadata inp; };
layout(constant_id = 3) const int unused = 0;
layout(constant_id = 5) const int permutation = 0x76543210;

void main() {
    uint rest = gl_GlobalInvocationID.x;
    if (rest >= inp.numel) {
        return;
    }
    uint offset = 0;
    for (int place = 7; place >= 0; place--) {
        uint dim = AT(inp.dim_order, place);
        for (int k = 0; k < 8; k++) {
            offset += FIELD(permutation, k) == dim ? rest / AT(inp.strides, dim) * AT(outp.strides, k) : 0;
        }
        rest %= AT(inp.strides, dim);
    }
    t_out[offset] = t_in[gl_GlobalInvocationID.x];
}
