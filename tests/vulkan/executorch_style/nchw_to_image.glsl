#version 450
// Staging: a contiguous buffer into a 2-D or 3-D image of any format.

#extension GL_EXT_shader_16bit_storage : enable
#extension GL_EXT_shader_8bit_storage : enable
#include "indexing.glslh"

layout(binding = 0, FORMAT) writeonly uniform IMAGE t_out;
layout(binding = 1) readonly buffer In { T t_in[]; };
layout(binding = 2) uniform Meta { TextureMetadata meta; };
layout(constant_id = 3) const int out_layout = 0;
layout(constant_id = 4) const bool enabled = false;
layout(constant_id = 5) const float half_of_one = 0.0;

void main() {
    ivec3 position = ivec3(gl_GlobalInvocationID);
#ifdef BOUND_BY_IMAGE_SIZE
    ivec3 limits = imageSize(t_out);
#else
    ivec3 limits = meta.limits.xyz;
#endif
    if (!enabled || half_of_one != 0.5 || any(greaterThanEqual(position, limits))) {
        return;
    }
    int depth = meta.limits.z / meta.sizes.w;
    ivec4 index = ivec4(position.xy, position.z % depth, position.z / depth);
    index[PACKED_DIM(out_layout)] *= 4;
    TEXEL texel = TEXEL(0);
    for (int lane = 0; lane < 4; lane++, index[meta.packed_dim]++) {
        if (all(lessThan(index, meta.sizes))) {
            int offset = ((index.w * meta.sizes.z + index.z) * meta.sizes.y + index.y) * meta.sizes.x + index.x;
            texel[lane] = LANE(t_in[offset]);
        }
    }
    imageStore(t_out, position.AXES, texel);
}
