#version 450
// Any op into a texture: one invocation for each texel that the box touches. Lanes outside the box are kept.

#include "gather.glsl"

layout(binding = 0, TEXEL_FORMAT) uniform uimage3D target_image;

void main() {
    uint rest = group_number() * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
    if (rest >= count) {
        return;
    }
    uvec4 span = uvec4(texel_span(target.packed_dim));
    uint position[MAX_RANK];
    ivec4 texel;
    for (uint dim = 0; dim < 4; dim++) {
        uint start = axes[dim].target_start;
        uint first = start / span[dim];
        uint texels = (start + axes[dim].extent - 1) / span[dim] - first + 1;
        uint along = first + rest % texels;
        rest /= texels;
        texel[dim] = int(along);
        position[dim] = along * span[dim] - start;
    }

    ivec3 place = image_position(texel, target.depth);
    uvec4 lanes = imageLoad(target_image, place);
    for (uint lane = 0; lane < 4; lane++) {
        // A lane before the box has a position that wrapped round, so one comparison covers both ends.
        if (position[target.packed_dim] < axes[target.packed_dim].extent) {
            lanes[lane] = gather(position);
        }
        position[target.packed_dim]++;
    }
    imageStore(target_image, place, lanes);
}
