#version 450
// One input of a concat along packed W. The output is bound twice, and the running offset lives on the device.

#include "indexing.glslh"

layout(binding = 0, rgba32f) writeonly uniform image3D t_out;
layout(binding = 1) uniform sampler3D t_existing;
layout(binding = 2) uniform sampler3D t_in;
layout(binding = 3) buffer Offsets { int offsets[]; };

layout(push_constant) uniform Block {
    ivec4 limits;
    ivec4 in_sizes;
    ivec4 piece;
};

void main() {
    ivec3 position = ivec3(gl_GlobalInvocationID);
    if (any(greaterThanEqual(position, limits.xyz))) {
        return;
    }
    int start = offsets[piece.x];
    vec4 texel = texelFetch(t_existing, position, 0);
    for (int lane = 0; lane < 4; lane++) {
        int w = 4 * position.x + lane - start;
        // Fetched even when out of range, as upstream's offset copy does.
        float value = texelFetch(t_in, ivec3(w >> 2, position.yz), 0)[w & 3];
        texel[lane] = w >= 0 && w < in_sizes.x ? value : texel[lane];
    }
    imageStore(t_out, position, texel);
    if (position == ivec3(0)) {
        offsets[piece.x + 1] = start + in_sizes.x;
    }
}
