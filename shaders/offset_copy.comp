#version 450
// Copies a box between two textures of one packing, at any lane offset on either side: one invocation for each
// target texel that the box touches. Lanes outside the box are kept, at both ends of the run.

#include "element.glsl"
#include "grid.glsl"
#include "texel.glsl"

layout(binding = 0, TEXEL_FORMAT) uniform uimage3D target_image;
layout(binding = 1) uniform usampler3D source_image;

// Vectors are (W, H, C, N), in texels.
layout(push_constant) uniform Copy {
    ivec4 texels;
    ivec4 source_start;
    ivec4 target_start;
    int source_depth;
    int target_depth;
    int packed_dim;
    int source_lane;  // of the first element of the run
    int target_lane;
    int run;          // elements along the packed dim
};

void main() {
    int rest = int(group_number() * gl_WorkGroupSize.x + gl_LocalInvocationID.x);
    ivec4 texel;
    for (int dim = 0; dim < 4; dim++) {
        texel[dim] = rest % texels[dim];
        rest /= texels[dim];
    }
    if (rest > 0) {
        return;
    }

    ivec3 place = image_position(target_start + texel, target_depth);
    uvec4 lanes = imageLoad(target_image, place);
    for (int lane = 0; lane < 4; lane++) {
        int along = texel[packed_dim] * 4 + lane - target_lane;
        if (along >= 0 && along < run) {
            int shifted = along + source_lane;
            ivec4 from = texel;
            from[packed_dim] = shifted / 4;
            lanes[lane] = texelFetch(source_image, image_position(source_start + from, source_depth), 0)[shifted % 4];
        }
    }
    imageStore(target_image, place, lanes);
}
